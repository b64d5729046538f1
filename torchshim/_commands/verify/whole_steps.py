"""torchshim's further runs, in which nothing is read within a step, so that its graphs are those of a real run."""

from __future__ import annotations

import argparse
import math
import pickle
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from torchshim._commands.verify import tolerance
from torchshim._commands.verify.sides import Comparer, Seen

_HELD = ("loss value", "buffer")
_PASSES_PER_STEP = 10  # for a script without an optimizer, which may compile at every call


class WholeSteps(Comparer):
    """It holds the results of a pass until its gradients are there, and then measures all by their norms.

    Rounding builds up over a whole pass, so it only notes the worst `excess` over the tolerance. The update starts from
    PyTorch's gradients, and is compared as in the first run.
    """

    def __init__(self, job: argparse.Namespace) -> None:
        super().__init__(job)
        self._held: list[tuple[Seen, np.ndarray, float]] = []
        self._worst, self._passes = (0.0, ""), 0

    def stop(self, **verdict: Any) -> NoReturn:
        compiles = self.torch.report().compiles
        self._measure()
        excess, departure = (math.inf, verdict["departure"]) if verdict else self._worst
        super().stop(excess=excess, departure=departure, compiles=compiles)

    def _measure(self) -> None:
        held, self._held = self._held, []
        for item, expected, scale in held:
            rtol = self._rtol(item)
            error = tolerance.distance(self._array(item.tensor), expected, rtol and self._atol(rtol, scale) / rtol)
            # One input of a ReLU that rounds to the other side of zero changes a gradient by far more than rounding.
            limit = min(0.5, max(rtol, 1e-15) * (100 if item.kind == "gradient" else 10))
            if error / limit > self._worst[0]:
                self._worst = error / limit, (f"In step {self.steps + 1}, {item.label} departs from PyTorch's.\n  The "
                                              f"error is {error:.2g} of its size; the tolerance is {limit:.2g}.")
            self.counts[item.kind] += 1

    def see(self, values: Sequence[Seen]) -> None:
        kind = values[0].kind
        if kind in ("parameter", "update"):
            self._measure()
            super().see(values)
            return
        self._expect(values)
        pairs = [(item, expected) for item in values if (expected := pickle.load(self._file)) is not None]
        for item, expected in pairs:
            self._rtol(item)
            if kind in ("gradient", *_HELD) or item.outermost:
                self._held.append((item._replace(tensor=item.tensor.detach().clone()), expected, self._next[2]))
        ends_pass = kind == "gradient" or values[0].outermost and not any(item.tensor.requires_grad for item in values)
        if ends_pass or len(self._held) > 4096:
            self._measure()
            self._passes += 1
        for item, expected in pairs if kind == "gradient" else ():
            self._take_over(item, expected)
        if self._passes > _PASSES_PER_STEP * self.job.steps:
            self.stop()
        self._advance()
