"""Stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torchshim._ops.training import optimizer_rules
from torchshim._tensor.layouts import strided
from torchshim._tensor.tensor import Tensor
from torchshim.optim._stepping import Group, Progress, RuleOptimizer, ignoring, operands, penalty
from torchshim.optim.optimizer import ParamsT

__all__ = ["SGD"]


@ignoring("foreach", "fused")
class SGD(RuleOptimizer):
    """Gradient descent, with optional momentum. The momentum starts as the first gradient, without dampening."""

    _rule = staticmethod(optimizer_rules.sgd)
    _counters = ()
    _starts_from_gradient = True

    def __init__(self, params: ParamsT, lr: Any = 1e-3, momentum: float = 0, dampening: float = 0,
                 weight_decay: float = 0, nesterov: bool = False, *, maximize: bool = False,
                 foreach: bool | None = None, differentiable: bool = False, fused: bool | None = None) -> None:
        if nesterov and (momentum <= 0 or dampening):
            raise ValueError(f"nesterov needs a momentum and no dampening, but got {momentum} and {dampening}")
        defaults = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay,
                    "nesterov": nesterov, "maximize": maximize, "foreach": foreach, "differentiable": differentiable,
                    "fused": fused}
        super().__init__(params, defaults, ("momentum", "weight_decay"))

    def _slots(self, group: Group, param: Tensor) -> Sequence[str | None]:
        return ("momentum_buffer" if group["momentum"] else None,)

    def _advance(self, group: Group, progress: Progress) -> tuple[Sequence[float], Sequence[Any]]:
        momentum = (group["momentum"], 1 if progress.fresh else 1 - group["dampening"])
        numbers = operands(group["lr"], *(momentum if group["momentum"] else (None, None)), penalty(group))
        return (), (*numbers, group["nesterov"], group["maximize"])

    def _sparse_update(self, group: Group, param: Tensor, grad: Tensor) -> Callable[[], None]:
        if group["weight_decay"] and param.layout is strided:
            raise RuntimeError("weight decay would make a sparse gradient dense. Leave it out for that parameter, or "
                               "make its embedding with sparse=False.")

        def update() -> None:
            change = -grad if group["maximize"] else grad
            if group["weight_decay"]:
                change = change.add(param, alpha=group["weight_decay"])
            if momentum := group["momentum"]:
                old = self.state[param].get("momentum_buffer")
                new = change.detach().clone() if old is None else (old * momentum).add(change,
                                                                                       alpha=1 - group["dampening"])
                # Left as they come, its entries would grow with every step.
                new = self.state[param]["momentum_buffer"] = new.coalesce() if new.is_sparse else new
                change = change.add(new, alpha=momentum) if group["nesterov"] else new
            param.add_(change, alpha=-group["lr"])

        return update
