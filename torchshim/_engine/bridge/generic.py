"""A routine for symbolic sizes, from captures at a few real ones.

Tensors have numbers for their sizes, so no symbol can pass through a model. It is run on a small grid of sizes instead,
where each number in its program has to follow a formula. The result is then put to the test at other sizes: all smaller
ones, a round one, large ones, and those at which a test in the model's code comes out otherwise.
"""

from __future__ import annotations

import bisect
import collections
import functools
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import export
from jax.extend.core import InconclusiveDimensionOperation

from torchshim._engine.backends import numpy_rules
from torchshim._engine.backends.xla.lowering import Lowering
from torchshim._engine.bridge import gaps, outlines, suspects
from torchshim._engine.bridge.captured import emitted
from torchshim._engine.bridge.formulas import Grid
from torchshim._engine.bridge.routines import Linear, Places, Routine, apart_from_jax
from torchshim._engine.ir.assumptions import formula
from torchshim._engine.ir.casts import is_inexact
from torchshim._engine.ir.kernels import Function
from torchshim._engine.ir.program import Program, trace
from torchshim._engine.ir.values import Shape
from torchshim._engine.transforms.capture import TracedValueError
from torchshim._engine.transforms.vmap import Axes

Point = tuple[int, ...]

_FIRST, _POINTS = 5, 3  # of the grid. Smaller sizes are often special cases of an op.
_ROUND, _LARGE, _FAR, _UNBOUNDED = 64, 4099, 1 << 20, 1 << 24
_ROUNDS_BEFORE_HALVING, _MOST_RUNS = 3, 256
_WORTH_RUNNING = 5_000_000_000  # nanoseconds
_VARIABLE = re.compile(r"[A-Za-z_]\w*\b(?!\()")


class SizeDependence(RuntimeError):
    """A function does not do the same at all the sizes that it was to be exported for."""

    __module__ = "torchshim.interop"

    def __init__(self, message: str, sizes: dict[str, int] | None = None) -> None:
        super().__init__(message)
        self.sizes = sizes or {}  # where it departs from the rest, if that is one place


def is_symbolic(shapes: Sequence[Sequence[Any]]) -> bool:
    """Whether one of these shapes holds a symbol."""
    return any(export.is_symbolic_dim(size) for shape in shapes for size in shape)


def _holds(question: Callable[[], bool]) -> bool:
    try:
        return question()
    except InconclusiveDimensionOperation:
        return False


def _bounds(symbol: Any) -> tuple[int, int]:
    """The least and the greatest value that the constraints leave a symbol."""
    sizes = range(_UNBOUNDED)
    return (bisect.bisect(sizes, False, key=lambda size: not _holds(lambda: symbol >= size)) - 1,
            bisect.bisect(sizes, False, key=lambda size: _holds(lambda: symbol <= size)))


class _Symbols:
    """The variables in some shapes, the grid of their values, and the further points to try."""

    def __init__(self, shapes: Sequence[Sequence[Any]]) -> None:
        sizes = [size for shape in shapes for size in shape if export.is_symbolic_dim(size)]
        self.names = sorted({name for size in sizes for name in _VARIABLE.findall(str(size))})
        self.variables = export.symbolic_shape(", ".join(self.names), scope=sizes[0].scope)
        self.shapes_at = formula(str([tuple(shape) for shape in shapes]), ", ".join(self.names))
        self.bounds = list(map(_bounds, self.variables))
        axes = []
        for place, (least, most) in enumerate(self.bounds):
            first = max(least, min(2, most), min(_FIRST + _POINTS * place, most - _POINTS + 1))
            axes.append(range(first, min(first + _POINTS, most + 1)))
        self.grid = Grid(axes)

    def trials(self, suspected: Collection[int]) -> Iterator[Point]:
        """The points beside the grid, the smallest last."""
        start = self.grid.points[0]
        found = {tuple(max(least, min(size, most)) for least, most in self.bounds) for size in (1, 2)}
        for place, (least, most) in enumerate(self.bounds):
            sizes = {*range(least, min(start[place], least + _FIRST - 1)), _ROUND,
                     most if most < _UNBOUNDED else least + _LARGE - 1}
            sizes.update(size for size in suspected if size < least + _LARGE)
            found.update((*start[:place], size, *start[place + 1:]) for size in sizes if least <= size <= most)
        return iter(sorted(found.difference(self.grid.points), key=min, reverse=True))

    def further_trials(self, watches: Mapping[Point, suspects.Watch]) -> Iterator[Point]:
        """The points that follow from what has been watched. Each must be run before the next is asked for."""
        start = self.grid.points[0]
        for place, (least, most) in enumerate(self.bounds):
            most = most if most < _UNBOUNDED else least + _FAR
            sizes, last = {most}, len(watches) + _MOST_RUNS
            for count in itertools.count():
                points = ((*start[:place], size, *start[place + 1:]) for size in sorted(sizes))
                yield from itertools.filterfalse(watches.__contains__, points)
                runs = {point[place]: watch.gaps for point, watch in watches.items()
                        if (*point[:place], start[place], *point[place + 1:]) == start}
                sizes = gaps.crossings(runs, count >= _ROUNDS_BEFORE_HALVING)
                sizes = {size for size in sizes if least <= size <= most}
                if not sizes:
                    break
                if len(watches) + len(sizes) > last:
                    raise SizeDependence(f"the function's tests of {self.names[place]} come out otherwise at too many "
                                         "sizes to try them all. Give the symbolic size closer bounds.")

    def shown(self, point: Point) -> str:
        """A point, for a message."""
        return ", ".join(f"{name}={size}" for name, size in zip(self.names, point))


class _Members(NamedTuple):
    """The routines at real sizes."""

    symbols: _Symbols
    routines: dict[Point, Any]

    def mapped(self, function: Callable[[Point], Routine]) -> Generic:
        """The routine for all sizes, from another one at each of these."""
        return Generic(_Members(self.symbols, {point: function(point) for point in self.routines}))


class Generic(Routine):
    """One program for all the values of some symbols."""

    @classmethod
    def of(cls, shapes: Sequence[Sequence[Any]], build: Callable[[Sequence[Shape]], Routine]) -> Generic:
        """From what gives a captured routine for operands of real shapes."""
        symbols, watches = _Symbols(shapes), collections.defaultdict[Point, suspects.Watch](suspects.Watch)

        def watched(point: Point) -> Routine:
            with watches[point]:
                return build(symbols.shapes_at(*point))

        def tried(points: Iterable[Point]) -> Iterator[tuple[Point, Routine]]:
            for point in points:
                try:
                    yield point, watched(point)
                except TracedValueError:
                    raise
                except (RuntimeError, ValueError, IndexError, AssertionError, MemoryError):
                    continue  # the model itself has no answer at this size

        routines: dict[Point, Routine] = {}
        for point in symbols.grid.points:
            try:
                routines[point] = watched(point)
            except Exception as error:
                error.add_note(f"The function was run at {symbols.shown(point)}, which its symbolic shapes allow.")
                raise
        routines.update(tried(symbols.trials(watches[symbols.grid.points[0]].sizes)))
        # A loop over a size must have been refused before the largest is tried.
        generic = cls(_Members(symbols, routines))
        for point, routine in tried(symbols.further_trials(watches)):
            routines[point] = routine
            with apart_from_jax():
                generic._confirm(point)
        return generic

    def __init__(self, members: _Members) -> None:
        self._members, (symbols, routines) = members, members
        self.first = routines[symbols.grid.points[0]]
        self.settings = self.first.settings
        with apart_from_jax():
            given = [outlines.outline(routines[point].program) for point in symbols.grid.points]
            try:
                self._outline = outlines.generalised(given, symbols.grid)
            except outlines.Irregular as error:
                raise SizeDependence(
                    f"the function cannot be exported for symbolic sizes: from {symbols.shown(symbols.grid.points[0])} "
                    f"to {symbols.shown(symbols.grid.points[-1])} it has {error}. Fix that size, write it as a "
                    "multiple such as 8*n if it is divided, or replace Python's loops over it by ops.") from None
            for point in itertools.islice(routines, len(given), None):
                self._confirm(point)
            try:
                self._program = self._at(symbols.variables)
            except (InconclusiveDimensionOperation, TypeError, ValueError) as error:
                raise SizeDependence(f"the function's shapes do not fit for all values of {', '.join(symbols.names)}. "
                                     f"Give the symbolic sizes their bounds. JAX says: {error}") from None
        self.results = [self._program.avals[var] for var in self._program.outputs]

    def _confirm(self, point: Point) -> None:
        symbols, routines = self._members
        if not outlines.same(outlines.filled(self._outline, point),
                             outlines.outline(routines[point].program)) and not self._agrees(point):
            raise SizeDependence(
                f"the function does something else at {symbols.shown(point)} than at "
                f"{symbols.shown(symbols.grid.points[0])}, so one program cannot serve both. Constrain the "
                "symbolic size to one side, and export the other apart.", dict(zip(symbols.names, point)))

    def _at(self, sizes: Sequence[Any]) -> Program:
        operands = [jax.ShapeDtypeStruct(*item) for item in outlines.filled(self._outline.operands, sizes)]
        return trace(functools.partial(outlines.evaluate, self._outline, sizes), operands)

    def _agrees(self, point: Point) -> bool:
        """Whether other primitives give the same numbers, as where an op takes a short cut for a size of 1."""
        routine = self._members.routines[point]
        if routine.cost() > max(_WORTH_RUNNING, self.first.cost()):
            return False
        try:
            general = self._at(point)
        except (TypeError, ValueError):
            return False
        random = np.random.default_rng(0)
        arrays = [_sample(routine.program.avals[var], random) for var in routine.program.inputs]
        with np.errstate(all="ignore"):
            return all(map(_close, *(numpy_rules.translate(item)(*arrays) for item in (general, routine.program))))

    def lowered(self, lowering: Lowering, axes: Axes, operands: Sequence[Any]) -> Function:
        return emitted(self._program, lowering, axes, operands)

    def linear(self, wanted: Places, residuals: bool = True) -> Linear:
        """It keeps no residuals, whose number may differ between sizes. XLA merges what the two passes share."""
        members = self._members
        found = {point: item.linear(wanted, False) for point, item in members.routines.items()}
        first = found[members.symbols.grid.points[0]]
        if any((item.moved, item.seeds) != (first.moved, first.seeds) for item in found.values()):
            raise SizeDependence("which of the function's results have a derivative depends on a symbolic size")
        return Linear(self, first.moved, first.seeds, lambda: members.mapped(lambda point: found[point].push()),
                      lambda seeds: members.mapped(lambda point: found[point].pull(seeds)))


def _sample(aval: Any, random: np.random.Generator) -> np.ndarray:
    """An operand that keeps most models finite: a vector may be a variance, and an integer an index or a mask."""
    if not is_inexact(aval.dtype):
        return np.asarray(random.random(aval.shape, np.float32) < 0.75).astype(aval.dtype)
    unit = np.asarray(random.random(aval.shape, np.float32))
    return np.asarray(unit + 0.5 if aval.ndim < 2 else (2 * unit - 1) * (3 * len(unit) / max(unit.size, 1)) ** 0.5
                      ).astype(aval.dtype)


def _close(first: Any, second: Any) -> bool:
    if first.shape != second.shape or not is_inexact(first.dtype):
        return np.array_equal(first, second)
    limit = 1e-4 if first.dtype.itemsize > 2 else 2e-2
    first, second = (np.asarray(item).astype(np.complex128) for item in (first, second))
    finite = np.abs(second[np.isfinite(second)])  # where there are none, nothing is shown
    return not second.size or bool(finite.size) and np.allclose(first, second, 0, limit * finite.max(), equal_nan=True)
