"""Averaged stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim._ops.training import optimizer_rules
from torchshim._tensor.tensor import Tensor
from torchshim.optim._stepping import Group, Progress, RuleOptimizer, counter, ignoring, operands, penalty
from torchshim.optim.optimizer import ParamsT

__all__ = ["ASGD"]


@ignoring("foreach", "capturable")
class ASGD(RuleOptimizer):
    """Gradient descent at a decaying rate. From step `t0` on, `state["ax"]` averages the parameter."""

    _rule = staticmethod(optimizer_rules.asgd)
    _counters = ("step", "eta", "mu")

    def __init__(self, params: ParamsT, lr: Any = 1e-2, lambd: float = 1e-4, alpha: float = 0.75, t0: float = 1e6,
                 weight_decay: float = 0, foreach: bool | None = None, maximize: bool = False,
                 differentiable: bool = False, capturable: bool = False) -> None:
        defaults = {"lr": lr, "lambd": lambd, "alpha": alpha, "t0": t0, "weight_decay": weight_decay,
                    "foreach": foreach, "maximize": maximize, "differentiable": differentiable,
                    "capturable": capturable}
        super().__init__(params, defaults, ("weight_decay",))

    def _slots(self, group: Group, param: Tensor) -> Sequence[str | None]:
        return ("ax",)

    def _initial(self, name: str, group: Group, param: Tensor) -> Tensor:
        if name in ("eta", "mu"):
            return counter(group["lr"] if name == "eta" else 1)
        return super()._initial(name, group, param)

    def _advance(self, group: Group, progress: Progress) -> tuple[Sequence[float], Sequence[Any]]:
        (done, eta, intake), lr, lambd = progress.counts, group["lr"], group["lambd"]
        step = done + 1
        counts = step, lr / (1 + lambd * lr * step) ** group["alpha"], 1 / max(1, step - group["t0"])
        return counts, (*operands(eta, 1 - lambd * eta, intake, penalty(group)), group["maximize"])
