"""The accelerators' random state, which is that of the one default stream. Without one, seeding has no effect."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from torchshim._tensor.generator import default_generator as _stream
from torchshim._tensor.tensor import Tensor
from torchshim.cuda import _devices

__all__ = ["get_rng_state", "get_rng_state_all", "initial_seed", "manual_seed", "manual_seed_all", "seed", "seed_all",
           "set_rng_state", "set_rng_state_all"]


def manual_seed(seed: int) -> None:  # pylint: disable=redefined-outer-name
    """Restart the stream from a seed."""
    wanted = int(seed)
    # The usual call follows `torch.manual_seed` with the same seed. It need not start JAX's backends to change nothing.
    if not _stream._untouched_since(wanted) and _devices.is_available():
        _stream.manual_seed(wanted)


def seed() -> None:
    """Restart the stream from an unpredictable seed."""
    if _devices.is_available():
        _stream.seed()


manual_seed_all, seed_all = manual_seed, seed


def initial_seed() -> int:
    """The seed that the stream started from."""
    _devices.init()
    return _stream.initial_seed()


def get_rng_state(device: Any = "cuda") -> Tensor:
    """The state of the stream."""
    _devices.index_of(device)
    return _stream.get_state()


def get_rng_state_all() -> list[Tensor]:
    """The state of the stream, once for each accelerator."""
    return [get_rng_state(index) for index in range(_devices.device_count())]


def set_rng_state(new_state: Tensor, device: Any = "cuda") -> None:
    """Go on from a state that `get_rng_state` gave.

    A state that PyTorch saved on a GPU is a seed and an offset. No stream here continues it, so the two seed a new one.
    """
    if not _devices.is_available():
        return
    _devices.index_of(device)
    if isinstance(new_state, Tensor) and new_state.nbytes == 16:
        _stream.manual_seed(hash(tuple(new_state.tolist())))
    else:
        _stream.set_state(new_state)


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Go on from the states that `get_rng_state_all` gave."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
