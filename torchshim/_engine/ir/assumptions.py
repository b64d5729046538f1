"""Symbols for sizes that compare as the numbers they stand for, and keep a record of each answer.

Left to itself, JAX says that two different expressions are unequal and that every one is true, whatever their values,
and refuses most other comparisons. Here a trace takes the branches that a trace on the numbers takes, and holds for all
sizes that give the same answers. Only a look-up by hash, as in `size in {2, 3}`, goes unnoticed.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import gc
import math
import operator
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FrameType
from typing import Any

from jax import export

MOST_SYMBOLS = 10
_NAMES = [f"size_{index}" for index in range(MOST_SYMBOLS)]
_COMPARISONS = (dis.opmap["COMPARE_OP"], dis.opmap["CONTAINS_OP"])
_OPERATIONS = {"floordiv": operator.floordiv, "mod": operator.mod, "max": max, "min": min, "inf": math.inf}


@functools.lru_cache(maxsize=4096)
def formula(text: str, parameters: str = ", ".join(f"{name}=0" for name in _NAMES)) -> Callable[..., Any]:
    """An expression of symbols, as JAX prints it, as a function of their values."""
    return eval(f"lambda {parameters}: {text.replace('^', '**')}", dict(_OPERATIONS))  # pylint: disable=eval-used


class _Tracing(threading.local):
    assumptions: Assumptions | None = None
    answers: dict[str, bool] = {}


_tracing = _Tracing()


class Assumptions:
    """Symbols for some sizes, each above 1, and the answers that comparisons of them have had.

    The symbols are in a scope of their own, since JAX's caches would spare a later trace the comparisons of an earlier.
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes, self.scope = tuple(sizes), export.SymbolicScope()
        self.symbols = export.symbolic_shape(", ".join(_NAMES[:len(sizes)]), scope=self.scope)
        self.answers = {f"{symbol} > 1": True for symbol in self.symbols}
        kind: Any = type(self.symbols[0])
        _intercept(kind)

    @contextlib.contextmanager
    def in_force(self, binding: bool = True) -> Iterator[None]:
        """Have the symbols compare as their sizes do. Answers that only serve an estimate need not be `binding`."""
        outer = _tracing.assumptions, _tracing.answers
        _tracing.assumptions, _tracing.answers = self, self.answers if binding else {}
        try:
            yield
        finally:
            _tracing.assumptions, _tracing.answers = outer
            # For each symbol that JAX checks, it leaves a cycle that holds the stack, and so the caller's tensors.
            gc.collect(1)

    def condition(self, more: Iterable[str] = ()) -> str:
        """An expression that is true for the sizes that would have given the answers so far."""
        answers = self.answers.copy().items()
        return " and ".join([*more, *(question if answer else f"not {question}" for question, answer in answers)])


def _is_followed(size: Any) -> bool:
    return _tracing.assumptions is not None and size.scope is _tracing.assumptions.scope


def _operand(size: Any, other: Any) -> Any:
    """What a symbol is compared with, if that is a number or a symbol of its scope."""
    if other.__class__ is size.__class__:
        return other if other.scope is size.scope else None
    try:
        return other if isinstance(other, float) else operator.index(other)
    except TypeError:
        return None


def _answer(size: Any, sign: str, other: Any) -> bool | None:
    """How two sizes compare; None unless they belong to the trace that is under way."""
    if not _is_followed(size):
        return None
    if size is other:
        return sign in ("==", "<=", ">=")
    if (other := _operand(size, other)) is None:
        return None
    question = f"{size} {sign} {other}"
    if question not in _tracing.answers:
        _tracing.answers[question] = formula(question)(*_tracing.assumptions.sizes)  # type: ignore[union-attr]
    return _tracing.answers[question]


def _equals(size: Any, other: Any, own: Callable[[Any, Any], bool], frame: FrameType) -> bool:
    """`size == other`, as asked from `frame`.

    A hash table also compares keys that merely share a slot. Told that a symbol equals its number, one of JAX's caches
    would mix up their traces. So only a comparison that is written out gets the answer for the numbers.
    """
    if not _is_followed(size):
        return own(size, other)
    if frame.f_code.co_code[frame.f_lasti] in _COMPARISONS and frame.f_code.co_name != "__eq__":
        answer = _answer(size, "==", other)
        return own(size, other) if answer is None else answer
    equal = own(size, other)
    # JAX is written to cope with an answer by the expressions alone. For anybody else it has to be true.
    if not equal and not frame.f_globals.get("__name__", "").startswith("jax") and _operand(size, other) is not None:
        _tracing.answers[f"{size} != {_operand(size, other)}"] = True
    return equal


@functools.cache
def _intercept(kind: Any) -> None:
    """Put `_answer` before the comparisons of JAX's class of symbols. Those of any other scope stay as they were."""

    def comparison(sign: str, own: Any) -> Any:
        return lambda size, other: own(size, other) if (answer := _answer(size, sign, other)) is None else answer

    def choice(sign: str, own: Any) -> Any:
        return lambda size, other: (own(size, other) if (answer := _answer(size, sign, other)) is None
                                    else size if answer else other)

    for name, sign in {"__ge__": ">=", "__le__": "<=", "__gt__": ">", "__lt__": "<"}.items():
        setattr(kind, name, comparison(sign, getattr(kind, name)))
    for name, sign in {"max": ">=", "rmax": ">=", "min": "<=", "rmin": "<="}.items():
        setattr(kind, name, choice(sign, getattr(kind, name)))
    equal, truth = kind.__eq__, getattr(kind, "__bool__", lambda _: True)
    kind.__eq__ = lambda size, other: _equals(size, other, equal, sys._getframe(1))
    kind.__ne__ = lambda size, other: not _equals(size, other, equal, sys._getframe(1))
    kind.__bool__ = lambda size: size != 0 if _is_followed(size) else truth(size)
