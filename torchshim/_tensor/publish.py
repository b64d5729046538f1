"""Giving a function its public names, with the method, in-place and `out=` forms derived from it."""

from __future__ import annotations

import collections
import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from torchshim._catalog.records import constrained
from torchshim._engine.ir.values import in_pytorchs_terms, spec_of
from torchshim._tensor import interception, memory, overrides, primitives, routing
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.definitions import Saves
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.dtypes import NotHeld
from torchshim._tensor.interception import AUTOCAST_DEPTH, OVERRIDES_DEPTH
from torchshim._tensor.layouts import contiguous_layout
from torchshim._tensor.modes import mode
from torchshim._tensor.named_results import class_of_results
from torchshim._tensor.overrides import passes_by
from torchshim._tensor.promotion import COMMON, Promotion
from torchshim._tensor.storage import filled, writing
from torchshim._tensor.strides import Rule
from torchshim._tensor.tensor import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

TORCH = "torch"
TENSOR = "torch.Tensor"
FUNCTIONAL = "torch.nn.functional"
LINALG = "torch.linalg"
FFT = "torch.fft"
SPECIAL = "torch.special"

EXPORTS: dict[str, dict[str, Any]] = collections.defaultdict(dict)
_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input", "x2": "other"}


class _Form(NamedTuple):
    """What the public wrapper of a function does beyond calling it."""

    autocast: str | None = None
    result_type: Any = None
    exact_out: bool = False


def export(namespace: str, name: str, item: Any) -> None:
    """Put an object in a public namespace."""
    if name in EXPORTS[namespace]:
        raise ValueError(f"{namespace}.{name} is defined twice")
    EXPORTS[namespace][name] = item
    if namespace == TENSOR:
        setattr(Tensor, name, item)


def public(*namespaces: str, name: str | None = None, aliases: Sequence[str] = (),
           inplace: bool | Sequence[str] = False, returns: Sequence[str] = (), autocast: str | None = None,
           exact_out: bool = False, **constraints: Any) -> Callable[[Function], Function]:
    """Publish a function of tensors. The decorated name stays the plain function, for use inside the package.

    namespaces: where it appears. In TENSOR it is a method, and elsewhere it also takes `out=`.
    name, aliases: its public names, if other than its own.
    inplace: derive `name_` as a method, or in the namespaces given.
    returns: the field names of its result, when that is a tuple.
    autocast: what autocast does to its floating arguments: "lower", "float32" or "widest".
    exact_out: refuse an `out=` of another dtype than the result's, in place of casting to it.
    constraints: the fields of `Constraints`.
    """

    def decorate(function: Function) -> Function:
        names = (name or function.__name__, *aliases)
        body: Any = constrained(**constraints)(function) if constraints else function
        result_type = class_of_results("linalg_" * (namespaces[0] == LINALG) + names[0], returns) if returns else None
        for item in names:
            for namespace in namespaces:
                export(namespace, item, _wrapper(body, namespace, item, _Form(autocast, result_type, exact_out)))
            for namespace in (TENSOR,) if inplace is True else inplace or ():
                export(namespace, f"{item}_", _wrapper(_in_place(body, item), namespace, f"{item}_", _Form()))
        return function

    return decorate


def op(*namespaces: str, promote: Promotion | None = COMMON, elementwise: bool = False,
       differentiable: int | None = None, residuals: bool = False, strides: Rule | None = None,
       saves: Saves | None = None, **options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`kernel` and `public` in one: publish a pure JAX function."""
    define = kernel(promote, elementwise=elementwise, differentiable=differentiable, residuals=residuals,
                    strides=strides, saves=saves)
    return lambda function: public(*namespaces, **options)(define(function))


def attribute(getter: Callable[[Tensor], Any], setter: Callable[[Tensor, Any], None] | None = None,
              name: str | None = None) -> None:
    """Publish a property of Tensor."""
    export(TENSOR, name or getter.__name__, property(getter, setter))


def _in_place(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def in_place(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return primitives.update(function, input, *args, **kwargs)

    in_place.__doc__ = f"The in-place form of `{name}`."
    return in_place


def _wrapper(function: Callable[..., Any], namespace: str, name: str, form: _Form) -> Callable[..., Any]:
    parameters = inspect.signature(function).parameters
    special = {key for key, meaning in _NUMPY_SPELLINGS.items() if meaning in parameters and key not in parameters}
    if namespace != TENSOR and "out" not in parameters:
        special.add("out")
    result_type, layers = form.result_type, interception.LAYERS

    def plain(*args: Any, **kwargs: Any) -> Any:
        out = None
        if kwargs and not special.isdisjoint(kwargs):
            kwargs = {_NUMPY_SPELLINGS.get(key, key) if key in special else key: item for key, item in kwargs.items()}
            out = kwargs.pop("out", None) if "out" in special else None
            if "options" in parameters and isinstance(out, Tensor):  # a factory makes what `out` holds
                kwargs = {"dtype": out.dtype, "device": out.device, **kwargs}
        try:
            result = function(*args, **kwargs)
            if out is not None:
                result = write_out(name, out, result, form.exact_out)
        except MemoryError as error:
            raise in_pytorchs_terms(error) from None
        return result_type._make(result) if result_type and isinstance(result, tuple) else result

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            rest = layers[1:] if layers and layers[0][0] == OVERRIDES_DEPTH and passes_by(args, kwargs) else layers
            if not rest or rest[0][0] == AUTOCAST_DEPTH and not form.autocast:
                if result_type or kwargs and not special.isdisjoint(kwargs):
                    return plain(*args, **kwargs)
                return function(*args, **kwargs) if kwargs else function(*args)
            if rest[0][0] != OVERRIDES_DEPTH:
                return interception.intercept(target, args, kwargs, rest[:])
        except MemoryError as error:
            raise in_pytorchs_terms(error) from None
        except NotHeld as error:
            return routing.fall_back(error, target, args, kwargs)
        except (TypeError, AttributeError):
            if not overrides.discovers(args, kwargs):
                raise
        try:
            return interception.intercept(target, args, kwargs)
        except NotHeld as error:
            return routing.fall_back(error, target, args, kwargs)

    target = interception.Target(wrapper, plain, form.autocast)
    vars(wrapper)["_result_type"] = result_type
    wrapper.__name__, wrapper.__qualname__ = name, f"Tensor.{name}" if namespace == TENSOR else name
    wrapper.__module__ = "torchshim" + ("" if namespace == TENSOR else namespace.removeprefix("torch"))
    return wrapper


def write_out(name: str, out: Any, result: Any, exact: bool = False) -> Any:
    """Write a result, or a tuple of them, into the tensors of an `out=` argument, resizing them if need be."""
    if not isinstance(result, Tensor):
        if not isinstance(out, (tuple, list)) or not isinstance(result, (tuple, list)) or len(out) != len(result):
            raise TypeError(f"{name}(): argument 'out' must be a tuple with one tensor per result")
        return tuple(write_out(name, target, item, exact) for target, item in zip(out, result))
    if not isinstance(out, Tensor):
        raise TypeError(f"{name}(): argument 'out' must be a Tensor, not {type(out).__name__}")
    if mode.grad and (edge_of(result) or edge_of(out)):
        raise RuntimeError(f"{name}(): autograd cannot follow out=, and a tensor here requires grad. "
                           "Leave out `out`, or call it under torch.no_grad().")
    if exact and out.dtype is not result.dtype:
        raise RuntimeError(f"{name}() gives {result.dtype}, so `out` needs that dtype, but is {out.dtype}")
    if out.shape != result.shape and not out._layout.repeats:
        if out.numel():
            warnings.warn(f"{name}(): an output of shape {list(out.shape)} was resized to {list(result.shape)}")
        spec = spec_of(result._layout.shape, out._layout.spec.dtype, out._layout.spec.device)
        if out._storage.layout.spec.nbytes or out._offset:  # other tensors or arrays may look at that memory
            memory.place(out, out._storage, contiguous_layout(spec), out._offset)
        else:
            out._layout = contiguous_layout(spec)
            with writing:
                out._storage.replace(filled(spec, 0), out._layout)
    return primitives.assign_result(out, result)
