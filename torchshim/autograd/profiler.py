"""Named regions, and the older profiler without a schedule."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Mapping
from typing import Any

from torchshim._engine import profiling
from torchshim.autograd._session import Session
from torchshim.autograd._step_counts import EnforceUnique, KinetoStepTracker
from torchshim._catalog.missing import module_getattr
from torchshim._catalog.records import constrained
from torchshim.autograd.profiler_util import EventList, _nested_events, _write_trace

__all__ = ["EnforceUnique", "EventList", "KinetoStepTracker", "emit_nvtx", "profile", "record_function"]

_UNSUPPORTED = {
    "experimental_config": "It configures PyTorch's own tracer.",
    "custom_trace_id_callback": "Traces have no ids.",
    "post_processing_timeout_s": "A trace is always read whole."}
_IGNORED = {"with_modules": "It applies only to TorchScript."}
_DIFFERENCES = ("`profile_memory` counts the tensors that calls return and the gradients of leaves, from their call "
                "until they are dropped. The engine may never make some of them, and its scratch space is not counted.",
                "`with_flops` counts what `FlopCounterMode` does, in the thread that started the profiler.")


@constrained(differences="It does not make pending work run, so a region holds the recording of its calls and "
             "whatever graph happens to run inside it. Read a result in the region to count its work there.")
class record_function(contextlib.ContextDecorator):
    """Give a block or a function a row in the profile. Without a running profiler it does nothing."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args
        self._span: Any = None

    def _recreate_cm(self) -> record_function:
        return type(self)(self.name, self.args)  # a decorated function may recurse, or run in several threads

    def __enter__(self) -> record_function:
        if (session := profiling.Session.current) is not None:
            self._span = session.span(profiling.Label(self.name, profiling.USER, note=self.args))
            self._span.__enter__()
        return self

    def __exit__(self, *failure: Any) -> None:
        span, self._span = self._span, None
        if span is not None:
            span.__exit__(*failure)


@constrained(unsupported={**_UNSUPPORTED, "activity_filters": "Every kind of event is kept."},
             ignored={**_IGNORED, "use_kineto": "There is one tracer, JAX's."}, differences=_DIFFERENCES)
class profile:
    """Profile a block, and then show its events with `table` or `export_chrome_trace`."""

    _running: profile | None = None

    def __init__(self, enabled: bool = True, *, use_cuda: bool = False, use_device: str | None = None,
                 record_shapes: bool = False, with_flops: bool = False, profile_memory: bool = False,
                 with_stack: bool = False, with_modules: bool = False, use_kineto: bool = False, use_cpu: bool = True,
                 experimental_config: Any = None, acc_events: bool = False, custom_trace_id_callback: Any = None,
                 post_processing_timeout_s: float | None = None, activity_filters: Any = None) -> None:
        del with_modules, use_kineto, experimental_config, custom_trace_id_callback, post_processing_timeout_s
        del activity_filters
        self.profile_memory, self.with_flops = profile_memory, with_flops
        self.enabled, self.record_shapes, self.with_stack = enabled, record_shapes, with_stack
        self.use_cpu, self.use_device, self.acc_events = use_cpu, "cuda" if use_cuda else use_device, acc_events
        self._session: profiling.Session | None = None
        self._spans: list[profiling.Span] = []
        self._events: EventList | None = None

    def __enter__(self) -> profile | None:
        if not self.enabled:
            return None
        self._session = Session(self.record_shapes, self.with_stack, self.profile_memory, self.with_flops)
        profile._running = self
        return self

    def __exit__(self, *failure: Any) -> None:
        session, self._session = self._session, None
        if session is not None:
            profile._running = None
            self._spans = [span for span in session.finish()
                           if (self.use_device if span.label.kind == profiling.DEVICE else self.use_cpu)]
            earlier = self._events if self.acc_events and self._events else []
            self._events = EventList([*earlier, *_nested_events(self._spans)])

    @property
    def function_events(self) -> EventList:
        """The events of the last block, or with `acc_events` of all."""
        if self._events is None:
            raise RuntimeError("The profiler has no results until it has stopped; read them after the `with` block.")
        return self._events

    @property
    def self_cpu_time_total(self) -> float:
        """The time on the host in microseconds, summed over threads."""
        return self.function_events.self_cpu_time_total

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0,
                     group_by_overload_name: bool = False) -> EventList:
        """The events summed by name, and if asked by input shapes or by calling line."""
        return self.function_events.key_averages(group_by_input_shape, group_by_stack_n, group_by_overload_name)

    def total_average(self) -> Any:
        """All the events as one."""
        return self.function_events.total_average()

    def table(self, *args: Any, **kwargs: Any) -> str:
        """Every single event as text. It takes the arguments of `EventList.table`."""
        return self.function_events.table(*args, **kwargs)

    @constrained(ignored={"use_python_export": "There is one writer, for the same format."})
    def export_chrome_trace(self, path: str | os.PathLike[str], metadata: Mapping[str, Any] | None = None,
                            use_python_export: bool = False) -> None:
        """Write the last block's timeline for Perfetto or chrome://tracing."""
        del use_python_export
        _ = self.function_events
        _write_trace(path, self._spans, metadata or {})

    def __str__(self) -> str:
        return "<unfinished profile>" if self._events is None else self.table()


@constrained(inert="It warns that nothing reaches NVIDIA's tools: use `torch.profiler`.")
class emit_nvtx:
    """In PyTorch, a block in which each operation is a range for NVIDIA's profilers."""

    def __init__(self, enabled: bool = True, record_shapes: bool = False) -> None:
        self.enabled, self.record_shapes = enabled, record_shapes

    def __enter__(self) -> emit_nvtx | None:
        if not self.enabled:
            return None
        warnings.warn("emit_nvtx emits no ranges: operations run later, and fused. Use torch.profiler.", stacklevel=2)
        return self

    def __exit__(self, *failure: Any) -> None:
        pass


def kineto_available() -> bool:
    """Always True. It is how libraries ask whether `torch.profiler.profile` works."""
    return True


def _profiler_enabled() -> bool:
    return profiling.Session.current is not None


def _disable_profiler() -> None:
    """Stop the profiler that is running, which keeps its events."""
    if profile._running is None:
        raise RuntimeError("no profiler is running, so there is none to stop")
    profile._running.__exit__()  # pylint: disable=unnecessary-dunder-call


__getattr__ = module_getattr(__name__)
