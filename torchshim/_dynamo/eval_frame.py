"""The wrapper that `torch.compile` puts around a module."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from torchshim._namespace import populate as _populate
from torchshim.nn.modules.module import Module

__all__ = ["OptimizedModule"]


def _unchanged(function: Any) -> Any:
    return function


class _Forward:
    """A call of the inner module, which shows the signature of its `forward`. An assignment takes its place."""

    def __get__(self, wrapper: OptimizedModule | None, owner: type | None = None) -> Any:
        if wrapper is None:
            return lambda self, *args, **kwargs: self._orig_mod(*args, **kwargs)
        inner = wrapper._modules["_orig_mod"]
        call: Any = functools.partial(inner)
        call.__wrapped__, call.__name__ = inner.forward, "forward"
        return call


class OptimizedModule(Module):
    """Holds a module as `_orig_mod`, and passes calls, attributes and the training mode on to it."""

    _child = "_orig_mod"  # which distributed checkpoints leave out of their names
    forward: Any = _Forward()

    def __init__(self, mod: Module, dynamo_ctx: Callable[[Any], Any] = _unchanged) -> None:
        super().__init__()
        self._modules["_orig_mod"] = mod
        vars(self)["dynamo_ctx"] = dynamo_ctx  # Lightning compiles a model's other methods with it

    @property
    def training(self) -> bool:
        """The inner module's mode."""
        return self._orig_mod.training

    @training.setter
    def training(self, mode: bool) -> None:
        self._orig_mod.training = mode

    def _owns(self, name: str) -> bool:
        own = vars(self)
        return "_modules" not in own or hasattr(type(self), name) or any(
            name in table for table in (own, own["_modules"], own["_parameters"], own["_buffers"]))

    def __getattr__(self, name: str) -> Any:
        # `__deepcopy__` and its kind would make the inner module stand for the wrapper.
        if name.startswith("__") or self._owns(name):
            return super().__getattr__(name)
        return getattr(self._modules["_orig_mod"], name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._owns(name):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        if self._owns(name):
            super().__delattr__(name)
        else:
            delattr(self._orig_mod, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self._orig_mod)})

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self._orig_mod)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._orig_mod)

    def __getitem__(self, key: Any) -> Any:
        return self._orig_mod[key]


_populate(globals())
