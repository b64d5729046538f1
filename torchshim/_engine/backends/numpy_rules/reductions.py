"""Reductions, running totals and sorting."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchshim._engine.backends.numpy_rules.registry import Site, is_narrow_float, rule, widened

Function = Callable[..., Any]

_SHORT_SUM = 128  # NumPy adds this many in a row even where it sums pairwise
_WORTH_BLAS = 1 << 14  # elements
_FEW_ROWS = 8
_ONES = np.ones(_SHORT_SUM, np.float32)


def accumulator(dtype: np.dtype) -> np.dtype:
    """The dtype in which a long naive sum stays accurate."""
    return dtype if dtype.kind in "iub" else np.dtype(np.complex128 if dtype.kind == "c" else np.float64)


@rule("reduce_sum", ignores="out_sharding")
def _sum(site: Site, axes: Sequence[int]) -> Function:
    shape, axes = site.inputs[0].shape, tuple(sorted(axes))
    count = math.prod(map(shape.__getitem__, axes))
    plain = _plain_sum(site, axes, count)
    if site.dtype != np.float32 or math.prod(shape) < _WORTH_BLAS or not 1 < count < math.prod(shape):
        return plain
    # NumPy starts its loop anew for each row, and casts as it goes. A product with ones does neither.
    if axes[0] == len(shape) - len(axes) and count <= _SHORT_SUM:
        ones = _ONES[:count]
        return lambda x: (x.reshape(-1, count) @ ones).reshape(site.shape) if x.flags.c_contiguous else plain(x)
    if axes[-1] == len(axes) - 1 and count > _SHORT_SUM:
        return lambda x: _sum_of_rows(x.reshape(count, -1)).reshape(site.shape) if x.flags.c_contiguous else plain(x)
    return plain


def _sum_of_rows(rows: Any) -> Any:
    """A few rows at a time in float32, and the rest in float64."""
    whole = len(rows) // _FEW_ROWS * _FEW_ROWS
    parts = (_ONES[:_FEW_ROWS] @ rows[:whole].reshape(_FEW_ROWS, -1)).reshape(-1, rows.shape[1])
    return (np.add.reduce(parts, 0, np.float64) + np.add.reduce(rows[whole:], 0, np.float64)).astype(np.float32)


def _plain_sum(site: Site, axes: tuple[int, ...], count: int) -> Function:
    dtype, shape = site.dtype, site.inputs[0].shape
    wide = accumulator(dtype)
    if count == 1 and not is_narrow_float(dtype):  # the gradient of a bias for one example
        zero, result = np.zeros((), dtype), site.shape
        return lambda x: np.add(x.reshape(result), zero)
    if wide == dtype or count <= _SHORT_SUM and not is_narrow_float(dtype):
        return lambda x: np.add.reduce(x, axes, dtype)
    trailing = list(axes) == list(range(len(shape) - len(axes), len(shape))) and not is_narrow_float(dtype)

    def total(x: Any) -> Any:
        if trailing and x.flags.c_contiguous:  # only here does NumPy sum pairwise
            return np.add.reduce(x, axes)
        return np.add.reduce(x, axes, wide).astype(dtype)

    return total


def _register_reduction(name: str, ufunc: Any, identity: Callable[[np.dtype], Any]) -> None:
    def build(site: Site, axes: Sequence[int]) -> Function:
        initial = identity(site.dtype)
        return widened(lambda x: ufunc.reduce(x, tuple(axes), x.dtype, initial=initial), site)

    rule(name, ignores="out_sharding")(build)


def lowest(dtype: np.dtype) -> Any:
    """The identity of the maximum."""
    return False if dtype.kind == "b" else np.iinfo(dtype).min if dtype.kind in "iu" else -np.inf


def highest(dtype: np.dtype) -> Any:
    """The identity of the minimum."""
    return True if dtype.kind == "b" else np.iinfo(dtype).max if dtype.kind in "iu" else np.inf


_register_reduction("reduce_max", np.maximum, lowest)
_register_reduction("reduce_min", np.minimum, highest)
_register_reduction("reduce_prod", np.multiply, lambda dtype: 1)
_register_reduction("reduce_or", np.bitwise_or, lambda dtype: dtype.type(0))
_register_reduction("reduce_xor", np.bitwise_xor, lambda dtype: dtype.type(0))
_register_reduction("reduce_and", np.bitwise_and, lambda dtype: np.invert(dtype.type(0)))


def _register_position(name: str, function: Function) -> None:
    rule(name, ignores="index_dtype")(
        lambda site, axes: widened(lambda x: function(x, axes[0]).astype(site.dtype), site))


_register_position("argmax", np.argmax)
_register_position("argmin", np.argmin)


def _register_running(name: str, ufunc: Any, wide: bool) -> None:
    def build(site: Site, axis: int, reverse: bool) -> Function:
        dtype = accumulator(site.dtype) if wide or is_narrow_float(site.dtype) else site.dtype
        index = (*[slice(None)] * axis, slice(None, None, -1 if reverse else 1))
        return lambda x: ufunc.accumulate(x[index].astype(dtype, copy=False), axis, dtype)[index].astype(site.dtype)

    rule(name)(build)


_register_running("cumsum", np.add, True)
_register_running("cumprod", np.multiply, True)
_register_running("cumlogsumexp", np.logaddexp, True)
_register_running("cummax", np.maximum, False)
_register_running("cummin", np.minimum, False)


def _sortable(x: Any) -> Any:
    return x.astype(np.float32) if is_narrow_float(x.dtype) else x


@rule("sort", ignores="is_stable")
def _sort(_: Site, dimension: int, num_keys: int) -> Function:
    def sort(*operands: Any) -> list[Any]:
        keys = [_sortable(key) for key in operands[:num_keys]]
        order = np.argsort(keys[0], dimension, kind="stable") if num_keys == 1 else np.lexsort(keys[::-1], dimension)
        return [np.take_along_axis(operand, order, dimension) for operand in operands]

    return sort


@rule("top_k", ignores="is_stable")
def _top_k(site: Site, k: int, axis: int) -> Function:
    def top(x: Any) -> list[Any]:
        # Sorting the reversed row and reversing again puts the first of equal elements first.
        backwards = np.argsort(np.flip(_sortable(x), axis), axis, kind="stable")
        order = (x.shape[axis] - 1 - np.flip(backwards, axis)).take(np.arange(k), axis)
        return [np.take_along_axis(x, order, axis), order.astype(site.outputs[1].dtype)]

    return top
