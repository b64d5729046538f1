"""The base class of learning rate schedules."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.optim.optimizer import Optimizer


def snapshot(optimizer: Optimizer, key: str = "lr") -> list[Any]:
    """One option of every group. Tensors are copied, since schedules change them in place."""
    return [group[key].clone() if isinstance(group[key], Tensor) else group[key] for group in optimizer.param_groups]


def set_option(group: dict[str, Any], key: str, value: Any) -> None:
    """Set an option of a group: in place, if it is a tensor."""
    if isinstance(group.get(key), Tensor):
        group[key].fill_(value.reshape(()) if isinstance(value, Tensor) else value)
    else:
        group[key] = value


def per_group(optimizer: Optimizer, name: str, given: Any) -> list[Any]:
    """An argument that is either one value or one for each group, as a list."""
    count = len(optimizer.param_groups)
    values = list(given) if isinstance(given, (list, tuple)) else [given] * count
    if len(values) != count:
        raise ValueError(f"{name} needs one value for each of the {count} parameter groups, but has {len(values)}")
    return [item.clone() if isinstance(item, Tensor) else item for item in values]


def check_optimizer(optimizer: Any) -> None:
    """Raise unless this is an optimizer."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")


class LRScheduler:
    """Sets the "lr" of each parameter group at every `step`. Subclasses define `get_lr`.

    `last_epoch` counts the steps. Give it to resume a run, with an optimizer whose state has been loaded.
    """

    _get_lr_called_within_step = False
    _is_initial = False
    _step_count: int
    _last_lr: list[Any]

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        check_optimizer(optimizer)
        self.optimizer = optimizer
        for number, (group, rate) in enumerate(zip(optimizer.param_groups, snapshot(optimizer))):
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError(f"param_groups[{number}] has no 'initial_lr', so there is no schedule to resume at "
                               f"last_epoch={last_epoch}; load the optimizer's state first")
            group.setdefault("initial_lr", rate)
        self.base_lrs = snapshot(optimizer, "initial_lr")
        self.last_epoch = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            self._is_initial = False

    def get_lr(self) -> list[Any]:
        """The rate of each group at `last_epoch`. Only `step` should call it; `get_last_lr` gives the current ones."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr()")

    def get_last_lr(self) -> list[Any]:
        """The rates that the last step set."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Go on by one step; call it after the optimizer's. The deprecated `epoch` jumps to that step instead."""
        if self._step_count == 1 and getattr(self.optimizer.step, "hooked", False) and not self.optimizer._opt_called:
            # Training loops whose GradScaler skips the first step filter this warning by its opening words.
            warnings.warn("Detected call of `lr_scheduler.step()` before `optimizer.step()`, which skips the "
                          "schedule's first rate. Call them in the other order.", stacklevel=2)
        if epoch is not None:
            warnings.warn("the `epoch` argument of a scheduler's step() is deprecated", stacklevel=2)
        self._step_count += 1
        self._update_lr(epoch)

    def _update_lr(self, epoch: Any = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._get_lr_called_within_step = True
        try:
            self._set_rates(self.get_lr() if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr)())
        finally:
            self._get_lr_called_within_step = False

    def _set_rates(self, rates: Sequence[Any]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates):
            set_option(group, "lr", rate)
        self._last_lr = snapshot(self.optimizer)

    def _scaled(self, factor: float) -> list[Any]:
        """The current rates times a factor. Schedules that work this way can be chained."""
        return [rate if factor == 1 else rate * factor for rate in snapshot(self.optimizer)]

    def state_dict(self) -> dict[str, Any]:
        """The attributes, without the optimizer."""
        return {name: item for name, item in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over saved attributes. The current rates are part of the optimizer's own state dict."""
        vars(self).update(state_dict)


def callable_state(function: Any) -> dict[str, Any] | None:
    """What a state dict keeps of a callable: the attributes of an object, and nothing of a function."""
    return None if function is None or hasattr(function, "__code__") else dict(getattr(function, "__dict__", {}))
