"""Linear and bilinear maps."""

from __future__ import annotations

import math

import jax.numpy as jnp
from jax import lax

from torchshim._tensor.definitions import Array, broadcast_shapes
from torchshim._tensor.promotion import SAME
from torchshim._tensor.publish import FUNCTIONAL, TORCH, op


def affine(input: Array, weight: Array, bias: Array | None) -> Array:
    """input @ weight.T + bias on traced arrays, as a product of two matrices, which XLA runs fastest."""
    rows = lax.reshape(input, (math.prod(input.shape[:-1]), input.shape[-1]))
    product = lax.dot_general(rows, weight, (((1,), (1,)), ((), ())))
    if bias is not None:
        product = lax.add(product, lax.expand_dims(bias, (0,)))
    return lax.reshape(product, (*input.shape[:-1], weight.shape[0]))


@op(FUNCTIONAL, promote=SAME, autocast="lower")
def linear(input: Array, weight: Array, bias: Array | None = None) -> Array:
    """input @ weight.T + bias, for an input (*, in) and a weight (out, in) or (in,)."""
    if not input.ndim or weight.ndim not in (1, 2):
        raise RuntimeError(f"linear expects an input with a dimension and a weight with one or two, but got "
                           f"{input.ndim}D and {weight.ndim}D")
    if input.shape[-1] != weight.shape[-1]:
        raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied ({math.prod(input.shape[:-1])}x"
                           f"{input.shape[-1]} and {'x'.join(map(str, weight.shape[::-1]))}): the last dimension of "
                           f"linear's input must have size {weight.shape[-1]}")
    if input.dtype.kind == "b":
        raise NotImplementedError("linear is not implemented for torch.bool; convert the tensors with .float()")
    if weight.ndim == 2 and (bias is None or bias.shape == weight.shape[:1]):
        return affine(input, weight, bias)
    product = affine(input, weight, None) if weight.ndim == 2 else affine(input, weight[None], None)[..., 0]
    if bias is not None and broadcast_shapes([product.shape, bias.shape]) != product.shape:
        raise RuntimeError(f"linear cannot add a bias of shape {list(bias.shape)} to a result of {list(product.shape)}")
    return product if bias is None else product + bias


@op(FUNCTIONAL, TORCH, promote=SAME, autocast="widest")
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
