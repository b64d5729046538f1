"""Adam with decoupled weight decay."""

from __future__ import annotations

from typing import Any

from torchshim.optim._stepping import ignoring
from torchshim.optim.adam import Adam
from torchshim.optim.optimizer import ParamsT

__all__ = ["AdamW"]


@ignoring("foreach", "fused", "capturable")
class AdamW(Adam):
    """Adam whose weight decay shrinks the parameter directly, and stays out of the running means."""

    def __init__(self, params: ParamsT, lr: Any = 1e-3, betas: tuple[Any, Any] = (0.9, 0.999), eps: float = 1e-8,
                 weight_decay: float = 1e-2, amsgrad: bool = False, *, maximize: bool = False,
                 foreach: bool | None = None, capturable: bool = False, differentiable: bool = False,
                 fused: bool | None = None) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, decoupled_weight_decay=True, fused=fused,
                         maximize=maximize, foreach=foreach, differentiable=differentiable, capturable=capturable)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # the state may be that of a plain Adam
            group["decoupled_weight_decay"] = True
