"""Padding with a constant, or with the tensor's own elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._ops.arguments import expect_tensor, integers
from torchshim._ops.creation import checked_number
from torchshim._tensor import autocasting
from torchshim._tensor.definitions import Array, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import FUNCTIONAL, TORCH, public
from torchshim._tensor.strides import either, like_image, like_input
from torchshim._tensor.tensor import Tensor


def _sides(input: Array, pad: Sequence[int]) -> list[tuple[int, int]]:
    """The (before, after) widths of the trailing axes, in the order of the axes."""
    if not isinstance(pad, tuple):
        raise TypeError(f"pad(): argument 'pad' must be a tuple of ints, not {type(pad).__name__}")
    widths = integers((pad,))
    if len(widths) % 2 or len(widths) > 2 * input.ndim:
        raise RuntimeError(f"pad takes two widths for each padded dimension, the last dimension first, but got "
                           f"{list(widths)} for an input of size {list(input.shape)}")
    return list(zip(widths[::2], widths[1::2]))[::-1]


@kernel(None, strides=either(lambda given: max((0, *given["pad"])), like_image, like_input))
def _constant_pad_nd(input: Array, pad: Sequence[int], value: Scalar) -> Array:
    sides = _sides(input, pad)
    sides = [(0, 0)] * (input.ndim - len(sides)) + sides
    if any(size + min(before, 0) + min(after, 0) < 0 for size, (before, after) in zip(input.shape, sides)):
        raise RuntimeError(f"pad: the widths {list(pad)} cut more than there is from an input of size "
                           f"{list(input.shape)}")
    return lax.pad(input, cast(value, input.dtype), [(*pair, 0) for pair in sides])


@public(TORCH)
def constant_pad_nd(input: Tensor, pad: Sequence[int], value: Any = 0) -> Tensor:
    """Pad with `value`. `pad` has (before, after) for the last dimension first, and a negative width cuts."""
    return _constant_pad_nd(input, pad, checked_number(value, expect_tensor("pad", input).dtype, many=True))


def _extend(input: Array, axis: int, sides: tuple[int, int], mode: str) -> Array:
    def part(start: int, stop: int) -> Array:
        return lax.slice_in_dim(input, start, stop, axis=axis)

    size, (before, after) = input.shape[axis], (max(width, 0) for width in sides)
    if size + sum(sides) < (mode != "circular"):
        raise RuntimeError(f"pad: the widths {list(sides)} leave nothing of dimension {axis}, whose size is {size}")
    if mode == "circular":  # it wraps around what is left after the cuts, unlike the other modes
        input = part(max(-sides[0], 0), size + min(sides[1], 0))
        size, sides = input.shape[axis], (before, after)
    if mode != "replicate" and max(before, after) > size - (mode == "reflect"):
        raise RuntimeError(f"mode '{mode}' cannot pad dimension {axis} by {list(sides)}: "
                           f"each width is {'less than' if mode == 'reflect' else 'at most'} its size, {size}")
    if mode == "reflect":
        ends = [jnp.flip(part(1, before + 1), axis), jnp.flip(part(size - 1 - after, size - 1), axis)]
    elif mode == "replicate":
        ends = [jnp.repeat(part(0, 1), before, axis), jnp.repeat(part(size - 1, size), after, axis)]
    else:
        ends = [part(size - before, size), part(0, after)]
    whole = lax.concatenate([ends[0], input, ends[1]], axis)
    return lax.slice_in_dim(whole, before - sides[0], before + size + sides[1], axis=axis)


@kernel(None, strides=like_image)
def _pad_from_input(input: Array, widths: Sequence[int], mode: str) -> Array:
    sides = _sides(input, widths)
    lead = input.ndim - len(sides)
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(f"Unrecognised padding mode {mode!r}; use constant, reflect, replicate or circular")
    if len(sides) not in (1, 2, 3) or lead not in (1, 2):
        raise NotImplementedError(f"Mode '{mode}' pads 1 to 3 dimensions that follow (channels) or (batch, channels), "
                                  f"but got the widths {list(widths)} for an input of size {list(input.shape)}")
    if mode != "circular" and 0 in input.shape[lead - 1:]:
        raise RuntimeError(f"pad: only the batch dimension may be empty in mode '{mode}', but the input has size "
                           f"{list(input.shape)}")
    for axis, pair in enumerate(sides, lead):
        input = _extend(input, axis, pair, mode)
    return input


@public(FUNCTIONAL, name="pad")
def pad_tensor(input: Tensor, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Tensor:
    """Pad in mode constant, reflect, replicate or circular.

    `pad` has (before, after) for the last dimension first, and a negative width cuts.
    """
    if mode == "constant":
        return constant_pad_nd(input, pad, 0 if value is None else value)
    if value:
        raise RuntimeError(f"value={value} applies to mode 'constant' alone. Leave it out in mode '{mode}'.")
    if mode == "circular":
        return _pad_from_input(input, pad, mode).contiguous()
    # What autocast does depends on the mode, so a mark on the function cannot say it.
    if autocasting.settings("cpu")[0] and autocasting.is_eligible(input, "cpu") and (mode, len(pad)) != ("reflect", 6):
        input = input.float()
    return _pad_from_input(input, pad, mode)
