"""The user's process-wide choices that change how a graph is computed."""

from __future__ import annotations

from typing import NamedTuple


class Switches(NamedTuple):
    """A program that was compiled under one set of these does not serve another. The defaults are PyTorch's."""

    tf32_products: bool = False
    tf32_convolutions: bool = True
    deterministic: bool = False
    threads: int | None = None  # None for one on each core


class InForce:
    """Change it through `recording.switch`, which first runs what was recorded under the old choices."""

    switches = Switches()
