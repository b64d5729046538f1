"""The classical orthogonal polynomials, each from its three-term recurrence."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._ops.pointwise.elementwise import REAL_TO_FLOAT, only
from torchshim._tensor.definitions import Array, Operand
from torchshim._tensor.publish import SPECIAL, op

# (x, k, the polynomial of degree k, that of degree k - 1) -> that of degree k + 1
Recurrence = Callable[[Array, Array, Array, Array], Array]


def _publish(name: str, label: str, first: Callable[[Array], Array], recurrence: Recurrence,
             shifted: bool = False) -> None:
    def polynomial(input: Operand, n: Operand) -> Array:
        degree, x = cast(n, jnp.int64), input.astype(jnp.float64)
        x = 2 * x - 1 if shifted else x

        def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            k, current, previous = state
            return k + 1, jnp.where(k < degree, recurrence(x, k.astype(x.dtype), current, previous), current), current

        result = lax.while_loop(lambda state: jnp.any(state[0] < degree), step,
                                (jnp.int64(1), first(x), jnp.ones_like(x)))[1]
        return only(degree >= 0, jnp.where(degree == 0, 1, result)).astype(input.dtype)

    polynomial.__name__, polynomial.__doc__ = name, f"The {label} of degree `n`; zero for a negative degree."
    op(SPECIAL, promote=REAL_TO_FLOAT, elementwise=True, differentiable=0)(polynomial)


def _chebyshev(x: Array, _: Array, current: Array, previous: Array) -> Array:
    return 2 * x * current - previous


for _letter, _kind, _first in (("t", "first", lambda x: x), ("u", "second", lambda x: 2 * x),
                               ("v", "third", lambda x: 2 * x - 1), ("w", "fourth", lambda x: 2 * x + 1)):
    _label = f"Chebyshev polynomial of the {_kind} kind"
    _publish(f"chebyshev_polynomial_{_letter}", _label, _first, _chebyshev)
    _publish(f"shifted_chebyshev_polynomial_{_letter}", f"{_label} on [0, 1]", _first, _chebyshev, shifted=True)

_publish("hermite_polynomial_h", "physicist's Hermite polynomial", lambda x: 2 * x,
         lambda x, k, current, previous: 2 * (x * current - k * previous))
_publish("hermite_polynomial_he", "probabilist's Hermite polynomial", lambda x: x,
         lambda x, k, current, previous: x * current - k * previous)
_publish("laguerre_polynomial_l", "Laguerre polynomial", lambda x: 1 - x,
         lambda x, k, current, previous: ((2 * k + 1 - x) * current - k * previous) / (k + 1))
_publish("legendre_polynomial_p", "Legendre polynomial", lambda x: x,
         lambda x, k, current, previous: ((2 * k + 1) * x * current - k * previous) / (k + 1))
