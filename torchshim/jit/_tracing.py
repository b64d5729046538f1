"""`torch.jit.trace`. No graph is kept: a call runs the Python again, on modules as they were when it was traced."""

from __future__ import annotations

import contextlib
import copy
import sys
import threading
import types
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._tensor import interception
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor
from torchshim.jit._modules import NO_FILE, ScriptModule, snapshot
from torchshim.nn.modules.module import Module
from torchshim.utils._pytree import tree_leaves

_READS = frozenset({"__bool__", "__int__", "__float__", "__complex__", "item", "tolist", "numpy", "__array__"})
_DEPTH = interception.OVERRIDES_DEPTH + 1
_IGNORED = {"optimize": "The engine compiles every hot graph.",
            "strict": "It only refuses lists and dicts as results, which are always right here."}
_RUNS_AGAIN = (
    "No graph is kept: each call runs the Python again. As in PyTorch, the attributes, training modes and hooks of the "
    "traced module, and of modules that a traced function names, stay as they were, and so does autocast. Unlike "
    "there, a branch on values or shapes is taken anew, side effects happen again, `no_grad` in the function still "
    "holds, and other objects are read as they are at the call. `is_tracing()` stays False.")


class TracerWarning(Warning):
    """The traced function does something that a trace in PyTorch would not follow."""

    __module__ = "torchshim.jit"


class _Frozen:
    """A function, with the autocast settings under which it was traced."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._autocast = {device: setting for device, setting in mode.autocast.items() if setting[0]}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        previous, mode.autocast = mode.autocast, {**mode.autocast, **self._autocast}
        try:
            return self._function(*args, **kwargs)
        finally:
            mode.autocast = previous


@constrained(differences="It runs the Python function. `save` raises, and there is no `graph` or `code`.")
class ScriptFunction(_Frozen):
    """What `trace` gives for a function."""

    __module__ = "torchshim.jit"

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(_with_fixed_names(function))
        self.name = self.__name__ = getattr(function, "__name__", type(function).__name__)

    def save(self, filename: Any, _extra_files: Any = None) -> None:
        """Raise, as nothing was compiled."""
        raise NotImplementedError(f"ScriptFunction.save cannot write {filename!r}. {NO_FILE}")


def _with_fixed_names(function: Any) -> Any:
    """A function whose global and enclosing names keep their present objects; for a module, a copy."""
    if not isinstance(function, types.FunctionType):
        return function
    made: dict[int, Any] = {}

    def fixed(item: Any) -> Any:
        return snapshot(item, made, True) if isinstance(item, Module) else item

    def fixed_cell(cell: types.CellType) -> types.CellType:
        try:
            return types.CellType(fixed(cell.cell_contents))
        except ValueError:  # it has no value yet
            return cell

    scope = {name: fixed(item) if name in function.__code__.co_names else item
             for name, item in function.__globals__.items()}
    twin = types.FunctionType(function.__code__, scope, function.__name__, function.__defaults__,
                              tuple(map(fixed_cell, function.__closure__ or ())))
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


class TracedModule(ScriptModule):  # pylint: disable=abstract-method
    """Shows the tensors and children of a module's copy, and keeps changes of mode away from it."""

    def __init__(self, frozen: Module, made: dict[int, TracedModule]) -> None:
        super().__init__()
        made[id(frozen)] = self
        vars(self).update(_frozen=frozen, _parameters=frozen._parameters, _buffers=frozen._buffers,
                          original_name=frozen._get_name(), training=frozen.training)
        for name, child in frozen._modules.items():
            if child is not None:
                self._modules[name] = made.get(id(child)) or TracedModule(child, made)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"the forward() of this {self.original_name} was not traced on its own. Call the module "
                           "that trace() returned, or name the method in trace_module().")

    def _get_name(self) -> str:
        return self.original_name

    def extra_repr(self) -> str:
        return f"original_name={self.original_name}"


@contextlib.contextmanager
def _warning_of_reads() -> Iterator[None]:
    """Warn wherever the user's code turns a tensor into a Python value."""
    thread = threading.get_ident()

    def layer(target: interception.Target, args: tuple[Any, ...], kwargs: dict[str, Any],
              proceed: Callable[..., Any]) -> Any:
        if target.public.__name__ in _READS and threading.get_ident() == thread:
            frame: Any = sys._getframe(1)
            while frame.f_globals.get("__name__", "").startswith("torchshim._tensor."):
                frame = frame.f_back
            if not frame.f_globals.get("__name__", "").startswith("torchshim."):
                warnings.warn_explicit(
                    "The traced code reads a tensor's value here. PyTorch's trace would keep this value for all later "
                    "inputs; torchshim runs the code again and reads each new one.", TracerWarning,
                    frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__"))
        return proceed(args, kwargs)

    interception.install(layer, _DEPTH)
    try:
        yield
    finally:
        interception.remove(layer, _DEPTH)


def _as_call(example: Any, by_keyword: bool) -> tuple[Sequence[Any], Mapping[str, Any]]:
    if example is None:
        raise TypeError("tracing needs example inputs: a tensor, or a tuple of tensors")
    if by_keyword and not isinstance(example, dict):
        raise RuntimeError(f"example inputs by keyword are a dict, not {type(example).__name__}")
    if odd := [item for item in tree_leaves(example) if not isinstance(item, Tensor)]:
        raise RuntimeError(f"an example input is a {type(odd[0]).__name__}, but only tensors, and tuples, lists and "
                           "dicts of them, can be traced. Bind the other arguments in a function.")
    return ((), example) if by_keyword else ((example,) if isinstance(example, (Tensor, dict)) else tuple(example), {})


def _rehearse(function: Callable[..., Any], example: Any, by_keyword: bool) -> None:
    args, kwargs = _as_call(example, by_keyword)
    with _warning_of_reads():
        results = tree_leaves(function(*args, **kwargs))
    if odd := [item for item in results if item is not None and not isinstance(item, Tensor)]:
        raise RuntimeError(f"the traced code returned a {type(odd[0]).__name__}, but a trace gives only tensors, and "
                           "tuples, lists and dicts of them")


def _check(function: Callable[..., Any], example: Any, by_keyword: bool, tolerance: float) -> None:
    """Warn if runs on equal inputs differ. There are four, as in PyTorch, which running statistics can tell."""
    args, kwargs = _as_call(example, by_keyword)

    def fresh() -> Any:
        return copy.deepcopy((args, kwargs), {id(item): item.detach().clone().requires_grad_(item.requires_grad)
                                              for item in tree_leaves(example)})

    runs = [tree_leaves(function(*given, **named)) for given, named in (fresh() for _ in range(4))]
    with no_grad():
        for position, (first, *others) in enumerate(zip(*runs)):
            if first is not None and not first.is_meta and not all(
                    first.shape == other.shape and first.allclose(other, tolerance, 1e-5, True) for other in others):
                warnings.warn(f"Output {position} of the traced code differs between runs on the same inputs. If it "
                              "has dropout, call eval() before tracing.", TracerWarning, stacklevel=3)


@constrained(ignored=_IGNORED, differences=_RUNS_AGAIN)
def trace(func: Any, example_inputs: Any = None, optimize: Any = None, check_trace: bool = True,
          check_inputs: Any = None, check_tolerance: float = 1e-05, strict: bool = True, _force_outplace: bool = False,
          _module_class: Any = None, _compilation_unit: Any = None, example_kwarg_inputs: Any = None,
          _store_inputs: bool = True) -> Any:
    """Run a function or a module on an example, and give a `ScriptFunction` or a `ScriptModule` that does the same."""
    del optimize, strict, _force_outplace, _module_class, _compilation_unit, _store_inputs
    by_keyword = example_inputs is None and example_kwarg_inputs is not None
    example = example_kwarg_inputs if by_keyword else example_inputs
    if isinstance(func, (TracedModule, ScriptFunction)):
        warnings.warn("trace() was given something that is traced already, and returns it as it is", stacklevel=2)
        return func
    if isinstance(owner := getattr(func, "__self__", None), Module):
        if func.__name__ != "forward":
            raise AttributeError(f"trace() takes a module or its forward(). For {func.__name__}, use trace_module().")
        func = owner
    if isinstance(func, Module):
        return trace_module(func, {"forward": example}, None, check_trace,
                            check_inputs and [{"forward": item} for item in check_inputs], check_tolerance,
                            example_inputs_is_kwarg=by_keyword)
    _rehearse(func, example, by_keyword)
    traced = ScriptFunction(func)
    for item in check_inputs or [example] if check_trace else ():
        _check(traced, item, by_keyword, check_tolerance)
    return traced


@constrained(ignored=_IGNORED, differences=_RUNS_AGAIN)
def trace_module(mod: Module, inputs: Mapping[str, Any], optimize: Any = None, check_trace: bool = True,
                 check_inputs: Any = None, check_tolerance: float = 1e-05, strict: bool = True,
                 _force_outplace: bool = False, _module_class: Any = None, _compilation_unit: Any = None,
                 example_inputs_is_kwarg: bool = False, _store_inputs: bool = True) -> Any:
    """A `ScriptModule` with the methods that `inputs` gives examples for. It shares the module's tensors."""
    del optimize, strict, _force_outplace, _module_class, _compilation_unit, _store_inputs
    if not isinstance(mod, Module) or not isinstance(inputs, dict):
        raise AttributeError("trace_module takes a module, and a dict of examples by the name of a method, but got "
                             f"{type(mod).__name__} and {type(inputs).__name__}")
    for name, example in inputs.items():
        _rehearse(mod if name == "forward" else getattr(mod, name), example, example_inputs_is_kwarg)
    frozen = snapshot(mod, {}, True)
    methods = {name: _Frozen(frozen if name == "forward" else getattr(frozen, name)) for name in inputs}
    for examples in check_inputs or [inputs] if check_trace else ():
        for name, example in examples.items():
            _check(methods[name], example, example_inputs_is_kwarg, check_tolerance)
    traced = TracedModule(frozen, {})
    vars(traced).update(methods)
    return traced
