"""From the value that a storage holds to the elements of a view, and back."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from torchshim._engine.ir import casts
from torchshim._engine.ir.kernels import Kernel, trace_kernel
from torchshim._engine.ir.values import Spec, Value
from torchshim._engine.runtime import recorder
from torchshim._engine.transforms.views import Window
from torchshim._tensor.host_arrays import memory_order, strided
from torchshim._tensor.layouts import CONJUGATED, Layout, contiguous_layout


def as_type(base: Value, base_layout: Layout, layout: Layout) -> tuple[Value, Layout]:
    """The bytes of a value as a vector in the dtype of a view, and the layout of that."""
    (value,) = recorder.record(_reinterpreting(base_layout, layout.spec.dtype), (base,), True)
    return value, contiguous_layout(value.spec)


def peek(base: Value, base_layout: Layout, layout: Layout, offset: int) -> Any:
    """A view of a concrete value. Where that lies in memory as its layout says, a new shape needs no window."""
    data = base.data
    if data.__class__ is np.ndarray and base_layout.contiguous and data.flags.c_contiguous and data.dtype.kind != "V":
        return strided(data, layout, offset)
    return window(base_layout, layout).peek(base, offset)


def coincide(layout: Layout, base: Layout) -> bool:
    """Whether a view that lies within its base shows all of it, element for element."""
    return layout.spec is base.spec and layout.dense and layout.order == base.order


@functools.lru_cache(maxsize=8192)
def window(base: Layout, view: Layout) -> Window:
    """The kernels that read and write a view."""
    return Window(base.spec, base.strides, view.shape, view.strides)


def signed(value: Value, layout: Layout, may_run: bool) -> Value:
    """From what memory holds to what a conjugated or negated view shows, or back."""
    return recorder.record(_signing(layout.spec, layout.sign), (value,), may_run)[0]


@functools.lru_cache(maxsize=256)
def _signing(spec: Spec, sign: str) -> Kernel:
    return trace_kernel(f"{sign} view", lambda array: [array.conj() if sign is CONJUGATED else -array], [spec],
                        spec.device)


@functools.lru_cache(maxsize=256)
def _reinterpreting(base: Layout, dtype: np.dtype) -> Kernel:
    return trace_kernel("view as dtype", lambda array: [casts.reinterpret(array.transpose(memory_order(base)), dtype)],
                        [base.spec], base.spec.device)


@functools.lru_cache(maxsize=256)
def overlaying(base: Layout, flat: Spec) -> Kernel:
    """The way back from `as_type`: from a base and a vector, the base with the vector's bytes."""
    order = memory_order(base)
    inverse = np.argsort(order).tolist()
    return trace_kernel("write as dtype",
                        lambda old, new: [casts.overlay(old.transpose(order), new).transpose(inverse)],
                        [base.spec, flat], base.spec.device)
