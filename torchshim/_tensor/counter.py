"""An accelerator's random stream: a seed and an offset on the host, which give each draw a key of its own."""

from __future__ import annotations

import hashlib
import struct
import threading

import numpy as np

from torchshim._tensor import twister
from torchshim._tensor.twister import Twister

STEP = 4  # PyTorch's offsets are multiples of this
_STATE = struct.Struct("<QQ")  # PyTorch's layout on a GPU: the seed and the offset
_KEY = struct.Struct("<II")
_OFFSETS = 1 << 64


def _digest(state: bytes) -> bytes:
    return hashlib.blake2b(state, digest_size=_KEY.size).digest()


class Counter:
    """The state of one stream."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.seed = self.offset = 0

    def restart(self, seed: int) -> None:
        """Start again."""
        self.seed, self.offset = seed, 0

    def next_key(self) -> tuple[int, int]:
        """Two words, from which a kernel makes as many draws as it needs."""
        with self.lock:
            state, self.offset = self.packed(), (self.offset + STEP) % _OFFSETS
        return _KEY.unpack(_digest(state))

    def as_twister(self) -> Twister:
        """What the host draws from, for one call: a sampler, for one, shuffles there with any generator."""
        stream = Twister()
        stream.bits = np.random.MT19937(self.next_key())
        return stream

    def packed(self) -> bytes:
        """The state in PyTorch's format."""
        return _STATE.pack(self.seed, self.offset)

    def unpack(self, state: bytes) -> None:
        """Go on from what `packed` gave. A Mersenne Twister's state gives its seed, and an offset by its hash."""
        if len(state) == _STATE.size:
            self.seed, self.offset = _STATE.unpack(state)
        elif len(state) == twister.STATE.size:
            saved = Twister()
            saved.unpack(state)
            self.seed, self.offset = saved.seed, (int.from_bytes(_digest(state), "little") >> 4) * STEP
        else:
            raise RuntimeError(f"an accelerator's random state has {_STATE.size} bytes, but this one has {len(state)}")
