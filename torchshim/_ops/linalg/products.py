"""Products of vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast, is_floating
from torchshim._engine.ir.values import Shape
from torchshim._ops import conversion
from torchshim._tensor.definitions import Array, Scalar, broadcast_shapes
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import EXACT, SAME
from torchshim._tensor.publish import LINALG, TENSOR, TORCH, op, public
from torchshim._tensor.strides import Arguments, like_input
from torchshim._tensor.tensor import Tensor, wrap_dim


def refuse_bool(name: str, array: Array) -> None:
    """Raise for a bool operand of a sum of products."""
    if array.dtype.kind == "b":
        raise NotImplementedError(f"{name} is not implemented for bool tensors; convert them with .float() or .long()")


def _product(name: str, left: Array, right: Array, dtype: Any = None) -> Array:
    """What `matmul` computes, accumulated into `dtype` if that is given."""
    if not left.ndim or not right.ndim:
        raise RuntimeError(f"{name} got a {left.ndim}D and a {right.ndim}D tensor, but each needs a dimension. "
                           "Use * to multiply by a scalar.")
    if left.shape[-1] != right.shape[max(-2, -right.ndim)]:
        raise RuntimeError(f"{name} cannot multiply the shapes {'x'.join(map(str, left.shape))} and "
                           f"{'x'.join(map(str, right.shape))}: the first needs as many columns as the second has rows")
    refuse_bool(name, left)

    def contract(first: Array, second: Array, axis: int, batch: Shape = ()) -> Array:
        return lax.dot_general(first, second, (((first.ndim - 1,), (axis,)), (batch, batch)),
                               preferred_element_type=dtype)

    if right.ndim <= 2:
        # XLA is much faster on one tall matrix than on a stack of them, above all in the weight's gradient.
        rows = left.reshape(math.prod(left.shape[:-1]), left.shape[-1]) if left.ndim > 2 else left
        return contract(rows, right, 0).reshape(left.shape[:-1] + right.shape[1:])
    if left.ndim <= 2:
        result = contract(left, right, right.ndim - 2)
        return jnp.moveaxis(result, 0, -2) if left.ndim == 2 else result
    shape = broadcast_shapes([left.shape[:-2], right.shape[:-2]])
    left, right = (jnp.broadcast_to(item, shape + item.shape[-2:]) for item in (left, right))
    return contract(left, right, len(shape), tuple(range(len(shape))))


def _ranked_product(name: str, left: Array, right: Array, ranks: Shape, dtype: Any = None) -> Array:
    if (left.ndim, right.ndim) != ranks:
        raise RuntimeError(f"{name} expects a {ranks[0]}D and a {ranks[1]}D tensor, but got {left.ndim}D and "
                           f"{right.ndim}D. matmul takes any number of dimensions.")
    if left.shape[:-2] != right.shape[:-2]:
        raise RuntimeError(f"{name} expects batches of one size, but got {left.shape[0]} and {right.shape[0]}")
    return _product(name, left, right, dtype)


def _saved_factors(arguments: Arguments) -> list[str]:
    """PyTorch folds or transposes the others, and keeps those views."""
    left, right = len(arguments["input"].shape), len(arguments["other"].shape)
    return ["input"] * (right <= left <= 2 or left == 1 and right > 2) + ["other"] * (right <= 2)


@op(TORCH, TENSOR, LINALG, promote=SAME, autocast="lower", saves=_saved_factors)
def matmul(input: Array, other: Array) -> Array:
    """The matrix product. A vector counts as a row on the left and a column on the right; batches broadcast."""
    return _product("matmul", input, other)


def _matmul_operator(name: str, function: Callable[[Tensor, Tensor], Tensor], meaning: str) -> None:
    def operator(self: Tensor, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            other = conversion.from_numpy(other.copy())
        return function(self, other) if isinstance(other, Tensor) else NotImplemented

    operator.__doc__ = meaning
    public(TENSOR, name=name, autocast="lower")(operator)


_matmul_operator("__matmul__", matmul, "self @ other")
_matmul_operator("__rmatmul__", lambda self, other: matmul(other, self), "other @ self")


@op(TORCH, TENSOR, promote=SAME, autocast="lower")
def mm(input: Array, mat2: Array) -> Array:
    """The product of two matrices."""
    return _ranked_product("mm", input, mat2, (2, 2))


@op(TORCH, TENSOR, promote=SAME, autocast="lower")
def bmm(input: Array, mat2: Array) -> Array:
    """The products of two equally long batches of matrices."""
    return _ranked_product("bmm", input, mat2, (3, 3))


@op(TORCH, TENSOR, promote=SAME, autocast="lower")
def mv(input: Array, vec: Array) -> Array:
    """The product of a matrix and a vector."""
    return _ranked_product("mv", input, vec, (2, 1))


@op(TORCH, TENSOR, promote=SAME, autocast="widest")
def dot(input: Array, tensor: Array) -> Array:
    """The sum of the products of two vectors' elements."""
    return _ranked_product("dot", input, tensor, (1, 1))


@op(TORCH, TENSOR, promote=SAME, autocast="widest")
def vdot(input: Array, other: Array) -> Array:
    """As `dot`, with the first vector conjugated."""
    return _ranked_product("vdot", input.conj(), other, (1, 1))


@op(LINALG, promote=SAME, autocast="lower")
def vecdot(x: Array, y: Array, *, dim: int = -1) -> Array:
    """`vdot` along one dimension of two tensors that broadcast."""
    if x.dtype.kind in "iub":
        raise RuntimeError(f"linalg.vecdot expects floating point or complex tensors, but got {x.dtype}")
    if x.ndim == y.ndim == 1:
        wrap_dim(dim, 1)
        return _product("linalg.vecdot", x.conj(), y)
    rank = len(broadcast_shapes([x.shape, y.shape]))
    return jnp.sum(x.conj() * y, (wrap_dim(dim, rank),)[:rank])


def _accumulator(array: Array) -> Any:
    return np.dtype(np.float32) if is_floating(array.dtype) and array.dtype.itemsize < 4 else array.dtype


def _scaled_sum(name: str, input: Array, product: Array, beta: Scalar | None, alpha: Scalar | None) -> Array:
    """beta * input + alpha * product, where None stands for 1."""
    if input.ndim > product.ndim or any(size not in (1, full)
                                        for size, full in zip(input.shape[::-1], product.shape[::-1])):
        raise RuntimeError(f"{name}: the input of shape {list(input.shape)} cannot be expanded to the product's shape "
                           f"{list(product.shape)}")
    start = cast(input, product.dtype)
    for factor in (beta, alpha):
        if factor is not None and factor.dtype.kind == "c" and product.dtype.kind != "c":
            raise RuntimeError(f"{name}: a complex factor cannot be used with {input.dtype} tensors")
    if beta is not None:
        beta = cast(beta, product.dtype)
        start = beta * jnp.where(beta == 0, jnp.zeros_like(start), start)  # beta=0 must not pass on a NaN
    return cast(start + (product if alpha is None else cast(alpha, product.dtype) * product), input.dtype)


@kernel(None)
def _add_product(input: Array, left: Array, right: Array, beta: Scalar | None, alpha: Scalar | None, name: str,
                 ranks: Shape) -> Array:
    if not input.dtype == left.dtype == right.dtype:
        raise RuntimeError(f"{name}: expected tensors of the same dtype, but got {input.dtype}, {left.dtype} and "
                           f"{right.dtype}. Convert with .to(dtype).")
    product = _ranked_product(name, left, right, ranks, _accumulator(input))
    return _scaled_sum(name, input, product.sum(0, product.dtype) if name == "addbmm" else product, beta, alpha)


def _factor(given: Any) -> Any:
    return None if given.__class__ is int and given == 1 else given


@public(TORCH, TENSOR, inplace=True, autocast="lower")
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """beta * input + alpha * (mat1 @ mat2)."""
    return _add_product(input, mat1, mat2, _factor(beta), _factor(alpha), "addmm", (2, 2))


@public(TORCH, TENSOR, inplace=(TORCH, TENSOR), autocast="lower")
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """beta * input + alpha * (mat @ vec)."""
    return _add_product(input, mat, vec, _factor(beta), _factor(alpha), "addmv", (2, 1))


@public(TORCH, TENSOR, inplace=True, autocast="lower")
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """beta * input + alpha * (batch1 @ batch2)."""
    return _add_product(input, batch1, batch2, _factor(beta), _factor(alpha), "baddbmm", (3, 3))


@public(TORCH, TENSOR, inplace=True, autocast="lower")
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """beta * input + alpha * (batch1 @ batch2).sum(0)."""
    return _add_product(input, batch1, batch2, _factor(beta), _factor(alpha), "addbmm", (3, 3))


def _outer(name: str, left: Array, right: Array) -> Array:
    if left.ndim != 1 or right.ndim != 1:
        raise RuntimeError(f"{name} expects two 1D tensors, but got {left.ndim}D and {right.ndim}D")
    return left[:, None] * right


@op(TORCH, TENSOR, aliases=("ger",), saves=("vec2",))
def outer(input: Array, vec2: Array) -> Array:
    """The matrix of the products of each element of one vector with each of another."""
    return _outer("outer", input, vec2)


@op(TORCH, TENSOR, inplace=True, autocast="lower", strides=like_input)
def addr(input: Array, vec1: Array, vec2: Array, *, beta: Scalar = 1, alpha: Scalar = 1) -> Array:
    """beta * input + alpha * outer(vec1, vec2)."""
    for factor in (beta, alpha):
        if input.dtype.kind in "iub" and factor.dtype.kind not in ("iub" if input.dtype.kind == "b" else "iu"):
            raise RuntimeError(f"addr: beta and alpha must be integers for {input.dtype} tensors, but got a "
                               f"{factor.dtype}")
    return _scaled_sum("addr", input, _outer("addr", vec1, vec2), beta, alpha)


@op(TORCH, TENSOR, promote=EXACT, saves=())
def kron(input: Array, other: Array) -> Array:
    """The Kronecker product: a copy of `other` for each element of `input`, scaled by it."""
    rank = max(input.ndim, other.ndim)
    outside, inside = ((1,) * (rank - item.ndim) + item.shape for item in (input, other))
    blocks = (input.reshape([size for count in outside for size in (count, 1)])
              * other.reshape([size for count in inside for size in (1, count)]))
    return blocks.reshape([first * second for first, second in zip(outside, inside)])


def _cross(input: Array, other: Array, dim: int) -> Array:
    if input.ndim != other.ndim:
        raise RuntimeError(f"cross got a {input.ndim}D and a {other.ndim}D tensor, but needs equally many dimensions. "
                           "Use unsqueeze().")
    axis = wrap_dim(dim, input.ndim)
    if not input.ndim or input.shape[axis] != 3 or other.shape[axis] != 3:
        raise RuntimeError(f"cross: dimension {dim} of both inputs must have length 3, but their shapes are "
                           f"{list(input.shape)} and {list(other.shape)}")
    refuse_bool("cross", input)
    broadcast_shapes([input.shape, other.shape])
    left, right = (jnp.split(item, 3, axis) for item in (input, other))
    return jnp.concatenate([left[i] * right[j] - left[j] * right[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis)


@op(LINALG, promote=SAME, name="cross", autocast="widest")
def linalg_cross(input: Array, other: Array, *, dim: int = -1) -> Array:
    """The cross products of the 3-vectors along a dimension."""
    return _cross(input, other, dim)


@op(TORCH, TENSOR, promote=SAME, autocast="widest")
def cross(input: Array, other: Array, dim: int | None = None) -> Array:
    """The cross products of the 3-vectors along a dimension, by default the first of length 3."""
    if dim is None and 3 not in input.shape:
        raise RuntimeError("cross takes vectors of 3 elements, "
                           f"but the shape {list(input.shape)} has no such dimension")
    return _cross(input, other, input.shape.index(3) if dim is None else dim)
