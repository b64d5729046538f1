"""Matrix products in groups, as expert layers have them, and with scales, as 8-bit floats need them."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from torchshim import _deferred
from torchshim._engine.ir.kernels import require
from torchshim._ops.linalg import products
from torchshim._tensor import dtypes
from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import FUNCTIONAL, TORCH, export, public
from torchshim._tensor.tensor import Tensor

_MODULE = "torchshim.nn.functional"
ScalingType = enum.Enum("ScalingType", "TensorWise RowWise BlockWise1x16 BlockWise1x32 BlockWise1x128 BlockWise128x128",
                        start=0, module=_MODULE)
SwizzleType = enum.Enum("SwizzleType", "NO_SWIZZLE SWIZZLE_32_4_4", start=0, module=_MODULE)
export(FUNCTIONAL, "ScalingType", ScalingType)
export(FUNCTIONAL, "SwizzleType", SwizzleType)

_ACCUMULATION = {"use_fast_accum": "It permits less exact sums, and they are always made in float32."}
_RECIPES = "Only the recipes `TensorWise` and `RowWise` exist; others raise."
_INNER = {"contraction_dim": "The last dimension of `mat_a` meets the rows of `mat_b`."}
_BIAS = {"bias": "PyTorch refuses it too."}


@kernel(None)
def _groups(ends: Raw, rows: Raw) -> tuple[Array, Array]:
    """The size of each group, and a column that marks the rows after the last."""
    ends = ends.astype(np.int64)
    counts = ends - jnp.pad(ends, (1, 0))[:-1]
    require((counts >= 0) & (ends <= rows.shape[0]), RuntimeError,
            "the ends of the groups must not decrease or pass the end of their dimension, but one is {}", ends)
    return counts, (jnp.arange(rows.shape[0]) >= ends[-1])[:, None]


def _check_groups(mat_a: Tensor, mat_b: Tensor, offs: Tensor | None) -> None:
    ranks = {mat_a.ndim, mat_b.ndim}
    if ranks - {2, 3} or mat_a.shape[-1] != mat_b.shape[-2] or mat_a.dtype is not mat_b.dtype:
        raise RuntimeError(f"a grouped product takes matrices or batches of them, of one dtype and one inner size, "
                           f"but got {mat_a.dtype}{list(mat_a.shape)} and {mat_b.dtype}{list(mat_b.shape)}")
    fits = offs is not None and offs.dtype is dtypes.int32 and offs.ndim == 1 and offs.numel() and all(
        item.ndim == 2 or len(item) == len(offs) for item in (mat_a, mat_b))
    if not (offs is None if ranks == {3} else fits):
        raise RuntimeError("`offs` is an int32 vector with the end of each group if an operand is a matrix, and None "
                           f"for two batches, but is {offs if offs is None else f'{offs.dtype}{list(offs.shape)}'} for "
                           f"{list(mat_a.shape)} and {list(mat_b.shape)}")


@public(FUNCTIONAL, unsupported=_BIAS,
        differences="Any strides and floating dtypes will do. What lies after the last group gives zeros.")
def grouped_mm(mat_a: Tensor, mat_b: Tensor, *, offs: Tensor | None = None, bias: Tensor | None = None,
               out_dtype: dtypes.dtype | None = None) -> Tensor:
    """A matrix product for each group. A batch has a matrix for each, and a single matrix is cut at the ends `offs`.

    The cut is through the rows of `mat_a` or the columns of `mat_b`; if both are single, through the inner dimension.
    """
    del bias
    _check_groups(mat_a, mat_b, offs)
    if out_dtype not in (None, mat_a.dtype) or not mat_a.dtype.is_floating_point:
        raise RuntimeError(f"grouped_mm() gives the floating dtype of its operands, but got {mat_a.dtype} and "
                           f"out_dtype={out_dtype}")
    if offs is None:
        return products.bmm(mat_a, mat_b)
    taped = _deferred.module("autograd._row_groups")
    rows = mat_a if mat_b.ndim == 3 else mat_b.t() if mat_a.ndim == 3 else mat_b
    counts, beyond = _groups(offs, rows.detach())
    rows = rows.masked_fill(beyond, 0)  # for the sake of its gradient
    if mat_a.ndim == mat_b.ndim:
        return taped.OuterSums.apply(mat_a.t().masked_fill(beyond, 0), rows, counts)
    if mat_b.ndim == 3:
        return taped.Product.apply(rows, mat_b, counts, 0).masked_fill(beyond, 0)
    return taped.Product.apply(rows, mat_a, counts, 1).masked_fill(beyond, 0).t().contiguous()


@public(TORCH)
def _grouped_mm(input: Tensor, mat2: Tensor, offs: Tensor | None = None, bias: Tensor | None = None,
                out_dtype: dtypes.dtype | None = None) -> Tensor:
    """The older name of `nn.functional.grouped_mm`."""
    if bias is not None:
        raise RuntimeError("_grouped_mm() takes no bias. Add it to the result.")
    return grouped_mm(input, mat2, offs=offs, out_dtype=out_dtype)


def _single(item: Any) -> Any:
    return item[0] if isinstance(item, (list, tuple)) and len(item) == 1 else item


def _scale(scale: Any, recipe: Any, swizzle: Any, shape: Sequence[int]) -> Tensor:
    """A scale that broadcasts against a product, where `shape` is that of one for each row or column."""
    scale, recipe = _single(scale), _single(recipe)
    if recipe not in (ScalingType.TensorWise, ScalingType.RowWise) or _single(swizzle or None) not in (
            None, SwizzleType.NO_SWIZZLE):
        raise NotImplementedError(f"a product is scaled by tensor or by row, without a swizzle, but got {recipe} "
                                  f"and {swizzle}. Multiply the operands by their scales, and use matmul().")
    shape = () if recipe is ScalingType.TensorWise else shape
    if scale.dtype is not dtypes.float32 or scale.numel() != np.prod(shape):
        raise ValueError(f"{recipe} takes a float32 scale of the shape {list(shape)}, but got {scale.dtype}"
                         f"{list(scale.shape)}")
    return scale.detach().reshape(shape)


def _widened(*operands: Tensor) -> list[Tensor]:
    """Products of 8-bit floats are exact in float32."""
    if any(item.dtype not in dtypes.FLOAT8 for item in operands):
        raise ValueError(f"a scaled product takes 8-bit floats, but got {[item.dtype for item in operands]}")
    return [item.float() for item in operands]


@public(FUNCTIONAL, ignored=_ACCUMULATION, unsupported=_INNER, differences=_RECIPES)
def scaled_mm(  # pylint: disable=too-many-arguments,too-many-positional-arguments
        mat_a: Tensor, mat_b: Tensor, scale_a: Any, scale_recipe_a: Any, scale_b: Any, scale_recipe_b: Any,
        swizzle_a: Any = None, swizzle_b: Any = None, bias: Tensor | None = None,
        output_dtype: dtypes.dtype | None = dtypes.bfloat16, contraction_dim: Sequence[int] = (),
        use_fast_accum: bool = False) -> Tensor:
    """(mat_a * scale_a) @ (mat_b * scale_b) + bias, for matrices of 8-bit floats."""
    del contraction_dim, use_fast_accum
    result = products.mm(*_widened(mat_a, mat_b))
    result = result * _scale(scale_a, scale_recipe_a, swizzle_a, (len(result), 1)) * _scale(
        scale_b, scale_recipe_b, swizzle_b, (1, result.shape[1]))
    return (result if bias is None else result + bias).to(output_dtype or mat_a.dtype)


@public(TORCH, ignored=_ACCUMULATION, unsupported={"scale_result": "Divide a result of a wider dtype by it."})
def _scaled_mm(input: Tensor, mat2: Tensor, scale_a: Tensor, scale_b: Tensor, bias: Tensor | None = None,
               scale_result: Tensor | None = None, out_dtype: dtypes.dtype | None = None,
               use_fast_accum: bool = False) -> Tensor:
    """The older form of `nn.functional.scaled_mm`, which tells the recipes from the scales' sizes."""
    del scale_result, use_fast_accum
    first, second = (ScalingType.TensorWise if item.numel() == 1 else ScalingType.RowWise
                     for item in (scale_a, scale_b))
    return scaled_mm(input, mat2, scale_a, first, scale_b, second, bias=bias, output_dtype=out_dtype)


@public(FUNCTIONAL, ignored=_ACCUMULATION, unsupported=_INNER | _BIAS, differences=_RECIPES)
def scaled_grouped_mm(  # pylint: disable=too-many-arguments,too-many-positional-arguments
        mat_a: Tensor, mat_b: Tensor, scale_a: Any, scale_recipe_a: Any, scale_b: Any, scale_recipe_b: Any,
        swizzle_a: Any = None, swizzle_b: Any = None, bias: Tensor | None = None, offs: Tensor | None = None,
        output_dtype: dtypes.dtype | None = dtypes.bfloat16, contraction_dim: Sequence[int] = (),
        use_fast_accum: bool = False) -> Tensor:
    """`grouped_mm` of 8-bit floats, with a scale for each row of `mat_a` and column of `mat_b` in each group."""
    del bias, contraction_dim, use_fast_accum
    _check_groups(mat_a, mat_b, offs)
    left, right = _widened(mat_a, mat_b)
    inner = (len(offs),) if offs is not None and mat_a.ndim == mat_b.ndim else ()
    first = _scale(scale_a, scale_recipe_a, swizzle_a, (*inner, *left.shape[:-1], 1))
    second = _scale(scale_b, scale_recipe_b, swizzle_b, (*inner, *right.shape[:-2], 1, right.shape[-1]))
    result = grouped_mm(left, right, offs=offs) * first * second if inner else grouped_mm(
        left * first, right * second, offs=offs)
    return result.to(output_dtype or dtypes.bfloat16)
