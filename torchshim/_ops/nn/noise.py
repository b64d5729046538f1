"""Random numbers drawn inside the graph: a hash of each element's position, keyed by a seed from a default stream."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from jax import lax

from torchshim._engine.ir.values import Shape
from torchshim._ops.random import mapped
from torchshim._ops.shapes import joining
from torchshim._tensor.definitions import Array
from torchshim._tensor.generator import Generator, stream_for
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor, wrap_host

DIFFERENCE = "The random draws follow the seed and have PyTorch's distribution, but are not PyTorch's numbers."

# The shifts and multipliers of Chris Wellons's public-domain hash triple32. Its last shift only mixes the low bits.
_ROUNDS = ((17, 0xED5AD4BB), (11, 0xAC4C1B51), (15, 0x31848BAB))
_WORD = 1 << 32
_GOLDEN = np.uint32(0x9E3779B9)

Seed = Sequence[Array]  # two uint32 scalars


def fresh_seed(like: Tensor, generator: Generator | None = None) -> list[Tensor]:
    """The next two words of the stream for a tensor's device, as 0-d tensors on the host: inputs of the graph."""
    device = like._layout.spec.device
    stream = stream_for(device, generator)
    if mode.runs and (levels := mapped.varying_levels(stream)):
        words = list(joining.unbind(mapped.one_by_one(
            levels, lambda: wrap_host(np.array(stream._state.next_key(), np.uint32), device), ())))
    else:
        words = [wrap_host(np.uint32(word)) for word in stream._state.next_key()]
    return mode.keyed.mixed(words) if mode.keyed else words


def part_of(seed: Seed, index: Array) -> Seed:
    """A seed for each value of the uint32 `index`. The one for 0 is the seed itself."""
    shift = lax.mul(index, _GOLDEN)
    return [lax.add(word, shift) for word in seed]


def bits(seed: Seed, shape: Shape) -> Array:
    """Uniform uint32 draws, the same on both executors."""
    size = math.prod(shape)
    if not isinstance(size, int) or size <= _WORD:  # a symbolic size that is larger only repeats its draws
        (key, start), places = seed, lax.iota(np.uint32, size)
    else:
        rows, places = (lax.broadcasted_iota(np.uint32, (size // max(shape), max(shape)), axis) for axis in (0, 1))
        key, start = part_of(seed, rows)
    state = lax.add(places, start)
    for place, (shift, multiplier) in enumerate(_ROUNDS):
        state = lax.mul(lax.bitwise_xor(state, lax.shift_right_logical(state, np.uint32(shift))), np.uint32(multiplier))
        if not place:  # without a key between the rounds, every seed would give a window on one sequence
            state = lax.add(state, key)
    return lax.reshape(state, shape)


def uniform(seed: Seed, shape: Shape, dtype: np.dtype) -> Array:
    """Draws from the open interval (0, 1), as float32 or float64."""
    digits = 32 if dtype.itemsize > 4 else 23
    return ((bits(seed, shape) >> (32 - digits)).astype(dtype) + 0.5) * 2.0 ** -digits


def survivors(seed: Seed, shape: Shape, p: Array) -> Array:
    """A mask that is false with probability `p`, a float64 scalar below 1."""
    return lax.ge(bits(seed, shape), lax.convert_element_type(lax.mul(p, np.float64(_WORD)), np.uint32))


def thinned(array: Array, kept: Array, p: Array) -> Array:
    """`array` where `kept`, scaled so that its expectation stays. A product keeps NaN, as PyTorch's dropout does."""
    one = np.float64(1)
    scale = lax.convert_element_type(lax.div(one, lax.sub(one, p)), array.dtype)
    return lax.mul(lax.mul(array, lax.convert_element_type(kept, array.dtype)), scale)
