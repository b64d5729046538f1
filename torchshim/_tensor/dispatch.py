"""The one path from a call on tensors to the engine and the tape."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchshim._engine.ir.values import Borrowed, Value, number
from torchshim._engine.runtime import recorder, steps
from torchshim._engine.runtime.recorder import record
from torchshim._tensor import dtypes
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.calls import Plan, call_taped
from torchshim._tensor.definitions import Definition, Saves
from torchshim._tensor.modes import mode
from torchshim._tensor.promotion import COMMON, Promotion
from torchshim._tensor.strides import Rule
from torchshim._tensor.tensor import Tensor, wrap

NUMBER_TYPES: tuple[Any, ...] = (bool, int, float, complex)
_NUMBERS = frozenset(NUMBER_TYPES)
_ATOMS = frozenset({*NUMBER_TYPES, str, type(None), dtypes.dtype})
_LARGE_LOAN = 1 << 18
_SCOPES: list[dict[str, Any]] = []  # of the functions that `kernel` has made


# One function, since every op of every step passes through it and a call costs as much as its whole loop.
# pylint: disable-next=too-many-branches
def dispatch(definition: Definition, operands: Sequence[Any], static: tuple[Any, ...]) -> Any:
    """Apply an op to its operands."""
    items: list[Any] = []
    values: list[Any] = []  # None for a tensor whose elements must first be read from its storage
    key: list[Any] = [static]
    needs_grad = unread = False
    for operand in operands:
        if isinstance(operand, Tensor):
            layout, storage = operand._layout, operand._storage
            items.append(operand)
            key.append(layout)
            if layout is storage.direct:
                values.append(storage.value)
            else:
                values.append(None)
                unread = True
            if (operand._edge if operand._view is None else edge_of(operand)) is not None:
                needs_grad = True
        elif operand is None:
            key.append(None)
        elif operand.__class__ in _NUMBERS:
            value = number(operand)
            items.append(value)
            values.append(value)
            key.append(value.spec)
        else:
            needs_grad = _add_unusual(definition, operands, operand, items, key) or needs_grad
            values += [None] * (len(items) - len(values))
            unread = True
    try:
        plan = definition.plans.get(tuple(key))
    except TypeError:
        plan = None
    if plan is None:  # outside the handler, or the user's shape error would be shown as caused by a TypeError
        if not _ATOMS.issuperset(map(type, static)):
            key[0] = _frozen(static)
        plan = definition.plan(tuple(key))
    if needs_grad and mode.grad and plan.seeded:
        steps.begin_step()
        if unread:
            _read(items, values, True)
        outputs = call_taped(plan, items, values)
        return outputs[0] if plan.single else tuple(outputs)
    if unread and _read(items, values, False):
        results = recorder.record_on_large_loan(plan.kernel, values)
    elif plan.picks and items[0]._storage.is_buffer():  # a graph would copy the buffer, or make its next write do so
        with recorder.at_once():
            results = record(plan.kernel, values)
    else:
        results = record(plan.kernel, values, True)
    if plan.single:
        return wrap(results[0], plan.layouts[0])
    return tuple(map(wrap, results, plan.layouts))


def planned(definition: Definition, operands: Sequence[Any], static: tuple[Any, ...]) -> tuple[Plan, list[Any]]:
    """The plan of a call that `dispatch` has taken, and its kernel's inputs as tensors or bare values."""
    items: list[Any] = []
    key: list[Any] = [_frozen(static)]
    for operand in operands:
        if isinstance(operand, Tensor):
            items.append(operand)
            key.append(operand._layout)
        elif operand is None:
            key.append(None)
        else:
            _add_unusual(definition, operands, operand, items, key)
    return definition.plan(tuple(key)), items


def route(function: Callable[..., Any]) -> None:
    """Have every op call a function in place of `dispatch`, which so need not ask whether anybody wants that."""
    for scope in _SCOPES:
        scope["_dispatch"] = function


def _read(items: Sequence[Any], values: list[Any], taped: bool) -> bool:
    """Fill in the values that are missing. Returns whether one is large and borrowed."""
    large_loan, place = False, 0
    for item in items:
        if values[place] is None:
            if item.__class__ is not Value:
                layout = item._layout
                item = item._storage.read(layout, item._offset, not taped or layout.spec.dtype.kind in "iub")
                large_loan = large_loan or item.__class__ is Borrowed and item.spec.size > _LARGE_LOAN
            values[place] = item
        place += 1
    return large_loan


def _add_unusual(definition: Definition, operands: Sequence[Any], operand: Any, items: list[Any],
                 key: list[Any]) -> bool:
    """Add a sequence of tensors or another library's number. Returns whether it needs a gradient."""
    if not isinstance(operand, (list, tuple)):
        plain = as_number(operand)
        if plain is None:
            raise _refusal(definition, operands, operand)
        items.append(number(plain))
        key.append(items[-1].spec)
        return False
    needs_grad = False
    key.append(len(operand))
    for item in operand:
        if not isinstance(item, Tensor):
            raise _refusal(definition, operands, operand)
        key.append(item._layout)
        if (item._edge if item._view is None else edge_of(item)) is not None:
            needs_grad = True
    items += operand
    return needs_grad


def _refusal(definition: Definition, operands: Sequence[Any], operand: Any) -> TypeError:
    parameter = next(found for found, item in zip(definition.operands, operands) if item is operand)
    return definition.wrong_type(parameter, "one of PyTorch's own" if type(operand).__module__ == "torch"
                                 else type(operand).__name__)


def as_number(item: Any) -> Any:
    """A NumPy scalar or a subclass of a number type as a plain Python number; None for anything else."""
    if item.__class__ in _NUMBERS:
        return item
    if isinstance(item, np.generic):
        item = item.item()
    return next((kind(item) for kind in NUMBER_TYPES if isinstance(item, kind)), None)


def _frozen(item: Any) -> Any:
    """A static argument in a form that can be a key."""
    if item.__class__ in _ATOMS:
        return item
    if isinstance(item, (list, tuple, range)):
        return tuple(item) if _ATOMS.issuperset(map(type, item)) else tuple(map(_frozen, item))
    return _frozen(item.tolist()) if isinstance(item, (Tensor, np.generic, np.ndarray)) else item


def kernel(promote: Promotion | None = COMMON, *, elementwise: bool = False, differentiable: int | None = None,
           residuals: bool = False, strides: Rule | None = None,
           saves: Saves | None = None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a pure JAX function into a differentiable function of tensors with the same signature.

    The parameters' annotations say which are tensors (see `definitions`). The function returns an array or a flat
    tuple of arrays. It is traced once per static arguments, ranks and dtypes if it can take symbols for sizes (see
    `symbolic`), and else once per shape. It must not look a size up in a set or a dict.

    promote: how the operands reach one dtype; None leaves them as they are.
    elementwise: the operands broadcast and each element stands alone. The function is then traced on scalars, once
        for all shapes.
    differentiable: how many leading outputs carry a gradient, if not all.
    residuals: keep the forward pass's intermediate results for the backward pass, which otherwise computes again
        whatever it needs beyond the inputs and outputs.
    strides: the rule for the strides of the results (see `strides`).
    saves: names the operands that PyTorch's backward pass reads as they are, if not all, or gives them from the
        arguments. Of the others it keeps a view or a result, which an assignment to their `.data` does not reach.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        definition = Definition(function, promote, elementwise, differentiable, residuals, strides, saves)
        # Generated, so that Python itself binds the arguments: `Signature.bind` would cost more than the whole call.
        bare = inspect.Signature([item.replace(annotation=item.empty, default=item.empty)
                                  for item in inspect.signature(function).parameters.values()])
        operands = "".join(f"{item.name}, " for item in definition.operands)
        statics = "".join(f"{name}, " for name in definition.statics)
        scope = {"_dispatch": _SCOPES[0]["_dispatch"] if _SCOPES else dispatch, "_definition": definition}
        _SCOPES.append(scope)
        source = f"def front{bare}: return _dispatch(_definition, ({operands}), ({statics}))"
        exec(compile(source, __file__, "exec"), scope)  # pylint: disable=exec-used
        front: Any = scope["front"]
        front.__defaults__, front.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        front._definition = definition
        return functools.wraps(function)(front)

    return decorate
