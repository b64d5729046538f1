"""The constraints that a public name carries where it is defined."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

Target = TypeVar("Target", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class Constraints:
    """How a name departs from PyTorch. Each text is a sentence or two for ConstraintList.md."""

    unsupported: Mapping[str, str] = dataclasses.field(default_factory=dict)  # raises unless left at its default
    ignored: Mapping[str, str] = dataclasses.field(default_factory=dict)  # accepted, and why it changes no result
    differences: Sequence[str] = ()
    extension: str = ""  # PyTorch has no such name; why we do
    inert: str = ""  # present so that imports work; what happens instead


COMMON: dict[str, list[str]] = {}


def common(namespace: str, *sentences: str) -> None:
    """Add constraints that hold throughout a namespace, such as "torch.nn"."""
    COMMON.setdefault(namespace, []).extend(sentences)


def constraints_of(target: Any) -> Constraints | None:
    """The record on a function, property or class. A subclass does not inherit its parent's."""
    target = target.fget if isinstance(target, property) else getattr(target, "__func__", target)
    return getattr(target, "__dict__", {}).get("_constraints")


def constrained(**fields: Any) -> Callable[[Target], Target]:
    """Attach `Constraints` to a function or class, and make its unsupported arguments raise."""
    if isinstance(fields.get("differences"), str):
        fields["differences"] = (fields["differences"],)
    record = Constraints(**fields)

    def decorate(target: Any) -> Any:
        if inspect.isclass(target):
            if record.unsupported or record.ignored:
                target.__init__ = _guard(target.__init__, target.__name__, record)  # type: ignore[method-assign]
        elif record.unsupported or record.ignored:
            target = _guard(target, target.__name__, record)
        target._constraints = record
        return target

    return decorate


def _guard(function: Callable[..., Any], name: str, record: Constraints) -> Callable[..., Any]:
    parameters = inspect.signature(function).parameters
    if unknown := {*record.unsupported, *record.ignored} - parameters.keys():
        raise TypeError(f"the constraints of {name} name arguments that it does not have: {sorted(unknown)}")
    if not record.unsupported:
        return function
    watched = [(item, place if item.kind is not item.KEYWORD_ONLY else None)
               for place, item in enumerate(parameters.values()) if item.name in record.unsupported]

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        for item, place in watched:
            given = args[place] if place is not None and place < len(args) else kwargs.get(item.name, item.default)
            if given is not item.default and not (isinstance(given, (int, float, str)) and given == item.default):
                raise NotImplementedError(
                    f"{name}: torchshim does not support the argument {item.name}={given!r}. "
                    f"{record.unsupported[item.name]} Leave it at {item.default!r}; ConstraintList.md has the details.")
        return function(*args, **kwargs)

    return guarded
