"""Filling the public modules with what the ops have published."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from torchshim import _deferred, _einops
from torchshim._catalog import missing, relocations
from torchshim._tensor.publish import EXPORTS, TENSOR
from torchshim._tensor.tensor import Tensor, TensorBase

# Top-level names that a higher layer defines, by module. Each is imported on first use.
ELSEWHERE = {
    "alias": "_alias",
    "save": "serialization", "load": "serialization",
    "autocast": "amp", "GradScaler": "amp",
    "amp_white_identity": "amp._identities", "amp_black_identity": "amp._identities",
    "compile": "compiler",
    "ScriptFunction": "jit", "ScriptModule": "jit",
    "vmap": "func",
    "DisableTorchFunction": "_C", "DisableTorchFunctionSubclass": "_C",
    "Future": "futures", "fork": "jit", "wait": "jit",
    "PyTorchFileReader": "serialization._records", "PyTorchFileWriter": "serialization._records",
    "FileCheck": "testing._file_check", "thread_safe_generator": "random",
    "Event": "cuda._generic", "Stream": "cuda._generic",
}


def populate(scope: dict[str, Any]) -> None:
    """Give a module the names published for it, and errors that explain the names that it lacks."""
    published = EXPORTS[missing.pytorch_name(scope["__name__"])]
    scope.update(published, __getattr__=missing.module_getattr(scope["__name__"]))
    scope["__all__"] = sorted(name for name in {*scope.get("__all__", ()), *published} if not name.startswith("_"))


def populate_root(scope: dict[str, Any]) -> None:
    """Load every op, and fill the top-level module."""
    importlib.import_module("torchshim._ops")
    importlib.import_module("torchshim._api")
    populate(scope)
    explain = scope["__getattr__"]

    def lookup(name: str) -> Any:
        if name in ("__config__", "__future__"):
            return _deferred.module(name)
        if name not in ELSEWHERE:
            return explain(name)
        scope[name] = getattr(_deferred.module(ELSEWHERE[name]), name)
        return scope[name]

    scope["torch"] = sys.modules["torchshim"]  # PyTorch imports itself, and `torch.torch.Tensor` is in use
    scope.update(__getattr__=lookup, __dir__=lambda: sorted({*scope, *ELSEWHERE}))
    # PyTorch has a module of this name, from which libraries and pickles take these.
    vars(sys.modules["torchshim._tensor"]).update(
        Tensor=Tensor, _rebuild_from_type_v2=sys.modules["torchshim._api.pickling"]._rebuild_from_type_v2)
    missing.explain_absent_members(Tensor, TensorBase, TENSOR)
    sys.meta_path += [relocations.RelocationFinder(), missing.MissingModuleFinder()]
    _einops.register()
