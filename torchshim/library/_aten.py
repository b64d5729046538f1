"""`torch.ops.aten`: PyTorch's operators as keys, each of which runs the public function that takes its arguments."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import operator
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torchshim as torch
from torchshim import _deferred
from torchshim._api.subclasses import Hollow
from torchshim._tensor import overrides
from torchshim._tensor.routing import routed_among
from torchshim.library._aten_kernels import KERNELS
from torchshim.library._aten_schemas import Call, Schema
from torchshim.library._overloads import OpOverload, OpOverloadPacket, packet

# Their overloads for tensors also get the calls with a number.
_ARITHMETIC = frozenset("add sub mul div floor_divide true_divide copy".split())
_SYNONYMS = {"concat": "cat", "concatenate": "cat", "absolute": "abs", "negative": "neg", "subtract": "sub",
             "multiply": "mul", "divide": "div", "true_divide": "div", "clip": "clamp", "swapaxes": "transpose",
             "swapdims": "transpose", "truediv": "div", "floordiv": "floor_divide", "mod": "remainder",
             "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "invert": "bitwise_not"}
_OPERATORS = frozenset("add sub mul truediv floordiv mod pow and or xor invert neg abs eq ne lt le gt ge".split())


@functools.cache
def index() -> dict[str, Any]:
    """For each operator, the paths of its public functions and the signature of each overload."""
    return json.loads(Path(__file__).with_name("aten.json").read_text("utf-8"))


class Overload(OpOverload):
    """One overload of a built-in operator."""

    def __init__(self, name: str, overload: str, signature: str) -> None:
        super().__init__(f"aten::{name}.{overload}".removesuffix(".default"))
        self._schema = Schema(f"aten::{name}", overload.replace("default", ""), signature)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        """The arguments in their usual form, or None if they do not fit."""
        return self._schema.bind(args, kwargs, self._opname.removesuffix("_") in _ARITHMETIC)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        handlers = overrides.overriding((*args, *kwargs.values()))
        if handlers or overrides.state.modes and overrides.state.enabled:
            return overrides.hand_over(self, handlers, args, kwargs)
        call = self.bind(args, kwargs)
        if call is None:
            raise _misfit([self], args, kwargs)
        if any(isinstance(item._storage, Hollow) for item in routed_among((*args, *kwargs.values()))):
            return _deferred.module("library._wrappers").dispatch(self, *call)
        result = self._run(*call)
        if self._schema.results.endswith("[]"):
            return list(result)
        return tuple(result) if isinstance(result, tuple) else result

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function, names = _function(self._opname)
        # A public function may take by name only what an operator takes by position.
        while args and (last := self._schema.arguments[len(args) - 1]).default is not None and last.name in names:
            args, kwargs = args[:-1], {**kwargs, last.name: args[-1]}
        return function(*args, **kwargs)


class Packet(OpOverloadPacket):
    """All overloads of a built-in operator."""

    def __init__(self, qualified: str) -> None:
        super().__init__(qualified)
        signatures = index()[self.__name__][1] if self.__name__ in index() else {}
        self._overloads = {name: Overload(self.__name__, name, signatures[name])
                           for name in sorted(signatures, key=lambda name: "Scalar" in name)}

    def _members(self) -> Mapping[str, OpOverload]:
        return self._overloads

    def resolve(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Overload, Call] | None:
        """The first overload that takes these arguments, and their usual form."""
        return next(((item, call) for item in self._overloads.values() if (call := item.bind(args, kwargs))), None)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        found = self.resolve(args, kwargs)
        if found is None:
            raise _misfit(list(self._overloads.values()), args, kwargs)
        return found[0](*args, **kwargs)


def _misfit(candidates: list[Overload], args: tuple[Any, ...], kwargs: dict[str, Any]) -> RuntimeError:
    given = [*(type(item).__name__ for item in args), *(f"{key}={type(item).__name__}" for key, item in kwargs.items())]
    return RuntimeError(f"the arguments ({', '.join(given)}) do not fit "
                        + " or ".join(str(item._schema) for item in candidates))


@functools.cache
def _function(name: str) -> tuple[Callable[..., Any], Any]:
    """What runs an operator, and the names of its parameters."""
    found: Any = KERNELS.get(name)
    for path in index()[name][0]:
        with contextlib.suppress(AttributeError):
            found = found or operator.attrgetter(path)(torch)
    if found is None:
        raise NotImplementedError(f"torch.ops.aten.{name} can serve as a key, but torchshim has no function with its "
                                  "arguments. Call the public function for this job instead.")
    return found, inspect.signature(found).parameters


def _operator_name(path: str) -> str | None:
    """The operator whose arguments a public function takes."""
    namespace, _, name = path.rpartition(".")
    if name.startswith("__"):
        bare = name.strip("_")
        if bare in _OPERATORS:
            return _SYNONYMS.get(bare, bare)
        return f"{_SYNONYMS.get(bare[1:], bare[1:])}_" if bare[0] == "i" and bare[1:] in _OPERATORS else None
    name = f"{namespace}_{name}" if namespace in ("linalg", "fft", "special") else name
    if name not in index() or {path, f"Tensor.{path}"}.isdisjoint(index()[name][0]):
        return None
    return _SYNONYMS.get(name.removesuffix("_"), name.removesuffix("_")) + "_" * name.endswith("_")


def overload_for(path: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Overload, Call] | None:
    """The overload, with its arguments, that a call of a public function such as "add" or "linalg.norm" comes to."""
    name = _operator_name(path)
    if name is None:
        return None
    resolve = packet(f"aten::{name}").resolve
    renamed = {"self" if key == "input" else key: item for key, item in kwargs.items()}
    return resolve(args, kwargs) or resolve(args, renamed) or (
        resolve((args[0], args[1:]), kwargs) if len(args) > 1 else None)  # sizes that were passed one by one
