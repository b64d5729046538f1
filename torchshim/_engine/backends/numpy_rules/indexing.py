"""XLA's gather and scatter, as NumPy's advanced indexing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax

from torchshim._engine.backends.numpy_rules.registry import Site, is_narrow_float, rule

Function = Callable[..., Any]

_HINTS = "indices_are_sorted unique_indices out_sharding"


class _Addressing:
    """Turns XLA's index vectors into an index of the operand.

    The indexed axes are moved to the front. The selection then has the batch axes, the windows of indexed axes
    and the remaining axes, in that order; `to_result` and `from_result` convert to and from XLA's order.
    """

    def __init__(self, site: Site, sizes: Sequence[int], numbers: Sequence[Sequence[int]], rank: int) -> None:
        window_dims, collapsed, self.mapped, operand_batching, index_batching = map(tuple, numbers)
        self.shape, self.sizes, self.batch = site.inputs[0].shape, sizes, site.inputs[1].shape[:-1]
        self.batching = dict(zip(operand_batching, index_batching))
        self.indexed = sorted({*self.mapped, *collapsed, *operand_batching})
        rest = [axis for axis in range(len(self.shape)) if axis not in self.indexed]
        self.order = (*self.indexed, *rest)
        self.rest = tuple(slice(sizes[axis]) for axis in rest)
        self.windows = [axis for axis in self.indexed if axis not in collapsed and axis not in operand_batching]
        places = dict(zip(sorted([*self.windows, *rest]), window_dims))
        self.from_result = (*(axis for axis in range(rank) if axis not in window_dims),
                            *(places[axis] for axis in (*self.windows, *rest)))
        self.to_result = tuple(sorted(range(rank), key=self.from_result.__getitem__))

    def index(self, vectors: Any, masked: bool) -> tuple[tuple[Any, ...], Any]:
        """The index, clamped into the operand; and if `masked`, the mask of the vectors that needed no clamping."""
        rank = len(self.batch) + len(self.windows)
        entries, inside = [], np.True_
        for axis in self.indexed:
            if axis in self.batching:
                entry = _along(self.batching[axis], self.shape[axis], rank)
            elif axis in self.mapped:
                given = vectors[..., self.mapped.index(axis)].astype(np.intp, copy=False)
                entry = np.minimum(np.maximum(given, 0), self.shape[axis] - self.sizes[axis])
                if masked:
                    inside = inside & (entry == given)
                if self.windows:
                    entry = entry.reshape(self.batch + (1,) * len(self.windows))
            else:
                entry = np.zeros((1,) * rank, np.intp)
            if axis in self.windows:
                entry = entry + _along(len(self.batch) + self.windows.index(axis), self.sizes[axis], rank)
            entries.append(entry)
        return tuple(entries), inside


def _along(axis: int, size: int, rank: int) -> Any:
    return np.arange(size).reshape((1,) * axis + (size,) + (1,) * (rank - axis - 1))


@rule("gather", ignores=_HINTS)
def _gather(site: Site, dimension_numbers: Any, slice_sizes: Sequence[int], mode: Any, fill_value: Any) -> Function:
    if 0 in site.shape or 0 in site.inputs[0].shape:
        return lambda x, vectors: np.zeros(site.shape, site.dtype)
    axis = _taken_axis(site, dimension_numbers, slice_sizes) if mode != lax.GatherScatterMode.FILL_OR_DROP else None
    if axis is None:
        return _any_gather(site, dimension_numbers, slice_sizes, mode, fill_value)

    def take(x: Any, vectors: Any) -> Any:
        if x.flags.c_contiguous:  # `take` would first copy any other
            return x.take(vectors[..., 0].astype(np.intp, copy=False), axis, mode="clip")
        return _any_gather(site, dimension_numbers, slice_sizes, mode, fill_value)(x, vectors)

    return take


def _taken_axis(site: Site, numbers: Any, sizes: Sequence[int]) -> int | None:
    """The axis, if a gather takes whole slices along one and leaves them in its place."""
    window_dims, collapsed, mapped, batching, _ = map(tuple, numbers)
    if len(mapped) != 1 or collapsed != mapped or batching:
        return None
    axis, shape, batch = mapped[0], site.inputs[0].shape, len(site.inputs[1].shape) - 1
    return axis if (tuple(sizes) == (*shape[:axis], 1, *shape[axis + 1:])
                    and window_dims == (*range(axis), *range(axis + batch, len(site.shape)))) else None


def _any_gather(site: Site, numbers: Any, sizes: Sequence[int], mode: Any, fill_value: Any) -> Function:
    plan = _Addressing(site, sizes, numbers, len(site.shape))
    selected = tuple(site.shape[axis] for axis in plan.from_result)
    fills = mode == lax.GatherScatterMode.FILL_OR_DROP

    def gather(x: Any, vectors: Any) -> Any:
        entries, inside = plan.index(vectors, fills)
        result = x.transpose(plan.order)[(*entries, *plan.rest)]
        if result.shape != selected:
            result = np.broadcast_to(result, selected)
        if fills and not inside.all():
            inside = inside.reshape(inside.shape + (1,) * (result.ndim - inside.ndim))
            result = np.where(inside, result, np.array(fill_value, site.dtype))
        return result.transpose(plan.to_result)

    return gather


def _add_rows(target: Any, rows: Any, updates: Any) -> None:
    """`np.add.at` on whole rows, which NumPy itself does an element at a time."""
    order = np.argsort(rows, kind="stable")
    rows = rows[order]
    starts = np.flatnonzero(np.concatenate([[True], rows[1:] != rows[:-1]]))
    target[rows[starts]] += np.add.reduceat(updates[order], starts, axis=0)


def _register_scatter(name: str, ufunc: Any) -> None:
    def build(site: Site, dimension_numbers: Any, mode: Any, update_jaxpr: Any) -> Function | None:
        if ufunc is None and update_jaxpr is not None:  # it applies a function of its own
            return None
        update_shape = site.inputs[2].shape
        if 0 in update_shape or 0 in site.shape:
            return lambda x, vectors, updates: x
        window_dims, inserted, _mapped, operand_batching, _index_batching = dimension_numbers
        windows = iter(update_shape[axis] for axis in window_dims)
        sizes = [1 if axis in (*inserted, *operand_batching) else next(windows) for axis in range(len(site.shape))]
        plan = _Addressing(site, sizes, dimension_numbers, len(update_shape))
        working = np.dtype(np.float32) if ufunc and is_narrow_float(site.dtype) else site.dtype

        def scatter(x: Any, vectors: Any, updates: Any) -> Any:
            result: Any = np.array(x, working)
            target = result.transpose(plan.order)[(*[slice(None)] * len(plan.indexed), *plan.rest, ...)]
            updates = updates.transpose(plan.from_result).astype(working, copy=False)
            entries, inside = plan.index(vectors, mode != lax.GatherScatterMode.CLIP)
            if not entries:
                target, entries = target[None], (np.zeros((), np.intp),)
            lead = updates.shape[:updates.ndim - len(plan.rest)]
            entries = tuple(np.broadcast_to(entry, lead).reshape(-1) for entry in entries)
            updates = updates.reshape(-1, *updates.shape[len(lead):])
            if not inside.all():
                kept = np.broadcast_to(inside.reshape(plan.batch + (1,) * len(plan.windows)), lead).reshape(-1)
                entries, updates = tuple(entry[kept] for entry in entries), updates[kept]
            if ufunc is None:
                target[entries] = updates
            elif ufunc is np.add and len(entries) == 1 and plan.rest and len(updates) and working.kind != "b":
                _add_rows(target, entries[0], updates)
            else:
                ufunc.at(target, entries, updates)
            return result.astype(site.dtype, copy=False)

        return scatter

    rule(name, ignores=f"{_HINTS} update_consts")(build)


for _name, _ufunc in {"scatter": None, "scatter-add": np.add, "scatter-sub": np.subtract, "scatter-mul": np.multiply,
                      "scatter-min": np.minimum, "scatter-max": np.maximum}.items():
    _register_scatter(_name, _ufunc)
