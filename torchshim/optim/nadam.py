"""Adam with Nesterov momentum."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim._ops.training import optimizer_rules
from torchshim._tensor.tensor import Tensor
from torchshim.optim._stepping import Group, Progress, RuleOptimizer, counter, ignoring, operands
from torchshim.optim.adam import _moment_arguments
from torchshim.optim.optimizer import ParamsT

__all__ = ["NAdam"]


@ignoring("foreach", "capturable")
class NAdam(RuleOptimizer):
    """Adam that looks one step of momentum ahead. The momentum warms up at the pace of `momentum_decay`."""

    _rule = staticmethod(optimizer_rules.nadam)
    _counters = ("step", "mu_product")

    def __init__(self, params: ParamsT, lr: Any = 2e-3, betas: tuple[Any, Any] = (0.9, 0.999), eps: float = 1e-8,
                 weight_decay: float = 0, momentum_decay: float = 4e-3, decoupled_weight_decay: bool = False, *,
                 foreach: bool | None = None, maximize: bool = False, capturable: bool = False,
                 differentiable: bool = False) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay,
                    "momentum_decay": momentum_decay, "decoupled_weight_decay": decoupled_weight_decay,
                    "maximize": maximize, "foreach": foreach, "capturable": capturable,
                    "differentiable": differentiable}
        super().__init__(params, defaults, ("eps", "weight_decay", "momentum_decay"))

    def _slots(self, group: Group, param: Tensor) -> Sequence[str | None]:
        return "exp_avg", "exp_avg_sq"

    def _initial(self, name: str, group: Group, param: Tensor) -> Tensor:
        return counter(1) if name == "mu_product" else super()._initial(name, group, param)

    def _advance(self, group: Group, progress: Progress) -> tuple[Sequence[float], Sequence[Any]]:
        step = progress.counts[0] + 1
        now, ahead = (group["betas"][0] * (1 - 0.5 * 0.96 ** (time * group["momentum_decay"]))
                      for time in (step, step + 1))
        product = float(counter(progress.counts[1] * now))  # rounded as it is stored
        rates = operands(group["lr"] * (1 - now) / (1 - product), group["lr"] * ahead / (1 - product * ahead))
        return (step, product), (*rates, *_moment_arguments(group, step))
