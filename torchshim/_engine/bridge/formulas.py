"""Finding the formula of some sizes that a number follows, from its values at a few of them."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import export

ROUNDING = 1e-6  # of a number that was computed from sizes, and perhaps kept in float32


class Formula(NamedTuple):
    """A number as a function of the sizes, which are integers or JAX's symbols."""

    at: Callable[[Sequence[Any]], Any]


class Grid:
    """A few values for each size, and all their combinations as `points`."""

    def __init__(self, axes: Sequence[Sequence[int]]) -> None:
        self.axes, self.points = axes, list(itertools.product(*axes))
        self._powers = list(itertools.product(*(range(len(axis)) for axis in axes)))
        self._inverse = functools.reduce(np.kron, map(_interpolation, axes))
        self._polynomials: dict[tuple[int, ...], Formula | None] = {}

    def polynomial(self, values: tuple[int, ...]) -> Formula | None:
        """The polynomial that has these values at the points, if its coefficients are integers."""
        if values not in self._polynomials:
            found = self._inverse @ np.array(values, object)
            terms = [(int(factor), powers) for factor, powers in zip(found, self._powers) if factor]
            self._polynomials[values] = None if any(item.denominator != 1 for item in found) else Formula(
                lambda sizes: sum(math.prod((size for size, power in zip(sizes, powers) for _ in range(power)),
                                            start=factor) for factor, powers in terms))
        return self._polynomials[values]

    def real(self, values: Sequence[float]) -> Formula | None:
        """A formula of the kinds that means, variances and scales have."""
        if not all(map(math.isfinite, values)):
            return None
        if all(item.is_integer() for item in values) and (whole := self.polynomial(tuple(map(int, values)))):
            return Formula(lambda sizes: _real(whole.at(sizes)))
        for candidate in (self._power_law(values), self._reciprocal(values, 0), self._reciprocal(values, 1)):
            if candidate and all(math.isclose(candidate.at(point), item, rel_tol=ROUNDING)
                                 for point, item in zip(self.points, values)):
                return candidate
        return None

    def _power_law(self, values: Sequence[float]) -> Formula | None:
        if 0 in values:
            return None
        start, powers = self.points[0], []
        for place, axis in enumerate(self.axes):
            ratio = values[self.points.index((*start[:place], axis[-1], *start[place + 1:]))] / values[0]
            powers.append(round(2 * math.log(abs(ratio), axis[-1] / axis[0])) / 2 if len(axis) > 1 else 0)
        factor = values[0] / math.prod(map(pow, start, powers))
        return Formula(lambda sizes: factor * math.prod(_real(size) ** power for size, power in zip(sizes, powers)))

    def _reciprocal(self, values: Sequence[float], shift: int) -> Formula | None:
        whole = None if shift in values else self.polynomial(tuple(round(1 / (item - shift)) for item in values))
        return whole and Formula(lambda sizes: shift + _reciprocal(_real(whole.at(sizes))))


def _reciprocal(number: Any) -> Any:
    with np.errstate(divide="ignore"):
        return 1 / number


def _real(size: Any) -> Any:
    return jnp.asarray(size).astype(np.float64) if export.is_symbolic_dim(size) else np.float64(size)


def _interpolation(sizes: Sequence[int]) -> np.ndarray:
    """The exact matrix from a polynomial's values at these sizes to its coefficients, by Lagrange's basis."""
    columns = []
    for size in sizes:
        basis = np.array([Fraction(1)], object)
        for other in sizes:
            if other != size:
                basis = np.convolve(basis, np.array([Fraction(-other, size - other), Fraction(1, size - other)]))
        columns.append(basis)
    return np.stack(columns, axis=1)
