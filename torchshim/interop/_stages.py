"""Captured calls of torch code as routines, whose derivatives come from the tape as those of `torch.func` do."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torchshim as torch
from torchshim import _engine
from torchshim._engine import Spec, Value, bridge
from torchshim._ops.random.keyed import Keyed
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor, value_of, wrap
from torchshim.autograd._products import Partial, filled_in, pull_back, transposed

Places = tuple[int, ...]


class Session:
    """One run of a function on stand-ins. It is taken up again whenever JAX asks for a derivative."""

    def __init__(self, generic: bool, exporting: bool) -> None:
        self.capture, self.settings = bridge.Capture(generic, exporting), bridge.Settings.in_force()
        self.keyed = Keyed(())

    @contextlib.contextmanager
    def running(self, autocast: Any) -> Iterator[None]:
        """Capture this thread's calls, with the tape on and apart from whatever transform the caller is in."""
        previous, devices = dict(vars(mode)), mode.default_devices
        try:
            vars(mode).clear()  # the class has the defaults
            mode.keyed, mode.autocast, mode.default_devices = self.keyed, autocast, devices
            with bridge.apart_from_jax(), self.capture.recording():
                yield
        finally:
            vars(mode).clear()
            vars(mode).update(previous)

    @contextlib.contextmanager
    def resumed(self) -> Iterator[None]:
        """As `running`, later, when several threads may be transforming what JAX has traced."""
        with _engine.lock, self.running({}):
            yield

    def argument(self, spec: Spec) -> Tensor:
        """A tensor for an array that the routine will be given."""
        return wrap(self.capture.argument(spec))

    def spoilt_on_failure(self, tensors: Sequence[Tensor], since: int = 0) -> list[Tensor]:
        """Results that are NaN, as are their gradients, if a check has failed. A compiled function cannot raise."""
        flags = [wrap(alarm.failed) for alarm in self.capture.alarms[since:]]
        if not flags:
            return list(tensors)
        failed = functools.reduce(torch.logical_or, flags)
        return [_spoilt(item, failed) for item in tensors]


def _spoilt(tensor: Tensor, failed: Tensor) -> Tensor:
    if tensor.dtype.is_complex:
        return torch.complex(_spoilt(tensor.real, failed), _spoilt(tensor.imag, failed))
    if tensor.dtype.is_floating_point:
        wide = tensor if tensor.dtype.itemsize > 1 else tensor.float()
        return (wide * wide.new_ones((), device="cpu").masked_fill(failed, math.nan)).to(tensor.dtype)
    marker = tensor.dtype is not torch.bool and (torch.iinfo(tensor.dtype).min or torch.iinfo(tensor.dtype).max)
    return tensor.masked_fill(failed.to(tensor.device), marker)


def _conjugate(tensor: Tensor) -> Tensor:
    """PyTorch's complex gradient is the conjugate of JAX's."""
    return tensor.conj().resolve_conj() if tensor.dtype.is_complex else tensor


class Stage(bridge.Captured):
    """The way from some tensors of a session to others.

    `leaves` has the operands that it can be differentiated by, and `taped` gives its results with their history.
    """

    def __init__(self, session: Session, operands: Sequence[Value], leaves: dict[int, Tensor], results: Sequence[Value],
                 taped: Callable[[], Partial]) -> None:
        super().__init__(session.capture, session.settings, operands, results)
        self.session, self.operands, self.leaves, self.values = session, list(operands), leaves, list(results)
        self.taped = functools.cache(taped)

    def linear(self, wanted: Places, residuals: bool = True) -> bridge.Linear:
        with self.session.resumed():
            derivative = _Derivative(self, [place for place in wanted if place in self.leaves], residuals)
        forward = self if not derivative.residuals else Stage(
            self.session, self.operands, self.leaves, [*self.values, *derivative.residuals], self.taped)
        return bridge.Linear(forward, derivative.moved, derivative.seeds, derivative.push, derivative.pull)


class _Derivative:
    """The two products with the Jacobian of a stage. They are differentiated by its operands, not by its residuals."""

    def __init__(self, stage: Stage, wanted: Sequence[int], residuals: bool) -> None:
        self.stage, self.session, self.outputs = stage, stage.session, stage.taped()
        self.seeds = tuple(place for place, item in enumerate(self.outputs) if item is not None and item.requires_grad)
        self.moved, self.residuals = tuple(wanted), list[Value]()
        # A pass from all results shows which operands matter, and what the backward pass reads.
        since, vectors = len(self.session.capture.alarms), self._vectors([stage.results[item] for item in self.seeds])
        found = self._pulled(self.seeds, vectors, False)
        self.moved = tuple(place for place, item in zip(wanted, found) if item is not None)
        values = [value_of(item) for item in self.session.spoilt_on_failure(
            [_conjugate(item) for item in found if item is not None], since)]
        if residuals:
            self.residuals = stage.read_by(values)
        self._whole = vectors, values

    def _vectors(self, specs: Sequence[Spec]) -> list[Tensor]:
        return [self.session.argument(spec).requires_grad_() for spec in specs]

    def _inputs(self) -> list[Tensor]:
        return [self.stage.leaves[place] for place in self.moved]

    def _pulled(self, seeds: Places, vectors: Sequence[Tensor], taped: bool) -> Partial:
        outputs = [self.outputs[place] for place in seeds]
        copies = [_conjugate(item).clone() for item in vectors]  # a hand-written backward pass may write to them
        return pull_back(outputs, self._inputs(), copies, taped)

    def _stage(self, vectors: Sequence[Tensor], values: Sequence[Value], taped: Callable[[], Partial]) -> Stage:
        operands = [*self.stage.operands, *self.residuals]
        return Stage(self.session, [*operands, *map(value_of, vectors)],
                     {**self.stage.leaves, **dict(enumerate(vectors, len(operands)))}, values, taped)

    def pull(self, seeds: Places) -> Stage:
        """The gradients, from some results alone: zeros for the others would cost work, and make NaN of infinities."""

        def gradients(taped: bool) -> list[Tensor]:
            since = len(self.session.capture.alarms)
            found = filled_in(self._pulled(seeds, vectors, taped), self._inputs())
            return self.session.spoilt_on_failure(list(map(_conjugate, found)), since)

        with self.session.resumed():
            vectors, values = self._whole
            if seeds != self.seeds:
                vectors = self._vectors([self.stage.results[place] for place in seeds])
                values = list(map(value_of, gradients(False)))
            return self._stage(vectors, values, lambda: gradients(True))

    def push(self) -> Stage:
        """The tangents of the results."""
        with self.session.resumed():
            outputs: Any = [self.outputs[place] for place in self.seeds]
            vectors = self._vectors([self.stage.operands[place].spec for place in self.moved])
            found = filled_in(pull_back(*transposed(outputs, self._inputs()), vectors, True), outputs)
            return self._stage(vectors, list(map(value_of, found)), lambda: found)
