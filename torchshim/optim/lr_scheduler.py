"""Learning rate schedules."""

from __future__ import annotations

import bisect
import collections
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from torchshim._namespace import populate as _populate
from torchshim.optim import _scheduling
from torchshim.optim._cyclic_schedules import CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from torchshim.optim._scheduling import LRScheduler
from torchshim.optim.optimizer import Optimizer

__all__ = ["ChainedScheduler", "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "CyclicLR",
           "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR", "MultiplicativeLR", "OneCycleLR",
           "PolynomialLR", "ReduceLROnPlateau", "SequentialLR", "StepLR"]

# pylint: disable=abstract-method,super-init-not-called  # the schedules that do not follow a formula


class _LRScheduler(LRScheduler):
    """The former name of the base class."""


class _ByFunction(LRScheduler):
    """A schedule with a function of the step for each group."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        _scheduling.check_optimizer(optimizer)
        self.lr_lambdas = _scheduling.per_group(optimizer, "lr_lambda", lr_lambda)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError(f"lr_lambda must be a function or a list of functions, not {lr_lambda!r}")
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        functions = state.pop("lr_lambdas")
        return {**state, "lr_lambdas": list(map(_scheduling.callable_state, functions))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})
        for function, saved in zip(self.lr_lambdas, state_dict["lr_lambdas"]):
            if saved:
                vars(function).update(saved)


class LambdaLR(_ByFunction):
    """The initial rate times `lr_lambda(step)`."""

    def get_lr(self) -> list[Any]:
        return [rate * function(self.last_epoch) for rate, function in zip(self.base_lrs, self.lr_lambdas)]


class MultiplicativeLR(_ByFunction):
    """Multiplies the rate by `lr_lambda(step)` at every step."""

    def get_lr(self) -> list[Any]:
        return [rate if self._is_initial else rate * function(self.last_epoch)
                for rate, function in zip(self._scaled(1), self.lr_lambdas)]


class _ByFactor(LRScheduler):
    """A schedule that is the initial rate times a formula, and is applied as one factor for each step."""

    def _factor(self) -> float:
        """The rate at `last_epoch`, relative to the one before."""
        raise NotImplementedError

    def _level(self) -> float:
        """The rate at `last_epoch`, relative to the initial one."""
        raise NotImplementedError

    def get_lr(self) -> list[Any]:
        return self._scaled(self._factor())

    def _get_closed_form_lr(self) -> list[Any]:
        return [rate * self._level() for rate in self.base_lrs]


class StepLR(_ByFactor):
    """Multiplies the rate by `gamma` once in `step_size` steps."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        return self.gamma if self.last_epoch and not self.last_epoch % self.step_size else 1

    def _level(self) -> float:
        return self.gamma ** (self.last_epoch // self.step_size)


class MultiStepLR(_ByFactor):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1,
                 last_epoch: int = -1) -> None:
        self.milestones, self.gamma = collections.Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        return self.gamma ** self.milestones.get(self.last_epoch, 0)

    def _level(self) -> float:
        return self.gamma ** sum(count for step, count in self.milestones.items() if step <= self.last_epoch)


class ConstantLR(_ByFactor):
    """Holds the rate at `factor` times the initial one for the first `total_iters` steps."""

    def __init__(self, optimizer: Optimizer, factor: float = 1.0 / 3, total_iters: int = 5,
                 last_epoch: int = -1) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"factor must lie between 0 and 1, but got {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        return self.factor if self.last_epoch == 0 else 1 / self.factor if self.last_epoch == self.total_iters else 1

    def _level(self) -> float:
        return self.factor if self.last_epoch < self.total_iters else 1


class LinearLR(_ByFactor):
    """Takes the rate in a straight line from `start_factor` to `end_factor` times the initial one."""

    def __init__(self, optimizer: Optimizer, start_factor: float = 1.0 / 3, end_factor: float = 1.0,
                 total_iters: int = 5, last_epoch: int = -1) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(f"start_factor must lie in (0, 1] and end_factor in [0, 1], but got {start_factor} and "
                             f"{end_factor}")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        if self.last_epoch == 0:
            return self.start_factor
        if self._is_initial or self.last_epoch > self.total_iters:
            return 1
        rise = self.end_factor - self.start_factor
        return 1 + rise / (self.total_iters * self.start_factor + (self.last_epoch - 1) * rise)

    def _level(self) -> float:
        return self.start_factor + (self.end_factor - self.start_factor) * min(self.last_epoch / self.total_iters, 1)


class ExponentialLR(_ByFactor):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        return 1 if self._is_initial else self.gamma

    def _level(self) -> float:
        return self.gamma ** self.last_epoch


class PolynomialLR(_ByFactor):
    """The initial rate times (1 - step / total_iters) ** power, and zero from `total_iters` on."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self) -> float:
        left = self.total_iters - self.last_epoch
        return 1 if self._is_initial or left < 0 else (left / (left + 1)) ** self.power

    def _level(self) -> float:
        return max(1 - self.last_epoch / self.total_iters, 0) ** self.power


class CosineAnnealingLR(LRScheduler):
    """Follows a cosine from the initial rate to `eta_min` at step `T_max`, and rises again afterwards."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _height(self, step: int) -> float:
        return (1 + math.cos(math.pi * step / self.T_max)) / 2

    def get_lr(self) -> list[Any]:
        rates, step = self._scaled(1), self.last_epoch
        if self._is_initial:
            return rates
        if self._step_count == 1 and step > 0:
            return self._get_closed_form_lr()
        if (step - 1) % (2 * self.T_max) == self.T_max:  # no factor leads out of the trough
            return [rate + (base - self.eta_min) * (1 - self._height(1)) for rate, base in zip(rates, self.base_lrs)]
        return [self._height(step) / self._height(step - 1) * (rate - self.eta_min) + self.eta_min for rate in rates]

    def _get_closed_form_lr(self) -> list[Any]:
        return [self.eta_min + (rate - self.eta_min) * self._height(self.last_epoch) for rate in self.base_lrs]


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for more than `patience` steps."""

    def __init__(self, optimizer: Optimizer, mode: str = "min", factor: float = 0.1, patience: int = 10,
                 threshold: float = 1e-4, threshold_mode: str = "rel", cooldown: int = 0, min_lr: Any = 0,
                 eps: float = 1e-8) -> None:
        _scheduling.check_optimizer(optimizer)
        if factor >= 1:
            raise ValueError(f"factor must be less than 1, but got {factor}")
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError(f"mode must be 'min' or 'max', and threshold_mode 'rel' or 'abs', but got {mode!r} and "
                             f"{threshold_mode!r}")
        self.optimizer, self.factor = optimizer, factor
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.min_lrs = _scheduling.per_group(optimizer, "min_lr", min_lr)
        self.patience, self.cooldown, self.eps, self.last_epoch = patience, cooldown, eps, 0
        self._last_lr = _scheduling.snapshot(optimizer)
        self.mode_worse = math.inf if mode == "min" else -math.inf
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.best, self.cooldown_counter, self.num_bad_epochs = self.mode_worse, 0, 0

    @property
    def in_cooldown(self) -> bool:
        """Whether the rate was reduced so recently that bad steps are not counted."""
        return self.cooldown_counter > 0

    def _is_better(self, a: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        goal = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return a < goal if self.mode == "min" else a > goal

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take in the latest value of the metric."""
        # pylint: disable=arguments-differ,arguments-renamed
        current = float(metrics)
        if epoch is not None:
            warnings.warn("the `epoch` argument of a scheduler's step() is deprecated", stacklevel=2)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._is_better(current, self.best):
            self.best, self.num_bad_epochs = current, 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = _scheduling.snapshot(self.optimizer)

    def _reduce_lr(self, epoch: int) -> None:
        del epoch
        groups = self.optimizer.param_groups
        if len(groups) != len(self.min_lrs):
            if self.default_min_lr is None:
                raise RuntimeError(f"the optimizer now has {len(groups)} groups; give the scheduler as many `min_lrs`")
            self.min_lrs = [self.default_min_lr] * len(groups)
        for group, floor in zip(groups, self.min_lrs):
            rate = float(group["lr"])
            if rate - (reduced := max(rate * self.factor, floor)) > self.eps:
                _scheduling.set_option(group, "lr", reduced)


class _Combined(LRScheduler):
    """A schedule made of others."""

    _schedulers: Sequence[LRScheduler]

    def _combine(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} needs at least one scheduler")
        for place, scheduler in enumerate(schedulers):
            if not hasattr(scheduler, "optimizer"):
                raise TypeError(f"{name} takes schedulers, but got {type(scheduler).__name__} at index {place}")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(f"{name} cannot hold a ReduceLROnPlateau, whose step() needs a metric")
            optimizer = optimizer or scheduler.optimizer
            if scheduler.optimizer is not optimizer:
                raise ValueError(f"the schedulers of a {name} must share its optimizer; the one at {place} does not")
            self.optimizer = optimizer
        self._schedulers = schedulers

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        parts = state.pop("_schedulers")
        return {**state, "_schedulers": [part.state_dict() for part in parts]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})
        for part, saved in zip(self._schedulers, state_dict["_schedulers"]):
            part.load_state_dict(saved)


class SequentialLR(_Combined):
    """Hands over from one schedule to the next at each of the `milestones`. Each starts from its own step 0."""

    def __init__(self, optimizer: Optimizer, schedulers: list[LRScheduler], milestones: list[int],
                 last_epoch: int = -1) -> None:
        self._combine(optimizer, schedulers)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones, not {milestones}")
        self._milestones, self.last_epoch = milestones, last_epoch + 1
        for group in optimizer.param_groups:
            _scheduling.set_option(group, "lr", group["initial_lr"])
        self.recursive_undo()
        schedulers[0]._initial_step()
        self._last_lr = schedulers[0].get_last_lr()

    def recursive_undo(self, sched: LRScheduler | None = None) -> None:
        """Take back the step that each schedule made when it was created."""
        for part in getattr(sched or self, "_schedulers", ()):
            self.recursive_undo(part)
        if sched is not None and not hasattr(sched, "_schedulers"):
            sched.last_epoch -= 1

    def step(self) -> None:  # type: ignore[override]  # pylint: disable=arguments-differ
        """Go on by one step."""
        self.last_epoch += 1
        current = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            current._update_lr(0)
        else:
            current.step()
        self._last_lr = current.get_last_lr()


class ChainedScheduler(_Combined):
    """Steps several schedules together, so that their factors multiply."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        self._combine(optimizer, schedulers)
        self._last_lr = _scheduling.snapshot(self.optimizer)

    def step(self) -> None:  # type: ignore[override]  # pylint: disable=arguments-differ
        """Go on by one step."""
        for part in self._schedulers:
            part.step()
        self._last_lr = _scheduling.snapshot(self.optimizer)


_populate(globals())
