"""The profiler that follows a schedule through the steps of a loop."""

from __future__ import annotations

import contextlib
import enum
import json
import os
import socket
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._engine import accelerator_count
from torchshim.autograd import profiler as _plain
from torchshim.autograd.profiler_util import EventList, ProfilerActivity

__all__ = ["ProfilerAction", "ProfilerActivity", "profile", "schedule", "supported_activities",
           "tensorboard_trace_handler"]


class ProfilerAction(enum.Enum):
    """What the profiler does during a step."""

    NONE, WARMUP, RECORD, RECORD_AND_SAVE = range(4)


_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


def _default_schedule_fn(_: int) -> ProfilerAction:
    return ProfilerAction.RECORD


def supported_activities() -> set[ProfilerActivity]:
    """CPU, and CUDA if there is an accelerator."""
    return {ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if accelerator_count() else [])}


def schedule(*, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0,
             skip_first_wait: int = 0) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, cycles of `wait`, `warmup` and `active` steps: `repeat` of them, or without end for 0.

    With `skip_first_wait`, the first cycle starts at its warm-up.
    """
    if min(wait, warmup, active - 1, repeat, skip_first) < 0:
        raise AssertionError(f"a schedule needs an active step and no negative count, but got {wait=}, {warmup=}, "
                             f"{active=}, {repeat=} and {skip_first=}")
    if not warmup:
        warnings.warn("The schedule has no warm-up, so one-off costs may show in the profile", stacklevel=2)
    length = wait + warmup + active

    def action(step: int) -> ProfilerAction:
        if step < 0:
            raise AssertionError(f"steps count from 0, but got {step}")
        cycle, place = divmod(step - skip_first + (wait if skip_first_wait else 0), length)
        if step < skip_first or place < wait or 0 < repeat <= cycle:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD_AND_SAVE if place == length - 1 else ProfilerAction.RECORD

    return action


@constrained(ignored={"use_python_export": "There is one writer, for the same format."},
             differences="The files are timelines for Perfetto or chrome://tracing. They lack the `aten::` events "
             "from which TensorBoard's PyTorch plugin makes its summaries.")
def tensorboard_trace_handler(dir_name: str | os.PathLike[str], worker_name: str | None = None, use_gzip: bool = False,
                              use_python_export: bool = False) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each cycle to WORKER.TIME.pt.trace.json in a folder."""
    del use_python_export

    def write(finished: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        name = f"{worker_name or f'{socket.gethostname()}_{os.getpid()}'}.{time.time_ns()}.pt.trace.json"
        finished.export_chrome_trace(os.path.join(dir_name, name + ".gz" * use_gzip))

    return write


@constrained(unsupported={**_plain._UNSUPPORTED, "execution_trace_observer": "There are no execution traces."},
             ignored=_plain._IGNORED, differences=_plain._DIFFERENCES)
class profile:
    """Profile a block, or with a `schedule` some steps of a loop that calls `step`.

    `on_trace_ready` gets this object at the end of each cycle. `acc_events` keeps the events of earlier cycles.
    """

    # pylint: disable-next=redefined-outer-name
    def __init__(self, *, activities: Iterable[ProfilerActivity] | None = None, schedule: Any = None,
                 on_trace_ready: Callable[[profile], Any] | None = None, record_shapes: bool = False,
                 profile_memory: bool = False, with_stack: bool = False, with_flops: bool = False,
                 with_modules: bool = False, experimental_config: Any = None, execution_trace_observer: Any = None,
                 acc_events: bool = False, use_cuda: bool | None = None, custom_trace_id_callback: Any = None,
                 post_processing_timeout_s: float | None = None) -> None:
        del with_modules, experimental_config, execution_trace_observer, custom_trace_id_callback
        del post_processing_timeout_s
        self.activities = set(activities or supported_activities())
        if use_cuda is not None:
            (self.activities.add if use_cuda else self.activities.discard)(ProfilerActivity.CUDA)
        if not self.activities or not self.activities <= set(ProfilerActivity):
            raise AssertionError(f"activities must be one or more members of ProfilerActivity, not {self.activities}")
        self.schedule = schedule or _default_schedule_fn
        self.on_trace_ready, self.record_steps = on_trace_ready, schedule is not None
        self.step_num, self.current_action = 0, self.schedule(0)
        self.profiler = _plain.profile(
            use_cpu=ProfilerActivity.CPU in self.activities, use_cuda=bool(self.activities - {ProfilerActivity.CPU}),
            record_shapes=record_shapes, with_stack=with_stack, acc_events=acc_events, profile_memory=profile_memory,
            with_flops=with_flops)
        self._started = False
        self._cycle, self._step = contextlib.ExitStack(), contextlib.ExitStack()
        self._metadata: dict[str, Any] = {}

    def __enter__(self) -> profile:
        self.start()
        return self

    def __exit__(self, *failure: Any) -> None:
        self.stop()

    def start(self) -> None:
        """Begin to follow the schedule."""
        if self._started:
            raise RuntimeError("This profiler is already running. Stop it before you start it again.")
        self._begin_step()
        self._started = True

    def stop(self) -> None:
        """End, and hand over a cycle that is under way."""
        self._started = False
        self._step.close()
        self._end_cycle()

    def step(self) -> None:
        """Say that the next step begins."""
        self._step.close()
        self.step_num += 1
        _plain.KinetoStepTracker.increment_step("ProfilerStep")
        ended, self.current_action = self.current_action, self.schedule(self.step_num)
        if ended is ProfilerAction.RECORD_AND_SAVE or self.current_action not in _RECORDING:
            self._end_cycle()
        if self._started:
            self._begin_step()

    def _begin_step(self) -> None:
        if self.current_action in _RECORDING:
            if self.profiler._session is None:
                self._cycle.enter_context(self.profiler)
            if self.record_steps:
                self._step.enter_context(_plain.record_function(f"ProfilerStep#{self.step_num}"))

    def _end_cycle(self) -> None:
        if self.profiler._session is not None:
            self._cycle.close()
            if self.on_trace_ready is not None:
                self.on_trace_ready(self)

    def _finished(self) -> _plain.profile:
        if self.profiler._events is None:
            raise AssertionError("The profiler has no results yet. Read them after the `with` block or in "
                                 "on_trace_ready; with a schedule, call step() until it reaches an active step.")
        return self.profiler

    def events(self) -> EventList:
        """Every event of the last cycle."""
        return self._finished().function_events

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0,
                     group_by_overload_name: bool = False) -> EventList:
        """The events summed by name, and if asked by input shapes or by calling line."""
        return self.events().key_averages(group_by_input_shape, group_by_stack_n, group_by_overload_name)

    @constrained(ignored={"use_python_export": "There is one writer, for the same format."})
    def export_chrome_trace(self, path: str | os.PathLike[str], use_python_export: bool = False) -> None:
        """Write the last cycle's timeline for Perfetto or chrome://tracing, compressed if `path` ends in ".gz"."""
        del use_python_export
        self._finished().export_chrome_trace(path, self._metadata)

    def add_metadata(self, key: str, value: str) -> None:
        """Put a string at the top level of the traces."""
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        """Put a value, given as JSON, at the top level of the traces."""
        self._metadata[key] = json.loads(value)

    preset_metadata_json = add_metadata_json
