"""The accelerators' random state: a stream for each. Without one, seeding has no effect."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Sequence
from typing import Any

from torchshim._tensor.devices import Current
from torchshim._tensor.generator import Generator, seed_accelerators, stream_for
from torchshim._tensor.tensor import Tensor
from torchshim.cuda import _devices

__all__ = ["get_rng_state", "get_rng_state_all", "initial_seed", "manual_seed", "manual_seed_all", "seed", "seed_all",
           "set_rng_state", "set_rng_state_all"]


def _stream(device: Any = None) -> Generator:
    return stream_for(f"cuda:{_devices.index_of(device)}")


class _Generators(Sequence[Generator]):
    """Each accelerator's own stream, by index."""

    def __len__(self) -> int:
        return _devices.device_count()

    def __getitem__(self, index: Any) -> Any:
        return tuple(map(_stream, range(len(self))))[index]


default_generators = _Generators()


def manual_seed(seed: int) -> None:  # pylint: disable=redefined-outer-name
    """Restart the current accelerator's stream from a seed."""
    stream_for(f"cuda:{Current.index}").manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:  # pylint: disable=redefined-outer-name
    """Restart every accelerator's stream from a seed."""
    seed_accelerators(int(seed))


def seed() -> None:
    """Restart the current accelerator's stream from an unpredictable seed."""
    manual_seed(secrets.randbits(63))


def seed_all() -> None:
    """Restart every accelerator's stream from one unpredictable seed."""
    manual_seed_all(secrets.randbits(63))


def initial_seed() -> int:
    """The seed that the current accelerator's stream started from."""
    return _stream().initial_seed()


def get_rng_state(device: Any = "cuda") -> Tensor:
    """The state of an accelerator's stream."""
    return _stream(device).get_state()


def get_rng_state_all() -> list[Tensor]:
    """The state of each accelerator's stream."""
    return [get_rng_state(index) for index in range(_devices.device_count())]


def set_rng_state(new_state: Tensor, device: Any = "cuda") -> None:
    """Go on from a state that `get_rng_state` gave. PyTorch's is taken too, though other numbers follow it here."""
    if _devices.is_available():
        _stream(device).set_state(new_state)


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Go on from the states that `get_rng_state_all` gave."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
