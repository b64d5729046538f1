"""How far each test on a line of a model's code is from coming out otherwise, as `3 * len(x) == 300` is by 285 at 5.

Python does not show the operands of a comparison. So they are computed again from the source, as far as that has no
effect. Where such a gap changes its sign between two sizes, the model may do something else at a size between them.
"""

from __future__ import annotations

import ast
import collections
import contextlib
import functools
import itertools
import linecache
import math
import operator
from collections.abc import Hashable, Iterator
from types import FrameType
from typing import Any

Gaps = dict[Hashable, float]  # by the test, and by how often it had been met before
Test = tuple[ast.expr, ast.expr]

_NUMBERS, _SEQUENCES = (int, float), (tuple, list)
_CONTAINERS = (*_SEQUENCES, set, frozenset, dict)
_ARITHMETIC: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: math.pow, ast.RShift: operator.rshift,
    ast.LShift: operator.lshift, ast.BitAnd: operator.and_, ast.USub: operator.neg}
_ON_NUMBERS = (abs, divmod, float, int, max, min, round, sum, *filter(callable, vars(math).values()))
_ASKING_SIZES = frozenset({"len", "size", "numel", "nelement"})
_ZERO = ast.Constant(0)


def _tests_in(node: ast.AST) -> Iterator[Test]:
    if isinstance(node, ast.Compare):
        yield from itertools.pairwise([node.left, *node.comparators])
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
        yield node.left, node.right
    elif isinstance(node, (ast.If, ast.IfExp, ast.While)):
        yield node.test, _ZERO
    elif isinstance(node, ast.BoolOp):
        yield from ((item, _ZERO) for item in node.values)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        yield node.operand, _ZERO


@functools.lru_cache(maxsize=64)
def _tests_by_line(source: str) -> dict[int, list[Test]]:
    found = collections.defaultdict(list)
    with contextlib.suppress(SyntaxError):
        for node in ast.walk(ast.parse(source)):
            for test in _tests_in(node):
                for line in {getattr(side, "lineno", test[0].lineno) for side in test}:
                    found[line].append(test)
    return dict(found)


def tests_for(frame: FrameType) -> dict[int, list[Test]]:
    """Those in the file of a frame, by their lines."""
    return _tests_by_line("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))


def _plain(item: Any) -> Any:
    """A number, or a sequence of them. An operation on anything else might be recorded."""
    if not all(isinstance(part, _NUMBERS) for part in (item if isinstance(item, _SEQUENCES) else (item,))):
        raise TypeError(item.__class__)
    return item


class _Again(ast.NodeVisitor):
    """Evaluates an expression in a frame, or raises. A call that may have an effect gives what was last `returned`."""
    # pylint: disable=invalid-name,missing-function-docstring

    def __init__(self, frame: FrameType, returned: Any) -> None:
        self.names, self.returned = collections.ChainMap(frame.f_locals, frame.f_globals, frame.f_builtins), returned

    def generic_visit(self, node: ast.AST) -> Any:
        if not isinstance(node, (ast.Tuple, ast.List, ast.Set)):
            raise TypeError(node)
        return tuple(map(self.visit, node.elts))

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        return self.names[node.id]

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        return self.visit(node.value)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        return getattr(self.visit(node.value), node.attr)

    def visit_Slice(self, node: ast.Slice) -> Any:
        return slice(*(item and self.visit(item) for item in (node.lower, node.upper, node.step)))

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        whole = self.visit(node.value)
        if not isinstance(whole, _SEQUENCES) and whole.__class__ is not dict:
            raise TypeError(whole.__class__)
        return whole[self.visit(node.slice)]

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return _ARITHMETIC[type(node.op)](_plain(self.visit(node.left)), _plain(self.visit(node.right)))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        return _ARITHMETIC[type(node.op)](_plain(self.visit(node.operand)))

    def visit_Call(self, node: ast.Call) -> Any:
        function = self.visit(node.func)
        on_numbers = any(function is item for item in _ON_NUMBERS)
        if not on_numbers and getattr(function, "__name__", "") not in _ASKING_SIZES:
            return _plain(self.returned)
        return function(*(_plain(item) if on_numbers else item for item in map(self.visit, node.args)),
                        **{str(item.arg): self.visit(item.value) for item in node.keywords})


def _differences(left: Any, right: Any) -> list[float]:
    """Two shapes are compared size by size, and a number with each of those that it may be `in`."""
    if isinstance(right, range):
        right = tuple(right[:2]) + tuple(right[-1:])
    if isinstance(left, _SEQUENCES):
        pairs = zip(left, right if isinstance(right, _SEQUENCES) else ())
    else:
        pairs = zip(itertools.repeat(left), right if isinstance(right, _CONTAINERS) else [right])
    return [float(one - two) for one, two in pairs
            if all(isinstance(item, _NUMBERS) and not isinstance(item, bool) for item in (one, two))]


def gaps_of(test: Test, frame: FrameType, returned: Any) -> list[float]:
    """Those of a test on a frame's present line; none unless its sides can be found, and are numbers."""
    try:
        return _differences(*map(_Again(frame, returned).visit, test))
    except Exception:  # pylint: disable=broad-exception-caught  # the model may never come to this test
        return []


def _root(low: int, high: int, first: float, second: float) -> int:
    return low + round((high - low) * first / (first - second))


def crossings(runs: dict[int, Gaps], halving: bool) -> set[int]:
    """From the gaps at some sizes, further sizes at which one may vanish.

    Between two sizes that is where a line would put it, and with `halving` also the middle. The slope between two
    neighbours is followed beyond them as well, since a remainder need not differ in sign at any two sizes.
    """
    found = set()
    for low, high in itertools.pairwise(sorted(runs)):
        for key in runs[low].keys() & runs[high].keys():
            first, second = runs[low][key], runs[high][key]
            if first == second or not math.isfinite(first - second):
                continue
            if high == low + 1:
                found.update([] if halving else [_root(low, high, first, second)])
            elif first * second <= 0:
                found.add(min(max(_root(low, high, first, second), low + 1), high - 1))
                found.update([(low + high) // 2] * halving)
    return found.difference(runs)
