"""A program as nested tuples, in which the numbers that differ between sizes can be replaced by formulas."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.bridge.captured import unrepeated
from torchshim._engine.bridge.formulas import ROUNDING, Formula, Grid
from torchshim._engine.ir.casts import is_floating
from torchshim._engine.ir.program import Equation, Program, from_jaxpr, inlined

_BODIES = {"scan": ("jaxpr",), "while": ("cond_jaxpr", "body_jaxpr"), "cond": ("branches",)}


class Irregular(Exception):
    """The programs for several sizes are not one program. The argument says how they differ."""


class Outline(NamedTuple):
    """A program. An equation is (primitive, parameters by name, inputs).

    An input or an output is a constant, or the place among the operands and the equations' results as a string.
    """

    operands: tuple[Any, ...]
    equations: tuple[Any, ...]
    outputs: tuple[Any, ...]


class _Ramp(NamedTuple):
    """An array that rises evenly along each axis, as a number, a filled tensor and `arange` do."""

    dtype: np.dtype
    shape: tuple[Any, ...]
    start: Any
    steps: tuple[Any, ...]

    def built(self, xp: Any) -> Any:
        """The array, in NumPy or in JAX."""
        wide = np.float64 if is_floating(self.dtype) else np.int64
        total = xp.asarray(self.start).astype(wide)
        for axis, (size, step) in enumerate(zip(self.shape, self.steps)):
            if not isinstance(step, (int, float)) or step:
                places = np.arange(size, dtype=wide) if xp is np else lax.iota(wide, size)
                total = total + places.reshape(size, *[1] * (len(self.shape) - axis - 1)) * xp.asarray(step, wide)
        return xp.broadcast_to(total.astype(self.dtype), self.shape)


def _constant(content: Any) -> Any:
    array = np.asarray(content)
    if not array.size or array.dtype.kind == "c" or array.dtype == np.uint64:
        return array
    number, small = float if is_floating(array.dtype) else int, unrepeated(array)
    start = number(small.flat[0])
    seconds = [number(small[tuple(int(other == axis) for other in range(small.ndim))]) if size > 1 else start
               for axis, size in enumerate(small.shape)]
    ramp = _Ramp(array.dtype, array.shape, start,
                 tuple(number(0) if item is start or item == start else item - start for item in seconds))
    with np.errstate(all="ignore"):
        return ramp if not array.ndim or np.array_equal(ramp.built(np), array) else array


def outline(program: Program) -> Outline:
    """That of a program at real sizes. How JAX has numbered its variables and shared its constants does not show."""
    flat = inlined(program)
    places = dict(zip([*flat.inputs, *(var for item in flat.equations for var in item.outputs)], itertools.count()))
    names = {**{var: _constant(item) for var, item in flat.constants.items()}, **{
        var: str(place) for var, place in places.items()}}

    def parameter(equation: Equation, name: str) -> Any:
        item = equation.params[name]
        if name not in _BODIES.get(equation.primitive.name, ()):
            return name != "weak_type" and item
        return tuple(map(outline, map(from_jaxpr, item))) if isinstance(item, tuple) else outline(from_jaxpr(item))

    return Outline(tuple((flat.avals[var].shape, flat.avals[var].dtype) for var in flat.inputs),
                   tuple((item.primitive, tuple((name, parameter(item, name)) for name in sorted(item.params)),
                          tuple(map(names.get, item.inputs))) for item in flat.equations),
                   tuple(map(names.get, flat.outputs)))


def _like(model: tuple[Any, ...], parts: Any) -> Any:
    return getattr(model, "_make", tuple)(parts)


def _is_nested(item: Any) -> bool:
    return item.__class__ is tuple or isinstance(item, tuple) and hasattr(item, "_make") and (
        not isinstance(item, Formula))


def same(first: Any, second: Any, rounding: float = ROUNDING) -> bool:
    """Whether two outlines, or parts of them, are equal."""
    if _is_nested(first) and _is_nested(second):
        return len(first) == len(second) and all(same(*pair, rounding) for pair in zip(first, second))
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=rounding) or math.isnan(first) and math.isnan(second)
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return type(first) is type(second) and (first.shape, first.tobytes()) == (second.shape, second.tobytes())
    if hasattr(first, "eqns"):  # the combiner of a scatter or a reduction
        return str(first) == str(second)
    return _is_nested(first) == _is_nested(second) and first == second


def generalised(items: Sequence[Any], grid: Grid) -> Any:
    """One outline, or part of one, from those at the points of a grid."""
    first = items[0]
    if _is_nested(first):
        if any(not _is_nested(item) or len(item) != len(first) for item in items):
            raise Irregular("other operations")
        return _like(first, (generalised(column, grid) for column in zip(*items)))
    if all(same(first, item, 0) for item in items[1:]):
        return first
    if all(isinstance(item, (int, np.integer)) and not isinstance(item, bool) for item in items):
        found = grid.polynomial(tuple(map(int, items)))
    elif all(isinstance(item, float) for item in items):
        found = grid.real(items)
    else:
        raise Irregular("a table that Python has filled" if isinstance(first, np.ndarray) else "other operations")
    if found is None:
        raise Irregular(f"a number that follows no simple formula ({', '.join(map(str, items[:3]))})")
    return found


def filled(item: Any, sizes: Sequence[Any]) -> Any:
    """What `generalised` gave, at some sizes. At symbolic ones it computes its real numbers in JAX."""
    if isinstance(item, Formula):
        return item.at(sizes)
    return _like(item, (filled(part, sizes) for part in item)) if _is_nested(item) else item


def evaluate(general: Outline, sizes: Sequence[Any], *arrays: Any) -> list[Any]:
    """Run in JAX what `generalised` gave."""

    def parameter(item: Any) -> Any:
        if isinstance(item, Outline):
            return jax.make_jaxpr(functools.partial(evaluate, item, sizes))(
                *(jax.ShapeDtypeStruct(*operand) for operand in filled(item.operands, sizes)))
        return _like(item, map(parameter, item)) if _is_nested(item) else filled(item, sizes)

    def operand(item: Any) -> Any:
        if not isinstance(item, _Ramp):
            return values[int(item)] if isinstance(item, str) else item
        ramp = filled(item, sizes)
        return ramp.built(np if not ramp.shape and isinstance(ramp.start, (int, float)) else jnp)

    values = list(arrays)
    for primitive, params, inputs in general.equations:
        equation = Equation(primitive, {name: parameter(item) for name, item in params}, (), ())
        values += equation.bind(*map(operand, inputs))
    return list(map(operand, general.outputs))
