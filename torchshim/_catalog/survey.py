"""What torchshim provides of each of PyTorch's namespaces."""

from __future__ import annotations

import dataclasses
import importlib
import inspect
from collections.abc import Iterator
from typing import Any

from torchshim import _inert
from torchshim._catalog.missing import pytorch_index
from torchshim._catalog.records import Constraints, constraints_of

_OWN_NAMESPACES = ("torch.interop", "torch.moe")


@dataclasses.dataclass
class Namespace:
    """PyTorch's names in one namespace by their state here, and our own additions."""

    name: str
    supported: dict[str, Any] = dataclasses.field(default_factory=dict)
    inert: dict[str, Any] = dataclasses.field(default_factory=dict)
    extensions: dict[str, Any] = dataclasses.field(default_factory=dict)
    missing: list[str] = dataclasses.field(default_factory=list)

    @property
    def total(self) -> int:
        """How many public names PyTorch has here."""
        return len(self.supported) + len(self.inert) + len(self.missing)

    def constraints(self) -> Iterator[tuple[str, Constraints]]:
        """The record of each name that has one, and those of its class's own methods."""
        for name, item in sorted({**self.supported, **self.inert, **self.extensions}.items()):
            own_section = f"{self.name}.{name}" in pytorch_index()["names"]
            members = vars(item) if inspect.isclass(item) and not own_section else {}
            for label, member in ((name, item), *((f"{name}.{key}", entry) for key, entry in members.items())):
                if record := constraints_of(member):
                    yield label, record


def counterpart(namespace: str) -> Any:
    """Our module or class for one of PyTorch's; None if there is none."""
    parent, _, last = ("torchshim" + namespace.removeprefix("torch")).rpartition(".")
    try:
        if last[0].isupper():
            return getattr(importlib.import_module(parent), last)
        return importlib.import_module(f"{parent}.{last}".lstrip("."))
    except ImportError:
        return None


def _is_inert(namespace: str, name: str, record: Constraints) -> bool:
    """A constant from the tables cannot carry a record."""
    return bool(record.inert) or callable(_inert.TABLE.get(namespace, {}).get(name))


def survey() -> list[Namespace]:
    """Every namespace in the index of PyTorch's names, and those that only torchshim has."""
    found, index = [], pytorch_index()
    for name, theirs in sorted({**dict.fromkeys(_OWN_NAMESPACES, ()), **index["names"]}.items()):
        namespace, owner = Namespace(name), counterpart(name)
        own = dir(owner) if name in index["core"] or not theirs else ()  # elsewhere it would be what a module imports
        for member in sorted({*theirs, *(item for item in own if not item.startswith("_"))}):
            if not hasattr(owner, member) or inspect.ismodule(getattr(owner, member)):
                namespace.missing += [member] * (member in theirs)
                continue
            item = getattr(owner, member)
            record = constraints_of(item) or Constraints()
            if member in theirs:
                (namespace.inert if _is_inert(name, member, record) else namespace.supported)[member] = item
            elif record.extension:
                namespace.extensions[member] = item
        found.append(namespace)
    return found


def other_inert_names() -> Iterator[tuple[str, str]]:
    """(full name, what it does instead) for the inert names that are private or lie outside the indexed namespaces."""
    for module, entries in _inert.TABLE.items():
        for name in sorted(entries.keys() - pytorch_index()["names"].get(module, ())):
            record = constraints_of(_inert.member(module, name))
            if isinstance(entries[name], str) and not (record and record.inert):
                continue  # another path to a name that works
            yield f"{module}.{name}", record.inert if record else "It is a setting or a constant that nothing reads."
