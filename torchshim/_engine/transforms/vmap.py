"""Values that stand for every example of a batch, and kernels mapped over them with `jax.vmap`.

Such a value has the spec of one example, so the layers above handle it like any other. Only `record` tells them apart.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from torchshim._engine.ir.kernels import Function, Kernel, trace_kernel
from torchshim._engine.ir.values import Batch, NeedsLoop, Spec, Value, spec_of
from torchshim._engine.runtime import recorder

Axes = Sequence[Sequence[int | None]]  # level by level, 0 for each input that varies and None for the others

_counter = itertools.count()


class Level(NamedTuple):
    """One mapped call. The axes of several levels lie in the order in which the calls began."""

    order: int
    size: int


def new_level(size: int) -> Level:
    """A level for a batch of `size` examples."""
    return Level(next(_counter), size)


def parts(value: Value) -> tuple[tuple[Level, ...], Value]:
    """The levels at which a value varies, and the ordinary value that holds all its examples."""
    return (value.graph.levels, value.graph.whole) if value.graph.__class__ is Batch else ((), value)


def _example(levels: tuple[Level, ...], whole: Value) -> Value:
    spec = whole.spec
    return Value(spec_of(spec.shape[len(levels):], spec.dtype, spec.device), None,
                 Batch(levels, whole, _record)) if levels else whole


def _record(kernel: Kernel, values: Sequence[Value]) -> list[Value]:
    owned, wholes = zip(*map(parts, values))
    if any(own and whole.spec.device != kernel.device for own, whole in zip(owned, wholes)):
        raise NeedsLoop("vmap: a batch of 0-d CPU tensors cannot be combined with tensors on another device")
    levels = tuple(sorted({level for own in owned for level in own}))
    axes = tuple(tuple(0 if level in own else None for own in owned) for level in levels)
    specs = tuple(whole.spec for whole in wholes)
    mapped = kernel.derivatives.get((axes, specs))
    if mapped is None:
        mapped = kernel.derivatives[axes, specs] = _mapped(kernel, kernel.differentiable, axes, specs)
    return [_example(levels, result) for result in recorder.record(mapped, wholes)]


def over_levels(function: Function, axes: Axes) -> Function:
    """A function of one example as one of whole batches."""
    for varying in reversed(axes):
        if 0 in varying:
            function = jax.vmap(function, tuple(varying))
    return function


def _mapped(kernel: Kernel, function: Function, axes: Axes, specs: Sequence[Spec]) -> Kernel:
    """The kernel for whole batches."""
    try:
        mapped = trace_kernel(kernel.name, over_levels(function, axes), specs, kernel.device)
    except NotImplementedError as error:
        raise NeedsLoop(f"vmap: JAX cannot batch {kernel.name}: {error}") from error
    for check in kernel.checks:
        test = _mapped(check.kernel, functools.partial(_aligned, check.kernel),
                       [[varying[index] for index in check.reads] for varying in axes],
                       [specs[index] for index in check.reads])
        mapped.checks += (check._replace(kernel=test),)
    return mapped


def _aligned(test: Kernel, *arrays: Any) -> Sequence[Any]:
    return jnp.broadcast_arrays(*test.function(*arrays))


@functools.lru_cache(maxsize=1024)
def _axis_move(spec: Spec, source: int, target: int) -> Kernel:
    return trace_kernel("move a batch axis", lambda array: [jnp.moveaxis(array, source, target)], [spec], spec.device)


@functools.lru_cache(maxsize=1024)
def _repetition(spec: Spec, size: int) -> Kernel:
    return trace_kernel("repeat for a batch", lambda array: [jax.lax.broadcast(array, (size,))], [spec], spec.device)


def _moved(whole: Value, source: int, target: int) -> Value:
    return whole if source == target else recorder.record(_axis_move(whole.spec, source, target), [whole])[0]


def split(value: Value, level: Level) -> Value:
    """The example of a value whose first dimension is the batch of `level`."""
    own, whole = parts(value)
    levels = tuple(sorted((*own, level)))
    return _example(levels, _moved(whole, len(own), levels.index(level)))


def join(value: Value, level: Level) -> Value:
    """The way back from `split`. A value that does not vary at `level` is repeated."""
    own, whole = parts(value)
    if level not in own:
        return recorder.record(_repetition(value.spec, level.size), [value])[0]
    return _example(tuple(item for item in own if item != level), _moved(whole, own.index(level), len(own) - 1))
