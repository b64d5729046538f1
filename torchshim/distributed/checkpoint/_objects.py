"""The entries of a checkpoint that are no tensors. They are rebuilt without running code that the folder chooses."""

from __future__ import annotations

import argparse
import collections
import contextlib
import datetime
import decimal
import enum
import fractions
import functools
import io
import pathlib
import pickle
import random
import sys
import types
import uuid
from collections.abc import Callable
from typing import IO, Any

import numpy as np

import torchshim as torch
from torchshim.serialization import _loading, _names, _restricted
from torchshim.serialization._names import Name
from torchshim.serialization._restricted import RestrictedUnpickler, Surveyor

_TYPES = (bool, int, float, complex, str, bytes, list, tuple, dict)  # as the factory of a defaultdict, for instance
_NUMPY_STATES = (np.ndarray, np.dtype, np.random.RandomState, np.random.Generator, np.random.BitGenerator,
                 np.random.SeedSequence)
_SPECIAL_METHODS = ("__new__", "__del__", "__setstate__", "__reduce__", "__reduce_ex__")


def dumps(value: Any) -> bytes:
    """The record of an object."""
    torch.save(value, file := io.BytesIO())
    return file.getvalue()


def _named_in(record: bytes) -> dict[Name, Any]:
    """The classes and functions in a record that this process has just made."""
    with _loading._opened(io.BytesIO(record), False) as reader:
        survey = Surveyor(io.BytesIO(reader.pickled))
        survey.load()
    return {name: _names.counterpart(*name) if _names.is_pytorch(name[0]) else _imported(*name)
            for name in survey.names}


def _imported(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), "__dict__", {}).get(name)


@functools.cache
def _data_types() -> dict[Name, Any]:
    """What the usual kinds of plain data are built from, which varies with the versions of Python and NumPy."""
    bits = (np.random.MT19937, np.random.PCG64, np.random.PCG64DXSM, np.random.Philox, np.random.SFC64)
    named = _named_in(dumps([
        np.float32(0), np.zeros(1), *set(np.sctypeDict.values()), np.random.RandomState(0), np.random.default_rng(0),
        [kind(0) for kind in bits], random.Random(0), torch.Generator(), range(0), slice(0), ..., collections.deque(),
        collections.defaultdict(), datetime.datetime.min, datetime.date.min, datetime.time.min, datetime.UTC,
        decimal.Decimal(), fractions.Fraction(), uuid.UUID(int=0), pathlib.Path(), pathlib.PurePosixPath(),
        pathlib.PureWindowsPath(), argparse.Namespace(), types.SimpleNamespace(), _TYPES]))
    named |= {(module.replace("numpy._core", "numpy.core"), name): item for (module, name), item in named.items()}
    return {name: item for name, item in named.items() if name not in _restricted._built_in()[0]}


def _is_plain_class(item: Any) -> bool:
    """Whether instances are just their attributes, items or value, so that building one runs none of its code."""
    if not isinstance(item, type):
        return False
    if issubclass(item, enum.Enum):
        return True
    if item.__module__.partition(".")[0] in sys.stdlib_module_names:
        return False
    bases = [kind for kind in item.__mro__ if kind not in (object, tuple, list, dict, collections.OrderedDict)
             and "_fields" not in vars(kind)]
    return not any(name in vars(kind) for kind in bases for name in _SPECIAL_METHODS)


class _Unpickler(RestrictedUnpickler):
    """Also builds plain data, instances of plain classes that are imported, and whatever `like()` consists of."""

    def __init__(self, file: IO[bytes], like: Callable[[], dict[Name, Any]]) -> None:
        super().__init__(file, encoding="utf-8")
        self._like = like
        self._plain: set[int] = set()

    def find_class(self, module: str, name: str) -> Any:
        key = _restricted.modern_name(module, name)
        if key in self._allowed:
            return self._allowed[key]
        if key in _data_types():
            found = _data_types()[key]
            if found is np.ndarray or found in _TYPES:  # only named: a call could take any memory, or make pointers
                return found
        elif (found := self._like().get(key)) is None:
            if not _is_plain_class(found := _imported(*key)):
                return super().find_class(module, name)
            self._plain.add(id(found))
            return found
        self._trusted.add(id(found))
        return found

    def _check_call(self, function: Any, arguments: Any) -> None:
        if id(function) in self._plain and issubclass(function, enum.Enum) and len(arguments) == 1:
            return
        super()._check_call(function, arguments)
        if function is not collections.defaultdict and any(id(item) in self._plain for item in arguments):
            raise _restricted._refusal(f"the file passes a class to {function.__name__}")

    def _check_change(self, target: Any) -> None:
        if id(type(target)) not in self._plain and not isinstance(target, _NUMPY_STATES):
            super()._check_change(target)

    def _check_state(self) -> None:
        if id(type(target := self.stack[-2])) not in self._plain and not isinstance(target, _NUMPY_STATES):
            super()._check_state()

    def _load_new_object(self) -> None:
        if id(self.stack[-2]) not in self._plain:
            self._check_top_call()
        pickle._Unpickler.dispatch[pickle.NEWOBJ[0]](self)  # type: ignore[arg-type]

    def _load_state(self) -> None:
        self._check_state()
        pickle._Unpickler.dispatch[pickle.BUILD[0]](self)  # type: ignore[arg-type]
        if isinstance(made := self.stack[-1], np.dtype) and not made.hasobject and _has_pointers(made):
            raise _restricted._refusal("the file describes an array whose objects would be read from bytes")

    dispatch = {**RestrictedUnpickler.dispatch, pickle.NEWOBJ[0]: _load_new_object, pickle.BUILD[0]: _load_state}


def _has_pointers(dtype: np.dtype) -> bool:
    return dtype.base.kind == "O" or any(_has_pointers(field[0]) for field in (dtype.base.fields or {}).values())


def load(file: Any, map_location: Any = None, like: Any = None) -> Any:
    """The object in a record. `like` is what it replaces, whose classes the program evidently trusts."""

    @functools.cache
    def named() -> dict[Name, Any]:
        with contextlib.suppress(Exception):  # a placeholder need not be fit for saving
            return _named_in(dumps(like))
        return {}

    return _loading.unpickle(file, map_location, lambda pickled: _Unpickler(pickled, named))


def beyond_data(record: bytes) -> list[str]:
    """The names in a new record that `load` accepts only from a value like it, or from `add_safe_globals`."""
    allowed = _restricted.allowed_names()
    return sorted(".".join(name) for name, item in _named_in(record).items()
                  if name not in allowed and name not in _data_types() and not _is_plain_class(item))
