"""Seeding the default streams, and saving the CPU's."""

from __future__ import annotations

from torchshim._tensor.generator import Generator, default_generator, seed_accelerators, stream_for
from torchshim._tensor.publish import TORCH, export, public
from torchshim._tensor.tensor import Tensor

export(TORCH, "Generator", Generator)
export(TORCH, "default_generator", default_generator)


@public(TORCH)
def manual_seed(seed: int) -> Generator:  # pylint: disable=redefined-outer-name
    """Restart the default stream of every device, and return the CPU's."""
    seed_accelerators(int(seed))
    return default_generator.manual_seed(int(seed))


@public(TORCH)
def seed() -> int:
    """Restart the default stream of every device from an unpredictable seed, and return that."""
    return manual_seed(stream_for("cpu").seed()).initial_seed()


@public(TORCH)
def initial_seed() -> int:
    """The seed that the CPU's default stream started from."""
    return default_generator.initial_seed()


@public(TORCH)
def get_rng_state() -> Tensor:
    """The state of the CPU's default stream."""
    return stream_for("cpu").get_state()


@public(TORCH)
def set_rng_state(new_state: Tensor) -> None:
    """Go on from a state that `get_rng_state` gave."""
    stream_for("cpu").set_state(new_state)
