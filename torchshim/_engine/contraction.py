"""How matrix products and convolutions are handed to XLA on the CPU. Images here have their channels last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jax import lax

# Transposing a matrix beforehand pays where the sum is at least this long, and the matrix at most this large.
_LONG_SUM = 256
_FITS_IN_CACHE = 1 << 20


def product(left: Any, right: Any, params: dict[str, Any]) -> Any:
    """A `dot_general`. XLA is slow where the left operand is summed over its rows, as in a weight's gradient.

    The barriers keep XLA from folding the transposes back into the product.
    """
    (left_sum, right_sum), (left_batch, right_batch) = params["dimension_numbers"]
    batch = tuple(range(left.ndim - 2))
    if left.ndim == right.ndim >= 2 and tuple(left_batch) == tuple(right_batch) == batch and (
            tuple(left_sum) == tuple(right_sum) == (len(batch),)):
        if batch or left.shape[0] >= _LONG_SUM and left.size <= _FITS_IN_CACHE:
            numbers = (((len(batch) + 1,), right_sum), (batch, batch))
            return lax.dot_general_p.bind(lax.optimization_barrier(left.mT), right,
                                          **{**params, "dimension_numbers": numbers})
        if left.shape[1] > right.shape[1]:
            return lax.optimization_barrier(lax.dot_general_p.bind(right, left, **params)).T
    return lax.dot_general_p.bind(left, right, **params)


def is_weight_gradient(params: dict[str, Any]) -> bool:
    """Whether a convolution sums over the leading axis of both operands, as the gradient of a weight does."""
    image_axes, kernel_axes, _ = params["dimension_numbers"]
    return bool(image_axes[1] == 0 and kernel_axes[1] == 0)


def is_pointwise(params: dict[str, Any], taps: Sequence[int]) -> bool:
    """Whether a convolution with a kernel of this spatial shape is a plain matrix product over the channels."""
    factors = (*taps, *params["window_strides"], *params["lhs_dilation"], *params["rhs_dilation"],
               params["feature_group_count"], params["batch_group_count"])
    return all(factor == 1 for factor in factors) and not any(map(any, params["padding"]))


def rows_product(left: Any, right: Any, axes: tuple[int, int], params: dict[str, Any]) -> Any:
    """The product of two matrices over the given axis of each, with a convolution's precision."""
    return product(left, right, {"dimension_numbers": (((axes[0],), (axes[1],)), ((), ())), "out_sharding": None,
                                 **{name: params[name] for name in ("precision", "preferred_element_type")}})


def _bind(image: Any, kernel: Any, params: dict[str, Any], *axes: tuple[int, ...]) -> Any:
    return lax.conv_general_dilated_p.bind(
        image, kernel, **{**params, "dimension_numbers": lax.ConvDimensionNumbers(*axes)})


def channels_last(image: Any, kernel: Any, params: dict[str, Any]) -> Any:
    """(batch, *space, in) with (*taps, in, out) gives (batch, *space, out)."""
    last = image.ndim - 1
    image_axes = (0, last, *range(1, last))
    return _bind(image, kernel, params, image_axes, (last, last - 1, *range(last - 1)), image_axes)


def weight_gradient(image: Any, gradient: Any, params: dict[str, Any]) -> Any:
    """(batch, *space, in) with (batch, *space, out) gives (*taps, in, out)."""
    last = image.ndim - 1
    operand_axes = (last, 0, *range(1, last))
    return _bind(image, gradient, params, operand_axes, operand_axes, (last - 1, last, *range(last - 1)))
