"""The classes of `torch.return_types`: the named tuples that ops with several results return."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

RETURN_TYPES: dict[str, type] = {}


class _NamedResult(tuple[Any, ...]):
    """PyTorch makes one from a sequence, and code that sees `_fields` from separate items. Pickles hold both forms."""

    __slots__ = ()
    _fields: tuple[str, ...]

    def __new__(cls, *given: Any, **named: Any) -> Any:
        if not named and (len(given) == 1 or [*map(type, given)] == [tuple, dict] and not given[1]):
            given = tuple(given[0])
        return super().__new__(cls, *given, **named)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (tuple(self), {})

    def __repr__(self) -> str:
        lines = ",\n".join(f"{name}={item!r}" for name, item in zip(self._fields, self))
        return f"torch.return_types.{type(self).__name__}(\n{lines})"


def class_of_results(name: str, fields: Sequence[str]) -> type:
    """The one class for an op's results."""
    if name not in RETURN_TYPES:
        RETURN_TYPES[name] = type(name, (_NamedResult, collections.namedtuple(name, fields)), {
            "__slots__": (), "__module__": "torchshim.return_types",
            "n_fields": len(fields), "n_sequence_fields": len(fields), "n_unnamed_fields": 0})
    return RETURN_TYPES[name]
