"""How convolutions are handed to XLA on the CPU. Images have their channels last, and kernels are (*taps, in, out).

XLA's own convolution is close to the machine's limit on dense filters. It multiplies the zeros of a dilated image like
any other element, runs a depthwise filter one channel at a time, and unrolls patches even for a single tap.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine import contraction
from torchshim._engine.casts import is_floating
from torchshim._engine.fusion import stored

Params = dict[str, Any]

_MOST_TAPS = 49  # that are written out one by one
_MOST_PHASES = 9
_PARTIAL_SUM = 4


def is_weight_gradient(params: Params) -> bool:
    """Whether a convolution sums over the leading axis of both operands, as the gradient of a weight does."""
    image_axes, kernel_axes, _ = params["dimension_numbers"]
    return bool(image_axes[1] == 0 and kernel_axes[1] == 0)


def _ones(params: Params, *names: str) -> bool:
    return all(np.all(np.equal(params[name], 1)) for name in names)


def _window_counts(image: Any, taps: Sequence[int], params: Params) -> list[int]:
    axes = zip(image.shape[1:], taps, params["padding"], *(params[name] for name in (
        "window_strides", "lhs_dilation", "rhs_dilation")))
    return [((size - 1) * spread + sum(sides) - (count - 1) * dilation) // stride + 1
            for size, count, sides, stride, spread, dilation in axes]


def _is_ordinary(image: Any, other: Any, counts: Sequence[int], params: Params) -> bool:
    return bool(image.size and other.size and min(counts, default=0) > 0 and is_floating(image.dtype)
                and params["preferred_element_type"] in (None, image.dtype))


def _shifted(image: Any, padding: Any, places: Sequence[Sequence[int]], counts: Sequence[int],
             steps: Sequence[int]) -> list[Any]:
    """From each combination of `places` in the padded image, `counts` elements that lie `steps` apart."""
    padded = lax.pad(image, image.dtype.type(0), [(0, 0, 0), *((low, high, 0) for low, high in padding), (0, 0, 0)])
    padded = stored(padded) if math.prod(map(len, places)) > 1 else padded
    spans = [(count - 1) * step + 1 for count, step in zip(counts, steps)]
    return [lax.slice(padded, (0, *starts, 0), (len(image), *np.add(starts, spans).tolist(), image.shape[-1]),
                      (1, *steps, 1)) for starts in itertools.product(*places)]


def _places(counts: Sequence[int], steps: Sequence[int]) -> list[range]:
    return [range(0, count * step, step) for count, step in zip(counts, steps)]


def _wide(array: Any) -> Any:
    return array.astype(np.float32) if array.dtype.itemsize < 4 else array


def _rows_product(left: Any, right: Any, axes: tuple[int, int], params: Params) -> Any:
    numbers = (((axes[0],), (axes[1],)), ((), ()))
    return contraction.product(left.reshape(-1, left.shape[-1]), right.reshape(-1, right.shape[-1]), {
        "dimension_numbers": numbers, "out_sharding": None,
        **{name: params[name] for name in ("precision", "preferred_element_type")}})


def _bind(image: Any, kernel: Any, params: Params, *axes: tuple[int, ...]) -> Any:
    return lax.conv_general_dilated_p.bind(
        image, kernel, **{**params, "dimension_numbers": lax.ConvDimensionNumbers(*axes)})


def correlate(image: Any, kernel: Any, params: Params, outputs_first: bool) -> Any:
    """(batch, *space, in) gives (batch, *space, out). The kernel lies as (out, in, *taps) or (in, out, *taps)."""
    taps, last = kernel.shape[2:], image.ndim - 1
    counts = _window_counts(image, taps, params)
    if _is_ordinary(image, kernel, counts, params) and _ones(params, "batch_group_count"):
        if not _ones(params, "lhs_dilation"):
            if _ones(params, "window_strides", "rhs_dilation") and math.prod(params["lhs_dilation"]) <= _MOST_PHASES:
                return _by_phase(image, kernel, params, outputs_first)
        elif math.prod(taps) == 1 and _ones(params, "feature_group_count"):
            (rows,) = _shifted(image, params["padding"], [[0]] * len(taps), counts, params["window_strides"])
            result = _rows_product(rows, kernel.reshape(kernel.shape[:2]), (1, int(outputs_first)), params)
            return result.reshape(*rows.shape[:-1], -1)
        elif (image.shape[-1] == params["feature_group_count"] == math.prod(kernel.shape[:2])
              and math.prod(taps) <= _MOST_TAPS):
            terms = _shifted(image, params["padding"], _places(taps, params["rhs_dilation"]), counts,
                             params["window_strides"])
            weights = _contiguous_taps(_wide(kernel))
            return stored(functools.reduce(lax.add, [
                _wide(term) * lax.expand_dims(weights[tap], range(last)) for tap, term in enumerate(terms)
            ]).astype(image.dtype))
    image_axes = (0, last, *range(1, last))
    kernel = lax.transpose(kernel, (*range(2, last + 1), *((1, 0) if outputs_first else (0, 1))))
    return _bind(image, kernel, params, image_axes, (last, last - 1, *range(last - 1)), image_axes)


def _contiguous_taps(kernel: Any) -> Any:
    """A depthwise kernel as (tap, channel), so that a loop over channels reads it in order."""
    return stored(kernel.reshape(math.prod(kernel.shape[:2]), -1).T, always=True)


def _by_phase(image: Any, kernel: Any, params: Params, outputs_first: bool) -> Any:
    """A convolution of a dilated image. Outputs that lie one dilation apart meet real elements at the same taps."""
    spreads, counts = params["lhs_dilation"], _window_counts(image, kernel.shape[2:], params)
    lengths = [-(-count // spread) for count, spread in zip(counts, spreads)]
    shape, image = (len(image), *lengths, kernel.shape[1 - outputs_first]), stored(image)

    def phase(offsets: Sequence[int]) -> Any:
        firsts = [(low - offset) % spread for (low, _), offset, spread in zip(params["padding"], offsets, spreads)]
        if any(first >= count for first, count in zip(firsts, kernel.shape[2:])):
            return jnp.zeros(shape, image.dtype)
        part = lax.slice(kernel, (0, 0, *firsts), kernel.shape, (1, 1, *spreads))
        lows = [(low - offset) // spread for (low, _), offset, spread in zip(params["padding"], offsets, spreads)]
        padding = tuple((low, length + count - 1 - size - low)
                        for low, length, count, size in zip(lows, lengths, part.shape[2:], image.shape[1:]))
        return correlate(image, part, {**params, "padding": padding, "lhs_dilation": (1,) * len(lows)}, outputs_first)

    def woven(offsets: tuple[int, ...]) -> Any:
        axis = len(offsets) + 1
        if axis > len(spreads):
            return phase(offsets)
        parts = jnp.stack([woven((*offsets, offset)) for offset in range(spreads[axis - 1])], axis + 1)
        return lax.collapse(parts, axis, axis + 2)

    return lax.slice(stored(woven(())), (0,) * len(shape), (shape[0], *counts, shape[-1]))


def weight_gradient(image: Any, gradient: Any, params: Params) -> Any:
    """(batch, *space, in) with (batch, *space, out) gives (out, in, *taps)."""
    space, last = gradient.shape[1:-1], image.ndim - 1
    taps = _window_counts(image, space, params)
    if _is_ordinary(image, gradient, taps, params) and _ones(params, "feature_group_count"):
        if not _ones(params, "lhs_dilation"):
            if _ones(params, "window_strides", "rhs_dilation", "batch_group_count"):
                return _with_roles_swapped(image, gradient, taps, params)
        elif math.prod(taps) == 1 and _ones(params, "batch_group_count"):
            (rows,) = _shifted(image, params["padding"], [[0]] * len(taps), space, params["rhs_dilation"])
            return lax.expand_dims(_rows_product(gradient, rows, (0, 0), params), range(2, last + 1))
        elif image.shape[-1] == gradient.shape[-1] == params["batch_group_count"] and math.prod(taps) <= _MOST_TAPS:
            terms = _shifted(image, params["padding"], _places(taps, params["window_strides"]), space,
                             params["rhs_dilation"])
            gradient = stored(gradient)
            sums = [_sum_by_channel(_wide(term), _wide(gradient)) for term in terms]
            return jnp.stack(sums, 1).astype(image.dtype).reshape(-1, 1, *taps)
    operand_axes = (last, 0, *range(1, last))
    result = _bind(stored(image), stored(gradient), params, operand_axes, operand_axes,
                   (last - 1, last, *range(last - 1)))
    return stored(lax.transpose(result, (last, last - 1, *range(last - 1))))


def _sum_by_channel(left: Any, right: Any) -> Any:
    """The sum of products. A reduction does not fuse with a slice, so one loop first adds up a few parts."""
    axis = next((axis for axis, size in enumerate(left.shape[:-1]) if size % _PARTIAL_SUM == 0), None)
    if axis is None:
        return jnp.sum(stored(left * right), range(left.ndim - 1))
    parts = zip(jnp.split(left, _PARTIAL_SUM, axis), jnp.split(right, _PARTIAL_SUM, axis))
    return jnp.sum(stored(functools.reduce(lax.add, itertools.starmap(lax.mul, parts))), range(left.ndim - 1))


def _with_roles_swapped(image: Any, gradient: Any, taps: Sequence[int], params: Params) -> Any:
    """The gradient of a transposed convolution's weight, as that of the convolution which it transposes."""
    spreads = params["lhs_dilation"]
    lows = [count - 1 - low for count, (low, _) in zip(taps, params["padding"])]
    padding = tuple((low, count + (size - 1) * spread - length - low)
                    for low, count, size, spread, length in zip(lows, taps, image.shape[1:], spreads,
                                                                gradient.shape[1:]))
    result = weight_gradient(gradient, image, {**params, "padding": padding, "rhs_dilation": spreads,
                                               "lhs_dilation": (1,) * len(taps)})
    return lax.rev(result.swapaxes(0, 1), range(2, result.ndim))
