"""What the catalog says of a name, and of a call."""

from __future__ import annotations

import ast
import difflib
import functools
import importlib
import inspect
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import torchshim
from torchshim._catalog.missing import in_pytorch, pytorch_contents, pytorch_index
from torchshim._catalog.records import Constraints, constraints_of
from torchshim._tensor.publish import _NUMPY_SPELLINGS
from torchshim._tensor.tensor import Tensor

ERROR, WARNING, NOTE = "error", "warning", "note"
ONLY_IN_PYTORCH = "PyTorch has it, and torchshim does not."


class Finding(NamedTuple):
    """`kind` is missing, inert, unsupported, ignored or differs."""

    severity: str
    kind: str
    name: str
    argument: str | None
    message: str
    via: str | None = None  # the line of a library where it arises


class Known(NamedTuple):
    """What an expression is known to be: our object for a name of PyTorch's, or an instance of that class."""

    name: str
    item: Any
    instance: bool = False
    bound: bool = False  # a method that has its `self`


ROOT = Known("torch", torchshim)
TENSOR = Known("torch.Tensor", Tensor, instance=True)


def library(name: str, instance: bool = False) -> Known:
    """Something from another module, as "module:attributes". This function stands for its object."""
    return Known(name, library, instance)


def _in_pytorch(owner: str, name: str) -> bool:
    return in_pytorch(owner, name) or name in pytorch_contents()["methods"].get(owner, "").split()


def missing(owner: str, name: str) -> Finding:
    """The finding for a name that is not there."""
    message = ONLY_IN_PYTORCH
    if not _in_pytorch(owner, name):
        close = difflib.get_close_matches(name, pytorch_index()["names"].get(owner, ()), 1, 0.8)
        message = "torchshim does not have it." + (f" Did you mean {close[0]}?" if close else "")
    return Finding(ERROR, "missing", f"{owner}.{name}", None, message)


@functools.cache
def _module(name: str) -> Known | Finding:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return Known(name, importlib.import_module("torchshim" + name.removeprefix("torch")))
    except ImportError as error:
        if not (error.name or "torchshim").startswith("torchshim"):  # an optional library, which CI may well lack
            return Finding(WARNING, "missing", name, None, str(error))
        return missing(*name.rsplit(".", 1))


def module(name: str) -> Known | Finding | None:
    """What `import name` finds; None for a module that is not torch's."""
    top, *parts = name.split(".")
    found: Known | Finding | None = ROOT if top in ("torch", "torchshim") else None
    for part in parts:
        if isinstance(found, Known):
            found = _module(f"{found.name}.{part}")
    return found


def member(owner: Known, name: str) -> Known | Finding | None:
    """What `owner.name` is; None where only running the program would tell."""
    if owner.item is library:
        return library(owner.name + "." * (not owner.name.endswith(":")) + name)
    if not inspect.ismodule(owner.item) and not inspect.isclass(owner.item):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            item = getattr(owner.item, name)
    except (AttributeError, ImportError):
        if inspect.ismodule(owner.item):
            return _module(f"{owner.name}.{name}")
        # An instance may have any attribute, and a class one that is only set for its instances.
        passes_on = getattr(owner.item, "__getattr__", None) not in (None, torchshim.nn.Module.__getattr__)
        return missing(owner.name, name) if not passes_on and _in_pytorch(owner.name, name) else None
    method = owner.instance and inspect.isfunction(inspect.getattr_static(owner.item, name, None))
    return Known(f"{owner.name}.{name}", item, bound=method)


def exported(owner: Known) -> set[str]:
    """The names that `from owner import *` binds in PyTorch."""
    ours = getattr(owner.item, "__all__", None) or [name for name in vars(owner.item) if not name.startswith("_")]
    return {*ours, *pytorch_index()["names"].get(owner.name, ())}


def of_unknown_receiver(name: str) -> Finding | None:
    """For a method called on who knows what: a warning, if only a tensor is likely to have one of that name."""
    if "_" in name.strip("_") and name[0] != "_" and _in_pytorch(TENSOR.name, name) and not hasattr(Tensor, name):
        return Finding(WARNING, "missing", f"{TENSOR.name}.{name}", None,
                       "If this is a tensor: PyTorch has the method, and torchshim does not.")
    return None


@functools.cache
def _signature(item: Any) -> inspect.Signature | None:
    try:
        # A class's constraints are those of its `__init__`, whatever `__new__` takes.
        if inspect.isclass(item) and inspect.isfunction(item.__init__):
            return inspect.signature(functools.partial(item.__init__, None))
        return inspect.signature(item)
    except (TypeError, ValueError):
        return None


def result(callee: Known) -> Known | None:
    """What a call gives, where that is certain."""
    if callee.instance:
        return None
    if callee.item is library:  # if it is a function, no method of its result will be found
        return callee._replace(instance=True)
    if inspect.isclass(callee.item):
        return TENSOR if issubclass(callee.item, Tensor) else callee._replace(instance=True)
    signature = _signature(callee.item) if inspect.isfunction(callee.item) else None
    return TENSOR if signature and signature.return_annotation in ("Tensor", "Array") else None


def of_use(known: Known, called: bool) -> Iterator[Finding]:
    """The findings for a name, apart from its arguments."""
    record = constraints_of(known.item)
    if record is None or known.instance:
        return
    if record.inert:
        fails = called and re.search(r"\b(Calling it|making one) raises", record.inert)
        yield Finding(ERROR if fails else WARNING if called else NOTE, "inert", known.name, None,
                      f"It is inert. {record.inert}")
    if record.differences and (called or not callable(known.item)):
        yield Finding(NOTE, "differs", known.name, None, " ".join(record.differences))


def _differs_from(default: Any, node: ast.expr) -> bool | None:
    """Whether an argument differs from its default; None if that depends on the run."""
    try:
        given = ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
    return given is not default and not (isinstance(given, (int, float, str)) and given == default)


def of_arguments(callee: Known, call: ast.Call) -> Iterator[tuple[Any, Finding]]:
    """The findings for the arguments of a call, each with its node."""
    plain = inspect.isroutine(callee.item) or inspect.isclass(callee.item)
    if callee.instance or callee.item is library or not plain or (signature := _signature(callee.item)) is None:
        return
    parameters, record = signature.parameters, constraints_of(callee.item) or Constraints()
    given: dict[str, tuple[Any, ast.expr]] = {item.arg: (item, item.value) for item in call.keywords if item.arg}
    for parameter, node in zip(list(parameters.values())[callee.bound:], call.args):
        if isinstance(node, ast.Starred) or parameter.kind > parameter.POSITIONAL_OR_KEYWORD:
            break
        given[parameter.name] = node, node
    open_ended = any(item.kind is item.VAR_KEYWORD for item in parameters.values())
    published = hasattr(callee.item, "_result_type")  # its wrapper adds `out` and NumPy's spellings
    for name, (node, value) in given.items():
        if name not in parameters:
            if not open_ended and not (published and (name == "out" or _NUMPY_SPELLINGS.get(name) in parameters)):
                yield node, Finding(ERROR, "missing", callee.name, name, f"It takes no argument `{name}` in torchshim.")
        elif (differs := _differs_from(parameters[name].default, value)) is False:
            continue
        elif name in record.unsupported:
            message = f"`{name}` raises unless it is {parameters[name].default!r}. {record.unsupported[name]}"
            yield node, Finding(ERROR if differs else WARNING, "unsupported", callee.name, name, message)
        elif name in record.ignored:
            yield node, Finding(NOTE, "ignored", callee.name, name, f"`{name}` has no effect. {record.ignored[name]}")
