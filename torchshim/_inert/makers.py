"""The few kinds of stand-in. Each carries the sentence that the lists show for it."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable
from typing import Any

from torchshim._catalog.records import constrained

# It takes PyTorch's full name, such as "torch.fx.Tracer", and gives the object.
Maker = Callable[[str], Any]
# Makers by module and name. A text in the place of one is another path to the entry or working name it spells.
Table = dict[str, dict[str, Maker | str]]


def each(names: str, maker: Maker) -> dict[str, Maker | str]:
    """One maker for several names, which spaces part."""
    return dict.fromkeys(names.split(), maker)


def _labelled(item: Any, name: str, sentence: str) -> Any:
    module, _, item.__name__ = name.rpartition(".")
    item.__qualname__, item.__module__, item.__doc__ = item.__name__, module.replace("torch", "torchshim", 1), sentence
    return constrained(inert=sentence)(item)


def _refusal(name: str, reason: str) -> Callable[..., Any]:
    def refuse(*_args: Any, **_kwargs: Any) -> Any:
        raise NotImplementedError(f"{name} exists here only so that imports work. {reason}")

    return refuse


def refusing(reason: str) -> Maker:
    """A function that raises."""
    return lambda name: _labelled(_refusal(name, reason), name, f"Calling it raises. {reason}")


def empty_class(reason: str) -> Maker:
    """A class that can be derived from and tested for, and that never has an instance."""
    sentence = f"It serves annotations and `isinstance`; making one raises. {reason}"
    return lambda name: _labelled(type("", (), {"__new__": _refusal(name, reason),
                                                "__class_getitem__": classmethod(types.GenericAlias)}), name, sentence)


def error_class(reason: str) -> Maker:
    """An exception to catch."""
    return lambda name: _labelled(type("", (RuntimeError,), {}), name, f"It is never raised. {reason}")


def answering(answer: Any, reason: str) -> Maker:
    """A question that always has the same answer."""
    return lambda name: _labelled(lambda *_args, **_kwargs: answer, name, f"It always gives {answer}. {reason}")


def without_effect(reason: str) -> Maker:
    """A function that does nothing."""
    return lambda name: _labelled(lambda *_args, **_kwargs: None, name, f"It has no effect. {reason}")


def plain_context(reason: str) -> Maker:
    """A context that changes nothing."""
    return lambda name: _labelled(type("", (contextlib.nullcontext,), {}), name, f"It changes nothing. {reason}")


def marker(reason: str) -> Maker:
    """A decorator that returns what it is given. Called with options alone, it gives such a decorator."""

    def make(name: str) -> Any:
        def mark(*args: Any, **kwargs: Any) -> Any:
            targets = (*args[:1], *(kwargs[key] for key in ("fn", "obj", "fn_or_name") if key in kwargs))
            return mark if not targets or targets[0] is None or isinstance(targets[0], bool) else targets[0]

        return _labelled(mark, name, f"It returns what it is given. {reason}")

    return make


def marker_factory(reason: str) -> Maker:
    """A function of options that gives a decorator, which returns what it is given."""
    sentence = f"Its decorator returns what it is given. {reason}"
    return lambda name: _labelled(lambda *_args, **_kwargs: lambda target: target, name, sentence)


def constant(value: Any) -> Maker:
    """A value that nothing here reads."""
    return lambda name: value


class _Token:
    """Equal to nothing else."""

    __module__: str
    __name__: str

    def __repr__(self) -> str:
        return f"{self.__module__.replace('torchshim', 'torch', 1)}.{self.__name__}"

    def __reduce__(self) -> str:
        return self.__name__


def token(reason: str) -> Maker:
    """An object to compare with, such as a dtype that no tensor has."""
    return lambda name: _labelled(_Token(), name, f"It serves comparisons, and no function takes it. {reason}")


def own_class(cls: type, sentence: str) -> Maker:
    """A class that needs a few members to get through an import."""
    return lambda name: _labelled(cls, name, sentence)
