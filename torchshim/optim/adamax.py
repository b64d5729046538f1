"""Adam with the infinity norm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim._ops.training import optimizer_rules
from torchshim._tensor.tensor import Tensor
from torchshim.optim._stepping import Group, Progress, RuleOptimizer, ignoring, operands, penalty
from torchshim.optim.optimizer import ParamsT

__all__ = ["Adamax"]


@ignoring("foreach", "capturable")
class Adamax(RuleOptimizer):
    """Steps by the running mean of the gradient, over a decaying maximum of its size."""

    _rule = staticmethod(optimizer_rules.adamax)

    def __init__(self, params: ParamsT, lr: Any = 2e-3, betas: tuple[Any, Any] = (0.9, 0.999), eps: float = 1e-8,
                 weight_decay: float = 0, foreach: bool | None = None, *, maximize: bool = False,
                 differentiable: bool = False, capturable: bool = False) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "foreach": foreach,
                    "maximize": maximize, "differentiable": differentiable, "capturable": capturable}
        super().__init__(params, defaults, ("eps", "weight_decay"))

    def _slots(self, group: Group, param: Tensor) -> Sequence[str | None]:
        return "exp_avg", "exp_inf"

    def _advance(self, group: Group, progress: Progress) -> tuple[Sequence[float], Sequence[Any]]:
        step, (beta1, beta2) = progress.counts[0] + 1, group["betas"]
        numbers = operands(group["lr"] / (1 - beta1 ** step), 1 - beta1, beta2, group["eps"], penalty(group))
        return (step,), (*numbers, group["maximize"])
