"""Averaging a model's weights over training: equally (SWA) or exponentially (EMA)."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torchshim as torch
from torchshim._namespace import populate as _populate
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.tensor import Tensor
from torchshim.nn.modules.batchnorm import _BatchNorm
from torchshim.nn.modules.module import Module
from torchshim.optim import _scheduling
from torchshim.optim.optimizer import Optimizer

__all__ = ["AveragedModel", "SWALR", "get_ema_avg_fn", "get_ema_multi_avg_fn", "get_swa_avg_fn", "get_swa_multi_avg_fn",
           "update_bn"]

_Average = Callable[[Tensor, Tensor, Any], Tensor]
_MultiAverage = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def get_swa_avg_fn() -> _Average:
    """A function of (average, new tensor, number averaged so far) that gives the next equal-weighted average."""
    return no_grad()(lambda average, new, count: average + (new - average) / (count + 1))


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """A function of (average, new tensor, number averaged so far) that gives the next exponential average."""
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must lie in [0, 1], but got {decay}")
    return no_grad()(lambda average, new, _: decay * average + (1 - decay) * new)


def _for_lists(function: _Average) -> _MultiAverage:
    @no_grad()
    def update(averages: Sequence[Tensor], news: Sequence[Tensor], count: Any) -> None:
        for average, new in zip(averages, news):
            average.copy_(function(average, new, count.to(average.device) if isinstance(count, Tensor) else count))

    return update


def get_swa_multi_avg_fn() -> _MultiAverage:
    """As `get_swa_avg_fn`, for lists of tensors and in place."""
    return _for_lists(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> _MultiAverage:
    """As `get_ema_avg_fn`, for lists of tensors and in place."""
    return _for_lists(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of a model that holds the average of its weights. Buffers are copied, or with `use_buffers` averaged."""

    def __init__(self, model: Module, device: Any = None, avg_fn: _Average | None = None,
                 multi_avg_fn: _MultiAverage | None = None, use_buffers: bool = False) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("give either avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", torch.tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Module) -> None:
        """Take the model's present weights into the average."""
        parameters, buffers = ([(own.detach(), new.detach().to(own.device)) for own, new in zip(*sides)] for sides in (
            (self.module.parameters(), model.parameters()), (self.module.buffers(), model.buffers())))
        averaged, copied = (parameters + buffers, []) if self.use_buffers else (parameters, buffers)
        if not self.n_averaged:
            averaged, copied = [], parameters + buffers
        update = self.multi_avg_fn or _for_lists(self.avg_fn or get_swa_avg_fn())
        for device, dtype in dict.fromkeys((own.device, own.dtype) for own, _ in averaged):
            alike = [pair for pair in averaged if (pair[0].device, pair[0].dtype) == (device, dtype)]
            update([own for own, _ in alike], [new for _, new in alike], self.n_averaged.to(device))
        for own, new in copied:
            own.copy_(new)
        self.n_averaged.add_(1)


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Compute the running statistics of every batch norm anew, in one pass over the first item of each batch."""
    layers = [(layer, layer.momentum) for layer in model.modules() if isinstance(layer, _BatchNorm)]
    if not layers:
        return
    training = model.training
    for layer, _ in layers:
        layer.reset_running_stats()
        layer.momentum = None
    try:
        model.train()
        for batch in loader:
            inputs = batch[0] if isinstance(batch, (list, tuple)) else batch
            model(inputs if device is None else inputs.to(device))
    finally:
        for layer, momentum in layers:
            layer.momentum = momentum
        model.train(training)


class SWALR(_scheduling.LRScheduler):
    """Takes the rate to `swa_lr` over `anneal_epochs` steps, and holds it there."""

    def __init__(self, optimizer: Optimizer, swa_lr: Any, anneal_epochs: int = 10, anneal_strategy: str = "cos",
                 last_epoch: int = -1) -> None:
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"anneal_epochs must be an integer of at least 0, not {anneal_epochs!r}")
        for group, rate in zip(optimizer.param_groups, _scheduling.per_group(optimizer, "swa_lr", swa_lr)):
            group["swa_lr"] = rate
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _left(self, step: int) -> float:
        """The share of the way that remains after a step."""
        done = min(max(step / self.anneal_epochs, 0), 1) if self.anneal_epochs else 1
        return (1 + math.cos(math.pi * done)) / 2 if self._anneal_strategy == "cos" else 1 - done

    def get_lr(self) -> list[Any]:
        before, now = self._left(self._step_count - 2), self._left(self._step_count - 1)
        return [group["swa_lr"] + (group["lr"] - group["swa_lr"]) * (before and now / before)
                for group in self.optimizer.param_groups]


_populate(globals())
