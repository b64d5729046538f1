"""Adam for sparse gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torchshim as torch
from torchshim._ops.sparse.entries import is_sparse
from torchshim._ops.training import optimizer_rules
from torchshim._tensor.tensor import Tensor
from torchshim.optim._sparse_steps import update_entries
from torchshim.optim._stepping import Group, RuleOptimizer, operands
from torchshim.optim.optimizer import ParamsT

__all__ = ["SparseAdam"]


class SparseAdam(RuleOptimizer):  # pylint: disable=abstract-method
    """Adam on only the elements that a sparse gradient stores. The others keep their values and their moments."""

    _counters = ()  # its step is a plain number

    def __init__(self, params: ParamsT, lr: Any = 1e-3, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8,
                 maximize: bool = False) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "maximize": maximize})
        if not (lr > 0 and eps > 0):
            raise ValueError(f"Invalid lr or eps value: {lr} and {eps}; both must be positive")
        if any(is_sparse(param) or param.is_complex() for group in self.param_groups for param in group["params"]):
            raise ValueError("SparseAdam takes dense, real parameters, whose gradients are sparse")

    def _update(self, *_: Any, **__: Any) -> None:
        raise RuntimeError("SparseAdam takes sparse gradients, but a parameter has a dense one. Give that parameter "
                           "to Adam, or make its embedding with sparse=True.")

    def _sparse_update(self, group: Group, param: Tensor, grad: Tensor) -> Callable[[], None]:
        def update() -> None:
            state, (beta1, beta2) = self.state[param], group["betas"]
            if not state:
                state.update(step=0, exp_avg=torch.zeros_like(param), exp_avg_sq=torch.zeros_like(param))
            step = state["step"] = state["step"] + 1
            rate = group["lr"] * (1 - beta2 ** step) ** 0.5 / (1 - beta1 ** step)
            numbers = operands(rate, 1 - beta1, beta2, 1 - beta2, 1, group["eps"], None, None)
            update_entries(grad, [param, state["exp_avg"], state["exp_avg_sq"]],
                           lambda *parts: optimizer_rules.adam(*parts, None, *numbers, group["maximize"]))

        return update
