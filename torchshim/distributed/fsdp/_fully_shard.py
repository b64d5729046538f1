"""`fully_shard`, and the methods that it gives a module."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.fsdp._assembly import Claim, unit_of, units_in
from torchshim.distributed.fsdp._policies import CPUOffloadPolicy, MixedPrecisionPolicy, OffloadPolicy
from torchshim.distributed.fsdp._spread import Spread, default_mesh
from torchshim.distributed.fsdp._unit import Unit
from torchshim.distributed.tensor import Shard
from torchshim.nn.modules.container import ModuleDict, ModuleList
from torchshim.nn.modules.module import Module

_NO_OVERLAP = "It only tunes prefetching. An accelerator gathers one unit ahead, and the CPU none."


class UnshardHandle:
    """What `unshard(async_op=True)` returns. The parameters are already there."""

    def wait(self) -> None:
        """Return at once."""


def _check_units(modules: Iterable[Any]) -> None:
    for module in modules:
        if not isinstance(module, FSDPModule):
            raise ValueError(f"expected modules that fully_shard was applied to, but got a {type(module).__name__}")


@constrained(differences="`set_custom_all_gather`, `set_custom_reduce_scatter` and the methods that tune NCCL's "
             "buffers and streams are absent.")
class FSDPModule:
    """The class that `fully_shard` adds to a module's own."""

    _fsdp_unit: Unit
    _plain_class: type

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """A new module of this class, such as a slice of a `Sequential`, is not sharded."""
        return cls._plain_class(*args, **kwargs)

    def __call__(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._fsdp_unit.call(self, super().__call__, *args, **kwargs)  # type: ignore[misc]

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        self._fsdp_unit.adopt()
        result = super()._apply(*args, **kwargs)  # type: ignore[misc]  # pylint: disable=no-member
        self._fsdp_unit.adopt()
        return result

    def _units(self: Any, recurse: bool) -> list[Unit]:
        return units_in(self) if recurse else [self._fsdp_unit]

    def _switch(self, recurse: bool, **switches: Any) -> None:
        for unit in self._units(recurse):
            vars(unit.switches).update(switches)

    def reshard(self) -> None:
        """Free this module's whole parameters, and register the shards."""
        self._fsdp_unit.reshard()

    def unshard(self, async_op: bool = False) -> UnshardHandle | None:
        """Gather this module's parameters, and register the wholes."""
        self._fsdp_unit.unshard()
        return UnshardHandle() if async_op else None

    def reset_iter_state(self) -> None:
        """After an error: go back to shards, and drop the gradients that were not yet reduced."""
        if self._fsdp_unit.root is not self._fsdp_unit:
            raise RuntimeError("reset_iter_state() must be called on the outermost module that fully_shard was given")
        for unit in self._fsdp_unit.family:
            unit.reset()

    @constrained(ignored={"is_last_backward": "Every backward pass finishes its communication before it returns."})
    def set_is_last_backward(self, is_last_backward: bool) -> None:
        """Say whether the next backward pass is the last of a step."""

    def set_requires_gradient_sync(self, requires_gradient_sync: bool, *, recurse: bool = True) -> None:
        """With False, backward passes add up whole gradients without communication, until one runs with True."""
        self._switch(recurse, gradient_sync=requires_gradient_sync, all_reduce=requires_gradient_sync)

    def set_requires_all_reduce(self, requires_all_reduce: bool, *, recurse: bool = True) -> None:
        """With False, gradients are reduced among the shards of a 2-D mesh, and not yet among its replicas."""
        self._switch(recurse, all_reduce=requires_all_reduce)

    def set_reshard_after_forward(self, reshard_after_forward: bool, recurse: bool = True) -> None:
        """Change the argument of `fully_shard` that has this name."""
        if not isinstance(reshard_after_forward, bool):
            raise ValueError(f"reshard_after_forward should be a bool, but is {reshard_after_forward!r}")
        self._switch(recurse, reshard_after_forward=reshard_after_forward)

    def set_reshard_after_backward(self, reshard_after_backward: bool, *, recurse: bool = True) -> None:
        """With False, the whole parameters stay for the next forward pass, unless an update comes first."""
        self._switch(recurse, reshard_after_backward=reshard_after_backward)

    def set_unshard_in_backward(self, unshard_in_backward: bool) -> None:
        """With False, the parameters are not gathered for the backward pass, which then must not read them."""
        self._switch(False, unshard_in_backward=unshard_in_backward)

    def set_reduce_scatter_unused_params(self, reduce_scatter_unused_params: bool, *, recurse: bool = True) -> None:
        """With True, a parameter without a gradient counts as zeros, so that ranks may use different ones."""
        self._switch(recurse, unused_as_zeros=reduce_scatter_unused_params)

    def set_gradient_divide_factor(self, factor: float) -> None:
        """Divide the sum of this module's gradients by `factor`, and not by the number of ranks."""
        if not factor:
            raise ValueError("gradients cannot be divided by zero")
        self._switch(False, divisor=factor)

    def set_reduce_scatter_divide_factor(self, factor: float) -> None:
        """The older name of `set_gradient_divide_factor`."""
        self.set_gradient_divide_factor(factor)

    @constrained(ignored={"stream": "Streams do not change the order of work."},
                 differences="The flat tensor has no padding.")
    def set_all_reduce_hook(self, hook: Callable[[Tensor], None], *, stream: Any = None) -> None:
        """Call `hook(flat)` on this rank's reduced gradients, end to end. It may change them in place."""
        del stream
        self._switch(False, reduced_hook=hook)

    @constrained(ignored={"enable": "Gradients are always summed, and then divided."})
    def set_force_sum_reduction_for_comms(self, enable: bool) -> None:
        """Use no reduction but the sum."""

    @constrained(ignored={"modules": _NO_OVERLAP})
    def set_modules_to_forward_prefetch(self, modules: list[FSDPModule]) -> None:
        """Name the modules to gather during this one's forward pass."""
        _check_units(modules)

    @constrained(ignored={"modules": _NO_OVERLAP})
    def set_modules_to_backward_prefetch(self, modules: list[FSDPModule]) -> None:
        """Name the modules to gather during this one's backward pass."""
        _check_units(modules)


@functools.cache
def _sharded_class(plain: type) -> type:
    return type(f"FSDP{plain.__name__}", (FSDPModule, plain), {"_plain_class": plain})


def _checked_choice(choice: Any, count: int) -> bool | int | None:
    if choice is None or isinstance(choice, bool):
        return choice
    if not isinstance(choice, int) or choice < 1 or count % choice:
        raise ValueError(f"reshard_after_forward must be a bool, or a factor of the {count} ranks that a parameter is "
                         f"divided among, but is {choice!r}")
    return choice if 1 < choice < count else choice > 1


def _dim_of(choose: Callable[[Any], Any] | None, parameter: Tensor) -> int:
    placement = None if choose is None else choose(parameter)
    if placement is None:
        return 0
    if not isinstance(placement, Shard) or not -parameter.ndim <= placement.dim < parameter.ndim:
        raise ValueError("shard_placement_fn must return None or a Shard of one of the parameter's dimensions, but "
                         f"gave {placement!r} for the shape {list(parameter.shape)}")
    return placement.dim % parameter.ndim


def _roots(given: Any) -> list[Module]:
    modules = list(given) if isinstance(given, (list, tuple)) else [given]
    for module in modules or [given]:
        if not isinstance(module, Module) or type(module) in (ModuleList, ModuleDict):
            raise ValueError("fully_shard takes a module that has a forward method, or a list of such, but got a "
                             f"{type(module).__name__}. For a container, shard each of its modules.")
        if unit_of(module) is not None or "_fsdp_claimed" in vars(module):
            raise AssertionError(f"this {type(module).__name__} is already sharded. Apply fully_shard once to each "
                                 "module, and to the inner ones first.")
    inner = {item for module in modules for item in module.modules() if item is not module}
    return [module for module in dict.fromkeys(modules) if module not in inner]


@constrained(
    unsupported={"dp_mesh_dims": "Pass the data-parallel dimensions as `mesh`."},
    differences=(
        "An accelerator gathers one unit ahead. On the CPU, communication and computation take turns.",
        "By default the outermost module keeps its whole parameters after a forward pass only if a backward pass can "
        "follow. With a number as `reshard_after_forward`, a module shows its ordinary shards between the two.",
        "It accepts what PyTorch refuses: 0-d parameters, which stay whole, parameters tied across calls, uneven "
        "shards of any dimension, and whole tensors in `load_state_dict`. `shard_placement_fn` cannot choose a mesh."))
def fully_shard(module: Any, *, mesh: Any = None, reshard_after_forward: bool | int | None = None,
                shard_placement_fn: Callable[[Any], Any] | None = None,
                mp_policy: MixedPrecisionPolicy = MixedPrecisionPolicy(),
                offload_policy: OffloadPolicy = OffloadPolicy(), ignored_params: Iterable[Tensor] | None = None,
                dp_mesh_dims: Any = None) -> Any:
    """Divide a module's parameters among the ranks, in place. They are whole only while the module computes.

    Apply it to each block and then to the model, which takes what is left. A 2-D `mesh` divides along its second
    dimension and replicates along its first. A list of modules is gathered as one.
    """
    del dp_mesh_dims
    roots = _roots(module)
    spread = Spread(default_mesh() if mesh is None else mesh, isinstance(offload_policy, CPUOffloadPolicy))
    choice = _checked_choice(reshard_after_forward, 1 if spread.shards is None else spread.shards.size())
    unit = Claim(roots, set(ignored_params or ())).shard(spread, mp_policy,
                                                         functools.partial(_dim_of, shard_placement_fn))
    unit.switches.reshard_after_forward = choice
    for root in roots:
        vars(root)["_fsdp_unit"] = unit
        root.__class__ = _sharded_class(type(root))  # type: ignore[arg-type]
    return module


def register_fsdp_forward_method(module: Module, method_name: str) -> None:
    """Have another method of a sharded module gather its parameters, as calling the module does."""
    if not isinstance(module, FSDPModule):
        return
    if not hasattr(module, method_name):
        raise ValueError(f"{type(module).__name__} does not have a method {method_name}")
    method = getattr(module, method_name)
    setattr(module, method_name, functools.update_wrapper(functools.partial(module._fsdp_unit.call, module, method),
                                                          method))
