"""Indexed writes to a few slices of a large tensor, at a cost that does not grow with the rest of it.

The slices are copied out, the op itself runs on that copy with its index renumbered, and the result is written back.
Both functions need the lock. They return False, having changed nothing, where the op should run on the whole.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchshim._engine.runtime import recorder
from torchshim._tensor import dtypes, memory
from torchshim._tensor.aliasing import count_write, edge_of, keep_for_tape
from torchshim._tensor.modes import Duals, mode
from torchshim._tensor.tensor import Tensor, host_array, wrap_host

# From a tensor and an index or a mask, the tensor's new contents.
Update = Callable[[Tensor, Tensor], Tensor]

_REASON = "a small write to a large tensor"


def _is_pending(tensor: Tensor) -> bool:
    return getattr(tensor._storage.value, "graph", None) is not None


def _suits(target: Tensor, dim: int, count: int, operands: Sequence[Any]) -> bool:
    """Whether so many slices are better written at once."""
    layout, tensors = target._layout, [item for item in operands if isinstance(item, Tensor)]
    if layout.sign or layout.repeats or mode.levels or Duals.level:
        return False
    if mode.grad and any(map(edge_of, (target, *tensors))):
        return False
    return all(item.is_cpu for item in tensors) and target._storage.takes_in_place(
        count * layout.spec.size // layout.shape[dim], any(map(_is_pending, tensors)))


def _rewrite(target: Tensor, dim: int, rows: np.ndarray, length: int, update: Callable[[Tensor], Tensor]) -> bool:
    """Replace some slices by what `update` makes of them. It gets `length` slices, of which the rest are filling."""
    before: Any = (slice(None),) * dim
    keep_for_tape(target)
    array = target._storage.writable(target._layout, target._offset)
    part = array[(*before, np.resize(rows, length))]
    old = None if memory.shared_map(target._storage) is None else part[(*before, slice(len(rows)))].copy()
    try:
        with recorder.at_once():
            result = update(wrap_host(part))
    except (IndexError, RuntimeError):
        return False  # on the whole tensor it raises again, and names the real shape and index
    new = host_array(result, _REASON)[(*before, slice(len(rows)))]
    if old is None:
        array[(*before, rows)] = new
    else:  # other processes may be writing to the elements that stay as they are
        changed = np.nonzero(new.view(f"V{old.itemsize}") != old.view(f"V{old.itemsize}"))
        array[(*changed[:dim], rows[changed[dim]], *changed[dim + 1:])] = new[changed]
    count_write(target)
    return True


def at_indices(target: Tensor, dim: Any, index: Any, operands: Sequence[Any], update: Update) -> bool:
    """Apply an update that changes only the slices at `index` along `dim`, and reads only those and `operands`."""
    shape = target._layout.shape
    if not (dim.__class__ is int and -len(shape) <= dim < len(shape) and target.numel() and isinstance(index, Tensor)
            and index.dtype in (dtypes.int64, dtypes.int32) and index.numel()):
        return False
    dim, operands = dim % len(shape), [index, *operands]
    if not _suits(target, dim, index.numel() if _is_pending(index) else 1, operands):
        target._storage.note_patch(index.numel() * target.numel() // shape[dim])
        return False
    given = host_array(index, _REASON)
    if given.min() < -shape[dim] or given.max() >= shape[dim]:
        return False
    rows, local = np.unique(given.astype(np.int64).reshape(-1) % shape[dim], return_inverse=True)
    length = min(given.size, 1 << (len(rows) - 1).bit_length())  # few lengths, since each is traced
    # A negative index stays so, for the ops that refuse it.
    renumbered = wrap_host(np.asarray(local.reshape(given.shape) - length * (given < 0), given.dtype))
    del given  # it may be a view of the target
    return _suits(target, dim, len(rows), operands) and _rewrite(target, dim, rows, length,
                                                                 lambda part: update(part, renumbered))


def under_mask(target: Tensor, dim: int, mask: Tensor, operands: Sequence[Any], update: Update) -> bool:
    """As `at_indices`, for an elementwise update of the places under a mask whose first dimension is `dim`."""
    if target.numel() in (0, mask.numel()) or _is_pending(mask) or not _suits(target, dim, 1, operands):
        return False
    given = host_array(mask)
    rows = np.flatnonzero(given.reshape(len(given), -1).any(1))
    local = wrap_host(given[rows])
    return _suits(target, dim, len(rows), operands) and _rewrite(target, dim, rows, len(rows),
                                                                 lambda part: update(part, local))
