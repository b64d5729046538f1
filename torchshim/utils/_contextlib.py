"""Contexts that also decorate functions, as `no_grad` does."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any


def context_decorator(ctx: Any, func: Callable[..., Any]) -> Callable[..., Any]:
    """`func` within a context, or within a new one from a factory. A generator is in it only while it runs."""
    fresh = (lambda: ctx) if hasattr(ctx, "__enter__") and not inspect.isclass(ctx) else ctx

    def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with fresh():
            return function(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = func(*args, **kwargs)
        step = functools.partial(inner.send, None)
        while True:
            try:
                item = call(step)
            except StopIteration as stop:
                return stop.value
            try:
                step = functools.partial(inner.send, (yield item))
            except BaseException as error:  # pylint: disable=broad-exception-caught
                step = functools.partial(inner.throw, error)

    def plain(*args: Any, **kwargs: Any) -> Any:
        return call(func, *args, **kwargs)

    return functools.wraps(func)(generate if inspect.isgeneratorfunction(func) else plain)


class _DecoratorContextManager:
    """A subclass defines `__enter__` and `__exit__`, and `clone` if it takes arguments."""

    def __call__(self, orig_func: Callable[..., Any]) -> Callable[..., Any]:
        return context_decorator(self.clone, orig_func)

    def clone(self) -> Any:
        """A context with the same effect, for one call."""
        return type(self)()
