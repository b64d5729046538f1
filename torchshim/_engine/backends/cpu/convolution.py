"""How convolutions are handed to XLA on the CPU. Images have their channels last, and kernels are (*taps, in, out).

XLA's own convolution is close to the machine's limit on wide, dense filters. It multiplies the zeros of a dilated image
like any other element, runs a depthwise filter one channel at a time, unrolls patches even for a single tap, and needs
a transposed copy of the filters.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.backends.cpu.fusion import reduced, stored
from torchshim._engine.backends.cpu.patches import (MOST_TAPS, Params, all_ones, convolve, is_filter_heavy, is_ordinary,
                                                    is_plain, moved, rows_product, shifted, tap_places, unrolled,
                                                    widened, window_counts)

_MOST_PHASES = 9
_FEW_OUTPUTS = 16  # channels, up to which gathering a patch takes longer than multiplying it


def correlate(image: Any, kernel: Any, params: Params, outputs_first: bool, mirror: bool = False) -> Any:
    """(batch, *space, in) gives (batch, *space, out). The kernel lies as (out, in, *taps) or (in, out, *taps)."""
    taps, last = kernel.shape[2:], image.ndim - 1
    counts = window_counts(image, taps, params)
    mirrored = lax.rev(kernel, range(2, kernel.ndim))  # XLA drops it if it is not used
    kernel, mirrored = (mirrored, kernel) if mirror else (kernel, mirrored)
    if is_ordinary(image, kernel, counts, params) and all_ones(params, "batch_group_count"):
        if _keeps_kernel(image, kernel, counts, params, outputs_first):
            return (_by_unrolling(image, kernel, counts, params) if outputs_first
                    else _by_scattering(image, mirrored, counts, params))
        if not all_ones(params, "lhs_dilation"):
            if all_ones(params, "window_strides", "rhs_dilation") and math.prod(params["lhs_dilation"]) <= _MOST_PHASES:
                return _by_phase(image, kernel, params, outputs_first)
        elif math.prod(taps) == 1 and all_ones(params, "feature_group_count"):
            (rows,) = shifted(image, params["padding"], [[0]] * len(taps), counts, params["window_strides"])
            result = rows_product(rows, kernel.reshape(kernel.shape[:2]), (1, int(outputs_first)), params)
            return result.reshape(*rows.shape[:-1], -1)
        elif (image.shape[-1] == params["feature_group_count"] == math.prod(kernel.shape[:2])
              and math.prod(taps) <= MOST_TAPS):
            terms = shifted(image, params["padding"], tap_places(taps, params["rhs_dilation"]), counts,
                            params["window_strides"])
            weights = _contiguous_taps(widened(kernel))
            return stored(functools.reduce(lax.add, [
                widened(term) * lax.expand_dims(weights[tap], range(last)) for tap, term in enumerate(terms)
            ]).astype(image.dtype))
    return _by_xla(image, kernel, counts, params, outputs_first)


def _by_xla(image: Any, kernel: Any, counts: Sequence[int], params: Params, outputs_first: bool) -> Any:
    taps, last = kernel.shape[2:], image.ndim - 1
    image_axes = (0, last, *range(1, last))
    kernel = lax.transpose(kernel, (*range(2, last + 1), *((1, 0) if outputs_first else (0, 1))))
    axes = (image_axes, (last, last - 1, *range(last - 1)), image_axes)
    if (kernel.shape[-1] <= _FEW_OUTPUTS and is_plain(image, params) and is_ordinary(image, kernel, counts, params)
            and counts[-1] % 2 == 0 and 1 < taps[-1] <= max(taps) < min(image.shape[1:3])):
        # Pairs add zeros to the kernel, which would pass an infinity or a NaN on to one more pixel.
        image = stored(image)
        finite = jnp.isfinite(reduced(lax.reduce_sum, image, range(image.ndim)))
        return lax.cond(finite, lambda: _in_pairs(image, kernel, params, axes),
                        lambda: convolve(image, kernel, params, *axes))
    return convolve(image, kernel, params, *axes)


def _in_pairs(image: Any, kernel: Any, params: Params, axes: Sequence[tuple[int, ...]]) -> Any:
    """Two neighbouring pixels as one with twice the channels. They share most of the patch that is gathered."""
    wide = jnp.concatenate([moved(kernel, 1, shift, kernel.shape[1] + 1) for shift in (0, 1)], -1)
    pairs = convolve(image, wide, {**params, "window_strides": (1, 2)}, *axes)
    return pairs.reshape(*pairs.shape[:2], -1, kernel.shape[-1])


def _keeps_kernel(image: Any, kernel: Any, counts: Sequence[int], params: Params, outputs_first: bool) -> bool:
    """Whether a matrix product should take the kernel as it lies, as for a deep layer with a small batch."""
    pixels = len(image) * math.prod(counts if outputs_first else image.shape[1:-1])
    return (1 < math.prod(kernel.shape[2:]) <= MOST_TAPS and image.dtype.itemsize >= 4
            and all_ones(params, "feature_group_count", "lhs_dilation" if outputs_first else "window_strides")
            and is_filter_heavy(pixels, kernel.shape[1], len(kernel), kernel.shape[2:]))


def _by_unrolling(image: Any, kernel: Any, counts: Sequence[int], params: Params) -> Any:
    columns = unrolled(image, kernel.shape[2:], counts, params["padding"], params["window_strides"],
                       params["rhs_dilation"])
    result = rows_product(kernel.reshape(len(kernel), -1), columns, (1, 0), params)
    return stored(stored(result).T).reshape(len(image), *counts, -1)


def _by_scattering(image: Any, kernel: Any, counts: Sequence[int], params: Params) -> Any:
    """Each pixel is multiplied by the whole mirrored (in, out, *taps) kernel, and adds a share to each neighbour."""
    taps = kernel.shape[2:]
    shares = rows_product(image, kernel.reshape(len(kernel), -1), (1, 0), params)
    shares = stored(jnp.moveaxis(stored(shares).reshape(*image.shape[:-1], kernel.shape[1], -1), -1, 0))
    terms = []
    for share, place in zip(reversed(list(shares)), itertools.product(*tap_places(taps, params["rhs_dilation"]))):
        axes = zip(params["padding"], place, counts, image.shape[1:], params["lhs_dilation"])
        sides = [(low - start, count - low + start - (size - 1) * spread - 1, spread - 1)
                 for (low, _), start, count, size, spread in axes]
        terms.append(lax.pad(share, image.dtype.type(0), [(0, 0, 0), *sides, (0, 0, 0)]))
    return stored(functools.reduce(lax.add, terms))


def _contiguous_taps(kernel: Any) -> Any:
    """A depthwise kernel as (tap, channel), so that a loop over channels reads it in order."""
    return stored(kernel.reshape(math.prod(kernel.shape[:2]), -1).T, always=True)


def _by_phase(image: Any, kernel: Any, params: Params, outputs_first: bool) -> Any:
    """A convolution of a dilated image. Outputs that lie one dilation apart meet real elements at the same taps."""
    spreads, counts = params["lhs_dilation"], window_counts(image, kernel.shape[2:], params)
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
