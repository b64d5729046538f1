"""What code that was written with TorchScript in mind needs in order to run as ordinary Python."""

from typing import Any as _Any, Final

from torchshim._catalog.records import common as _common, constrained as _constrained
from torchshim._namespace import populate as _populate
from torchshim.jit import annotations

_common("torch.jit", "There is no TorchScript: nothing can be traced, saved or loaded. Its decorators leave Python "
        "code as it is, and the engine compiles that like any other.")
_marker = _constrained(inert="It returns what it is given.")


def is_scripting() -> bool:
    """Always False."""
    return False


def is_tracing() -> bool:
    """Always False."""
    return False


@_marker
def script(obj: _Any, optimize: _Any = None, _frames_up: int = 0, _rcb: _Any = None,
           example_inputs: _Any = None) -> _Any:
    """The function, class or module itself."""
    del optimize, example_inputs
    return obj


@_marker
def ignore(drop: _Any = False, **kwargs: _Any) -> _Any:
    """Mark a function as one that stays Python. It decorates with or without parentheses."""
    del kwargs
    return drop if callable(drop) or isinstance(drop, (property, staticmethod, classmethod)) else unused


@_marker
def unused(fn: _Any) -> _Any:
    """Mark a function as one that scripted code never calls."""
    return fn


@_marker
def export(fn: _Any) -> _Any:
    """Mark a method as an entry point of a scripted module."""
    return fn


@_marker
def script_if_tracing(fn: _Any) -> _Any:
    """Mark a function as one to script when it is traced."""
    return fn


@_marker
def interface(obj: _Any) -> _Any:
    """Mark a class as a type that scripted code may name."""
    return obj


def annotate(the_type: _Any, the_value: _Any) -> _Any:
    """The value. The type is for TorchScript alone."""
    del the_type
    return the_value


@_constrained(inert="It serves `isinstance`; nothing is one, and making one raises.")
class ScriptModule:
    """The type of TorchScript's modules."""

    def __init__(self) -> None:
        raise NotImplementedError("torchshim has no TorchScript. Derive from nn.Module instead.")


_script_if_tracing = _overload = _overload_method = unused

__all__ = ["Final", "ScriptModule", "annotate", "annotations", "export", "ignore", "interface", "is_scripting",
           "is_tracing", "script", "script_if_tracing", "unused"]
_populate(globals())
