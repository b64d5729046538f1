"""The type of `torch.__version__`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

__all__ = ["TorchVersion"]


def _key(version: Any) -> tuple[Any, ...] | None:
    """What orders a version: its numbers, whether it is a release, and its local label."""
    text = ".".join(map(str, version)) if isinstance(version, (tuple, list)) else str(version)
    match = re.fullmatch(r"v?(\d+(?:\.\d+)*)([^+]*)(?:\+(.*))?", text)
    if not match:
        return None
    numbers = tuple(map(int, re.sub(r"(\.0+)+$", "", match[1]).split(".")))
    return numbers, 1 if "post" in match[2] else -bool(match[2]), match[2], match[3] or ""


def _comparison(compare: Callable[[Any, Any], bool]) -> Any:
    def method(self: str, other: Any) -> bool:
        ours, theirs = _key(self), _key(other)
        return compare(ours, theirs) if ours and theirs else compare(str(self), other)

    return method


class TorchVersion(str):
    """A string that compares as a version, with strings, tuples of numbers and `packaging`'s versions."""

    __slots__ = ()
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_comparison, (
        operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne))
    __hash__ = str.__hash__
