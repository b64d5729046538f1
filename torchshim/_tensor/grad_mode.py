"""The contexts and decorators that switch the tape on and off."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._tensor.modes import mode as state


class _Switch:
    """Sets the thread's modes for a `with` block, or for each call of a decorated function."""

    def __init__(self, grad: bool, inference: bool | None = None) -> None:
        self._grad, self._inference = grad, inference
        self._previous: tuple[tuple[bool, bool], ...] = ()

    def __enter__(self) -> None:
        self._previous += ((state.grad, state.inference),)
        state.grad = self._grad
        if self._inference is not None:
            state.inference = self._inference

    def __exit__(self, *_: Any) -> None:
        (state.grad, state.inference), self._previous = self._previous[-1], self._previous[:-1]

    def clone(self) -> _Switch:
        """A context with the same effect."""
        return copy.copy(self)

    def __call__(self, function: Callable[..., Any]) -> Any:
        grad, inference = self._grad, self._inference

        def call(*args: Any, **kwargs: Any) -> Any:
            # A signal handler can raise just before a `with` block's `__exit__` does anything, but not so here.
            previous = state.grad, state.inference
            try:
                state.grad, state.inference = grad, previous[1] if inference is None else inference
                return function(*args, **kwargs)
            finally:
                state.grad, state.inference = previous

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            """The mode holds while the generator runs, and not while it is suspended."""
            inner = function(*args, **kwargs)
            resume, message = inner.send, None
            while True:
                try:
                    with _Switch(grad, inference):
                        item = resume(message)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, message = inner.send, (yield item)
                except BaseException as error:  # pylint: disable=broad-exception-caught
                    resume, message = inner.throw, error

        wrapper: Any = generate if inspect.isgeneratorfunction(function) else call
        return functools.wraps(function)(wrapper)


class _BareSwitch(_Switch):
    """A switch that also decorates without parentheses."""

    def __new__(cls, *args: Any, **_: Any) -> Any:
        return cls()(args[0]) if args and callable(args[0]) else super().__new__(cls)  # type: ignore[call-arg]


class no_grad(_BareSwitch):
    """Record nothing on the tape."""

    def __init__(self) -> None:
        super().__init__(False)


class enable_grad(_BareSwitch):
    """Record on the tape, also inside `no_grad`."""

    def __init__(self) -> None:
        super().__init__(True)


@constrained(differences="It acts as `no_grad`. Tensors made under it are ordinary ones, so uses of them that PyTorch "
             "refuses are allowed.")
class inference_mode(_BareSwitch):
    """Record nothing on the tape."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__(not mode, mode)


class set_grad_enabled(_Switch):
    """Switch the tape on or off: at once when called as a function, or for a block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__(mode)
        self._before: bool | None = state.grad
        state.grad = mode

    def _undo_call(self) -> None:
        if self._before is not None:
            state.grad, self._before = self._before, None

    def __enter__(self) -> None:
        self._undo_call()
        super().__enter__()

    def __call__(self, function: Callable[..., Any]) -> Any:
        self._undo_call()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """Whether this thread records on the tape."""
    return state.grad


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return state.inference
