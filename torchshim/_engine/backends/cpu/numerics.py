"""What XLA's CPU compiler needs for right answers, beyond what every device needs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax

from torchshim._engine.backends.cpu import fusion
from torchshim._engine.backends.xla import numerics
from torchshim._engine.ir.casts import is_floating
from torchshim._engine.ir.program import Equation

# No option shortens compiling much: without any optimisation it takes two thirds as long.
OPTIONS = {
    # XLA's default adds convolutions, whose gradients that library computes three times slower.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE",
    "xla_cpu_enable_fast_min_max": False,
    "xla_cpu_prefer_vector_width": 256,  # at 512 bits XLA's arctangent returns garbage
    # Otherwise a donated weight is copied, in case its update should run before its last reader.
    "xla_cpu_copy_insertion_use_region_analysis": True,
    # The first one's algebra is that of real numbers. Without it, the second adds transposes for fifty rounds.
    "xla_disable_hlo_passes": "algsimp,reshape-mover",
}
_MANY_PIECES = 16


def simplifies(options: dict[str, Any]) -> bool:
    """Whether XLA's algebraic simplifier runs under these options."""
    return "xla_disable_hlo_passes" not in options


def is_subnormal(item: Any) -> bool:
    """Whether XLA would take a number for zero, in float32 or in float64, although it is not."""
    size = abs(item)
    return 7e-46 < size < 1.1754943e-38 or 0 < size < 2.2250738585072014e-308


def flushes(packs: Sequence[Any]) -> bool:
    """Whether one of these arrays holds a subnormal number."""
    return any(any(map(is_subnormal, set(pack.tolist()))) for pack in packs if pack.dtype.kind in "fc")


def _update(equation: Equation, base: Any, update: Any, *starts: Any) -> Sequence[Any]:
    """XLA writes in place, also while the same loop computes the update from other places of the base."""
    return equation.bind(base, fusion.stored(update, always=True), *starts)


def _split(equation: Equation, array: Any) -> Sequence[Any]:
    """The gradient of a join of a thousand time steps would take a thousand loops."""
    axis, keepdims = equation.params["axis"], "sizes" in equation.params
    sizes = equation.params["sizes"] if keepdims else [1] * array.shape[axis]
    if (len(sizes) < _MANY_PIECES or not all(isinstance(size, int) and size for size in array.shape)
            or 2 * len(set(sizes)) > len(sizes) or 0 in sizes):
        return equation.bind(array)
    return fusion.pieces(array, axis, sizes, keepdims)


def _one_matrix_at_a_time(equation: Equation, *operands: Any) -> Sequence[Any]:
    """A batched LAPACK call waits for XLA's threads from one of them, so two such calls can wait for ever."""
    batch = operands[0].shape[:-2]
    count = math.prod(batch)
    if count < 2:
        return equation.bind(*operands)
    results = lax.map(lambda items: equation.bind(*items),
                      [item.reshape(count, *item.shape[len(batch):]) for item in operands])
    return [item.reshape(*batch, *item.shape[1:]) for item in results]


def _reduce(equation: Equation, array: Any) -> Sequence[Any]:
    params = dict(equation.params)
    squares = params.pop("squares", False)

    def bind_on(merged: Any, axes: tuple[int, ...]) -> Any:
        return equation._replace(params={**params, "axes": axes}).bind(merged * merged if squares else merged)[0]

    return [fusion.reduced(bind_on, array, params["axes"])]


def _extreme(equation: Equation, array: Any) -> Sequence[Any]:
    """The extremes of the library for reductions drop NaN."""
    (extreme,) = _reduce(equation, array)
    if not is_floating(array.dtype) or array.size < fusion.LIBRARY_SIZE:
        return [extreme]
    axes = equation.params["axes"]
    # No infinities cancel in either sum.
    total = (fusion.reduced(lambda merged, axes: lax.reduce_sum(merged * merged, axes), array, axes)
             if array.dtype == np.float32 else fusion.reduced(lax.reduce_sum, lax.abs(array), axes))
    return [lax.select(lax.ne(total, total), total, extreme)]


def _erf(equation: Equation, array: Any) -> Sequence[Any]:
    """XLA's approximation passes 1. A clamp reads it only once, and so stays in its loop."""
    return [lax.clamp(np.array(-1, array.dtype), equation.bind(array)[0], np.array(1, array.dtype))]


def _unless_bare(rule: numerics.Rule) -> numerics.Rule:
    def apply(equation: Equation, *operands: Any) -> Sequence[Any]:
        params = dict(equation.params)
        return (Equation.bind if params.pop("bare", False) else rule)(equation._replace(params=params), *operands)

    return apply


_LAPACK = ("cholesky", "eig", "eigh", "geqrf", "hessenberg", "householder_product", "lu", "ormqr", "qr", "schur", "svd",
           "triangular_solve", "tridiagonal")

RULES = {name: _unless_bare(rule) for name, rule in numerics.RULES.items()}
RULES.update(dict.fromkeys(_LAPACK, _one_matrix_at_a_time), erf=_erf, dynamic_update_slice=_update, reduce_sum=_reduce,
             reduce_max=_extreme, reduce_min=_extreme, split=_split, unstack=_split)
