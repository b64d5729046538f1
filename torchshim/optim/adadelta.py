"""Adadelta."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim._ops.training import optimizer_rules
from torchshim._tensor.tensor import Tensor
from torchshim.optim._stepping import Group, Progress, RuleOptimizer, ignoring, operands, penalty
from torchshim.optim.optimizer import ParamsT

__all__ = ["Adadelta"]


@ignoring("foreach", "capturable")
class Adadelta(RuleOptimizer):
    """Scales the gradient by the size of recent steps over the size of recent gradients."""

    _rule = staticmethod(optimizer_rules.adadelta)

    def __init__(self, params: ParamsT, lr: Any = 1.0, rho: float = 0.9, eps: float = 1e-6, weight_decay: float = 0,
                 foreach: bool | None = None, *, capturable: bool = False, maximize: bool = False,
                 differentiable: bool = False) -> None:
        if not 0 <= rho <= 1:
            raise ValueError(f"Invalid rho value: {rho}; it must lie in [0, 1]")
        defaults = {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay, "maximize": maximize,
                    "capturable": capturable, "foreach": foreach, "differentiable": differentiable}
        super().__init__(params, defaults, ("eps", "weight_decay"))

    def _slots(self, group: Group, param: Tensor) -> Sequence[str | None]:
        return "square_avg", "acc_delta"

    def _advance(self, group: Group, progress: Progress) -> tuple[Sequence[float], Sequence[Any]]:
        numbers = operands(group["lr"], group["rho"], 1 - group["rho"], group["eps"], penalty(group))
        return (progress.counts[0] + 1,), (*numbers, group["maximize"])
