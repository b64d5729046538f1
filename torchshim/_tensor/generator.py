"""Generators, and each device's default one. One seed gives PyTorch's numbers on the CPU, and others elsewhere."""

from __future__ import annotations

import operator
import secrets
from typing import Any

import numpy as np

from torchshim._engine.ir.values import CPU
from torchshim._tensor import devices, dtypes
from torchshim._tensor.counter import STEP, Counter
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor, host_array, wrap_host
from torchshim._tensor.twister import Twister

_DEFAULT_SEED = 67280421310721


def draws_on_device(device: str) -> bool:
    """Whether a device makes its random tensors itself, as recorded kernels. For the others the host does."""
    return device.startswith("cuda")


def _checked(seed: int) -> int:
    if not -(1 << 63) <= operator.index(seed) < 1 << 64:
        raise ValueError(f"a seed must fit in 64 bits, but got {seed}")
    return operator.index(seed) % (1 << 64)


class Generator:
    """A stream of random numbers: the Mersenne Twister MT19937 on the CPU, and a counter on an accelerator."""

    __module__ = "torchshim"

    def __init__(self, device: Any = "cpu") -> None:
        self.device = devices.device(device)
        self._state: Counter | Twister = Counter() if draws_on_device(str(self.device)) else Twister()
        self.manual_seed(_DEFAULT_SEED)

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from a seed."""
        self._state.restart(_checked(seed))
        return self

    def seed(self) -> int:
        """Restart the stream from an unpredictable seed, and return it."""
        return self.manual_seed(secrets.randbits(63)).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._state.seed

    def get_offset(self) -> int:
        """How far an accelerator's stream has come. Each call that draws adds 4, whatever its size."""
        return self._counter().offset

    def set_offset(self, offset: int) -> Generator:
        """Move an accelerator's stream to an offset, and keep its seed."""
        counter = self._counter()
        if not 0 <= operator.index(offset) < 1 << 64 or offset % STEP:
            raise RuntimeError(f"an offset is a multiple of {STEP} from 0 to 2**64, which {offset} is not")
        counter.offset = operator.index(offset)
        return self

    def _counter(self) -> Counter:
        if not isinstance(self._state, Counter):
            raise RuntimeError(f"only an accelerator's generator has an offset, and this one is for {self.device}")
        return self._state

    def get_state(self) -> Tensor:
        """The state as a uint8 tensor, in PyTorch's format."""
        return wrap_host(np.frombuffer(self._state.packed(), np.uint8))

    def set_state(self, new_state: Tensor) -> Generator:
        """Go on from a state that `get_state` gave, here or in PyTorch."""
        if not isinstance(new_state, Tensor) or new_state.dtype is not dtypes.uint8:
            raise TypeError("RNG state must be a torch.ByteTensor")
        self._state.unpack(host_array(new_state).tobytes())
        return self

    def clone_state(self) -> Generator:
        """A new generator that goes on from here."""
        return Generator(self.device).set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.device,), (self.initial_seed(), None, self.get_state())

    def __setstate__(self, state: tuple[int, Any, Tensor]) -> None:
        self.set_state(state[2])


default_generator = Generator()
States = tuple[int, dict[str, bytes]]


class _Defaults:
    """The default stream of each device. An accelerator's is made on first use, so that seeding starts no device."""

    streams = {CPU: default_generator}
    seed = _DEFAULT_SEED  # of those still to be made


def stream_for(device: str, given: Generator | None = None) -> Generator:
    """The generator that was given, or else the default one of a device, by the engine's name."""
    if mode.keyed:
        return mode.keyed.in_place_of(given)
    if given is not None:
        return given
    if not draws_on_device(device):
        return default_generator
    return _Defaults.streams.get(device) or _Defaults.streams.setdefault(
        device, Generator(device).manual_seed(_Defaults.seed))


def seed_accelerators(seed: int) -> None:
    """Restart the default stream of every accelerator."""
    if mode.keyed:
        raise RuntimeError("a function that is traced for JAX draws from its key, so it cannot set a seed. Pass "
                           "key=jax.random.key(seed) instead.")
    _Defaults.seed = _checked(seed)
    for name, stream in list(_Defaults.streams.items()):
        if name != CPU:
            stream.manual_seed(seed)


def default_states() -> States:
    """The states of all default streams. Equal ones compare equal."""
    if mode.keyed:
        return 0, {CPU: mode.keyed._state.packed()}
    return _Defaults.seed, {name: item._state.packed() for name, item in _Defaults.streams.items()}


def restore_defaults(states: States) -> None:
    """Go back to what `default_states` gave."""
    if not mode.keyed:
        _Defaults.seed = states[0]
        _Defaults.streams = {name: item for name, item in _Defaults.streams.items() if name in states[1]}
    for name, state in states[1].items():
        stream_for(name)._state.unpack(state)
