"""Which lowering a routine gets inside the user's own program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jax import export, lax

from torchshim._engine.backends.cpu import numerics
from torchshim._engine.backends.cpu.fusion import stored
from torchshim._engine.backends.cpu.layout import CpuLowering
from torchshim._engine.backends.xla.lowering import Lowering
from torchshim._engine.bridge.routines import Settings
from torchshim._engine.ir.casts import is_floating
from torchshim._engine.ir.program import Equation


def _bare(equation: Equation, array: Any) -> Sequence[Any]:
    return [stored(equation.bind(stored(array, always=True))[0], always=True)]


def _extreme(equation: Equation, array: Any) -> Sequence[Any]:
    (extreme,) = _bare(equation, array)
    if not is_floating(array.dtype):
        return [extreme]
    total = stored(lax.reduce_sum(stored(lax.abs(array), always=True), equation.params["axes"]), always=True)
    return [lax.select(lax.ne(total, total), total, extreme)]


def _one_matrix_at_a_time(equation: Equation, *operands: Any) -> Sequence[Any]:
    if operands[0].ndim <= 2:
        return equation.bind(*operands)
    return lax.map(lambda items: list(_one_matrix_at_a_time(equation, *items)), operands)


class _CpuAtAnySize(Lowering):
    """The CPU's mendings, for sizes that cannot be compared: each array is treated as a large one."""

    rules = numerics.RULES | dict.fromkeys(numerics._LAPACK, _one_matrix_at_a_time) | {
        "reduce_sum": _bare, "reduce_max": _extreme, "reduce_min": _extreme}


def lowering_for(cpu: bool, settings: Settings, sizes: Sequence[Any]) -> Lowering:
    """The lowering for the CPU or for an accelerator, where the operands have these sizes."""
    if not cpu:
        return Lowering(settings.tf32)
    return _CpuAtAnySize() if any(map(export.is_symbolic_dim, sizes)) else CpuLowering()
