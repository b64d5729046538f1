"""`torch.compile` and its switches. The engine compiles every hot graph anyway, so all of these are hints."""

from __future__ import annotations

import functools as _functools
import os as _os
from typing import Any as _Any

import numpy as _np

import torchshim as _torch
from torchshim._catalog.records import constrained as _constrained
from torchshim._dynamo.eval_frame import OptimizedModule as _OptimizedModule
from torchshim._engine import capturing as _capturing
from torchshim._namespace import populate as _populate
from torchshim.nn.modules.module import Module as _Module
from torchshim.utils._pytree import tree_map_only as _tree_map_only

_MODES = (None, "default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_ALWAYS = "The engine compiles every hot graph, whether asked or not."


@_constrained(ignored=dict.fromkeys(("fullgraph", "dynamic", "mode", "options", "name", "recompile_limit",
                                     "isolate_recompiles", "shapes_spec"), _ALWAYS),
              differences="A function, or a module that is compiled already, is returned as it is. Every named backend "
              "means XLA, and a function as `backend` raises. `load_state_dict` takes keys with or without "
              "`_orig_mod.`, whether the model is compiled or not.")
def compile(model: _Any = None, *, fullgraph: bool = False, dynamic: bool | None = None, backend: _Any = None,
            mode: str | None = None, options: _Any = None, name: str | None = None,
            disable: bool = False,  # pylint: disable=redefined-outer-name
            recompile_limit: int | None = None, isolate_recompiles: bool = False, shapes_spec: _Any = None) -> _Any:
    """A module in a wrapper that holds it as `_orig_mod`, or a function itself; without either, a decorator."""
    del fullgraph, dynamic, name, recompile_limit, isolate_recompiles, shapes_spec
    if callable(backend):
        raise NotImplementedError("compile: torchshim does not support a function as backend=, since it captures no "
                                  "graph to pass to it. Leave the argument out.")
    if mode is not None and options is not None:
        raise RuntimeError(f"compile got both mode={mode!r} and options. Pass only one of them.")
    if mode not in _MODES:
        raise RuntimeError(f"unknown mode {mode!r}; choose from {', '.join(map(str, _MODES[1:]))}")
    if model is not None and not callable(model):
        raise TypeError(f"compile() takes a function or a module, not {type(model).__name__}")
    if model is None:
        return _functools.partial(compile, disable=disable)
    disable = disable or _os.environ.get("TORCHDYNAMO_DISABLE") == "1"
    wanted = isinstance(model, _Module) and not isinstance(model, _OptimizedModule) and not disable
    return _OptimizedModule(model) if wanted else model


@_constrained(differences="NumPy itself does the work, so a tensor that requires grad raises.")
def wrap_numpy(fn: _Any) -> _Any:
    """A function of NumPy arrays as a function of tensors."""

    @_functools.wraps(fn)
    def on_tensors(*args: _Any, **kwargs: _Any) -> _Any:
        args, kwargs = _tree_map_only(_torch.Tensor, lambda tensor: tensor.numpy(), (args, kwargs))
        return _tree_map_only((_np.ndarray, _np.generic), _torch.as_tensor, fn(*args, **kwargs))

    return on_tensors


def is_compiling() -> bool:
    """Whether `interop.as_jax` or `export` is tracing this code, so that tensors have no values to read."""
    return _capturing() is not None


def is_exporting() -> bool:
    """Whether `export` is tracing this code, or `interop.as_jax` for symbolic sizes."""
    return is_compiling() and _capturing().exporting


def is_dynamo_compiling() -> bool:
    """Always False: the user's code always runs as ordinary Python."""
    return False


# These come from the table of `_inert`, on first use.
allow_in_graph: _Any
assume_constant_result: _Any
cudagraph_mark_step_begin: _Any
disable: _Any
reset: _Any

__all__ = ["allow_in_graph", "assume_constant_result", "compile", "cudagraph_mark_step_begin", "disable",
           "is_compiling", "is_dynamo_compiling", "is_exporting", "reset", "wrap_numpy"]
_populate(globals())
