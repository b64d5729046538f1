"""Learning rate schedules that rise as well as fall."""

from __future__ import annotations

import math
from typing import Any

from torchshim.optim._scheduling import LRScheduler, callable_state, check_optimizer, per_group, set_option
from torchshim.optim.optimizer import Optimizer


def _uses_beta1(optimizer: Optimizer) -> bool:
    """Whether the optimizer's momentum is the first of its "betas"."""
    if not {"momentum", "betas"} & optimizer.defaults.keys():
        raise ValueError(f"{type(optimizer).__name__} has neither momentum nor betas; pass cycle_momentum=False")
    return "betas" in optimizer.defaults


def _set_momentum(group: dict[str, Any], value: float, beta1: bool) -> None:
    group.update({"betas": (value, *group["betas"][1:])} if beta1 else {"momentum": value})


class CyclicLR(LRScheduler):
    """Triangles between `base_lr` and `max_lr`, whose height follows `mode` or `scale_fn`. Momentum moves opposite."""

    def __init__(self, optimizer: Optimizer, base_lr: Any, max_lr: Any, step_size_up: int = 2000,
                 step_size_down: int | None = None, mode: str = "triangular", gamma: float = 1.0, scale_fn: Any = None,
                 scale_mode: str = "cycle", cycle_momentum: bool = True, base_momentum: Any = 0.8,
                 max_momentum: Any = 0.9, last_epoch: int = -1) -> None:
        check_optimizer(optimizer)
        if scale_fn is None and mode not in ("triangular", "triangular2", "exp_range"):
            raise ValueError(f"without a scale_fn, mode must be triangular, triangular2 or exp_range, not {mode!r}")
        base_lrs = per_group(optimizer, "base_lr", base_lr)
        self.max_lrs = per_group(optimizer, "max_lr", max_lr)
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self._scale_fn_custom = mode, gamma, scale_fn
        self.scale_mode = scale_mode if scale_fn is not None else "iterations" if mode == "exp_range" else "cycle"
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self.use_beta1 = _uses_beta1(optimizer)
            self.base_momentums = per_group(optimizer, "base_momentum", base_momentum)
            self.max_momentums = per_group(optimizer, "max_momentum", max_momentum)
        for place, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            set_option(group, "lr", base_lrs[place])
            if cycle_momentum:
                group.update(max_momentum=self.max_momentums[place], base_momentum=self.base_momentums[place])
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """The relative height at a cycle or an iteration, as `scale_mode` says."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        return self.gamma ** x if self.mode == "exp_range" else 0.5 ** (x - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[Any]:
        cycles, phase = divmod(self.last_epoch / self.total_size, 1)
        height = phase / self.step_ratio if phase <= self.step_ratio else (1 - phase) / (1 - self.step_ratio)
        height *= self.scale_fn(int(cycles) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            for group, low, high in zip(self.optimizer.param_groups, self.base_momentums, self.max_momentums):
                _set_momentum(group, high - (high - low) * height, self.use_beta1)
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs)]

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        custom = state.pop("_scale_fn_custom")
        return {**state, "_scale_fn_custom": callable_state(custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "_scale_fn_custom": self._scale_fn_custom})
        if state_dict["_scale_fn_custom"]:
            vars(self._scale_fn_custom).update(state_dict["_scale_fn_custom"])


class OneCycleLR(LRScheduler):
    """Rises from max_lr / div_factor to `max_lr`, and falls to final_div_factor below the start. Step it per batch."""

    def __init__(self, optimizer: Optimizer, max_lr: Any, total_steps: int | None = None, epochs: int | None = None,
                 steps_per_epoch: int | None = None, pct_start: float = 0.3, anneal_strategy: str = "cos",
                 cycle_momentum: bool = True, base_momentum: Any = 0.85, max_momentum: Any = 0.95,
                 div_factor: float = 25.0, final_div_factor: float = 1e4, three_phase: bool = False,
                 last_epoch: int = -1) -> None:
        check_optimizer(optimizer)
        lengths: list[Any] = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        if not all(isinstance(item, int) and item > 0 for item in lengths):
            raise ValueError(f"give total_steps, or both epochs and steps_per_epoch, as positive ints; got {lengths}")
        if not isinstance(pct_start, float) or not 0 <= pct_start <= 1:
            raise ValueError("pct_start is the fraction of the cycle that rises, a float from 0.0 to 1.0, "
                             f"but got {pct_start!r}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
        self.total_steps = math.prod(lengths)
        rise, high, low = pct_start * self.total_steps, "max_momentum", "base_momentum"
        corners = [(0, "initial_lr", high), (rise - 1, "max_lr", low),
                   *[(2 * rise - 2, "initial_lr", high)] * three_phase, (self.total_steps - 1, "min_lr", high)]
        self._schedule_phases: list[dict[str, Any]] = [
            {"end_step": end[0], "start_lr": start[1], "end_lr": end[1], "start_momentum": start[2],
             "end_momentum": end[2]} for start, end in zip(corners, corners[1:])]
        self._anneal_func_type, self.cycle_momentum = anneal_strategy, cycle_momentum
        if cycle_momentum:
            self.use_beta1 = _uses_beta1(optimizer)
        settings = [per_group(optimizer, *item) for item in (("max_lr", max_lr), (high, max_momentum),
                                                             (low, base_momentum))]
        for group, peak, most, least in zip(optimizer.param_groups if last_epoch == -1 else (), *settings):
            group.update(initial_lr=peak / div_factor, max_lr=peak, min_lr=peak / div_factor / final_div_factor)
            if cycle_momentum:
                group.update(max_momentum=most, base_momentum=least)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"Tried to step {self.last_epoch} times, but the cycle has {self.total_steps} steps")
        ends = [0, *(phase["end_step"] for phase in self._schedule_phases)]
        place = next((place for place, end in enumerate(ends[1:]) if self.last_epoch <= end), len(ends) - 2)
        phase, done = self._schedule_phases[place], (self.last_epoch - ends[place]) / (ends[place + 1] - ends[place])
        left = (1 + math.cos(math.pi * done)) / 2 if self._anneal_func_type == "cos" else 1 - done

        def between(group: dict[str, Any], what: str) -> Any:
            start, end = group[phase[f"start_{what}"]], group[phase[f"end_{what}"]]
            return end + (start - end) * left

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            _set_momentum(group, between(group, "momentum"), self.use_beta1)
        return [between(group, "lr") for group in self.optimizer.param_groups]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half a cosine down to `eta_min`, again and again. The first lasts `T_0` steps, each next `T_mult` times more."""

    def __init__(self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0,
                 last_epoch: int = -1) -> None:
        if not all(isinstance(item, int) and item >= 1 for item in (T_0, T_mult)):
            raise ValueError(f"T_0 and T_mult must be positive integers, but got {T_0!r} and {T_mult!r}")
        if not isinstance(eta_min, (int, float)):
            raise ValueError(f"eta_min must be a number, not {eta_min!r}")
        self.T_0 = self.T_i = T_0
        self.T_mult, self.eta_min = T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        left = (1 + math.cos(math.pi * self.T_cur / self.T_i)) / 2
        return [self.eta_min + (rate - self.eta_min) * left for rate in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Go on by one step, or go to `epoch`, which may be fractional."""
        if epoch is None and self.last_epoch >= 0:
            epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            epoch = 0 if epoch is None else epoch
            if epoch < 0:
                raise ValueError(f"the epoch must not be negative, but got {epoch}")
            self.T_cur, self.T_i = epoch % self.T_0 if self.T_mult == 1 else epoch, self.T_0
            while self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._update_lr(math.floor(epoch))
