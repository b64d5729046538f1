"""The step that the built-in optimizers share: one kernel for each parameter, and counters kept on the host."""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import torchshim as torch
from torchshim import _engine
from torchshim._catalog.records import common, constrained
from torchshim._engine import META, Later, Value, number, report
from torchshim._ops.sparse.blocks import Blocks
from torchshim._ops.sparse.entries import Entries
from torchshim._ops.training.optimizer_rules import unless
from torchshim._tensor import dtypes, primitives
from torchshim._tensor.aliasing import write_value
from torchshim._tensor.grad_mode import enable_grad
from torchshim._tensor.modes import Duals, mode
from torchshim._tensor.storage import writing
from torchshim._tensor.tensor import Tensor, host_array, value_of, wrap, wrap_host
from torchshim.optim.optimizer import (Optimizer, ParamsT, _global_optimizer_post_hooks, _global_optimizer_pre_hooks,
                                       _use_grad_for_differentiable)

Group = dict[str, Any]

common("torch.optim", "The update of a 16-bit parameter is computed in float32 and rounded once.",
       "`state[\"step\"]` stays on the CPU, also with `fused=True` or `capturable=True`.")

_IMPLEMENTATIONS = {"foreach": "It chooses among PyTorch's implementations of one formula.",
                    "fused": "A repeated update is always compiled into a few loops.",
                    "capturable": "It prepares for CUDA graphs; a hot step is compiled whole in any case."}


def ignoring(*names: str) -> Callable[[Any], Any]:
    """Record that an optimizer takes these choices of implementation, and has a single one."""
    return constrained(ignored={name: _IMPLEMENTATIONS[name] for name in names})


class Progress(NamedTuple):
    """All that the numbers of an update depend on, beside the options of the group."""

    counts: tuple[float, ...]  # the parameter's counters before this step
    fresh: bool  # whether its state has just been made
    dtype: dtypes.dtype


def operands(*numbers: Any) -> tuple[Tensor | None, ...]:
    """Numbers in a form that many kernels can share, so that each is one input of the graph."""
    return tuple(None if item is None else item.reshape(()) if isinstance(item, Tensor) else wrap(number(float(item)))
                 for item in numbers)


def penalty(group: Group) -> Any:
    """The weight of the L2 penalty that is added to the gradient, if there is one."""
    return group["weight_decay"] or None


def shrinkage(group: Group) -> Any:
    """The factor on the parameter for decoupled weight decay, if there is any."""
    return 1 - group["lr"] * group["weight_decay"] if group["weight_decay"] else None


def counter(start: float) -> Tensor:
    """A 0-d CPU tensor of the state."""
    return wrap_host(np.array(float(start), np.float64 if dtypes.Default.floating is dtypes.float64 else np.float32))


def _count_like(tensor: Tensor, count: float) -> Value:
    spec = tensor._layout.spec
    return value_of(wrap_host(np.full(spec.shape, float(count), spec.dtype), spec.device))


def _is_vetoed(vetoes: Sequence[Tensor]) -> bool:
    return any(host_array(flag, "an optimizer's veto").item() for flag in vetoes)


def _count_unless(vetoes: Sequence[Tensor], tensor: Tensor, count: float) -> Value:
    """A counter's next value. The host needs it, and the flags, only a step later, when it no longer has to wait."""
    if not vetoes:
        return _count_like(tensor, count)
    spec, before = tensor._layout.spec, host_array(tensor).item()
    return Value(spec, None, Later(lambda: np.full(spec.shape, before if _is_vetoed(vetoes) else count, spec.dtype)))


def check_options(options: Group, *non_negative: str) -> None:
    """Raise for an option that is out of range, or for choices of implementation that PyTorch refuses together."""
    if isinstance(options["lr"], Tensor) and options["lr"].numel() != 1:
        raise ValueError(f"Tensor lr must be 1-element, but has the shape {list(options['lr'].shape)}")
    for name in ("lr", *non_negative):
        if not options[name] >= 0:
            raise ValueError(f"Invalid {name} value: {options[name]}; it must not be negative")
    for place, beta in enumerate(options.get("betas", ())):
        if not 0 <= beta < 1:
            raise ValueError(f"Invalid beta parameter at index {place}: {beta}; it must lie in [0, 1)")
    for name in ("foreach", "differentiable"):
        if options.get("fused") and options[name]:
            raise RuntimeError(f"`fused` and `{name}` cannot both be True")


def _elements(tensor: Tensor | None) -> Any:
    """What an elementwise update works on: this process's shard, with complex numbers as pairs."""
    tensor = getattr(tensor, "_local_tensor", tensor)
    return torch.view_as_real(tensor) if tensor is not None and tensor.dtype.is_complex else tensor


def _lie_alike(tensors: Sequence[Any]) -> bool:
    """Whether the shards of a DTensor's gradient and state match its own. A gradient is never partial."""
    return len({(getattr(item, "_mesh", None), getattr(item, "_placements", None))
                for item in tensors if item is not None}) == 1


def _update_whole(rule: Callable[..., Any], tensors: Sequence[Any], arguments: Sequence[Any]) -> tuple[Any, Any]:
    """The shards of a DTensor and its state, and their new values, for an update that needs the whole tensors."""
    report.note("an optimizer gathered a sharded parameter")
    targets = [item for item in (tensors[0], *tensors[2:]) if item is not None]
    if not all("_local_tensor" in item.__dict__ for item in targets):
        raise RuntimeError("the state of a DTensor must be made of DTensors. Distribute the parameters before the "
                           "first step, and load their state with torch.distributed.checkpoint.")
    results = rule(*(None if item is None else _elements(item._whole()) for item in tensors), *arguments)
    return list(map(_elements, targets)), [
        _elements(target._piece_from(torch.view_as_complex(result) if target.dtype.is_complex else result,
                                     target._placements)) for target, result in zip(targets, results)]


class _Writes:
    """The changes of a step, or of a part. They wait until all are known, so that an error changes nothing."""

    def __init__(self) -> None:
        self.states: list[tuple[Tensor, dict[str, Any]]] = []
        self.counters: list[tuple[Tensor, Value]] = []
        self.tensors: list[tuple[Tensor, Tensor]] = []
        self.sparse: list[Callable[[], None]] = []  # each reads and writes a few elements
        self.storages: set[Any] = set()
        self.nbytes = 0

    def add(self, targets: Sequence[Tensor | None], results: Sequence[Tensor]) -> None:
        """Note a new value for each target that is not None."""
        for target, result in zip([item for item in targets if item is not None], results):
            if result._layout.spec is not target._layout.spec or target._layout.repeats:
                if result.shape != target.shape or target._layout.repeats:
                    raise RuntimeError(f"an update of shape {list(result.shape)} cannot be written to a parameter or "
                                       f"state of shape {list(target.shape)} and strides {target.stride()}")
                result = primitives.cast(result, target.dtype)
            self.tensors.append((target, result))
            self.nbytes += target._layout.spec.nbytes

    def commit(self, state: dict[Any, Any]) -> None:
        """Make the changes."""
        for target, result in self.tensors:
            if mode.grad or Duals.level:
                primitives.assign(target, result)
            else:
                write_value(target, result._storage.value)
        for target, value in self.counters:
            write_value(target, value)
        for param, entries in self.states:
            state[param].update(entries)
        for update in self.sparse:
            update()


class RuleOptimizer(Optimizer):
    """An optimizer whose step is one kernel for each parameter, from `_ops.training.optimizer_rules`."""

    _rule: Callable[..., Sequence[Tensor]]
    _counters: tuple[str, ...] = ("step",)  # the entries of the state that are advanced on the host
    _elementwise = True
    _starts_from_gradient = False  # whether the first update sets the state, and does not build on it

    def __init__(self, params: ParamsT, defaults: Group, non_negative: Sequence[str] = ()) -> None:
        check_options(defaults, *non_negative)
        super().__init__(params, defaults)

    def _slots(self, group: Group, param: Tensor) -> Sequence[str | None]:
        """The entries of the state that the kernel takes, with None for one that it does without."""
        raise NotImplementedError

    def _initial(self, name: str, group: Group, param: Tensor) -> Tensor:
        """The first value of an entry of the state."""
        del group
        return counter(0) if name == "step" else torch.zeros_like(param)

    def _advance(self, group: Group, progress: Progress) -> tuple[Sequence[float], Sequence[Any]]:
        """The new counters, and the arguments of the kernel that follow the state."""
        raise NotImplementedError

    def _sparse_update(self, group: Group, param: Tensor, grad: Tensor) -> Callable[[], None]:
        """Check that a sparse gradient can be applied, and give the function that does it."""
        raise RuntimeError(f"{type(self).__name__} does not take sparse gradients. Use SparseAdam, Adagrad or SGD for "
                           "that parameter, or make its embedding with sparse=False.")

    def __setstate__(self, state: dict[str, Any]) -> None:
        added = dict(state.get("defaults") or self.defaults)
        super().__setstate__(state)
        for group in self.param_groups:  # older versions of PyTorch saved fewer options, and counters as numbers
            group.update({name: item for name, item in added.items() if name not in group})
        for entries in self.state.values():
            entries.update({name: counter(entries[name]) for name in self._counters
                            if name in entries and not isinstance(entries[name], Tensor)})

    @_use_grad_for_differentiable
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. `closure`, if given, computes them and returns the loss."""
        loss = None if closure is None else enable_grad()(closure)()
        # An update of DTensors may wait for other ranks, which nothing may do under the lock.
        spread = any("_local_tensor" in param.__dict__ for group in self.param_groups for param in group["params"])
        with contextlib.nullcontext() if spread else writing:
            self._update_all()
        return loss

    def _takes_vetoes(self) -> bool:
        hooks = (_global_optimizer_pre_hooks, _global_optimizer_post_hooks, self._optimizer_step_pre_hooks,
                 self._optimizer_step_post_hooks)
        return (getattr(type(self).step, "__wrapped__", None) is RuleOptimizer.step and "step" not in vars(self)
                and not any(hooks) and not self.defaults.get("differentiable"))

    def _part_bytes(self) -> float:
        """How much is written in one graph. Were it all, a large model and its state would at times be there twice."""
        sizes: collections.Counter[str] = collections.Counter()
        for group in self.param_groups:
            for param in group["params"]:
                spec = param.__dict__.get("_local_tensor", param)._layout.spec
                sizes[spec.device] += spec.nbytes
        return min((_engine.backend_of(device).update_bytes(size) for device, size in sizes.items() if device != META),
                   default=math.inf)

    def _update_all(self) -> None:
        writes, most = _Writes(), self._part_bytes()
        for group in self.param_groups:
            known: dict[Any, Any] = {}
            started: set[int] = set()
            for param in group["params"]:
                if (grad := param.grad) is not None:
                    full = writes.nbytes >= most
                    if full or param._storage in writes.storages:  # this update must see the one before it
                        writes.commit(self.state)
                        writes = _Writes()
                    if full:
                        _engine.flush("a part of a large optimizer step")
                    writes.storages.add(param._storage)
                    if grad._storage.__class__ not in (Entries, Blocks):
                        self._update(group, param, known, started, writes)
                    elif not _is_vetoed(self._vetoes):
                        writes.sparse.append(self._sparse_update(group, param, grad))
        writes.commit(self.state)

    def _update(self, group: Group, param: Tensor, known: dict[Any, Any], started: set[int], writes: _Writes) -> None:
        """Add one parameter's changes to `writes`.

        For this group so far, `known` has what `_advance` gave, and `started` the parameters whose state is new.
        """
        state, slots, fresh = self.state.get(param) or {}, self._slots(group, param), False
        if self._starts_from_gradient and id(param) in started:  # it is listed twice, and both updates are its first
            state = {name: item for name, item in state.items() if name not in slots}
        for name in (*self._counters, *slots):
            if name and state.get(name) is None:
                state, fresh = {**state, name: self._initial(name, group, param)}, True
        vetoes = self._vetoes
        if vetoes and (fresh or param._layout.dtype.is_complex or "_local_tensor" in param.__dict__ or any(
                flag._layout.spec.device != param._layout.spec.device for flag in vetoes)):
            if _is_vetoed(vetoes):
                return
            vetoes = ()
        if fresh:
            writes.states.append((param, state))
            started.add(id(param))
        counters = [state[name] for name in self._counters]
        counts = tuple(host_array(item).item() for item in counters)
        key = (counts, fresh, bool(vetoes), param._layout.dtype, *(item._layout for item in counters))
        if key not in known:
            advanced, arguments = self._advance(group, Progress(counts, fresh, param.dtype))
            known[key] = arguments, [_count_unless(vetoes, *pair) for pair in zip(counters, advanced)]
        arguments, values = known[key]
        writes.counters += zip(counters, values)
        tensors: list[Any] = [param, param.grad, *(name and state[name] for name in slots)]
        if param._layout.dtype.is_complex and not self._elementwise:
            raise RuntimeError(f"{type(self).__name__} does not support complex parameters")
        if "_local_tensor" in param.__dict__ and not (self._elementwise and _lie_alike(tensors)):
            writes.add(*_update_whole(self._rule, tensors, arguments))
            return
        if param._layout.dtype.is_complex and any(item is not None and item._layout.sign for item in tensors):
            results = self._rule(*(item if item is None else _elements(item.resolve_conj()) for item in tensors),
                                 *arguments)
            writes.add([param, *tensors[2:]], [torch.view_as_complex(item.contiguous()).clone() for item in results])
            return
        if param._layout.dtype.is_complex or "_local_tensor" in param.__dict__:
            tensors = list(map(_elements, tensors))
        targets, results = [tensors[0], *tensors[2:]], self._rule(*tensors, *arguments)
        if vetoes:
            results = unless(list(vetoes), [item for item in targets if item is not None], list(results))
        writes.add(targets, results)
