"""Muon."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim._ops.training import optimizer_rules
from torchshim._tensor.tensor import Tensor
from torchshim.optim._stepping import Group, Progress, RuleOptimizer, operands, shrinkage
from torchshim.optim.optimizer import ParamsT

__all__ = ["Muon"]


class Muon(RuleOptimizer):
    """Momentum for matrices, whose step is made nearly orthogonal by a Newton-Schulz iteration in bfloat16."""

    _rule = staticmethod(optimizer_rules.muon)
    _counters = ()
    _elementwise = False

    def __init__(self, params: ParamsT, lr: Any = 1e-3, weight_decay: float = 0.1, momentum: float = 0.95,
                 nesterov: bool = True, ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
                 eps: float = 1e-7, ns_steps: int = 5, adjust_lr_fn: str | None = None) -> None:
        if adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"adjust_lr_fn takes None, 'original' or 'match_rms_adamw', not {adjust_lr_fn!r}")
        defaults = {"lr": lr, "weight_decay": weight_decay, "momentum": momentum, "nesterov": nesterov,
                    "ns_coefficients": ns_coefficients, "eps": eps, "ns_steps": ns_steps, "adjust_lr_fn": adjust_lr_fn}
        super().__init__(params, defaults, ("momentum", "weight_decay"))
        if odd := [param for group in self.param_groups for param in group["params"] if param.dim() != 2]:
            raise ValueError(f"Muon only supports 2D parameters, but got one of shape {list(odd[0].shape)}")

    def _slots(self, group: Group, param: Tensor) -> Sequence[str | None]:
        return ("momentum_buffer",)

    def _advance(self, group: Group, progress: Progress) -> tuple[Sequence[float], Sequence[Any]]:
        if len(group["ns_coefficients"]) != 3 or group["ns_steps"] >= 100:
            raise ValueError(f"Muon takes three coefficients and fewer than 100 steps, but got "
                             f"{group['ns_coefficients']} and {group['ns_steps']}")
        return (), (*operands(group["lr"], 1 - group["momentum"], group["eps"], shrinkage(group)), group["nesterov"],
                    group["ns_coefficients"], group["ns_steps"], group["adjust_lr_fn"] == "match_rms_adamw")
