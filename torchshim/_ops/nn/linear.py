"""Linear and bilinear maps."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast, is_floating
from torchshim._tensor.definitions import Array, broadcast_shapes
from torchshim._tensor.promotion import SAME
from torchshim._tensor.publish import FUNCTIONAL, TORCH, op


def _product(rows: Array, weight: Array, dtype: Any = None) -> Array:
    return lax.dot_general(rows, weight, (((rows.ndim - 1,), (1,)), ((), ())), preferred_element_type=dtype)


@jax.custom_jvp
def _wide_product(rows: Array, weight: Array) -> Array:
    """rows @ weight.T for 16-bit floats, not yet rounded. The gradient's products stay on 16-bit hardware."""
    return _product(rows, weight, np.float32)


_wide_product.defjvps(lambda tangent, _, __, weight: cast(_product(tangent, weight), np.float32),
                      lambda tangent, _, rows, __: cast(_product(rows, tangent), np.float32))


def affine(input: Array, weight: Array, bias: Array | None) -> Array:
    """input @ weight.T + bias on traced arrays. The leading axes stay apart, so that one of them can be padded."""
    # In 16 bits the result is rounded once, after the bias, whose gradient is then also summed in float32.
    narrow = bias is not None and is_floating(input.dtype) and input.dtype.itemsize < 4
    product = _wide_product(input, weight) if narrow else _product(input, weight)
    if bias is not None:
        product = lax.add(product, lax.broadcast_in_dim(cast(bias, product.dtype), product.shape, (input.ndim - 1,)))
    return cast(product, input.dtype)


@op(FUNCTIONAL, promote=SAME, autocast="lower",
    saves=lambda given: ("input",) * (len(given["input"].shape) == 2))
def linear(input: Array, weight: Array, bias: Array | None = None) -> Array:
    """input @ weight.T + bias, for an input (*, in) and a weight (out, in) or (in,)."""
    if not input.ndim or weight.ndim not in (1, 2):
        raise RuntimeError(f"linear expects an input with a dimension and a weight with one or two, but got "
                           f"{input.ndim}D and {weight.ndim}D")
    if input.shape[-1] != weight.shape[-1]:
        raise RuntimeError(f"linear cannot multiply the shapes {math.prod(input.shape[:-1])}x{input.shape[-1]} and "
                           f"{'x'.join(map(str, weight.shape[::-1]))}: the last dimension of its input must have size "
                           f"{weight.shape[-1]}")
    if input.dtype.kind == "b":
        raise NotImplementedError("linear is not implemented for torch.bool; convert the tensors with .float()")
    if weight.ndim == 2 and (bias is None or bias.shape == weight.shape[:1]):
        return affine(input, weight, bias)
    product = affine(input, weight, None) if weight.ndim == 2 else affine(input, weight[None], None)[..., 0]
    if bias is not None and broadcast_shapes([product.shape, bias.shape]) != product.shape:
        raise RuntimeError(f"linear cannot add a bias of shape {list(bias.shape)} to a result of {list(product.shape)}")
    return product if bias is None else product + bias


@op(FUNCTIONAL, TORCH, promote=SAME, autocast="widest", saves=("weight",))
def bilinear(input1: Array, input2: Array, weight: Array, bias: Array | None = None) -> Array:
    """input1 @ weight[k] @ input2 + bias[k] for each k, with inputs (*, in1), (*, in2) and a weight (out, in1, in2)."""
    if (not input1.ndim or not input2.ndim or input1.shape[:-1] != input2.shape[:-1]
            or weight.shape[1:] != (input1.shape[-1], input2.shape[-1])):
        raise RuntimeError(f"bilinear expects inputs (*, in1) and (*, in2) and a weight (out, in1, in2), but got "
                           f"{list(input1.shape)}, {list(input2.shape)} and {list(weight.shape)}")
    if bias is not None and bias.shape != weight.shape[:1]:
        raise RuntimeError(f"bilinear expects a bias of shape [{weight.shape[0]}], but got {list(bias.shape)}")
    product = jnp.einsum("...oj,...j->...o", jnp.einsum("...i,oij->...oj", input1, weight), input2)
    return product if bias is None else product + bias
