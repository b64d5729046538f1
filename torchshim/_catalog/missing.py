"""What a name that has no definition gives: its inert stand-in, or an error that says that PyTorch has it."""

from __future__ import annotations

import dis
import functools
import importlib
import importlib.abc
import importlib.machinery
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

_IMPORT_FROM = dis.opmap["IMPORT_FROM"]


@functools.cache
def _stored(name: str) -> dict[str, Any]:
    return json.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def pytorch_index() -> dict[str, Any]:
    """PyTorch's public "names" by namespace, which of those are the "core", and the names "private to Tensor"."""
    return _stored("pytorch_names.json")


def pytorch_contents() -> dict[str, dict[str, str]]:
    """The names in all of PyTorch's "modules", and the "methods" of its classes. Private ones are among them."""
    return _stored("pytorch_contents.json")


def in_pytorch(owner: str, name: str) -> bool:
    """Whether a module of PyTorch's, or Tensor, has a member."""
    if owner == "torch.Tensor":
        return name in pytorch_index()["names"][owner] or name in pytorch_index()["private to Tensor"]
    modules = pytorch_contents()["modules"]
    return (f"{owner}.{name}" in modules or f" {name} " in f" {modules.get(owner, '')} "
            or name in pytorch_index()["names"].get(owner, ()))


def pytorch_name(name: str) -> str:
    """"torchshim.nn" -> "torch.nn"."""
    return "torch" + name.removeprefix("torchshim")


def _message(name: str) -> str:
    return f"{name} exists in PyTorch 2.13, but torchshim does not provide it. SupportedList.md shows what it provides."


def _inert() -> Any:
    return importlib.import_module("torchshim._inert")  # at the first miss, since few programs have one


def module_getattr(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`. It imports submodules on first use, and explains what is missing."""

    def lookup(name: str) -> Any:
        path = getattr(sys.modules[module], "__dict__").get("__path__")
        if path and not name.startswith("__") and importlib.machinery.PathFinder.find_spec(name, path):
            return importlib.import_module(f"{module}.{name}")
        if name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        namespace, inert = pytorch_name(module), _inert()
        if f"{namespace}.{name}" in inert.TABLE:
            return importlib.import_module(f"{module}.{name}")
        if name in inert.TABLE.get(namespace, ()):
            return vars(sys.modules[module]).setdefault(name, inert.member(namespace, name))
        remark = f" {namespace} exists here only so that imports work, and has no {name!r}." * (path == [])
        if not in_pytorch(namespace, name):
            raise AttributeError(remark.strip() or f"module {module!r} has no attribute {name!r}")
        caller: Any = sys._getframe(1)
        while caller.f_code.co_name in ("lookup", "__getattr__") and caller.f_back:  # a module's own may come first
            caller = caller.f_back
        # `from module import name` would replace an AttributeError by an ImportError that says less.
        importing = caller.f_code.co_code[caller.f_lasti] == _IMPORT_FROM
        raise (ImportError if importing else AttributeError)(_message(f"{namespace}.{name}") + remark)

    return lookup


def explain_absent_names(module: str) -> None:
    """Give one of torchshim's modules that `__getattr__`, if PyTorch has a module of its name."""
    if pytorch_name(module) in pytorch_contents()["modules"] and "__getattr__" not in vars(sys.modules[module]):
        vars(sys.modules[module])["__getattr__"] = module_getattr(module)


class _Absent:
    """A class attribute that is not there. Unlike `__getattr__`, it does not slow down the attributes that are."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        raise AttributeError(_message(self.name))


def explain_absent_members(cls: type, base: type, namespace: str) -> None:
    """Have each member of PyTorch's class that `cls` lacks raise an AttributeError that says so."""
    for name in (*pytorch_index()["names"][namespace], *pytorch_index()["private to Tensor"]):
        if not hasattr(cls, name):
            setattr(base, name, _Absent(f"{namespace}.{name}"))


class MissingModuleFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """The last finder on `sys.meta_path`: it is asked only for modules that have no file."""

    def find_spec(self, fullname: str, path: Sequence[str] | None,
                  target: Any = None) -> importlib.machinery.ModuleSpec | None:
        """A spec for an inert module. Raise for any other submodule that PyTorch has."""
        del path, target
        if not fullname.startswith("torchshim."):
            return None
        if pytorch_name(fullname) in _inert().TABLE:
            return importlib.machinery.ModuleSpec(fullname, self, is_package=True)
        if pytorch_name(fullname) in pytorch_contents()["modules"]:
            raise ModuleNotFoundError(_message(pytorch_name(fullname)), name=fullname)
        return None

    def exec_module(self, module: Any) -> None:
        """Have an inert module take its names from the table."""
        module.__getattr__ = module_getattr(module.__name__)
