"""The events of a profile, their averages, and the table and the trace that show them."""

from __future__ import annotations

import dataclasses
import enum
import gzip
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from torchshim._engine import profiling
from torchshim._catalog.records import constrained

__all__ = ["EventList", "FunctionEvent", "FunctionEventAvg", "Interval"]

_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0}
_TIMES = ("cpu_time_total", "self_cpu_time_total", "device_time_total", "self_device_time_total")
_AMOUNTS = ("cpu_memory_usage", "self_cpu_memory_usage", "device_memory_usage", "self_device_memory_usage", "flops")
_MARKS = (profiling.HOST_MEMORY, profiling.DEVICE_MEMORY, profiling.FLOPS)
_SORT_KEYS = (*_TIMES, *_AMOUNTS, "cpu_time", "device_time", "count")
_LEGEND = ("call:: is the time to record a call. Its work runs later, under engine::run, as numpy:: kernels or as\n"
           "fused xla:: ones, and counts toward the region that is open then.")


class ProfilerActivity(enum.Enum):
    """Whose events to keep. Every accelerator of JAX's counts as CUDA."""

    CPU, XPU, CUDA, HPU, MTIA, PrivateUse1 = range(6)


class DeviceType(enum.Enum):
    """Where an event took place."""

    CPU, CUDA = range(2)


class Interval(NamedTuple):
    """A start and an end, in microseconds."""

    start: float
    end: float

    def elapsed_us(self) -> float:
        """The length."""
        return self.end - self.start


@dataclasses.dataclass(eq=False)
class FunctionEventAvg:
    """The sum of some events, in microseconds and bytes. "self" leaves out the events inside."""

    key: str = ""
    count: int = 0
    cpu_time_total: float = 0.0
    self_cpu_time_total: float = 0.0
    device_time_total: float = 0.0
    self_device_time_total: float = 0.0
    input_shapes: Any = ""
    stack: Sequence[str] = ()
    device_type: DeviceType = DeviceType.CPU
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0
    device_memory_usage: int = 0
    self_device_memory_usage: int = 0
    flops: int = 0

    @property
    def cpu_time(self) -> float:
        """The mean time of one event on the host."""
        return self.cpu_time_total / (self.count or 1)

    @property
    def device_time(self) -> float:
        """The mean time of one event on an accelerator."""
        return self.device_time_total / (self.count or 1)

    def add(self, other: FunctionEventAvg) -> FunctionEventAvg:
        """Count another event in."""
        for name in (*_TIMES, *_AMOUNTS, "count"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self


class FunctionEvent(FunctionEventAvg):
    """One region, call or kernel."""

    def __init__(self, span: profiling.Span) -> None:
        label, length = span.label, span.end - span.start
        length *= label.kind not in _MARKS
        host, device = (0.0, length) if label.kind == profiling.DEVICE else (length, 0.0)
        self.name = "ProfilerStep*" if label.name.startswith("ProfilerStep#") else label.name
        super().__init__(self.name, 1, host, host, device, device, [list(shape) for shape in label.shapes],
                         [label.line] if label.line else [], DeviceType(int(label.kind == profiling.DEVICE)))
        self.thread, self.time_range = span.thread, Interval(span.start, span.end)
        self.is_user_annotation = label.kind == profiling.USER
        self.cpu_parent: FunctionEvent | None = None
        self.cpu_children: list[FunctionEvent] = []

    def _take(self, mark: profiling.Label) -> None:
        """Count a mark that lies in this event and in none within it."""
        if mark.kind == profiling.FLOPS:
            self.flops += mark.amount
            return
        vars(self)[f"self_{mark.kind}_usage"] += mark.amount
        holder: FunctionEvent | None = self
        while holder is not None:
            vars(holder)[f"{mark.kind}_usage"] += mark.amount
            holder = holder.cpu_parent


class EventList(list[Any]):
    """Events in the order of their starts, or their averages."""

    @property
    def self_cpu_time_total(self) -> float:
        """The time on the host, summed over threads."""
        return sum(event.self_cpu_time_total for event in self)

    @constrained(ignored={"group_by_overload_name": "An operation has no overloads."})
    def key_averages(self, group_by_input_shapes: bool = False, group_by_stack_n: int = 0,
                     group_by_overload_name: bool = False) -> EventList:
        """One entry for each name, or for each name and input shapes, or for each name and calling line."""
        del group_by_overload_name
        groups: dict[Any, FunctionEventAvg] = {}
        for event in self:
            shapes, stack = event.input_shapes if group_by_input_shapes else "", event.stack[:group_by_stack_n]
            groups.setdefault((event.key, str(shapes), *stack),
                              FunctionEventAvg(event.key, input_shapes=shapes, stack=stack,
                                               device_type=event.device_type)).add(event)
        return EventList(groups.values())

    def total_average(self) -> FunctionEventAvg:
        """All the events as one."""
        total = FunctionEventAvg("Total")
        for event in self:
            total.add(event)
        return total

    def table(self, sort_by: str | None = None, row_limit: int = 100, max_src_column_width: int = 75,
              max_name_column_width: int = 55, max_shapes_column_width: int = 80, header: str | None = None,
              top_level_events_only: bool = False, time_unit: str | None = None) -> str:
        """The events as text. `sort_by` names a figure, such as "self_cpu_time_total"; -1 rows means all."""
        if time_unit not in (None, *_UNITS):
            raise ValueError(f"time_unit must be one of {', '.join(_UNITS)}, not {time_unit!r}")
        events = [event for event in self if not (top_level_events_only and getattr(event, "cpu_parent", None))]
        if sort_by is not None:
            key = sort_by.replace("cuda", "device").replace("xpu", "device")
            if key not in _SORT_KEYS:
                raise AttributeError(f"cannot sort by {sort_by!r}; give one of {', '.join(_SORT_KEYS)}")
            events.sort(key=lambda event: getattr(event, key), reverse=True)
        if not events:
            return ""
        events = events if row_limit < 0 else events[:row_limit]
        columns = {"Name": [_clipped(event.key, max_name_column_width) for event in events],
                   **self._time_columns(events, time_unit), **self._memory_columns(events),
                   "# of Calls": [str(event.count) for event in events]}
        if any(event.flops for event in self):
            columns["Total MFLOPs"] = [f"{event.flops / 1e6:.3f}" if event.flops else "--" for event in events]
        if any(event.input_shapes for event in self):
            columns["Input Shapes"] = [_clipped(str(event.input_shapes), max_shapes_column_width) for event in events]
        if any(event.stack for event in self):  # the end of a path says most
            columns["Source Location"] = [_clipped("".join(event.stack)[::-1], max_src_column_width)[::-1]
                                          for event in events]
        total = f"Self CPU time total: {_duration(self.self_cpu_time_total, time_unit)}"
        return "\n".join([*([header] if header else []), *_grid(columns), total, _LEGEND, ""])

    def _time_columns(self, events: Sequence[FunctionEventAvg], unit: str | None) -> dict[str, list[str]]:
        columns = {}
        for title, side in (("CPU", "cpu"), ("CUDA", "device")):
            whole = sum(getattr(event, f"self_{side}_time_total") for event in self)
            if whole or side == "cpu":
                for name, field in ((f"Self {title}", f"self_{side}_time_total"),
                                    (f"{title} total", f"{side}_time_total")):
                    columns[f"{name} %"] = [f"{getattr(event, field) / (whole or 1):.2%}" for event in events]
                    columns[name] = [_duration(getattr(event, field), unit) for event in events]
                columns[f"{title} time avg"] = [_duration(getattr(event, f"{side}_time"), unit) for event in events]
        return columns

    def _memory_columns(self, events: Sequence[FunctionEventAvg]) -> dict[str, list[str]]:
        return {name: [_size(getattr(event, field)) for event in events]
                for title, side in (("CPU", "cpu"), ("CUDA", "device"))
                if any(getattr(event, f"self_{side}_memory_usage") for event in self)
                for name, field in ((f"{title} Mem", f"{side}_memory_usage"),
                                    (f"Self {title} Mem", f"self_{side}_memory_usage"))}


def _size(nbytes: int) -> str:
    power = min(max(abs(nbytes).bit_length() - 1, 0) // 10, 3)
    return f"{nbytes / 1024 ** power:.2f} {'KMG'[power - 1]}B" if power else f"{nbytes} B"


def _clipped(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else text[:max(width - 3, 0)] + "..."


def _duration(microseconds: float, unit: str | None) -> str:
    unit = unit or next((name for name, size in _UNITS.items() if microseconds >= size), "us")
    return f"{microseconds / _UNITS[unit]:.3f}{unit}"


def _grid(columns: Mapping[str, Sequence[str]]) -> list[str]:
    widths = [max(map(len, [title, *cells])) for title, cells in columns.items()]
    rule = "  ".join("-" * width for width in widths)
    titles, *rows = ("  ".join(map(str.rjust, row, widths)) for row in (columns, *zip(*columns.values())))
    return [rule, titles, rule, *rows, rule]


def _nested_events(spans: Iterable[profiling.Span]) -> EventList:
    """An event for each span but Python's own calls, linked to the innermost one that holds it.

    A mark counts toward that one, and is an event only if there is none.
    """
    events = EventList()
    stacks: dict[int, list[FunctionEvent]] = {}
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if span.label.kind == profiling.PYTHON:
            continue
        event = FunctionEvent(span)
        stack = stacks.setdefault(event.thread, [])
        while stack and stack[-1].time_range.end < event.time_range.end:
            stack.pop()
        if span.label.kind in _MARKS:
            (stack[-1] if stack else event)._take(span.label)
            events += [] if stack else [event]
            continue
        events.append(event)
        if stack:
            event.cpu_parent = stack[-1]
            stack[-1].cpu_children.append(event)
            stack[-1].self_cpu_time_total -= event.cpu_time_total
            stack[-1].self_device_time_total -= event.device_time_total
        stack.append(event)
    return events


def _write_trace(path: str | os.PathLike[str], spans: Iterable[profiling.Span], metadata: Mapping[str, Any]) -> None:
    """Write spans in the Trace Event format, compressed if the name ends in ".gz"."""
    entries = []
    for label, thread, start, end in spans:
        details = {"Input Dims": label.shapes, "Call stack": label.line, "args": label.note,
                   "FLOPs" if label.kind == profiling.FLOPS else "Bytes": label.amount}
        entries.append({"ph": "X", "cat": label.kind, "name": label.name, "pid": os.getpid(), "tid": thread,
                        "ts": start, "dur": end - start, "args": {key: item for key, item in details.items() if item}})
    text = json.dumps({"schemaVersion": 1, **metadata, "traceEvents": entries})
    with (gzip.open if os.fspath(path).endswith(".gz") else open)(path, "wt", encoding="utf-8") as file:
        file.write(text)
