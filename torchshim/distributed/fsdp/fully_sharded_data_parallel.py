"""The older interface to sharded training: a wrapper around a module, on the same units as `fully_shard`."""

# pylint: disable=unused-import  # PyTorch has the options at this path too

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.membership import get_rank, own_group
from torchshim.distributed._wrapping import Wrapper, chosen_by, replace_modules
from torchshim.distributed.fsdp import _construction, _optimizer_state
from torchshim.distributed.fsdp._assembly import Claim, units_in
from torchshim.distributed.fsdp._policies import MixedPrecisionPolicy, cast_floats
from torchshim.distributed.fsdp._spread import Spread
from torchshim.distributed.fsdp._summoning import summoned, whole_of
from torchshim.distributed.fsdp.api import (BackwardPrefetch, CPUOffload, FullOptimStateDictConfig, FullStateDictConfig,
                                            MixedPrecision, OptimStateDictConfig, OptimStateKeyType,
                                            ShardedOptimStateDictConfig, ShardedStateDictConfig, ShardingStrategy,
                                            StateDictConfig, StateDictSettings, StateDictType)
from torchshim.distributed.tensor import DTensor
from torchshim.nn.modules.module import Module
from torchshim.nn.utils.clip_grad import clip_grad_norm_
from torchshim.optim.optimizer import Optimizer, StateDict

__all__ = ["FullyShardedDataParallel", "OptimStateKeyType"]

FSDP_WRAPPED_MODULE = "_fsdp_wrapped_module"
_NO_OVERLAP = "It only tunes prefetching. An accelerator gathers one unit ahead, and the CPU none."
_CONFIGS: dict[StateDictType, tuple[Any, Any]] = {
    StateDictType.FULL_STATE_DICT: (FullStateDictConfig, FullOptimStateDictConfig),
    StateDictType.SHARDED_STATE_DICT: (ShardedStateDictConfig, ShardedOptimStateDictConfig)}
_by_optimizer = constrained(unsupported={"optim_input": "Pass the optimizer as `optim`."})


def _settings(kind: StateDictType, *given: Any) -> StateDictSettings:
    if kind not in _CONFIGS:
        raise NotImplementedError(f"torchshim has FULL_STATE_DICT and SHARDED_STATE_DICT, but not {kind}")
    for config, wanted in zip(given, _CONFIGS[kind]):
        if config is not None and not isinstance(config, wanted):
            raise RuntimeError(f"{kind} takes a {wanted.__name__}, not a {type(config).__name__}")
    return StateDictSettings(kind, *(config or wanted() for config, wanted in zip(given, _CONFIGS[kind])))


def _export(wrapper: FullyShardedDataParallel, state: dict[str, Any], prefix: str, _: Any) -> None:
    """Put a state dict in the chosen form, one tensor at a time. Inner wrappers have done their part."""
    config = wrapper._settings.state_dict_config
    dtypes = {module._buffers[name]._storage: dtype for (module, name), dtype in wrapper._buffer_dtypes.items()}
    for key in [key for key in state if key.startswith(prefix)]:
        item = state[key]
        if isinstance(item, DTensor) and isinstance(config, FullStateDictConfig):
            item = whole_of(item, config.offload_to_cpu)
        elif isinstance(item, Tensor):
            item = item.to(dtypes[item._storage]) if item._storage in dtypes else item
            item = item.cpu() if config.offload_to_cpu else item
        state[key] = item
        if getattr(config, "rank0_only", False) and wrapper.rank:
            del state[key]


@constrained(
    ignored={"backward_prefetch": _NO_OVERLAP, "forward_prefetch": _NO_OVERLAP, "limit_all_gathers": _NO_OVERLAP},
    differences=("There is no `FlatParameter`: `parameters()` gives DTensors, as under `fully_shard`.",
                 "`register_comm_hook` is absent."))
class FullyShardedDataParallel(Wrapper):
    """Divides the parameters of `module` among the ranks. They are whole only while it computes.

    `auto_wrap_policy` chooses descendants that get wrappers of their own. Modules on the meta device get their values
    one wrapper at a time, from `param_init_fn` or their `reset_parameters`. With `use_orig_params` the shards are the
    very objects that the parameters were, so the optimizer may be made first.
    """

    _child = FSDP_WRAPPED_MODULE

    # pylint: disable-next=too-many-locals
    def __init__(self, module: Module, process_group: Any = None, sharding_strategy: ShardingStrategy | None = None,
                 cpu_offload: CPUOffload | None = None, auto_wrap_policy: Any = None,
                 backward_prefetch: BackwardPrefetch | None = BackwardPrefetch.BACKWARD_PRE,
                 mixed_precision: MixedPrecision | None = None, ignored_modules: Iterable[Module] | None = None,
                 param_init_fn: Callable[[Module], None] | None = None, device_id: Any = None,
                 sync_module_states: bool = False, forward_prefetch: bool = False, limit_all_gathers: bool = True,
                 use_orig_params: bool = False, ignored_states: Iterable[Any] | None = None,
                 device_mesh: Any = None) -> None:
        del backward_prefetch, forward_prefetch, limit_all_gathers
        super().__init__(module)
        sharded = {member.shard for unit in units_in(module) for member in unit.members}
        originals = {item: (owner, name) for owner in module.modules()
                     for name, item in owner.named_parameters(recurse=False) if use_orig_params and item not in sharded}
        strategy = self.sharding_strategy = ShardingStrategy(sharding_strategy or ShardingStrategy.FULL_SHARD)
        precision = self.mixed_precision = mixed_precision or MixedPrecision()
        self.cpu_offload = cpu_offload or CPUOffload()
        mesh = _construction.mesh_for(strategy, process_group, device_mesh, device_id)
        skipped, ignored = _construction.ignored_by(ignored_modules, ignored_states)
        if auto_wrap_policy is not None:
            self._wrap_descendants(chosen_by(auto_wrap_policy, module, skipped, ignored), skipped, functools.partial(
                FullyShardedDataParallel, sharding_strategy=strategy, cpu_offload=cpu_offload, device_mesh=mesh,
                mixed_precision=precision, ignored_states=[*skipped, *ignored], param_init_fn=param_init_fn,
                device_id=device_id, sync_module_states=sync_module_states))
        spread = Spread(mesh, self.cpu_offload.offload_params, strategy is ShardingStrategy.NO_SHARD, device_id)
        self.process_group = own_group(spread.shards or spread.replicas)
        self.rank, self.world_size = get_rank(), self.process_group.size()
        claim = Claim([self], ignored, skipped)
        _construction.materialize(claim, spread.device, param_init_fn)
        if sync_module_states:
            _construction.synchronize(claim, spread)
        self._fsdp_unit = claim.shard(spread, MixedPrecisionPolicy(
            precision.param_dtype, precision.reduce_dtype, None, precision.cast_root_forward_inputs))
        members = {site: member for unit in units_in(self) for member in unit.members for site in member.sites}
        for original, site in originals.items():
            if site in members:
                members[site].inhabit(original)
        self._fsdp_unit.switches.keep_for_backward = strategy not in (ShardingStrategy.FULL_SHARD,
                                                                      ShardingStrategy.HYBRID_SHARD)
        for inner in self.fsdp_modules(module):
            inner._set_precision(cast_forward_inputs=inner.mixed_precision.cast_forward_inputs)
        self._buffer_dtypes = {(owner, name): item.dtype for owner in claim.modules
                               for name, item in owner.named_buffers(recurse=False)
                               if precision.buffer_dtype is not None and item.dtype.is_floating_point}
        self._settings = _settings(StateDictType.FULL_STATE_DICT, None, None)
        self.register_state_dict_post_hook(_export)

    def _wrap_descendants(self, chosen: dict[Module, dict[str, Any]], skipped: set[Module],
                          wrap: Callable[..., Any]) -> None:
        if units_in(self.module):
            raise ValueError("auto_wrap_policy cannot be used on a model that already has sharded modules")
        precision = self.mixed_precision
        exact = [item for item in self.module.modules() if precision.param_dtype is not None and item not in skipped
                 and isinstance(item, tuple(precision._module_classes_to_ignore))]

        def wrap_one(module: Module, **options: Any) -> Module:
            if "process_group" in options:
                options.setdefault("device_mesh", None)
            if module not in exact:
                return wrap(module, **options)
            wrapper = wrap(module, **{**options, "mixed_precision": MixedPrecision(
                torch.float32, cast_forward_inputs=True)})
            wrapper._set_precision(output_dtype=precision.param_dtype)
            return wrapper

        replace_modules(self.module, {**{item: {} for item in exact}, **chosen}, wrap_one)

    def _set_precision(self, **fields: Any) -> None:
        self._fsdp_unit.precision = dataclasses.replace(self._fsdp_unit.precision, **fields)

    @property
    def module(self) -> Module:
        """The wrapped module."""
        return self._modules[self._child]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the module with its whole parameters."""
        for owner, name in self._buffer_dtypes:
            owner._buffers[name] = cast_floats(owner._buffers[name], self.mixed_precision.buffer_dtype)
        device = self._fsdp_unit.spread.device
        if self.check_is_root() and device != "cpu":
            args, kwargs = torch.utils._pytree.tree_map_only(Tensor, lambda item: item.to(device), (args, kwargs))
        return self._fsdp_unit.call(self, self.module, *args, **kwargs)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._fsdp_unit.adopt()
        super()._apply(fn, recurse)
        self._fsdp_unit.adopt()
        return self

    def check_is_root(self) -> bool:
        """Whether no other wrapper lies around this one."""
        return self._fsdp_unit.root is self._fsdp_unit

    @staticmethod
    def fsdp_modules(module: Module, root_only: bool = False) -> list[FullyShardedDataParallel]:
        """The wrappers in a module, itself included; with `root_only`, the outermost."""
        return [item for item in module.modules()
                if isinstance(item, FullyShardedDataParallel) and (not root_only or item.check_is_root())]

    def apply(self, fn: Callable[[Any], Any]) -> Self:
        """As `Module.apply`, on whole parameters, which are gathered one wrapper at a time."""
        with summoned([self._fsdp_unit]):
            return super().apply(fn)

    @staticmethod
    def summon_full_params(module: Module, recurse: bool = True, writeback: bool = True, rank0_only: bool = False,
                           offload_to_cpu: bool = False, with_grads: bool = False) -> Any:
        """A context in which the wrappers in `module` show whole parameters. A rank keeps changes to its part."""
        units = units_in(module)
        nested = set() if recurse else {inner for unit in units for inner in unit.family if inner is not unit}
        return summoned([unit for unit in units if unit not in nested], writeback, rank0_only, offload_to_cpu,
                        with_grads)

    def _named(self, members: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
        if any(member.summoned is not None for unit in units_in(self) for member in unit.members):
            return ((name.replace(f"{self._child}.", ""), item) for name, item in members)
        return members

    def named_parameters(self, *args: Any, **kwargs: Any) -> Iterator[tuple[str, Any]]:
        """The parameters with their paths, which within `summon_full_params` are those of the plain model."""
        return self._named(super().named_parameters(*args, **kwargs))

    def named_buffers(self, *args: Any, **kwargs: Any) -> Iterator[tuple[str, Any]]:
        """The buffers with their paths, which within `summon_full_params` are those of the plain model."""
        return self._named(super().named_buffers(*args, **kwargs))

    def _require_root(self, method: str) -> None:
        if not self.check_is_root():
            raise RuntimeError(f"{method} must be called on the outermost FullyShardedDataParallel")

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Backward passes in this block add up whole gradients, which the first one after it reduces."""
        self._require_root("no_sync()")
        before = [unit.switches for unit in self._fsdp_unit.family]
        for unit in self._fsdp_unit.family:
            unit.switches = dataclasses.replace(unit.switches, gradient_sync=False)
        try:
            yield
        finally:
            for unit, switches in zip(self._fsdp_unit.family, before):
                unit.switches = switches

    def clip_grad_norm_(self, max_norm: float, norm_type: float = 2.0) -> Tensor:
        """Scale all gradients so that their norm over all ranks is at most `max_norm`. Returns the norm they had."""
        self._require_root("clip_grad_norm_()")
        return whole_of(clip_grad_norm_(_optimizer_state.parameters_by_name(self).values(), max_norm, norm_type), False)

    @staticmethod
    def set_state_dict_type(module: Module, state_dict_type: StateDictType,
                            state_dict_config: StateDictConfig | None = None,
                            optim_state_dict_config: OptimStateDictConfig | None = None) -> StateDictSettings:
        """Choose the form of state dicts for the wrappers in `module`. Returns the earlier choice."""
        earlier = FullyShardedDataParallel.get_state_dict_type(module)
        settings = _settings(state_dict_type, state_dict_config, optim_state_dict_config)
        for wrapper in FullyShardedDataParallel.fsdp_modules(module):
            wrapper._settings = settings
        return earlier

    @staticmethod
    def get_state_dict_type(module: Module) -> StateDictSettings:
        """The form of state dicts for the wrappers in `module`."""
        wrappers = FullyShardedDataParallel.fsdp_modules(module)
        return wrappers[0]._settings if wrappers else _settings(StateDictType.FULL_STATE_DICT, None, None)

    @staticmethod
    @contextlib.contextmanager
    def state_dict_type(module: Module, state_dict_type: StateDictType,
                        state_dict_config: StateDictConfig | None = None,
                        optim_state_dict_config: OptimStateDictConfig | None = None) -> Iterator[None]:
        """`set_state_dict_type` for the length of a block."""
        change = functools.partial(FullyShardedDataParallel.set_state_dict_type, module)
        earlier = change(state_dict_type, state_dict_config, optim_state_dict_config)
        try:
            yield
        finally:
            change(**vars(earlier))

    @staticmethod
    def optim_state_dict(model: Module, optim: Optimizer, optim_state_dict: StateDict | None = None,
                         group: Any = None) -> StateDict:
        """The optimizer's state dict by the names of parameters, in the form that `state_dict_type` has chosen."""
        config = FullyShardedDataParallel.get_state_dict_type(model).optim_state_dict_config
        state = _optimizer_state.by_name(optim_state_dict or optim.state_dict(), model, optim)
        return _optimizer_state.exported(state, isinstance(config, FullOptimStateDictConfig), config.offload_to_cpu,
                                         not getattr(config, "rank0_only", False) or not get_rank(group))

    @staticmethod
    @constrained(unsupported={"is_named_optimizer": "There is no NamedOptimizer."})
    def optim_state_dict_to_load(model: Module, optim: Optimizer, optim_state_dict: StateDict,
                                 is_named_optimizer: bool = False, load_directly: bool = False,
                                 group: Any = None) -> StateDict:
        """The reverse of `optim_state_dict`: what this rank's optimizer can load, and with `load_directly` has."""
        del is_named_optimizer
        config = FullyShardedDataParallel.get_state_dict_type(model).optim_state_dict_config
        state = _optimizer_state.imported(optim_state_dict, model, optim,
                                          own_group(group) if getattr(config, "rank0_only", False) else None)
        if load_directly:
            optim.load_state_dict(state)
        return state

    @staticmethod
    @_by_optimizer
    def full_optim_state_dict(model: Module, optim: Optimizer, optim_input: Any = None, rank0_only: bool = True,
                              group: Any = None) -> StateDict:
        """`optim_state_dict` with whole tensors on the CPU, whatever form was chosen."""
        del optim_input
        return _optimizer_state.exported(_optimizer_state.by_name(optim.state_dict(), model, optim), True, True,
                                         not rank0_only or not get_rank(group))

    @staticmethod
    @_by_optimizer
    def shard_full_optim_state_dict(full_optim_state_dict: StateDict, model: Module, optim_input: Any = None,
                                    optim: Optimizer | None = None) -> StateDict:
        """What this rank's optimizer can load, from a full state dict that every rank has."""
        del optim_input
        return _optimizer_state.imported(full_optim_state_dict, model, optim, None)

    @staticmethod
    @_by_optimizer
    def scatter_full_optim_state_dict(full_optim_state_dict: StateDict | None, model: Module, optim_input: Any = None,
                                      optim: Optimizer | None = None, group: Any = None) -> StateDict:
        """What this rank's optimizer can load, from a full state dict that rank 0 has."""
        del optim_input
        return _optimizer_state.imported(full_optim_state_dict, model, optim, own_group(group))

    @staticmethod
    @_by_optimizer
    def rekey_optim_state_dict(optim_state_dict: StateDict, optim_state_key_type: OptimStateKeyType, model: Module,
                               optim_input: Any = None, optim: Optimizer | None = None) -> StateDict:
        """A state dict with names in the place of numbers, or the reverse."""
        del optim_input
        names = OptimStateKeyType(optim_state_key_type) is OptimStateKeyType.PARAM_NAME
        return (_optimizer_state.by_name if names else _optimizer_state.by_number)(optim_state_dict, model, optim)
