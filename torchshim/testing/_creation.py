"""Random tensors for tests."""

from __future__ import annotations

import math
from typing import Any

import torchshim as torch
from torchshim._ops.arguments import new_shape


def _bounds(dtype: torch.dtype, low: float | None, high: float | None) -> tuple[Any, Any]:
    """The range to draw from, within what the dtype holds."""
    inexact = dtype.is_floating_point or dtype.is_complex
    if dtype is torch.bool:
        least, most, usual = 0, 2, (0, 2)
    else:
        limits: Any = torch.finfo(dtype) if inexact else torch.iinfo(dtype)
        least, most, usual = limits.min, limits.max + (not inexact and dtype.itemsize < 8), (-9, 9 if inexact else 10)
    low, high = usual[0] if low is None else low, usual[1] if high is None else high
    if math.isnan(low) or math.isnan(high) or low > high or low == high and not inexact:
        raise ValueError(f"no value can be drawn from low={low} up to high={high}. Make low the smaller.")
    if high < least or low >= most:
        raise ValueError(f"the interval [{low}, {high}) lies outside [{least}, {most}), the range of {dtype}")
    low, high = max(low, least), min(high, most)
    return (low, high) if inexact else (math.ceil(low), math.ceil(high))


def make_tensor(*shape: Any, dtype: torch.dtype, device: Any, low: float | None = None, high: float | None = None,
                requires_grad: bool = False, noncontiguous: bool = False, exclude_zero: bool = False,
                memory_format: torch.memory_format | None = None) -> torch.Tensor:
    """A tensor of draws from [low, high), by default from -9 to 9 as far as the dtype allows.

    With `noncontiguous` it is every second element of a wider tensor. `exclude_zero` replaces zeros by the smallest
    normal number, or by one for integers.
    """
    sizes, inexact = new_shape(shape), dtype.is_floating_point or dtype.is_complex
    if noncontiguous and memory_format is not None:
        raise ValueError("`noncontiguous` and `memory_format` both choose the strides. Pass only one of them.")
    if requires_grad and not inexact:
        raise ValueError(f"`requires_grad=True` needs a floating or complex dtype, but got {dtype}")
    low, high = _bounds(dtype, low, high)
    spread = noncontiguous and math.prod(sizes) > 1
    sizes = (*sizes[:-1], 2 * sizes[-1]) if spread else sizes
    if inexact:
        result = torch.empty(sizes, dtype=dtype, device=device)
        parts = torch.view_as_real(result) if dtype.is_complex else result
        if high - low < torch.finfo(dtype).max:
            parts.uniform_(low, high)
        else:
            parts.uniform_(low / 2, high / 2).mul_(2)
    else:
        result = torch.randint(low, high, sizes, dtype=dtype, device=device)
    if spread:
        result = result[..., 1::2]
    elif memory_format is not None:
        result = result.clone(memory_format=memory_format)
    if exclude_zero:
        result.masked_fill_(result == 0, torch.finfo(dtype).tiny if inexact else 1)
    return result.requires_grad_(requires_grad)
