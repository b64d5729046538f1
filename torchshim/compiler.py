"""`torch.compile` and its switches. The engine compiles every hot graph anyway, so all of these are hints."""

from __future__ import annotations

from typing import Any as _Any

from torchshim._catalog.records import constrained as _constrained
from torchshim._namespace import populate as _populate

_MODES = (None, "default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_ALWAYS = "The engine compiles every hot graph, whether asked or not."


@_constrained(ignored=dict.fromkeys(("fullgraph", "dynamic", "mode", "options", "name", "disable", "recompile_limit",
                                     "isolate_recompiles", "shapes_spec"), _ALWAYS),
              differences="It returns the function or module itself, so the keys of a state dict get no `_orig_mod.` "
              "prefix. Every named backend means XLA, and a function as `backend` raises.")
def compile(model: _Any = None, *, fullgraph: bool = False, dynamic: bool | None = None, backend: _Any = None,
            mode: str | None = None, options: _Any = None, name: str | None = None,
            disable: bool = False,  # pylint: disable=redefined-outer-name
            recompile_limit: int | None = None, isolate_recompiles: bool = False, shapes_spec: _Any = None) -> _Any:
    """The function or module itself; without one, a decorator that returns what it is given."""
    del fullgraph, dynamic, name, disable, recompile_limit, isolate_recompiles, shapes_spec
    if callable(backend):
        raise NotImplementedError("compile: torchshim does not support a function as backend=, since it builds no FX "
                                  "graph to pass to it. Leave the argument out.")
    if mode is not None and options is not None:
        raise RuntimeError(f"compile got both mode={mode!r} and options. Pass only one of them.")
    if mode not in _MODES:
        raise RuntimeError(f"unknown mode {mode!r}; choose from {', '.join(map(str, _MODES[1:]))}")
    if model is not None and not callable(model):
        raise TypeError(f"compile() takes a function or a module, not {type(model).__name__}")
    return compile if model is None else model


def is_compiling() -> bool:
    """Always False: the user's code always runs as ordinary Python."""
    return False


is_dynamo_compiling = is_exporting = is_compiling

# These come from the table of `_inert`, on first use.
allow_in_graph: _Any
assume_constant_result: _Any
cudagraph_mark_step_begin: _Any
disable: _Any
reset: _Any

__all__ = ["allow_in_graph", "assume_constant_result", "compile", "cudagraph_mark_step_begin", "disable",
           "is_compiling", "is_dynamo_compiling", "is_exporting", "reset"]
_populate(globals())
