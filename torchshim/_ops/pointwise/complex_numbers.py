"""Complex tensors: building them, their parts and their conjugates."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.values import spec_of
from torchshim._ops.arguments import expect_tensor
from torchshim._ops.pointwise.elementwise import only, with_slopes
from torchshim._ops.shapes.views import clone, view_in_storage
from torchshim._tensor import dtypes, primitives
from torchshim._tensor.aliasing import Place, make_view
from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.layouts import CONJUGATED, NEGATED, Layout, layout_of
from torchshim._tensor.promotion import INT_TO_FLOAT
from torchshim._tensor.publish import TENSOR, TORCH, attribute, op, public, write_out
from torchshim._tensor.tensor import Tensor


def _check_parts(name: str, first: Array, second: Array) -> None:
    if first.dtype != second.dtype or first.dtype not in (jnp.float32, jnp.float64):
        raise RuntimeError(f"{name} takes two float32 or two float64 tensors, but got {first.dtype} and {second.dtype}")


@kernel(None, elementwise=True)
def _complex(first: Array, second: Array) -> Array:
    _check_parts("complex", first, second)
    return lax.complex(first, second)


@public(TORCH)
def complex(real: Tensor, imag: Tensor, *, out: Tensor | None = None) -> Tensor:  # pylint: disable=redefined-outer-name
    """real + imag * i."""
    if expect_tensor("complex", real).dtype is expect_tensor("complex", imag).dtype is dtypes.float16:
        raise dtypes.NotHeld(dtypes.complex32)
    result = _complex(real, imag)
    if out is not None and expect_tensor("complex", out).dtype is not result.dtype:
        raise RuntimeError(f"complex: `out` must have dtype {result.dtype}, but has {out.dtype}")
    return result if out is None else write_out("complex", out, result)


@op(TORCH, promote=None, elementwise=True, autocast="float32", saves=())
def polar(abs: Array, angle: Array) -> Array:  # pylint: disable=redefined-outer-name
    """The complex numbers of given sizes and angles."""
    _check_parts("polar", abs, angle)
    return lax.complex(abs * lax.cos(angle), abs * lax.sin(angle))


@with_slopes(lambda tangent, _, x: only(x != 0, tangent / jnp.where(x == 0, 1, x)).imag)
def _argument(input: Array) -> Array:
    return lax.atan2(input.imag, input.real)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True)
def angle(input: Array) -> Array:
    """The angle in the complex plane; pi for a negative real number."""
    if input.dtype.kind == "c":
        return _argument(input)
    return jnp.where(jnp.isnan(input), lax.stop_gradient(input), (input < 0).astype(input.dtype) * math.pi)


def _as_reals(input: Tensor, pairs: bool, part: int, name: str) -> Tensor:
    layout = input._layout
    spec = spec_of(layout.shape + (2,) * pairs, layout.dtype.to_real()._numpy, layout.spec.device)
    strides = tuple(2 * stride for stride in layout.strides) + (1,) * pairs
    sign = NEGATED if layout.sign and part else ""
    return view_in_storage(input, layout_of(spec, strides).with_sign(sign), 2 * input._offset + part, name)


@public(TORCH)
def real(input: Tensor) -> Tensor:
    """A view of the real parts; a real tensor itself."""
    return _as_reals(input, False, 0, "Select") if expect_tensor("real", input).dtype.is_complex else input


@public(TORCH)
def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts."""
    if not expect_tensor("imag", input).dtype.is_complex:
        raise RuntimeError(f"a {input.dtype} tensor has no imaginary part. Check is_complex() first.")
    return _as_reals(input, False, 1, "Select")


def _set_real(input: Tensor, new: Any) -> None:
    primitives.copy_into(real(input), new)


def _set_imag(input: Tensor, new: Any) -> None:
    primitives.copy_into(imag(input), new)


attribute(real, _set_real)
attribute(imag, _set_imag)


@public(TORCH)
def view_as_real(input: Tensor) -> Tensor:
    """A view with a last dimension that holds the real and the imaginary part."""
    if not expect_tensor("view_as_real", input).dtype.is_complex:
        raise RuntimeError(f"view_as_real takes a complex tensor, but got {input.dtype}")
    if input._layout.sign:
        raise RuntimeError("view_as_real cannot show a conjugated view. Call resolve_conj() first, for a copy.")
    return _as_reals(input, True, 0, "ViewAsReal")


@public(TORCH, autocast="float32")
def view_as_complex(input: Tensor) -> Tensor:
    """A complex view of a tensor whose last dimension holds the real and the imaginary part."""
    layout = expect_tensor("view_as_complex", input)._layout
    if layout.dtype not in (dtypes.float16, dtypes.float32, dtypes.float64):
        raise RuntimeError(f"view_as_complex takes a float16, float32 or float64 tensor, not {layout.dtype}")
    if layout.sign:
        raise RuntimeError("view_as_complex cannot show a negated view. Call resolve_neg() first, for a copy.")
    steps = [stride for size, stride in zip(layout.shape[:-1], layout.strides) if size != 1]
    if layout.shape[-1:] != (2,) or layout.strides[-1] != 1 or any(count % 2 for count in (*steps, input._offset)):
        raise RuntimeError("view_as_complex needs a last dimension of size 2 and stride 1, and an even offset and "
                           f"other strides, but got shape {list(layout.shape)}, strides {list(layout.strides)} and "
                           f"offset {input._offset}. Call .contiguous() first.")
    spec = spec_of(layout.shape[:-1], layout.dtype.to_complex()._numpy, layout.spec.device)
    return view_in_storage(input, layout_of(spec, tuple(stride // 2 for stride in layout.strides[:-1])),
                           input._offset // 2, "ViewAsComplex")


@kernel(None, elementwise=True)
def _conj(input: Array) -> Array:
    return jnp.conj(input)


@public(TORCH, TENSOR, inplace=(TORCH, TENSOR))
def conj_physical(input: Tensor) -> Tensor:
    """The complex conjugate; a real tensor itself."""
    return _conj(input) if expect_tensor("conj", input).dtype.is_complex else input


def _conjugated(layout: Layout) -> Place:
    return layout.with_sign("" if layout.sign else CONJUGATED), 0


@public(TORCH, TENSOR)
def conj(input: Tensor) -> Tensor:
    """A view that shows the complex conjugate; a real tensor itself."""
    return make_view(input, "Conj", _conjugated) if expect_tensor("conj", input).dtype.is_complex else input


@public(TORCH, TENSOR)
def is_conj(input: Tensor) -> bool:
    """Whether the tensor shows the conjugates of what its memory holds."""
    return expect_tensor("is_conj", input)._layout.sign is CONJUGATED


@public(TORCH, TENSOR)
def is_neg(input: Tensor) -> bool:
    """Whether the tensor shows the negatives of what its memory holds, as the `imag` of a conjugated view does."""
    return expect_tensor("is_neg", input)._layout.sign is NEGATED


@public(TORCH, TENSOR)
def resolve_conj(input: Tensor) -> Tensor:
    """A copy of a conjugated view; any other tensor itself."""
    return clone(input) if is_conj(input) else input


@public(TORCH, TENSOR)
def resolve_neg(input: Tensor) -> Tensor:
    """A copy of a negated view; any other tensor itself."""
    return clone(input) if is_neg(input) else input
