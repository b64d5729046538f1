"""The point at which `__torch_function__` and autocast see every public call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Target(NamedTuple):
    """A public function that is being called."""

    public: Callable[..., Any]  # the object that the user called
    plain: Callable[..., Any]  # the same, without interception
    autocast: str | None


# A layer gets (target, args, kwargs, proceed) and returns the result; `proceed(args, kwargs)` runs the layers below
# it and then the function. Layers are installed on first need, so that a program that uses none pays for none.
Layer = Callable[[Target, tuple[Any, ...], dict[str, Any], Callable[..., Any]], Any]
LAYERS: list[tuple[int, Layer]] = []
OVERRIDES_DEPTH = 0
AUTOCAST_DEPTH = 100  # the last layer. While it is the only one, functions without an autocast mark skip it.


def install(layer: Layer, depth: int) -> bool:
    """Have a layer see every public call from now on, the least deep first. Returns whether the layer is new."""
    new = (depth, layer) not in LAYERS
    if new:
        LAYERS[:] = sorted([*LAYERS, (depth, layer)], key=lambda entry: entry[0])
    return new


def remove(layer: Layer, depth: int) -> None:
    """Undo `install`. Calls that are under way keep the layers that they began with."""
    LAYERS.remove((depth, layer))


def intercept(target: Target, args: tuple[Any, ...], kwargs: dict[str, Any],
              layers: list[tuple[int, Layer]] | None = None) -> Any:
    """Pass a call through the layers."""
    layers = LAYERS[:] if layers is None else layers
    if not layers:
        return target.plain(*args, **kwargs)
    return layers[0][1](target, args, kwargs, lambda *call: intercept(target, call[0], call[1], layers[1:]))
