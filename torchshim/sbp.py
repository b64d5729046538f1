"""How a global tensor lies along one axis of its placement: split, broadcast or partial sum."""

from __future__ import annotations

import dataclasses as _dataclasses
import operator as _operator

__all__ = ["broadcast", "partial_sum", "sbp", "split"]


@_dataclasses.dataclass(frozen=True, repr=False)
class sbp:  # pylint: disable=invalid-name
    """The class of `split(dim)`, `broadcast` and `partial_sum`. Calling one gives itself."""

    _kind: str
    _dim: int | None = None

    def __call__(self) -> sbp:
        return self

    def __repr__(self) -> str:
        return f"torchshim.sbp.{self._kind}" + ("" if self._dim is None else f"(dim={self._dim})")


def split(dim: int) -> sbp:
    """Each rank holds a run of the dimension `dim`. The first runs are one longer, if it does not divide evenly."""
    return sbp("split", _operator.index(dim))


broadcast = sbp("broadcast")
partial_sum = sbp("partial_sum")
