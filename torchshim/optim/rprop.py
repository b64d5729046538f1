"""Resilient backpropagation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torchshim as torch
from torchshim._ops.training import optimizer_rules
from torchshim._tensor.tensor import Tensor
from torchshim.optim._stepping import Group, Progress, RuleOptimizer, ignoring, operands
from torchshim.optim.optimizer import ParamsT

__all__ = ["Rprop"]


@ignoring("foreach", "capturable")
class Rprop(RuleOptimizer):
    """Each element has its own step size, which starts at `lr` and grows while its gradient keeps its sign."""

    _rule = staticmethod(optimizer_rules.rprop)

    def __init__(self, params: ParamsT, lr: Any = 1e-2, etas: tuple[float, float] = (0.5, 1.2),
                 step_sizes: tuple[float, float] = (1e-6, 50), *, capturable: bool = False, foreach: bool | None = None,
                 maximize: bool = False, differentiable: bool = False) -> None:
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Invalid eta values: {etas[0]}, {etas[1]}; they must satisfy 0 < first < 1 < second")
        defaults = {"lr": lr, "etas": etas, "step_sizes": step_sizes, "foreach": foreach, "maximize": maximize,
                    "differentiable": differentiable, "capturable": capturable}
        super().__init__(params, defaults)

    def _slots(self, group: Group, param: Tensor) -> Sequence[str | None]:
        return "prev", "step_size"

    def _initial(self, name: str, group: Group, param: Tensor) -> Tensor:
        if name != "step_size":
            return super()._initial(name, group, param)
        return torch.full_like(param, float(group["lr"]) * (1 + 1j if param.dtype.is_complex else 1))

    def _advance(self, group: Group, progress: Progress) -> tuple[Sequence[float], Sequence[Any]]:
        return (progress.counts[0] + 1,), (*operands(*group["etas"], *group["step_sizes"]), group["maximize"])
