"""Tables that give one object for each key, for as long as somebody holds it."""

from __future__ import annotations

import weakref
from _weakref import _remove_dead_weakref  # type: ignore[attr-defined]  # atomic, unlike a test and a `del`
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")


class _Entry(weakref.ref[Any]):
    __slots__ = ("key",)
    key: tuple[Any, ...]


class Interned(Generic[Item]):
    """A `WeakValueDictionary` that builds what it lacks, in a third of the time: every new shape passes here."""

    def __init__(self, build: Callable[..., Item]) -> None:
        self._build = build
        entries: dict[tuple[Any, ...], _Entry] = {}
        self._entries = entries
        self._forget = lambda entry, remove=_remove_dead_weakref: remove(entries, entry.key)

    def of(self, key: tuple[Any, ...]) -> Item:
        """The one result of `build(*key)`."""
        entry = self._entries.get(key)
        item: Item | None = None if entry is None else entry()
        while item is None:
            if entry is not None:
                self._forget(entry)
            made = self._build(*key)
            entry = _Entry(made, self._forget)
            entry.key = key
            entry = self._entries.setdefault(key, entry)  # another thread's, if that was faster
            item = entry()
        return item
