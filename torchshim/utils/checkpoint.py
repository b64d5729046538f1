"""Saving memory by computing activations again in the backward pass."""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._ops.training.barrier import behind_barrier
from torchshim._tensor import backward, saving
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.generator import default_states, restore_defaults
from torchshim._tensor.modes import grad_enabled, mode
from torchshim._tensor.routing import is_routed
from torchshim._tensor.tensor import Tensor
from torchshim.autograd.function import Function
from torchshim.cuda.random import get_rng_state, set_rng_state
from torchshim.utils._pytree import tree_flatten
from torchshim.utils._selective_checkpoint import (CheckpointPolicy, SelectiveCheckpointContext,
                                                   create_selective_checkpoint_contexts)

__all__ = ["CheckpointError", "CheckpointFunction", "CheckpointPolicy", "SelectiveCheckpointContext",
           "check_backward_validity", "checkpoint", "checkpoint_sequential", "create_selective_checkpoint_contexts",
           "detach_variable", "get_device_states", "noop_context_fn", "set_checkpoint_early_stop", "set_device_states"]


class CheckpointError(RuntimeError):
    """The second run of a checkpointed function did not do what the first did."""


class _Overrides(threading.local):
    early_stop: bool | None = None


_overrides = _Overrides()


@contextlib.contextmanager
def set_checkpoint_early_stop(enable: bool) -> Iterator[None]:
    """Say, for the checkpoints made in this block, whether a second run ends as soon as it has all that is needed."""
    previous, _overrides.early_stop = _overrides.early_stop, enable
    try:
        yield
    finally:
        _overrides.early_stop = previous


def noop_context_fn() -> tuple[Any, Any]:
    """Contexts for the first and the second run that do nothing."""
    return contextlib.nullcontext(), contextlib.nullcontext()


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments with each tensor as a new leaf, which requires a gradient if the tensor did."""
    if not isinstance(inputs, tuple):
        raise RuntimeError(f"expected a tuple of arguments, not {type(inputs).__name__}")
    return tuple(item.detach().requires_grad_(item.requires_grad) if isinstance(item, Tensor) else item
                 for item in inputs)


def check_backward_validity(inputs: Iterable[Any]) -> None:
    """Warn if no gradient can flow through a reentrant checkpoint."""
    if not any(item.requires_grad for item in inputs if isinstance(item, Tensor)):
        warnings.warn("no input of this checkpoint requires grad, so nothing inside it gets a gradient. "
                      "Pass use_reentrant=False.", stacklevel=2)


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """For each tensor among the arguments that is on an accelerator, the index and the random state of that device."""
    devices = [item.get_device() for item in tree_flatten(args)[0] if isinstance(item, Tensor) and item.is_cuda]
    return devices, list(map(get_rng_state, devices))


def set_device_states(devices: Iterable[int], states: Iterable[Tensor], *, device_type: str | None = None) -> None:
    """Go back to what `get_device_states` gave."""
    for device, state in zip(devices, states) if device_type != "meta" else ():
        set_rng_state(state, f"{device_type or 'cuda'}:{device}")


class _Conditions:
    """The random state and the autocast settings of the first run."""

    def __init__(self, preserve_rng_state: bool) -> None:
        self.random = default_states() if preserve_rng_state else None
        self.autocast, self.runs = mode.autocast, mode.runs

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """Go back to them for a while, with the tape on."""
        random, autocast, runs = None if self.random is None else default_states(), mode.autocast, mode.runs
        try:
            mode.autocast, mode.runs = self.autocast, self.runs
            if self.random is not None:
                restore_defaults(self.random)
            with grad_enabled(True):
                yield
        finally:
            mode.autocast, mode.runs = autocast, runs
            if random is not None:
                restore_defaults(random)


def _fenced(items: Sequence[Any], grads: Sequence[Any]) -> list[Any]:
    """The arguments for a second run, with their histories. XLA would merge a run on the same values with the first."""
    tensors = {id(item): item for item in items if item.__class__ is Tensor and not is_routed(item)}
    awaited = [item for item in grads if item.__class__ is Tensor and not is_routed(item)]
    copies = dict(zip(tensors, behind_barrier([*tensors.values()], awaited)))
    for key, tensor in tensors.items():
        copies[key]._edge = edge_of(tensor)
    return [copies.get(id(item), item) for item in items]


class CheckpointFunction(Function):  # pylint: disable=abstract-method
    """The reentrant checkpoint: its backward pass runs the function again and then a backward pass of its own."""

    @staticmethod
    def forward(ctx: Any, run_function: Any, preserve_rng_state: bool, *args: Any) -> Any:
        # pylint: disable=arguments-differ
        check_backward_validity(args)
        ctx.run_function, ctx.conditions = run_function, _Conditions(preserve_rng_state)
        ctx.others = [None if isinstance(item, Tensor) else item for item in args]
        ctx.save_for_backward(*(item if isinstance(item, Tensor) else None for item in args))
        return run_function(*args)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        if not backward.reaches_every_leaf():
            raise RuntimeError("a checkpoint with use_reentrant=True gives gradients to all leaves, "
                               "so it cannot serve autograd.grad() or backward(inputs=...). Pass use_reentrant=False.")
        given = [other if saved is None else saved for saved, other in zip(ctx.saved_tensors, ctx.others)]
        arguments = detach_variable(tuple(_fenced(given, grad_outputs)))
        with ctx.conditions.restored():
            result = ctx.run_function(*arguments)
        outputs = result if isinstance(result, tuple) else (result,)
        pairs = [(output, grad) for output, grad in zip(outputs, grad_outputs)
                 if isinstance(output, Tensor) and output.requires_grad]
        if not pairs:
            raise RuntimeError("no result of the checkpointed function requires grad. Call it without checkpoint().")
        backward.run_backward([pair[0] for pair in pairs], [pair[1] for pair in pairs], retain_graph=False,
                              create_graph=False)
        return None, None, *(item.grad if isinstance(item, Tensor) else None for item in arguments)


class _Enough(BaseException):
    """Ends a second run that has produced all that the tape asked for."""


class _Kept:
    """A tensor that is simply held."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def unpack(self, _: Sequence[Any]) -> Tensor:
        """The tensor."""
        return self.tensor


class _Dropped:
    """The tape's claim on a tensor that a second run will produce."""

    def __init__(self, region: _Region, tensor: Tensor) -> None:
        self.region, self.spec = region, tensor._layout.spec
        self.tensor: Tensor | None = None
        region.claims.append(weakref.ref(self))

    def unpack(self, grads: Sequence[Any]) -> Tensor:
        """The tensor. It is handed over, so that it is freed as soon as it has been used."""
        if self.tensor is None:
            self.region.run_again(grads)
        tensor, self.tensor = self.tensor, None
        assert tensor is not None
        return tensor


class _Region:
    """One call under a checkpoint that is not reentrant: the tape is built as usual, but holds only claims."""

    def __init__(self, function: Callable[..., Any], arguments: Any, conditions: _Conditions, context: Any,
                 early_stop: bool) -> None:
        self.function, self.conditions, self.context, self.early_stop = function, conditions, context, early_stop
        self.claims: list[weakref.ref[_Dropped]] = []
        self.leaves, self.structure = tree_flatten(arguments)
        self.inputs: dict[int, tuple[saving.Packed, Any, list[int]]] = {}
        with contextlib.nullcontext() if mode.packers else saving.packing(_Kept):
            for position, item in enumerate(list(self.leaves)):
                if item.__class__ is Tensor:
                    if id(item) not in self.inputs:
                        self.inputs[id(item)] = saving.pack(item), edge_of(item), []
                    self.inputs[id(item)][2].append(position)
                    self.leaves[position] = None

    def _arguments(self, grads: Sequence[Any]) -> Any:
        leaves = list(self.leaves)
        tensors = [packed.unpack(grads).detach() for packed, _, _ in self.inputs.values()]
        for tensor, (_, edge, positions) in zip(_fenced(tensors, grads), self.inputs.values()):
            tensor._edge = edge
            for position in positions:
                leaves[position] = tensor
        return self.structure.unflatten(leaves)

    def run_again(self, grads: Sequence[Any]) -> None:
        """Meet every claim that still stands."""
        (args, kwargs), claims = self._arguments(grads), self.claims[::-1]

        def meet(tensor: Tensor) -> _Kept:
            if not claims:
                raise CheckpointError("torch.utils.checkpoint: the second run saved more tensors than the first. The "
                                      "function must do the same work both times.")
            claim = claims.pop()()
            if claim is not None:
                if claim.spec is not tensor._layout.spec:
                    raise CheckpointError(f"torch.utils.checkpoint: the second run saved {tensor._layout.spec} where "
                                          f"the first saved {claim.spec}. Both runs must do the same work.")
                claim.tensor = tensor
            if self.early_stop and not claims:
                raise _Enough
            return _Kept(tensor)

        with self.conditions.restored(), saving.packing(meet), self.context, contextlib.suppress(_Enough):
            self.function(*args, **kwargs)
        if claims:
            raise CheckpointError(f"torch.utils.checkpoint: the second run saved {len(claims)} tensors fewer than the "
                                  "first. The function must do the same work both times.")


@constrained(ignored={"debug": "It only lengthens an error message in PyTorch."},
             differences='The shapes and dtypes of the second run are checked also with determinism_check="none".')
def checkpoint(function: Callable[..., Any], *args: Any, use_reentrant: bool | None = None,
               context_fn: Callable[[], tuple[Any, Any]] = noop_context_fn, determinism_check: str = "default",
               debug: bool = False, early_stop: bool = True, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, keeping only its inputs. Backward runs it again, from the same random state."""
    preserve = kwargs.pop("preserve_rng_state", True)
    if use_reentrant is None:
        warnings.warn("torch.utils.checkpoint: pass use_reentrant explicitly. False is recommended; the default is "
                      "True.", stacklevel=2)
    if use_reentrant or use_reentrant is None:
        if kwargs or context_fn is not noop_context_fn or debug:
            raise ValueError("Unexpected keyword arguments: keywords for the function, context_fn and debug need "
                             "use_reentrant=False")
        return CheckpointFunction.apply(function, preserve, *args)
    if determinism_check not in ("default", "none"):
        raise ValueError(f'determinism_check must be "default" or "none", not {determinism_check!r}')
    first, second = context_fn()
    if not mode.grad:
        return function(*args, **kwargs)
    region = _Region(function, (args, kwargs), _Conditions(preserve), second,
                     early_stop if _overrides.early_stop is None else _overrides.early_stop)
    with saving.packing(*mode.packers, functools.partial(_Dropped, region)), first:
        return function(*args, **kwargs)


def checkpoint_sequential(functions: Any, segments: int, input: Any, use_reentrant: bool | None = None,
                          **kwargs: Any) -> Any:
    """Apply `functions` in order, in `segments` parts of which all but the last are checkpointed."""
    preserve = kwargs.pop("preserve_rng_state", True)
    if kwargs:
        raise ValueError(f"Unexpected keyword arguments: {', '.join(kwargs)}")
    steps = list(functions.children() if hasattr(functions, "children") else functions)
    size = len(steps) // segments
    if not size:
        raise ValueError(f"{len(steps)} functions cannot be split into {segments} segments")

    def run(part: Sequence[Any], value: Any) -> Any:
        return functools.reduce(lambda result, step: step(result), part, value)

    for start in range(0, size * (segments - 1), size):
        input = checkpoint(functools.partial(run, steps[start:start + size]), input, use_reentrant=use_reentrant,
                           preserve_rng_state=preserve)
    return run(steps[size * (segments - 1):], input)


_populate(globals())
