"""Adam, and the numbers that its relatives share with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim._ops.training import optimizer_rules
from torchshim._tensor.tensor import Tensor
from torchshim.optim._stepping import Group, Progress, RuleOptimizer, ignoring, operands, penalty, shrinkage
from torchshim.optim.optimizer import ParamsT

__all__ = ["Adam"]


def _moment_arguments(group: Group, step: float) -> tuple[Any, ...]:
    """The last arguments of the kernels of Adam, NAdam and RAdam."""
    beta1, beta2 = group["betas"]
    decays = (None, shrinkage(group)) if group["decoupled_weight_decay"] else (penalty(group), None)
    return *operands(1 - beta1, beta2, 1 - beta2, (1 - beta2 ** step) ** -0.5, group["eps"], *decays), group["maximize"]


@ignoring("foreach", "fused", "capturable")
class Adam(RuleOptimizer):
    """Steps by the running mean of the gradient, over the root of the running mean of its square."""

    _rule = staticmethod(optimizer_rules.adam)

    def __init__(self, params: ParamsT, lr: Any = 1e-3, betas: tuple[Any, Any] = (0.9, 0.999), eps: float = 1e-8,
                 weight_decay: float = 0, amsgrad: bool = False, *, foreach: bool | None = None, maximize: bool = False,
                 capturable: bool = False, differentiable: bool = False, fused: bool | None = None,
                 decoupled_weight_decay: bool = False) -> None:
        if isinstance(betas[0], Tensor) != isinstance(betas[1], Tensor):
            raise ValueError(f"betas={betas} mixes a number and a Tensor. Pass two of one kind.")
        for name, item in (("lr", lr), ("betas[0]", betas[0])):
            if isinstance(item, Tensor) and foreach and not capturable:
                raise ValueError(f"with foreach=True, a Tensor as {name} needs capturable=True. Pass that, or a float.")
        betas = (betas[0], betas[1])
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "amsgrad": amsgrad,
                    "maximize": maximize, "foreach": foreach, "capturable": capturable,
                    "differentiable": differentiable, "fused": fused, "decoupled_weight_decay": decoupled_weight_decay}
        super().__init__(params, defaults, ("eps", "weight_decay"))

    def _slots(self, group: Group, param: Tensor) -> Sequence[str | None]:
        return "exp_avg", "exp_avg_sq", "max_exp_avg_sq" if group["amsgrad"] else None

    def _advance(self, group: Group, progress: Progress) -> tuple[Sequence[float], Sequence[Any]]:
        step = progress.counts[0] + 1
        return (step,), (*operands(group["lr"] / (1 - group["betas"][0] ** step)), *_moment_arguments(group, step))
