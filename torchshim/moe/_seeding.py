"""Initial weights that do not depend on how the experts are spread over ranks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import torchshim as torch

Made = TypeVar("Made")


def for_each_expert(numbers: range, make: Callable[[int], Made]) -> list[Made]:
    """`make(place)` for each expert, on a random stream that follows from its number and one draw of the default."""
    seed, made = int(torch.randint(1 << 31, (), device="cpu")), []
    with torch.random.fork_rng():
        for place, number in enumerate(numbers):
            torch.manual_seed(seed + number)
            made.append(make(place))
    return made
