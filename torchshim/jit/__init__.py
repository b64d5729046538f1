"""What code that was written with TorchScript in mind needs in order to run as ordinary Python."""

from typing import Any as _Any, Final

from torchshim._catalog.records import common as _common
from torchshim._namespace import populate as _populate
from torchshim.jit import annotations
from torchshim.jit._scripting import script

_common("torch.jit", "There is no TorchScript: nothing can be traced, saved or loaded. Its decorators leave Python "
        "code as it is, and the engine compiles that like any other.")


def is_scripting() -> bool:
    """Always False."""
    return False


def is_tracing() -> bool:
    """Always False."""
    return False


def annotate(the_type: _Any, the_value: _Any) -> _Any:
    """The value. The type is for TorchScript alone."""
    del the_type
    return the_value


# These come from the table of `_inert`, on first use.
ScriptModule: _Any
export: _Any
ignore: _Any
interface: _Any
script_if_tracing: _Any
unused: _Any

__all__ = ["Final", "ScriptModule", "annotate", "annotations", "export", "ignore", "interface", "is_scripting",
           "is_tracing", "script", "script_if_tracing", "unused"]
_populate(globals())
