"""Objects that a checkpoint stores through their state dicts."""

from __future__ import annotations

from typing import Any, Protocol, TypeVar, runtime_checkable

from torchshim._namespace import populate as _populate

__all__ = ["Stateful", "StatefulT"]


@runtime_checkable
class Stateful(Protocol):
    """Any object with these two methods, such as a module or a scheduler, at the top level of what is saved."""

    def state_dict(self) -> dict[str, Any]:
        """What to save. A load calls it too, for the tensors to fill."""

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over what was loaded."""


StatefulT = TypeVar("StatefulT", bound=Stateful)

_populate(globals())
