"""Weak references that compare by identity, since `==` on tensors compares their elements."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

__all__ = ["WeakIdKeyDictionary", "WeakIdRef", "WeakTensorKeyDictionary"]


class WeakIdRef(weakref.ref[Any]):
    """Equal to another if both refer to the same living object."""

    __slots__ = ("_id",)

    def __init__(self, key: Any, callback: Callable[[Any], Any] | None = None) -> None:
        del callback  # `__new__` has taken it
        self._id = id(key)

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        return self is other or isinstance(other, weakref.ref) and self() is not None and self() is other()

    def __ne__(self, other: object) -> bool:
        return not self == other


class WeakIdKeyDictionary(MutableMapping[Any, Any]):
    """A mapping from objects, by identity, whose entries go when their keys do."""

    def __init__(self, dict: Any = None) -> None:
        self._entries: Any = {}
        self.update(dict or ())

    def __getitem__(self, key: Any) -> Any:
        return self._entries[WeakIdRef(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        owner = weakref.ref(self)
        self._entries[WeakIdRef(key, lambda dead: getattr(owner(), "_entries", {}).pop(dead, None))] = value

    def __delitem__(self, key: Any) -> None:
        del self._entries[WeakIdRef(key)]

    def __contains__(self, key: object) -> bool:
        return bool(type(key).__weakrefoffset__) and WeakIdRef(key) in self._entries

    def __iter__(self) -> Iterator[Any]:
        return (key for reference in list(self._entries) if (key := reference()) is not None)

    def __len__(self) -> int:
        return len(self._entries)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MutableMapping) and (
            {id(key): item for key, item in self.items()} == {id(key): item for key, item in other.items()})

    def copy(self) -> WeakIdKeyDictionary:
        """Another mapping with the same entries."""
        return WeakIdKeyDictionary(self)

    __copy__ = copy


WeakTensorKeyDictionary = WeakIdKeyDictionary
