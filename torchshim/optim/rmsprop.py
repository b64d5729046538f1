"""RMSprop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim._ops.training import optimizer_rules
from torchshim._tensor.tensor import Tensor
from torchshim.optim._stepping import Group, Progress, RuleOptimizer, ignoring, operands, penalty
from torchshim.optim.optimizer import ParamsT

__all__ = ["RMSprop"]


@ignoring("foreach", "capturable")
class RMSprop(RuleOptimizer):
    """Steps by the gradient over the root of the running mean of its square, or with `centered` of its variance."""

    _rule = staticmethod(optimizer_rules.rmsprop)

    def __init__(self, params: ParamsT, lr: Any = 1e-2, alpha: float = 0.99, eps: float = 1e-8, weight_decay: float = 0,
                 momentum: float = 0, centered: bool = False, capturable: bool = False, foreach: bool | None = None,
                 maximize: bool = False, differentiable: bool = False) -> None:
        defaults = {"lr": lr, "momentum": momentum, "alpha": alpha, "eps": eps, "centered": centered,
                    "weight_decay": weight_decay, "capturable": capturable, "foreach": foreach, "maximize": maximize,
                    "differentiable": differentiable}
        super().__init__(params, defaults, ("eps", "momentum", "weight_decay", "alpha"))

    def _slots(self, group: Group, param: Tensor) -> Sequence[str | None]:
        return "square_avg", "momentum_buffer" if group["momentum"] else None, "grad_avg" if group["centered"] else None

    def _advance(self, group: Group, progress: Progress) -> tuple[Sequence[float], Sequence[Any]]:
        alpha = group["alpha"]
        numbers = operands(group["lr"], alpha, 1 - alpha, group["eps"], group["momentum"], penalty(group))
        return (progress.counts[0] + 1,), (*numbers, group["maximize"])
