"""Random state. One seed gives the numbers that PyTorch draws on the CPU, and others on an accelerator."""

from __future__ import annotations

import math
import operator
import secrets
import struct
import threading
from typing import Any

import numpy as np

from torchshim._engine.ir.values import CPU
from torchshim._tensor import devices, dtypes
from torchshim._tensor.tensor import Tensor, host_array, wrap_host

_WORDS = 624
# PyTorch's layout of a saved state: seed, words left, seeded, next word, the words, and the spare normals.
_STATE = struct.Struct(f"<QiiQ{_WORDS}Qdddi4xf?3x")
_DEFAULT_SEED = 67280421310721
_BLOCK = 16
_CHUNK = 1 << 18


def _checked(seed: int) -> int:
    if not -(1 << 63) <= operator.index(seed) < 1 << 64:
        raise ValueError(f"a seed must fit in 64 bits, but got {seed}")
    return operator.index(seed) % (1 << 64)


class Generator:
    """A stream of random numbers: the Mersenne Twister MT19937."""

    __module__ = "torchshim"

    def __init__(self, device: Any = "cpu") -> None:
        self.device = devices.device(device)
        self._lock = threading.Lock()
        self._bits = np.random.MT19937(0)
        self._seed = 0
        self._spare: float | None = None  # normals come in pairs
        self.manual_seed(_DEFAULT_SEED)

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from a seed."""
        self._seed, self._spare = _checked(seed), None
        # With the CPU's words, noise on an accelerator would repeat the data that the host has drawn.
        key: Any = [*divmod(self._seed, 1 << 32)] if self.device.type == "cuda" else self._seed % (1 << 32)
        self._set_words(np.random.RandomState(key).get_state()[1], _WORDS)  # type: ignore[index]
        return self

    def seed(self) -> int:
        """Restart the stream from an unpredictable seed, and return it."""
        return self.manual_seed(secrets.randbits(63)).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._seed

    def get_state(self) -> Tensor:
        """The state as a uint8 tensor, in PyTorch's format."""
        state: Any = self._bits.state["state"]
        position, spare = state["pos"], self._spare
        packed = _STATE.pack(self._seed, _WORDS + 1 - position, 1, position, *state["key"].tolist(),
                             0.0, spare or 0.0, 0.0, spare is not None, 0.0, False)
        return wrap_host(np.frombuffer(packed, np.uint8))

    def set_state(self, new_state: Tensor) -> Generator:
        """Go on from a state that `get_state` gave, here or in PyTorch."""
        if not isinstance(new_state, Tensor) or new_state.dtype is not dtypes.uint8:
            raise TypeError("RNG state must be a torch.ByteTensor")
        if new_state.numel() != _STATE.size:
            raise RuntimeError(f"Expected an RNG state of {_STATE.size} bytes, but found {new_state.numel()}")
        seed, left, seeded, _, *words, _, spare, _, has_spare, _, _ = _STATE.unpack(host_array(new_state).tobytes())
        if not seeded or not 0 < left <= _WORDS + 1:
            raise RuntimeError("Invalid mt19937 state")
        self._seed, self._spare = seed, spare if has_spare else None
        self._set_words(np.array(words, np.uint64).astype(np.uint32), _WORDS + 1 - left)
        return self

    def clone_state(self) -> Generator:
        """A new generator that goes on from here."""
        return Generator(self.device).set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.device,), (self._seed, None, self.get_state())

    def __setstate__(self, state: tuple[int, Any, Tensor]) -> None:
        self.set_state(state[2])

    def _set_words(self, words: np.ndarray, position: int) -> None:
        self._bits.state = {"bit_generator": "MT19937", "state": {"key": words, "pos": position}}


default_generator = Generator()
States = tuple[int, dict[str, bytes]]


class _Defaults:
    """The default stream of each device. An accelerator's is made on first use, so that seeding starts no device."""

    streams = {CPU: default_generator}
    seed = _DEFAULT_SEED  # of those still to be made


def stream_for(device: str, given: Generator | None = None) -> Generator:
    """The generator that was given, or else the default one of a device, by the engine's name."""
    if given is not None:
        return given
    if not device.startswith("cuda"):
        return default_generator
    return _Defaults.streams.get(device) or _Defaults.streams.setdefault(
        device, Generator(device).manual_seed(_Defaults.seed))


def seed_accelerators(seed: int) -> None:
    """Restart the default stream of every accelerator."""
    _Defaults.seed = _checked(seed)
    for name, stream in list(_Defaults.streams.items()):
        if name != CPU:
            stream.manual_seed(seed)


def default_states() -> States:
    """The states of all default streams. Equal ones compare equal."""
    return _Defaults.seed, {name: host_array(item.get_state()).tobytes() for name, item in _Defaults.streams.items()}


def restore_defaults(states: States) -> None:
    """Go back to what `default_states` gave."""
    _Defaults.seed = states[0]
    _Defaults.streams = {name: item for name, item in _Defaults.streams.items() if name in states[1]}
    for name, state in states[1].items():
        stream_for(name).set_state(wrap_host(np.frombuffer(state, np.uint8)))


def words32(generator: Generator, count: int) -> np.ndarray:
    """The next `count` 32-bit draws, as uint64."""
    return generator._bits.random_raw(count)


def words64(generator: Generator, count: int) -> np.ndarray:
    """The next `count` 64-bit draws, each made of two 32-bit ones."""
    pairs = words32(generator, 2 * count)
    return pairs[0::2] << np.uint64(32) | pairs[1::2]


def uniform(generator: Generator, count: int, dtype: dtypes.dtype) -> np.ndarray:
    """Draws from [0, 1) with 53 random bits for float64, and else as float32 with 24."""
    bits = 53 if dtype is dtypes.float64 else 24
    result: Any = np.empty(count, np.float64 if bits > 32 else np.float32)
    for start in range(0, count, _CHUNK):  # the raw draws take eight bytes each
        part = result[start:start + _CHUNK]
        draws = (words64 if bits > 32 else words32)(generator, len(part))
        part[:] = (draws & np.uint64((1 << bits) - 1)).view(np.int64)
    result *= 2.0 ** -bits
    return result


def integers(generator: Generator, count: int, span: int) -> np.ndarray:
    """Draws from [0, span), as uint64."""
    draws = (words64 if span >= 1 << 28 else words32)(generator, count)
    return draws if span == 1 << 64 else draws % np.uint64(span)


def normal(generator: Generator, count: int, dtype: dtypes.dtype, blocks: bool = True) -> np.ndarray:
    """Standard normal draws. PyTorch makes them in blocks of 16 when it fills that many contiguous elements."""
    if count < _BLOCK or not blocks:
        return _normal_pairs(generator, count)
    precision = dtype if dtype is dtypes.float64 else dtypes.float32
    whole = count - count % _BLOCK
    # The last block overlaps the one before it. For the wide dtypes the draws that it replaces are made all the same.
    result = uniform(generator, count if dtype is precision else whole, precision)
    _box_muller(result[:whole])
    if count % _BLOCK:
        result = result if dtype is precision else np.resize(result, count)
        result[-_BLOCK:] = uniform(generator, _BLOCK, precision)
        _box_muller(result[-_BLOCK:])
    return result


def _box_muller(draws: np.ndarray) -> None:
    halves = draws.reshape(-1, 2, _BLOCK // 2)
    radius, angle = np.sqrt(-2 * np.log(1 - halves[:, 0])), 2 * math.pi * halves[:, 1]
    halves[:, 0], halves[:, 1] = radius * np.cos(angle), radius * np.sin(angle)


def _normal_pairs(generator: Generator, count: int) -> np.ndarray:
    with generator._lock:
        if not count:
            return np.empty(0)
        spare = [] if generator._spare is None else [generator._spare]
        pairs = uniform(generator, (count - len(spare) + 1) // 2 * 2, dtypes.float64).reshape(-1, 2)
        radius, angle = np.sqrt(-2 * np.log1p(-pairs[:, 1])), 2 * math.pi * pairs[:, 0]
        draws = np.concatenate([spare, np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).reshape(-1)])
        generator._spare = float(draws[count]) if len(draws) > count else None
        return draws[:count]


def permutation(generator: Generator, count: int) -> np.ndarray:
    """A forward Fisher-Yates shuffle of range(count)."""
    steps = max(count - 1, 0)
    partners = (words32(generator, steps) % np.arange(count, 1, -1, dtype=np.uint64)).astype(np.int64)
    partners += np.arange(steps)
    order = list(range(count))
    for place, partner in enumerate(partners.tolist()):
        order[place], order[partner] = order[partner], order[place]
    return np.array(order, np.int64)
