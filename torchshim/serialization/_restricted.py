"""Unpickling that runs no code from the file, and the list of what it may build."""

from __future__ import annotations

import _codecs
import _compat_pickle
import collections
import collections.abc
import functools
import importlib
import pickle
import struct
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from torchshim._api import pickling
from torchshim._api.storage_objects import STORAGE_TYPES, TypedStorage, UntypedStorage
from torchshim._catalog.relocations import present_home
from torchshim._ops.coded.quantized import SCHEMES
from torchshim._tensor import devices, dtypes, layouts
from torchshim._tensor.tensor import Tensor
from torchshim.serialization import _names
from torchshim.serialization._locations import DEVICE_REBUILDERS
from torchshim.serialization._names import Name
from torchshim.torch_version import TorchVersion

# pylint: disable=redefined-outer-name

_added: list[Any] = []  # classes and functions, or pairs of one and its full name in files
_SEQUENCES = (list, tuple)
_CONTAINERS = (list, dict, set, collections.OrderedDict, collections.Counter)
# The types that each builder takes, since a size or a huge tensor in their place would use up memory or time.
_ARGUMENTS: dict[Any, tuple[type, ...]] = {
    collections.OrderedDict: (*_SEQUENCES, dict), collections.Counter: (dict,), set: _SEQUENCES, frozenset: _SEQUENCES,
    layouts.Size: _SEQUENCES, bytes: (bytes,), bytearray: (bytes, str), complex: (int, float),
    devices.device: (str, int), _codecs.encode: (str,), TorchVersion: (str,)}
# Whole modules in files of the first release have a type annotation on each table of hooks. It is read and dropped.
_ANNOTATION = "__orig_class__"
_ANNOTATION_PARTS: dict[Name, Any] = {
    ("types", "GenericAlias"): types.GenericAlias, ("builtins", "int"): int, ("builtins", "Ellipsis"): ...,
    ("collections.abc", "_CallableGenericAlias"): type(collections.abc.Callable[..., Any]),
    ("collections.abc", "Callable"): collections.abc.Callable, ("typing", "Any"): Any}


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let `load` with `weights_only` call these classes and functions. A pair gives one with its full name in files."""
    _added.extend(item for item in list(safe_globals) if item not in _added)


def get_safe_globals() -> list[Any]:
    """What `add_safe_globals` has added."""
    return list(dict.fromkeys(_added))


def clear_safe_globals() -> None:
    """Forget what `add_safe_globals` has added."""
    _added.clear()


class safe_globals:
    """`add_safe_globals` for a `with` block."""

    def __init__(self, safe_globals: Iterable[Any]) -> None:
        self.safe_globals = list(safe_globals)

    def __enter__(self) -> None:
        _added.extend(self.safe_globals)

    def __exit__(self, *_: Any) -> None:
        for item in self.safe_globals:
            if item in _added:
                _added.remove(item)


def _by_name(items: Iterable[Any]) -> dict[Name, Any]:
    table = {}
    for item in items:
        if isinstance(item, tuple):
            module, _, name = item[1].rpartition(".")
            table[module, name] = item[0]
        else:
            table[_names.name_in_file(item) or (item.__module__, item.__qualname__)] = item
    return table | {(private, name): item for private, public in _names.PUBLIC_MODULES.items()
                    for (module, name), item in table.items() if module == public}


@functools.cache
def _built_in() -> tuple[dict[Name, Any], list[Any]]:
    """What a file may name, and which of that rebuilds tensors."""
    utils = importlib.import_module("torchshim._utils")
    rebuilders = [*(getattr(utils, name) for name in utils.__all__), utils.Parameter, pickling._rebuild_from_type_v2,
                  *DEVICE_REBUILDERS]
    named = _by_name([*rebuilders, *_ARGUMENTS, *STORAGE_TYPES.values(), Tensor, TypedStorage, UntypedStorage])
    constants = {("torch", name): item for name, item in (dtypes.BY_NAME | SCHEMES).items()}
    return named | _names.MOVED | constants, rebuilders


def _allowed_calls() -> list[Any]:
    """What the user has added. As in PyTorch, DTensors join it once their package has been imported."""
    package = sys.modules.get("torchshim.distributed.tensor")
    return [*_added, *([] if package is None else [package._rebuild_dtensor])]


def allowed_names() -> dict[Name, Any]:
    """Everything that a file may name."""
    return _built_in()[0] | _by_name(_allowed_calls())


def modern_name(module: str, name: str) -> Name:
    """A name in today's spelling. Pickle's protocol 2 uses Python 2's."""
    module = present_home(module)
    return _compat_pickle.NAME_MAPPING.get((module, name)) or (_compat_pickle.IMPORT_MAPPING.get(module, module), name)


def _refusal(what: str) -> pickle.UnpicklingError:
    return pickle.UnpicklingError(
        f"Weights only load failed: {what}. If you trust the file, allow its classes and functions with "
        "torch.serialization.add_safe_globals([...]), or pass weights_only=False, which runs any code in it.")


class BoundedUnpickler(pickle._Unpickler):
    """Python's own unpickler, whose steps can be replaced. It allocates nothing on the word of a length alone."""

    dispatch: ClassVar[Any] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]
    metastack: list[list[Any]]
    read: Callable[[int], bytes]

    def _load_bytearray(self) -> None:
        (length,) = struct.unpack("<Q", self.read(8))
        self.stack.append(bytearray(self.read(length)))

    def _in_annotation(self) -> bool:
        """Whether what is being read is the annotation of an OrderedDict: that, its state and the key lie below."""
        for stack in (self.stack, *self.metastack[-2:]):
            top = stack[-12:]
            for table, state, key in zip(top, top[1:], top[2:]):
                if key.__class__ is str and key == _ANNOTATION and state.__class__ is dict and (
                        table.__class__ is collections.OrderedDict
                        or getattr(table.__class__, "label", None) == ("collections", "OrderedDict")):
                    return True
        return False

    def _refuse_step(self) -> None:
        raise _refusal("the file uses a pickle instruction that checkpoints do not")

    dispatch[pickle.BYTEARRAY8[0]] = _load_bytearray
    dispatch.update(dict.fromkeys(pickle.EXT1 + pickle.EXT2 + pickle.EXT4, _refuse_step))


def _checked(step: Callable[[Any], None], check: Callable[[Any], None]) -> Callable[[Any], None]:
    def run(unpickler: Any) -> None:
        check(unpickler)
        step(unpickler)

    return run


class RestrictedUnpickler(BoundedUnpickler):
    """Builds tensors, containers and plain values, and what the user has allowed."""

    def __init__(self, file: Any, **options: Any) -> None:
        super().__init__(file, **options)
        self._allowed = allowed_names()
        self._trusted = {id(item) for item in _by_name(_allowed_calls()).values()}

    def find_class(self, module: str, name: str) -> Any:
        found = self._allowed.get(modern_name(module, name))
        if found is None and modern_name(module, name) in _ANNOTATION_PARTS and self._in_annotation():
            return _ANNOTATION_PARTS[modern_name(module, name)]
        if found is None:
            _names.refuse_absent_kind(module, name)
            raise _refusal(f"Unsupported global: GLOBAL {'.'.join(modern_name(module, name))} is not an allowed global")
        return found

    def _check_call(self, function: Any, arguments: Any) -> None:
        if arguments.__class__ is not tuple:
            raise _refusal(f"the arguments of a call are a {type(arguments).__name__}")
        if function is pickling._rebuild_from_type_v2:
            self._check_call(arguments[0], arguments[2])
        elif id(function) not in self._trusted and function is not _names._get_layout and not any(
                function is item for item in _built_in()[1]):
            accepted = next((kinds for item, kinds in _ARGUMENTS.items() if item is function), None)
            if accepted is None or not all(isinstance(item, accepted) for item in arguments) or (
                    function in (_codecs.encode, bytearray) and arguments[1:] not in ((), ("latin1",), ("latin-1",))):
                given = ", ".join(type(item).__name__ for item in arguments)
                raise _refusal(f"the file calls {getattr(function, '__name__', type(function).__name__)}({given})")

    def _check_top_call(self) -> None:
        if any(self.stack[-2] is item for item in _ANNOTATION_PARTS.values()) and self._in_annotation():
            self.stack[-2:] = tuple, ()
        else:
            self._check_call(*self.stack[-2:])

    def _check_change(self, target: Any) -> None:
        kind = type(target)
        if id(kind) not in self._trusted and kind not in _CONTAINERS:
            raise _refusal(f"the file changes an object of the type {kind.__module__}.{kind.__qualname__}")

    def _check_state(self) -> None:
        target, state = self.stack[-2:]
        self._check_change(target)
        if target.__class__ is collections.OrderedDict and state.__class__ is dict:
            state.pop(_ANNOTATION, None)
        # An attribute that hid a method of a container would be called by a later step.
        if id(type(target)) not in self._trusted and (
                state.__class__ is not dict or any(name in ("append", "extend", "add", "__setstate__")
                                                   or hasattr(type(target), name) for name in state)):
            raise _refusal(f"the file replaces a method of a {type(target).__name__}")

    dispatch = dict(BoundedUnpickler.dispatch)
    dispatch.update(dict.fromkeys(pickle.INST + pickle.OBJ + pickle.NEWOBJ_EX, BoundedUnpickler._refuse_step))
    for _codes, _check in ((pickle.REDUCE + pickle.NEWOBJ, _check_top_call), (pickle.BUILD, _check_state),
                           (pickle.APPEND, lambda self: self._check_change(self.stack[-2])),
                           (pickle.SETITEM, lambda self: self._check_change(self.stack[-3])),
                           (pickle.APPENDS + pickle.SETITEMS + pickle.ADDITEMS,
                            lambda self: self._check_change(self.metastack[-1][-1]))):
        for _code in _codes:
            dispatch[_code] = _checked(dispatch[_code], _check)


class Stand:
    """Stands for a class or function of a file, and for whatever that would build."""

    label: Name = ("", "")

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    __setstate__ = __setitem__ = append = extend = add = __init__

    def __call__(self, *_: Any) -> Stand:
        return Stand()


class Surveyor(BoundedUnpickler):
    """Reads a pickle for the names and storages in it, importing and building nothing."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, encoding="latin1")
        self.names: set[Name] = set()
        self.storages: list[tuple[Any, ...]] = []

    def find_class(self, module: str, name: str) -> Any:
        if modern_name(module, name) not in _ANNOTATION_PARTS or not self._in_annotation():
            self.names.add(modern_name(module, name))
        return type("Stand", (Stand,), {"label": (module, name)})

    def persistent_load(self, pid: Any) -> Any:
        if pid[0] == "module":
            return pid[1]
        self.storages.append(pid)
        return Stand()
