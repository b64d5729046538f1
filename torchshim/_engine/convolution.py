"""How convolutions are handed to XLA on the CPU. Arrays here have their channels last."""

from __future__ import annotations

from typing import Any

from jax import lax


def is_weight_gradient(params: dict[str, Any]) -> bool:
    """Whether a convolution sums over the leading axis of both operands, as the gradient of a weight does."""
    image_axes, kernel_axes, _ = params["dimension_numbers"]
    return bool(image_axes[1] == 0 and kernel_axes[1] == 0)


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
