"""A profiling session that also has a span for each call that is recorded."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchshim._engine import profiling, report
from torchshim._tensor import interception
from torchshim._tensor.tensor import Tensor

_DEPTH = interception.AUTOCAST_DEPTH - 1


class Session(profiling.Session):
    """With `shapes` a call's span has the shapes of its tensors, and with `stacks` the line that made it."""

    def __init__(self, shapes: bool, stacks: bool) -> None:
        super().__init__(stacks)
        self._shapes, self._stacks = shapes, stacks
        interception.install(self._layer, _DEPTH)
        self._hooks.callback(interception.remove, self._layer, _DEPTH)

    def _layer(self, target: interception.Target, args: tuple[Any, ...], kwargs: dict[str, Any],
               proceed: Callable[..., Any]) -> Any:
        shapes = tuple(item._layout.shape if isinstance(item, Tensor) else () for item in args) if self._shapes else ()
        line = report.user_line() if self._stacks else ""
        name = target.public.__name__
        name = name.strip("_") if name.startswith("__") else name
        with self.span(profiling.Label(f"call::{name}", profiling.CALL, shapes, line)):
            return proceed(args, kwargs)
