"""Whether anybody else holds an object, by its count of references.

The references that the question itself adds differ between versions of Python: from 3.14 on a local variable is passed
without one. So each count is compared with what the same code gives for an object that is known to have one holder.

mypyc lets go of a local at its last use, which these counts and the weak tables would notice. It would also take only
a quarter off a call, and Cython takes nothing, so the hot path stays in Python.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

_Item = TypeVar("_Item")


def _count(fetch: Callable[[Any, Any], Any], holder: Any, key: Any) -> int:
    return sys.getrefcount(fetch(holder, key))


def _counts(holder: Collection[Any]) -> list[int]:
    return list(map(sys.getrefcount, holder))


_ALONE = _count(operator.getitem, [object()], 0)
(_ALONE_AMONG,) = _counts({object(): None})


def attribute_is_shared(holder: Any, name: str) -> bool:
    """Whether anything but `holder` refers to its attribute. A variable of the caller does too."""
    return _count(getattr, holder, name) > _ALONE


def item_is_shared(holder: Sequence[Any], index: int, known: int = 0) -> bool:
    """Whether anything but this place in `holder`, and so many `known` references, refers to the item there."""
    return _count(operator.getitem, holder, index) > _ALONE + known


def unshared(holder: Collection[_Item]) -> Iterator[_Item]:
    """The members of a collection that nothing else refers to."""
    return (item for item, count in zip(holder, _counts(holder)) if count <= _ALONE_AMONG)
