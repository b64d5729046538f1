"""A helper for the constructors of a user's own layers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_OPTIONS = ("device", "dtype", "memory_format")


def factory_kwargs(kwargs: Mapping[str, Any] | None) -> dict[str, Any]:
    """The options for a function such as `torch.empty`, whether given singly or under "factory_kwargs"."""
    given = dict(kwargs or {})
    nested = dict(given.pop("factory_kwargs", {}))
    if given.keys() - _OPTIONS or given.keys() & nested.keys():
        raise TypeError(f"each of {_OPTIONS} may be given once, singly or under 'factory_kwargs', and nothing else, "
                        f"but got {kwargs}")
    return nested | {name: given[name] for name in _OPTIONS if name in given}
