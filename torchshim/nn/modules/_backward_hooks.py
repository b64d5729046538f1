"""Showing hooks the gradients that enter and leave one call of a module."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.modes import mode
from torchshim._tensor.nodes import Node
from torchshim._tensor.tangents import carried
from torchshim._tensor.tensor import Tensor, alias

Gradients = tuple[Tensor | None, ...]


class BackwardHookFunctionBackward(Node):
    """Hands the gradients of a tuple's tensors to a function, in their places and with None for the other items."""

    __slots__ = ("places", "count", "function")

    def __init__(self, items: Sequence[Any], places: Sequence[int], function: Callable[[Gradients], Gradients]) -> None:
        super().__init__([edge_of(items[place]) for place in places], [items[place]._layout for place in places])
        self.places, self.count, self.function = places, len(items), function

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        known = dict(zip(self.places, grads))
        changed = self.function(tuple(known.get(place) for place in range(self.count)))
        return [changed[place] for place in self.places]


def _tapped(items: tuple[Any, ...], function: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """The items, with their gradients led through `function`. The same tuple if none needs a gradient."""
    places = [place for place, item in enumerate(items) if isinstance(item, Tensor) and item.requires_grad]
    if not places or not mode.grad:
        return items
    node, result = BackwardHookFunctionBackward(items, places, function), list(items)
    for index, place in enumerate(places):
        result[place] = carried(items[place], alias(items[place]))
        result[place]._edge = (node, index)
    return getattr(type(items), "_make", tuple)(result)


def _replaced(grads: Gradients, changed: Any) -> Gradients:
    if changed is not None and len(changed) != len(grads):
        raise RuntimeError(f"a backward hook was given {len(grads)} gradients to replace, but returned {len(changed)}")
    return grads if changed is None else tuple(changed)


class Watch:
    """The full backward hooks and pre-hooks of one call."""

    def __init__(self, module: Any, before: Sequence[Callable[..., Any]], after: Sequence[Callable[..., Any]]) -> None:
        self._module, self._before, self._after = module, before, after
        self._idle_inputs: int | None = None  # their number, if none of them needs a gradient
        self._grad_output: Gradients | None = None

    def inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments to call `forward` with."""
        tapped = _tapped(args, self._leave)
        if tapped is args:
            self._idle_inputs = len(args)
        return tapped

    def outputs(self, result: Any) -> Any:
        """What the module returns in place of `result`."""
        if isinstance(result, tuple):
            return _tapped(result, self._enter)
        if not isinstance(result, Tensor):
            warnings.warn(f"backward hooks need a module to return a Tensor or a tuple, not {type(result).__name__}")
        return _tapped((result,), self._enter)[0]

    def _enter(self, grads: Gradients) -> Gradients:
        for hook in self._before:
            grads = _replaced(grads, hook(self._module, grads))
        self._grad_output = grads
        if self._idle_inputs is not None and any(item is not None for item in self._leave((None,) * self._idle_inputs)):
            raise RuntimeError("no input of the module needs a gradient, so its backward hook must not return one")
        return grads

    def _leave(self, grads: Gradients) -> Gradients:
        grad_output, self._grad_output = self._grad_output, None
        for hook in self._after if grad_output is not None else ():
            grads = _replaced(grads, hook(self._module, grads, grad_output))
        return grads


def hook_last_operation(module: Any, result: Any, hooks: Sequence[Callable[..., Any]]) -> None:
    """Attach hooks of the deprecated kind to the operation that made the first tensor in `result`."""
    while not isinstance(result, Tensor):
        result = next(item for item in result.values() if isinstance(item, Tensor)) if isinstance(
            result, dict) else result[0]
    if result.grad_fn is not None:
        for hook in hooks:
            result.grad_fn.register_hook(functools.partial(hook, module))
