"""Rectified Adam."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim._ops.training import optimizer_rules
from torchshim._tensor.tensor import Tensor
from torchshim.optim._stepping import Group, Progress, RuleOptimizer, ignoring, operands
from torchshim.optim.adam import _moment_arguments
from torchshim.optim.optimizer import ParamsT

__all__ = ["RAdam"]


@ignoring("foreach", "capturable")
class RAdam(RuleOptimizer):
    """Adam that uses plain momentum until its estimate of the variance can be trusted."""

    _rule = staticmethod(optimizer_rules.radam)

    def __init__(self, params: ParamsT, lr: Any = 1e-3, betas: tuple[Any, Any] = (0.9, 0.999), eps: float = 1e-8,
                 weight_decay: float = 0, decoupled_weight_decay: bool = False, *, foreach: bool | None = None,
                 maximize: bool = False, capturable: bool = False, differentiable: bool = False) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "maximize": maximize,
                    "foreach": foreach, "capturable": capturable, "decoupled_weight_decay": decoupled_weight_decay,
                    "differentiable": differentiable}
        super().__init__(params, defaults, ("eps", "weight_decay"))

    def _slots(self, group: Group, param: Tensor) -> Sequence[str | None]:
        return "exp_avg", "exp_avg_sq"

    def _advance(self, group: Group, progress: Progress) -> tuple[Sequence[float], Sequence[Any]]:
        step, (beta1, beta2) = progress.counts[0] + 1, group["betas"]
        limit = 2 / (1 - beta2) - 1
        span = limit - 2 * step * beta2 ** step / (1 - beta2 ** step)  # how many gradients the variance rests on
        rectified = ((span - 4) * (span - 2) * limit / ((limit - 4) * (limit - 2) * span)) ** 0.5 if span > 5 else 0
        return (step,), (*operands(group["lr"] / (1 - beta1 ** step), rectified), *_moment_arguments(group, step))
