"""What code that was written with TorchScript in mind needs in order to run as ordinary Python."""

from typing import Any as _Any, Final

from torchshim._catalog.records import common as _common
from torchshim._namespace import populate as _populate
from torchshim.futures import Future
from torchshim.jit import annotations
from torchshim.jit._modules import Attribute, ScriptModule
from torchshim.jit._scripting import fork, freeze, isinstance, optimize_for_inference, script, wait
from torchshim.jit._tracing import ScriptFunction, TracerWarning, trace, trace_module

_common("torch.jit", "There is no TorchScript: nothing is compiled, saved or loaded. Its decorators leave Python "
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
export: _Any
ignore: _Any
interface: _Any
script_if_tracing: _Any
script_method: _Any
unused: _Any

__all__ = ["Attribute", "Final", "Future", "ScriptFunction", "ScriptModule", "TracerWarning", "annotate", "annotations",
           "export", "fork", "freeze", "ignore", "interface", "is_scripting", "is_tracing", "isinstance",
           "optimize_for_inference", "script", "script_if_tracing", "script_method", "trace", "trace_module", "unused",
           "wait"]
_populate(globals())
