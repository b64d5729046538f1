"""The host's random stream: the Mersenne Twister MT19937, turned into numbers as PyTorch does on the CPU."""

from __future__ import annotations

import math
import struct
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from torchshim._tensor import dtypes

WORDS = 624
# PyTorch's layout of a saved state: seed, words left, seeded, next word, the words, and the spare normals.
STATE = struct.Struct(f"<QiiQ{WORDS}Qdddi4xf?3x")
_BLOCK = 16
_CHUNK = 1 << 15  # elements, whose temporaries stay in the cache


class Twister:
    """The state of one stream."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.bits = np.random.MT19937(0)
        self.seed = 0
        self.spare: float | None = None  # normals come in pairs

    def restart(self, seed: int) -> None:
        """Start again. As in PyTorch, only the low 32 bits of the seed count."""
        self.seed, self.spare = seed, None
        self._set_words(np.random.RandomState(seed % (1 << 32)).get_state()[1], WORDS)  # type: ignore[index]

    def next_key(self) -> tuple[int, int]:
        """Two words, from which a kernel makes as many draws as it needs."""
        high, low = words32(self, 2).tolist()
        return high, low

    def as_twister(self) -> Twister:
        """What the host draws from."""
        return self

    def packed(self) -> bytes:
        """The state in PyTorch's format."""
        state: Any = self.bits.state["state"]
        position, spare = state["pos"], self.spare
        return STATE.pack(self.seed, WORDS + 1 - position, 1, position, *state["key"].tolist(),
                          0.0, spare or 0.0, 0.0, spare is not None, 0.0, False)

    def unpack(self, state: bytes) -> None:
        """Go on from what `packed` gave."""
        if len(state) != STATE.size:
            raise RuntimeError(f"the CPU's random state has {STATE.size} bytes, but this one has {len(state)}")
        seed, left, seeded, _, *words, _, spare, _, has_spare, _, _ = STATE.unpack(state)
        if not seeded or not 0 < left <= WORDS + 1:
            raise RuntimeError("Invalid mt19937 state")
        self.seed, self.spare = seed, spare if has_spare else None
        self._set_words(np.array(words, np.uint64).astype(np.uint32), WORDS + 1 - left)

    def _set_words(self, words: np.ndarray, position: int) -> None:
        self.bits.state = {"bit_generator": "MT19937", "state": {"key": words, "pos": position}}


def words32(stream: Twister, count: int) -> np.ndarray:
    """The next `count` 32-bit draws, as uint64."""
    return stream.bits.random_raw(count)


def words64(stream: Twister, count: int) -> np.ndarray:
    """The next `count` 64-bit draws, each made of two 32-bit ones."""
    pairs = words32(stream, 2 * count)
    return pairs[0::2] << np.uint64(32) | pairs[1::2]


def chunks(array: np.ndarray) -> Iterator[np.ndarray]:
    """A vector in parts, to be written one by one."""
    return (array[start:start + _CHUNK] for start in range(0, len(array), _CHUNK))


def uniform(stream: Twister, count: int, dtype: dtypes.dtype) -> np.ndarray:
    """Draws from [0, 1) with 53 random bits for float64, and else as float32 with 24."""
    bits = 53 if dtype is dtypes.float64 else 24
    result: Any = np.empty(count, np.float64 if bits > 32 else np.float32)
    for part in chunks(result):
        draws = (words64 if bits > 32 else words32)(stream, len(part))
        part[:] = (draws & np.uint64((1 << bits) - 1)).view(np.int64)
        part *= 2.0 ** -bits
    return result


def integers(stream: Twister, count: int, span: int) -> np.ndarray:
    """Draws from [0, span), as uint64."""
    draws = (words64 if span >= 1 << 28 else words32)(stream, count)
    return draws if span == 1 << 64 else draws % np.uint64(span)


def normal(stream: Twister, count: int, dtype: dtypes.dtype, blocks: bool = True) -> np.ndarray:
    """Standard normal draws. PyTorch makes them in blocks of 16 when it fills that many contiguous elements."""
    if count < _BLOCK or not blocks:
        return _normal_pairs(stream, count)
    precision = dtype if dtype is dtypes.float64 else dtypes.float32
    whole = count - count % _BLOCK
    # The last block overlaps the one before it. For the wide dtypes the draws that it replaces are made all the same.
    result = uniform(stream, count if dtype is precision else whole, precision)
    for part in chunks(result[:whole]):
        _box_muller(part)
    if count % _BLOCK:
        result = result if dtype is precision else np.resize(result, count)
        result[-_BLOCK:] = uniform(stream, _BLOCK, precision)
        _box_muller(result[-_BLOCK:])
    return result


def _box_muller(draws: np.ndarray) -> None:
    halves = draws.reshape(-1, 2, _BLOCK // 2)
    radius, angle = np.sqrt(-2 * np.log(1 - halves[:, 0])), 2 * math.pi * halves[:, 1]
    halves[:, 0], halves[:, 1] = radius * np.cos(angle), radius * np.sin(angle)


def _normal_pairs(stream: Twister, count: int) -> np.ndarray:
    with stream.lock:
        if not count:
            return np.empty(0)
        spare = [] if stream.spare is None else [stream.spare]
        pairs = uniform(stream, (count - len(spare) + 1) // 2 * 2, dtypes.float64).reshape(-1, 2)
        radius, angle = np.sqrt(-2 * np.log1p(-pairs[:, 1])), 2 * math.pi * pairs[:, 0]
        draws = np.concatenate([spare, np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).reshape(-1)])
        stream.spare = float(draws[count]) if len(draws) > count else None
        return draws[:count]


def permutation(stream: Twister, count: int) -> np.ndarray:
    """A forward Fisher-Yates shuffle of range(count)."""
    steps = max(count - 1, 0)
    partners = (words32(stream, steps) % np.arange(count, 1, -1, dtype=np.uint64)).astype(np.int64)
    partners += np.arange(steps)
    order = list(range(count))
    for place, partner in enumerate(partners.tolist()):
        order[place], order[partner] = order[partner], order[place]
    return np.array(order, np.int64)
