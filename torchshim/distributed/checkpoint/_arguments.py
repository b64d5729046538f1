"""What `save` and `load` have in common: their arguments, and the way in which the ranks come to their plans."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from torchshim.distributed.checkpoint._team import Team


def checked(given: Any, kind: type, name: str) -> Any:
    """An argument that must be a `kind`."""
    if not isinstance(given, kind):
        raise TypeError(f"`{name}` must be a {kind.__name__}, but is a {type(given).__name__}")
    return given


def storage(given: Any, checkpoint_id: Any, default: type, base: type, name: str) -> Any:
    """The reader or the writer of a call."""
    if given is None:
        if not checkpoint_id:
            raise RuntimeError(f"name the checkpoint's folder, as `checkpoint_id` or through `{name}`")
        return default(checkpoint_id)
    checked(given, base, name).reset(checkpoint_id)
    return given


def set_up(method: Callable[..., None], team: Team, *args: Any) -> None:
    """Set up a reader or a writer. One that takes further keywords is told its rank."""
    keywords = any(item.kind is item.VAR_KEYWORD for item in inspect.signature(method).parameters.values())
    method(*args, not team.rank, **{"rank": team.rank, "use_collectives": True} if keywords else {})
