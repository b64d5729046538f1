"""Adafactor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torchshim as torch
from torchshim._ops.training import optimizer_rules
from torchshim._tensor.tensor import Tensor
from torchshim.optim._stepping import Group, Progress, RuleOptimizer, ignoring, operands, shrinkage
from torchshim.optim.optimizer import ParamsT

__all__ = ["Adafactor"]


@ignoring("foreach")
class Adafactor(RuleOptimizer):
    """Keeps a matrix's second moment by rows and by columns, and steps relative to the parameter's size."""

    _rule = staticmethod(optimizer_rules.adafactor)
    _elementwise = False

    def __init__(self, params: ParamsT, lr: Any = 1e-2, beta2_decay: float = -0.8,
                 eps: tuple[float | None, float] = (None, 1e-3), d: float = 1.0, weight_decay: float = 0.0, *,
                 foreach: bool | None = None, maximize: bool = False) -> None:
        for place, item in enumerate(eps, 1):
            if item is not None and item < 0:
                raise ValueError(f"epsilon{place} should be >= 0, but is {item}")
        if beta2_decay > 0:
            raise ValueError(f"beta2_decay should be <= 0, but is {beta2_decay}")
        if d < 1:
            raise ValueError(f"Adafactor clips its updates at d, which needs to be 1 or more, but is {d}")
        defaults = {"lr": lr, "beta2_decay": beta2_decay, "eps": eps, "d": d, "weight_decay": weight_decay,
                    "foreach": foreach, "maximize": maximize}
        super().__init__(params, defaults, ("weight_decay",))

    def _slots(self, group: Group, param: Tensor) -> Sequence[str | None]:
        return ("row_var", "col_var", None) if param.dim() > 1 else (None, None, "variance")

    def _initial(self, name: str, group: Group, param: Tensor) -> Tensor:
        if name == "row_var":
            return param.new_zeros(*param.shape[:-1], 1)
        if name == "col_var":
            return param.new_zeros(*param.shape[:-2], 1, param.size(-1))
        return super()._initial(name, group, param)

    def _advance(self, group: Group, progress: Progress) -> tuple[Sequence[float], Sequence[Any]]:
        step, (eps1, eps2) = progress.counts[0] + 1, group["eps"]
        eps1 = torch.finfo(progress.dtype).eps if eps1 is None else eps1
        numbers = operands(min(group["lr"], step ** -0.5), step ** group["beta2_decay"], eps1, eps2, group["d"],
                           shrinkage(group))
        return (step,), (*numbers, group["maximize"])
