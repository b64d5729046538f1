"""Reading and writing views on padded arrays, in the steps of `views`."""

from __future__ import annotations

from typing import Any

import numpy as np
from jax import lax

from torchshim._engine.transforms.padding.outlines import WindowForm
from torchshim._engine.transforms.padding.sizes import Dims, masked, placed, reshaped, rooms, taken, true


class PaddedWindow:
    """A view whose form has been filled with sizes."""

    def __init__(self, form: WindowForm) -> None:
        self.form = form
        self.memory: Dims = [form.base[axis] for axis in form.base_order]
        self.sorted: Dims = [1 if axis in form.repeated else form.view[axis] for axis in form.order]
        self.sizes, self.strides, self.counts, self.steps = (
            [axis[part] for axis in form.grid or ()] for part in range(4))

    def __call__(self, *arrays: Any) -> list[Any]:
        methods: dict[str, Any] = {"view": self._read, "write": self._write, "view backward": self._spread}
        return [methods[self.form.name](*arrays)]

    def _starts(self, offset: Any) -> list[Any]:
        return [0 if size == count else true(lax.rem(lax.div(offset, true(stride, np.int64)), true(size, np.int64)))
                for size, stride, count in zip(self.sizes, self.strides, self.counts)]

    def _read(self, base: Any, offset: Any = None) -> Any:
        block, dims = base.transpose(self.form.base_order), self.memory
        if offset is not None:
            block = taken(reshaped(block, dims, self.sizes), self._starts(offset), self.counts, self.steps)
            dims = self.counts
        view = reshaped(block, dims, self.sorted).transpose(np.argsort(self.form.order))
        return lax.broadcast_in_dim(view, rooms(self.form.view), range(view.ndim))

    def _write(self, view: Any, base: Any = None, offset: Any = None) -> Any:
        for axis in self.form.repeated:
            view = lax.slice_in_dim(view, 0, 1, axis=axis)
        block, dims = view.transpose(self.form.order), self.sorted
        if offset is not None:
            grid = reshaped(base.transpose(self.form.base_order), self.memory, self.sizes)
            block = placed(grid, self.sizes, reshaped(block, dims, self.counts), self._starts(offset), self.counts,
                           self.steps)
            dims = self.sizes
        return reshaped(block, dims, self.memory).transpose(np.argsort(self.form.base_order))

    def _spread(self, view: Any, offset: Any = None) -> Any:
        dtype, repeated = view.dtype, self.form.repeated
        if repeated:
            wide = dtype if dtype.itemsize >= 4 else np.float32
            view = masked(view, self.form.view, repeated, 0).astype(wide).sum(repeated, keepdims=True).astype(dtype)
        return self._write(view, lax.full(rooms(self.form.base), 0, dtype), offset)
