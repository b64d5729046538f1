"""Strided windows on a value: kernels that read a view, write through it and scatter its gradient.

They are built from stride arithmetic and are traced only when a graph is compiled. The offset is an input, so a
slice that moves does not change the structure of a graph.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.backends.numpy_rules import broadcast
from torchshim._engine.ir.kernels import Kernel
from torchshim._engine.ir.values import Shape, Spec, Value, as_host, number, spec_of
from torchshim._engine.runtime.recorder import record

_OFFSET = number(0).spec


class _Axis(NamedTuple):
    """An axis of a grid laid over the base's memory, and the `count` places, `step` apart, that a view takes."""

    size: int
    stride: int
    count: int = 1  # type: ignore[assignment]
    step: int = 1

    @property
    def span(self) -> int:
        """The distance from the first place to just after the last."""
        return (self.count - 1) * self.step + 1


def _own_grid(base: Sequence[tuple[int, int]], dims: Sequence[tuple[int, int]]) -> list[_Axis] | None:
    """Place each (size, stride) of a view on an axis of the base, which spares a reshape."""
    grid, left = [], list(dims)
    for size, stride in base:
        if size > 1 and left and left[0][1] >= stride:
            count, view_stride = left.pop(0)
            if view_stride % stride:
                return None
            grid.append(_Axis(size, stride, count, view_stride // stride))
        else:
            grid.append(_Axis(size, stride))
    return None if left else grid


def _merged(dims: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for size, stride in dims:
        if merged and merged[-1][1] == size * stride:
            size *= merged.pop()[0]
        merged.append((size, stride))
    return merged


def _fitted_grid(total: int, dims: Sequence[tuple[int, int]]) -> list[_Axis]:
    """Cut the memory into axes that suit the view."""
    grid, outer = [], total
    for size, stride in dims:
        unit = math.gcd(outer, stride)
        grid.append(_Axis(outer // unit, unit, size, stride // unit))
        outer = unit
    return [*grid, _Axis(outer, 1)] if outer > 1 else grid


def _grids(base: Sequence[tuple[int, int]], total: int,
           dims: Sequence[tuple[int, int]]) -> Iterator[list[_Axis] | None]:
    """The grids to try, best first. One that keeps the view's axes apart can be padded without moving elements."""
    yield _own_grid(base, dims)
    apart = _fitted_grid(total, dims)
    yield apart if all(axis.step == 1 for axis in apart) else None
    yield _fitted_grid(total, _merged(dims))


def _outermost_first(strides: Shape) -> tuple[int, ...]:
    return tuple(sorted(range(len(strides)), key=strides.__getitem__, reverse=True))


@functools.lru_cache(maxsize=256)
def _inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


class _Access:
    """One way to reach a view's elements: a strided block of a grid, or a gather where there is no grid."""

    def __init__(self, window: Window, grid: list[_Axis] | None) -> None:
        self.window, self.grid = window, grid
        self.limits = [(axis.stride, axis.size, axis.size - axis.span) for axis in grid or ()]
        self.grid_shape = tuple(axis.size for axis in grid) if grid is not None else (window.base.size,)
        self.whole = grid is not None and all(axis.count == axis.size for axis in grid)
        self.counts = window.sorted_shape if grid is None else tuple(axis.count for axis in grid)
        self._offset = () if self.whole else (_OFFSET,)
        self.read = WindowKernel("view", self, (window.base, *self._offset), window.view, self._read)
        if self.whole and not window.repeated:  # most views, which need no grid in NumPy
            order, shape, inverse = window.base_order, window.sorted_shape, window.inverse
            self.read.run = lambda base: (base.transpose(order).reshape(shape).transpose(inverse),)
        elif self.whole and not window.base.shape:  # a filled tensor
            self.read.run = lambda base: (broadcast(base, window.view.shape),)

    @functools.cached_property
    def write(self) -> WindowKernel:
        """The kernel from the view's new elements to the base."""
        base, view = self.window.base, self.window.view
        return WindowKernel("write", self, (view,) if self.whole else (view, base, _OFFSET), base, self._write)

    @functools.cached_property
    def spread(self) -> WindowKernel:
        """The kernel from the view's gradient to the base's."""
        return WindowKernel("view backward", self, (self.window.view, *self._offset), self.window.base, self._spread)

    def _to_grid(self, base: Any) -> Any:
        return base.transpose(self.window.base_order).reshape(self.grid_shape)

    def _from_grid(self, grid: Any) -> Any:
        return grid.reshape(self.window.base_memory_shape).transpose(self.window.base_inverse)

    def _to_block(self, view: Any) -> Any:
        return view.transpose(self.window.order).reshape(self.counts)

    def _starts(self, offset: Any) -> list[Any]:
        """Where the block starts along each axis, in JAX. Its `//` and `%` would add the steps for negative numbers."""
        return [lax.rem(lax.div(offset, np.int64(stride)), np.int64(size)) if slack else np.int64(0)
                for stride, size, slack in self.limits]

    def _index(self, xp: Any, offset: Any) -> Any:
        """What selects the block in the grid."""
        if self.grid is None:
            return self.window.addresses(xp) + offset
        offset, index = int(offset), []
        for (stride, size, slack), axis in zip(self.limits, self.grid):
            start = offset // stride % size if slack else 0
            index.append(slice(start, start + size - slack, axis.step))
        return (*index, ...)

    def _read(self, xp: Any, base: Any, offset: Any = 0) -> Any:
        window, block = self.window, self._to_grid(base)
        if self.whole:
            pass
        elif xp is np or self.grid is None:
            block = block[self._index(xp, offset)]
        else:
            block = lax.dynamic_slice(block, self._starts(offset), [axis.span for axis in self.grid],
                                      allow_negative_indices=False)
            if block.shape != self.counts:
                block = lax.slice(block, [0] * block.ndim, block.shape, [axis.step for axis in self.grid])
        view = block.reshape(window.sorted_shape).transpose(window.inverse)
        return (broadcast if xp is np else jnp.broadcast_to)(view, window.view.shape) if window.repeated else view

    def _write(self, xp: Any, view: Any, base: Any = None, offset: Any = 0) -> Any:
        if self.window.repeated:
            view = view[tuple(slice(0, 1 if axis in self.window.repeated else None) for axis in range(view.ndim))]
        block = self._to_block(view)
        if self.whole:
            return self._from_grid(block)
        grid = self._to_grid(base)
        if xp is np:
            grid = np.array(grid)
            grid[self._index(xp, offset)] = block
        elif self.grid is None:
            grid = grid.at[self._index(xp, offset)].set(block)
        else:
            starts = self._starts(offset)
            if any(axis.span != axis.count for axis in self.grid):
                gaps = [(0, 0, axis.step - 1) for axis in self.grid]
                block = lax.pad(block, np.zeros((), block.dtype), gaps)
                taken = lax.pad(jnp.ones(self.counts, bool), False, gaps)
                block = jnp.where(taken, block, lax.dynamic_slice(grid, starts, block.shape))
            grid = lax.dynamic_update_slice(grid, block, starts, allow_negative_indices=False)
        return self._from_grid(grid)

    def _spread(self, xp: Any, view: Any, offset: Any = 0) -> Any:
        dtype = view.dtype
        if self.window.repeated:
            wide = dtype if dtype.itemsize >= (8 if xp is np else 4) else np.float64 if xp is np else np.float32
            view = view.astype(wide).sum(self.window.repeated, keepdims=True).astype(dtype)
        if self.grid is not None:
            return self._write(xp, view, None if self.whole else xp.zeros(self.window.base.shape, dtype), offset)
        flat, index = xp.zeros(self.grid_shape, dtype), self._index(xp, offset)
        if xp is np:
            np.add.at(flat, index, self._to_block(view))
            return self._from_grid(flat)
        return self._from_grid(flat.at[index].add(self._to_block(view)))


class WindowKernel(Kernel):
    """A kernel given as one function for both array libraries."""

    def __init__(self, name: str, access: _Access, inputs: Sequence[Spec], output: Spec, body: Any) -> None:
        super().__init__(name, inputs, (output,), output.device)
        self.access, self.body = access, body
        self.run = lambda *arrays: (body(np, *arrays),)
        self.estimate(1, 2, 0 if name == "view" else output.size)

    def function(self, *arrays: Any) -> Sequence[Any]:
        return (self.body(jnp, *arrays),)



class Window:
    """A view (shape and strides, at any offset) of a base whose elements lie densely at `base_strides`."""

    def __init__(self, base: Spec, base_strides: Shape, shape: Shape, strides: Shape) -> None:
        self.base, self.view = base, spec_of(shape, base.dtype, base.device)
        self.base_order = _outermost_first(base_strides)
        self.base_inverse = _inverse(self.base_order)
        self.base_memory_shape = tuple(map(base.shape.__getitem__, self.base_order))
        self.repeated = tuple(axis for axis, size in enumerate(shape)
                              if size > 1 and not strides[axis]) if 0 in strides else ()
        self.order = _outermost_first(strides)
        self.inverse = _inverse(self.order)
        self.sorted_shape = tuple(1 if axis in self.repeated else shape[axis] for axis in self.order)
        self.sorted_strides = tuple(map(strides.__getitem__, self.order))
        self._base_dims = [(base.shape[axis], base_strides[axis]) for axis in self.base_order]
        self._accesses: list[_Access] = []

    def addresses(self, xp: Any) -> Any:
        """Each element's distance from the first, with the axes in memory order."""
        total = xp.zeros((), np.int64)
        for size, stride in zip(self.sorted_shape, self.sorted_strides):
            total = total[..., None] + xp.arange(size, dtype=np.int64) * stride
        return total

    def _access(self, offset: int) -> _Access:
        for access in self._accesses:
            for stride, size, slack in access.limits if offset else ():
                if offset // stride % size > slack:
                    break
            else:
                return access
        dims = [(size, stride) for size, stride in zip(self.sorted_shape, self.sorted_strides) if size > 1]
        grid = next((grid for grid in _grids(self._base_dims, self.base.size, dims) if grid is not None and all(
            offset // axis.stride % axis.size <= axis.size - axis.span for axis in grid)), None)
        if grid is None:  # a gather fits every offset, so it is not among those that are tried first
            return self._gather
        self._accesses = [*self._accesses, _Access(self, grid)]
        return self._accesses[-1]

    @functools.cached_property
    def _gather(self) -> _Access:
        return _Access(self, None)

    def peek(self, base: Value, offset: int) -> Any:
        """The view of a concrete base as a NumPy array, without a copy where the strides allow."""
        return self._access(offset)._read(np, as_host(base.data), offset)

    def read(self, base: Value, offset: int, may_run: bool) -> Value:
        """The view's elements."""
        access = self._access(offset)
        return record(access.read, (base,) if access.whole else (base, number(offset)), may_run)[0]

    def write(self, base: Value, offset: int, source: Value, may_run: bool) -> Value:
        """The base with the view's elements replaced."""
        access = self._access(offset)
        return record(access.write, (source,) if access.whole else (source, base, number(offset)), may_run)[0]

    def spread(self, source: Value, offset: int) -> Value:
        """A base of zeros with `source` added at the view's elements."""
        access = self._access(offset)
        return record(access.spread, (source,) if access.whole else (source, number(offset)))[0]
