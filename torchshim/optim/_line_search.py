"""A line search for the strong Wolfe conditions: bracketing, then zooming by cubic interpolation.

The method is algorithms 3.5 and 3.6 of Nocedal and Wright, Numerical Optimization.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from torchshim._tensor.tensor import Tensor

_DECREASE = 1e-4
_CURVATURE = 0.9
_NARROWEST = 1e-9


class Trial(NamedTuple):
    """What is known of one point on the line."""

    step: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(first: Trial, second: Trial, low: float, high: float) -> float:
    """Where the cubic through two points is least within [low, high]; the middle if it has no minimum."""
    left, right = sorted((first, second), key=lambda trial: trial.step)
    try:
        bend = left.slope + right.slope - 3 * (right.loss - left.loss) / (right.step - left.step)
        root = math.sqrt(bend * bend - left.slope * right.slope)
        best = right.step - (right.step - left.step) * (right.slope + root - bend) / (
            right.slope - left.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        best = math.nan
    return (low + high) / 2 if math.isnan(best) else min(max(best, low), high)


class StrongWolfe:
    """One search from `origin`. `probe(step)` evaluates a point, and is called at most `budget` + 1 times."""

    def __init__(self, probe: Callable[[float], Trial], origin: Trial, budget: int) -> None:
        self._probe, self._origin, self._budget = probe, origin, budget

    def search(self, step: float, reach: float) -> Trial:
        """The point to go to. `step` is tried first, and `reach` is the largest element of the direction."""
        before, now, rounds = self._origin, self._probe(step), 0
        while self._budget > 0:
            if self._too_high(now) or rounds > 1 and now.loss >= before.loss:
                return self._zoom(before, now, reach)
            if self._flat(now):
                return now
            if now.slope >= 0:
                return self._zoom(before, now, reach)
            step = _cubic_minimum(before, now, now.step + 0.01 * (now.step - before.step), 10 * now.step)
            before, now, rounds = now, self._spend(step), rounds + 1
        return self._origin if self._origin.loss <= now.loss else now

    def _spend(self, step: float) -> Trial:
        self._budget -= 1
        return self._probe(step)

    def _too_high(self, trial: Trial) -> bool:
        return trial.loss > self._origin.loss + _DECREASE * trial.step * self._origin.slope

    def _flat(self, trial: Trial) -> bool:
        return abs(trial.slope) <= -_CURVATURE * self._origin.slope

    def _zoom(self, best: Trial, other: Trial, reach: float) -> Trial:
        """Narrow an interval that holds an acceptable point."""
        best, other = (best, other) if best.loss <= other.loss else (other, best)
        crowded = False
        while self._budget > 0 and abs(other.step - best.step) * reach >= _NARROWEST:
            low, high = sorted((best.step, other.step))
            step, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
            # A point close to an end gains little. One is allowed, but not two in a row.
            near = min(step - low, high - step) < margin
            if near and (crowded or step in (low, high)):
                step, near = high - margin if high - step < step - low else low + margin, False
            crowded, trial = near, self._spend(step)
            if self._too_high(trial) or trial.loss >= best.loss:
                best, other = (best, trial) if best.loss <= trial.loss else (trial, best)
            elif self._flat(trial):
                return trial
            else:
                best, other = trial, best if trial.slope * (other.step - best.step) >= 0 else other
        return best
