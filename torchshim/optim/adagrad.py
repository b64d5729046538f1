"""Adagrad."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torchshim as torch
from torchshim._ops.training import optimizer_rules
from torchshim._tensor.tensor import Tensor
from torchshim.optim._sparse_steps import update_entries
from torchshim.optim._stepping import Group, Progress, RuleOptimizer, ignoring, operands, penalty
from torchshim.optim.optimizer import ParamsT

__all__ = ["Adagrad"]


@ignoring("foreach", "fused")
class Adagrad(RuleOptimizer):
    """Steps by the gradient over the root of the sum of all its squares so far."""

    _rule = staticmethod(optimizer_rules.adagrad)

    def __init__(self, params: ParamsT, lr: Any = 1e-2, lr_decay: float = 0, weight_decay: float = 0,
                 initial_accumulator_value: float = 0, eps: float = 1e-10, foreach: bool | None = None, *,
                 maximize: bool = False, differentiable: bool = False, fused: bool | None = None) -> None:
        defaults = {"lr": lr, "lr_decay": lr_decay, "eps": eps, "weight_decay": weight_decay,
                    "initial_accumulator_value": initial_accumulator_value, "foreach": foreach, "maximize": maximize,
                    "differentiable": differentiable, "fused": fused}
        super().__init__(params, defaults, ("lr_decay", "weight_decay", "initial_accumulator_value", "eps"))
        for group in self.param_groups:
            for param in group["params"]:
                self.state[param] = {name: self._initial(name, group, param) for name in ("step", "sum")}

    def share_memory(self) -> None:
        """Call `share_memory_` on each sum."""
        for state in self.state.values():
            state["sum"].share_memory_()

    def _slots(self, group: Group, param: Tensor) -> Sequence[str | None]:
        return ("sum",)

    def _initial(self, name: str, group: Group, param: Tensor) -> Tensor:
        if name != "sum":
            return super()._initial(name, group, param)
        start = self.defaults["initial_accumulator_value"]
        return torch.full_like(param, complex(start, start) if param.dtype.is_complex else start)

    def _advance(self, group: Group, progress: Progress) -> tuple[Sequence[float], Sequence[Any]]:
        rate = group["lr"] / (1 + progress.counts[0] * group["lr_decay"])
        return (progress.counts[0] + 1,), (*operands(rate, group["eps"], penalty(group)), group["maximize"])

    def _sparse_update(self, group: Group, param: Tensor, grad: Tensor) -> Callable[[], None]:
        if group["weight_decay"] or param.is_complex():
            raise RuntimeError("Adagrad takes a sparse gradient only for a real parameter without weight decay. Leave "
                               "that out, or make the embedding with sparse=False.")

        def update() -> None:
            state = self.state[param]
            state.update({name: self._initial(name, group, param) for name in ("step", "sum") if name not in state})
            _, arguments = self._advance(group, Progress((state["step"].item(),), False, param.dtype))
            state["step"] += 1
            update_entries(grad, [param, state["sum"]], lambda *parts: optimizer_rules.adagrad(*parts, *arguments))

        return update
