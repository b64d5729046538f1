"""Scaling the loss so that float16 gradients neither vanish nor overflow."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import torchshim as torch
from torchshim import cuda
from torchshim._ops.training.loss_scaling import scale_after, unscale
from torchshim._tensor import dtypes
from torchshim._tensor.tensor import Tensor, value_of

__all__ = ["GradScaler"]

# Wrappers of models whose gradients differ between ranks. Their `_share_overflow` has all ranks skip the same steps.
_spread_models: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()


def _single(number: float) -> float:
    """The scale is held in single precision."""
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def _inverse(scale: float) -> float:
    with np.errstate(divide="ignore"):
        return _single(np.float64(1) / scale)


class _Progress:
    """What has happened to one optimizer since the last `update`."""

    def __init__(self, flags: list[Tensor]) -> None:
        self.flags, self.stepped = flags, False
        self.unread = False  # whether the device was left to skip the step

    def overflowed(self) -> bool:
        """Whether any gradient was infinite or NaN. This waits for the backward pass."""
        return any(flag.item() for flag in self.flags)


class GradScaler:
    """Multiplies the loss by a scale and divides the gradients by it. A step that overflows is skipped.

    The scale shrinks by `backoff_factor` after an overflow, and grows by `growth_factor` after `growth_interval` steps
    without one.
    """

    # On an accelerator, the overflow flags of the latest step. The device chooses the next step's scale by them, and
    # the host reads them a step later. Once read, they give way to False, so that the step's graph stays the same.
    _flags: Sequence[Tensor] = ()
    _behind = False  # whether `_current` and `_good_steps` are still those from before that step

    def __init__(self, device: str = "cuda", init_scale: float = 2.0 ** 16, growth_factor: float = 2.0,
                 backoff_factor: float = 0.5, growth_interval: int = 2000, enabled: bool = True) -> None:
        if enabled and str(device).startswith("cuda") and not cuda.is_available():
            warnings.warn("GradScaler is turned off, since this machine has no GPU", stacklevel=2)
            enabled = False
        if enabled and not backoff_factor < 1 < growth_factor:
            raise AssertionError("The growth factor must be above 1 and the backoff factor below 1, but they are "
                                 f"{growth_factor} and {backoff_factor}")
        self._device, self._enabled = device, enabled
        self._current, self._growth_factor, self._backoff_factor = _single(init_scale), growth_factor, backoff_factor
        self._growth_interval, self._good_steps = growth_interval, 0
        self._used = False
        self._progress: dict[int, _Progress] = {}

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each of several, times the scale."""
        if not self._enabled:
            return outputs
        self._used = True
        if isinstance(outputs, Tensor):
            return outputs * torch.as_tensor(self._factor([outputs], float), dtypes.float32, outputs.device)
        if not isinstance(outputs, Iterable) or isinstance(outputs, str):
            raise ValueError(f"scale() takes tensors, alone or in an iterable, but got {type(outputs).__name__}")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, (list, tuple)) else scaled

    def _after(self, overflowed: bool) -> tuple[float, int]:
        """The scale and the count of good steps that follow a step."""
        if overflowed:
            return _single(self._current * self._backoff_factor), 0
        if self._good_steps + 1 != self._growth_interval:
            return self._current, self._good_steps + 1
        grown = _single(self._current * self._growth_factor)
        return grown if np.isfinite(grown) else self._current, 0

    def _catch_up(self) -> None:
        """Read the flags. A step whose check of an index or label has failed counts as none."""
        if self._behind:
            if not any(value_of(flag).failed for flag in self._flags):
                self._current, self._good_steps = self._after(any(flag.item() for flag in self._flags))
            self._flags, self._behind = [torch.zeros_like(flag) for flag in self._flags], False

    def _factor(self, tensors: Sequence[Tensor], of_scale: Callable[[float], float]) -> float | Tensor:
        """A function of the present scale, for multiplying these tensors."""
        devices = {item._layout.spec.device for item in (*tensors, *self._flags)}
        usable = self._flags and len(devices) == 1 and not any("_local_tensor" in vars(item) for item in tensors)
        if not usable or any(value_of(flag).failed for flag in self._flags):
            self._catch_up()
        if not usable:
            return of_scale(self._current)
        scales = (self._after(overflowed)[0] if self._behind else self._current for overflowed in (True, False))
        return scale_after(list(self._flags), *map(of_scale, scales))

    def _check_used(self, method: str) -> None:
        if not self._used:
            raise AssertionError(f"Attempted {method} before any loss was scaled. Call scaler.scale(loss) first.")

    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the scale now, to clip or inspect them. `step` then does not."""
        if not self._enabled:
            return
        self._check_used("unscale_")
        if id(optimizer) in self._progress:
            raise RuntimeError("this optimizer's gradients are unscaled already. Call update() first.")
        parameters = [item for group in optimizer.param_groups for item in group["params"]]
        grads = [item.grad for item in parameters if item.grad is not None]
        if any(grad.dtype is dtypes.float16 for grad in grads):
            raise ValueError("float16 gradients cannot be unscaled. Keep the parameters in float32 and use autocast.")
        flags = unscale(grads, self._factor(grads, _inverse))
        for model in list(_spread_models):
            flags = model._share_overflow(parameters, flags)
        self._progress[id(optimizer)] = _Progress(flags)

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients and call `optimizer.step`, unless one of them is infinite or NaN."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("an enabled GradScaler takes no closure. Call backward() before step().")
        if id(optimizer) not in self._progress:
            self.unscale_(optimizer)
        progress = self._progress[id(optimizer)]
        if progress.stepped:
            raise RuntimeError("this optimizer has stepped already. Call update() between steps.")
        if not progress.flags:
            raise AssertionError("no parameter of this optimizer has a gradient. Call backward() first.")
        progress.unread = (not args and not kwargs and all(flag.is_cuda for flag in progress.flags)
                           and isinstance(optimizer, torch.optim.Optimizer) and optimizer._takes_vetoes())
        if progress.unread:
            with optimizer._vetoed_by(progress.flags):
                result = optimizer.step()
        else:
            result = None if progress.overflowed() else optimizer.step(*args, **kwargs)
        progress.stepped = True
        return result

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Adapt the scale to what the steps since the last call have met, or set it."""
        if not self._enabled:
            return
        self._check_used("update")
        self._catch_up()
        if new_scale is not None:
            self._current = _single(float(new_scale))
        elif not any(progress.flags for progress in self._progress.values()):
            raise AssertionError("update() has no step to judge. Call scaler.step(optimizer) first.")
        elif all(progress.unread for progress in self._progress.values()):
            self._flags, self._behind = [flag for item in self._progress.values() for flag in item.flags], True
        else:
            self._current, self._good_steps = self._after(any(item.overflowed() for item in self._progress.values()))
        self._progress = {}

    def get_scale(self) -> float:
        """The present scale; 1.0 if scaling is off."""
        self._catch_up()
        return self._current if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """The factor by which the scale grows."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Set the factor by which the scale grows."""
        self._catch_up()
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        """The factor by which the scale shrinks."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Set the factor by which the scale shrinks."""
        self._catch_up()
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        """How many good steps in a row make the scale grow."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Set how many good steps in a row make the scale grow."""
        self._catch_up()
        self._growth_interval = new_interval

    def is_enabled(self) -> bool:
        """Whether the scaler does anything."""
        return self._enabled

    def __getstate__(self) -> dict[str, Any]:
        self._catch_up()
        return {**vars(self), "_flags": ()}

    def state_dict(self) -> dict[str, Any]:
        """The state, for a checkpoint; empty if scaling is off."""
        if not self._enabled:
            return {}
        self._catch_up()
        return {"scale": self._current, "growth_factor": self._growth_factor, "backoff_factor": self._backoff_factor,
                "growth_interval": self._growth_interval, "_growth_tracker": self._good_steps}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from what `state_dict` gave."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("The source state dict is empty, as it is when saved from a disabled GradScaler.")
        scale, *rest = (state_dict[key] for key in self.state_dict())
        self._growth_factor, self._backoff_factor, self._growth_interval, self._good_steps = rest
        self._current = _single(scale)
