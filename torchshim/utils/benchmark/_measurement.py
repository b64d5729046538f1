"""The times of one task, and their statistics."""

from __future__ import annotations

import dataclasses
import math
import statistics
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

_NOISY = 0.1  # the interquartile range, as a part of the median, above which times are not to be trusted
_FINEST, _MOST_FIGURES = 50e-9, 4  # no time is known more exactly, in seconds or in digits


def select_unit(t: float) -> tuple[str, float]:
    """The name of the unit that suits a time in seconds, and its length."""
    units = (("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3))
    return next(((name, size) for name, size in units if t < size * 1000), ("s", 1))


def trim_sigfig(x: float, n: int) -> float:
    """A number rounded to `n` significant figures."""
    return float(f"{x:.{n}g}")


def _block(name: str, code: str) -> str:
    return f"{name}\n{textwrap.indent(code, '  ')}"


@dataclasses.dataclass(frozen=True)
class TaskSpec:
    """What was timed, and the labels by which `Compare` arranges it."""

    stmt: str
    setup: str
    global_setup: str = ""
    label: str | None = None
    sub_label: str | None = None
    description: str | None = None
    env: str | None = None
    num_threads: int = 1

    @property
    def title(self) -> str:
        """The label, or else the statement, with the sub-label."""
        if self.label is None and "\n" in self.stmt:
            return _block("stmt:" + (f" ({self.sub_label})" if self.sub_label else ""), self.stmt)
        return ": ".join(filter(None, (self.label or self.stmt, self.sub_label)))

    def setup_str(self) -> str:
        """The setup under its heading; nothing if there is none."""
        if self.setup in ("", "pass"):
            return ""
        return _block("setup:", self.setup) if "\n" in self.setup else f"setup: {self.setup}"

    def summarize(self) -> str:
        """The title, the description and the setup."""
        return "\n".join(filter(None, (self.title, self.description, self.setup_str())))


@dataclasses.dataclass(repr=False)
class Measurement:
    """`raw_times` are the seconds that each block of `number_per_run` runs took. It shows the task's fields too."""

    number_per_run: int
    raw_times: list[float]
    task_spec: TaskSpec
    metadata: dict[Any, Any] | None = None

    def __getattr__(self, name: str) -> Any:
        if name in TaskSpec.__annotations__ or name == "title":
            return getattr(self.task_spec, name)
        raise AttributeError(f"a Measurement has no attribute {name!r}")

    @property
    def times(self) -> list[float]:
        """The seconds of one run, for each block."""
        return [time / self.number_per_run for time in self.raw_times]

    @property
    def median(self) -> float:
        """The median of `times`."""
        return statistics.median(self.times)

    @property
    def mean(self) -> float:
        """The mean of `times`."""
        return statistics.fmean(self.times)

    def _quartiles(self) -> list[float]:
        return np.quantile(self.times, (0.25, 0.75)).tolist()

    @property
    def iqr(self) -> float:
        """The interquartile range of `times`."""
        low, high = self._quartiles()
        return high - low

    @property
    def significant_figures(self) -> int:
        """How many digits of the median the 90% confidence interval of the middle half of the times leaves alone."""
        ordered = sorted(self.times)
        middle = ordered[len(ordered) // 4:len(ordered) - len(ordered) // 4]
        error = 1.645 * statistics.pstdev(middle) / math.sqrt(len(middle))
        return min(math.floor(math.log10(max(self.median / max(error, _FINEST), 10))), _MOST_FIGURES)

    def meets_confidence(self, threshold: float = _NOISY) -> bool:
        """Whether the interquartile range is below this part of the median."""
        return not self.iqr or self.iqr < threshold * self.median

    @property
    def has_warnings(self) -> bool:
        """Whether the times vary too much."""
        return not self.meets_confidence()

    @property
    def as_row_name(self) -> str:
        """Its row in a comparison."""
        return self.task_spec.sub_label or self.task_spec.stmt

    def __repr__(self) -> str:
        (unit, size), count, threads = select_unit(self.median), len(self.raw_times), self.task_spec.num_threads
        lines = [f"{'Median: ' * (count > 1)}{self.median / size:.2f} {unit}"]
        if count > 3:
            low, high = self._quartiles()
            lines.append(f"IQR:    {self.iqr / size:.2f} {unit} ({low / size:.2f} to {high / size:.2f})")
        lines.append(f"{count} measurement{'s' * (count > 1)} of {self.number_per_run} runs, "
                     f"{threads} thread{'s' * (threads > 1)}")
        if self.has_warnings:
            lines.append(f"WARNING: the middle half of the times spans {self.iqr / (self.median or 1):.1%} of the "
                         "median. Time it for longer, or on a quieter machine.")
        return _block(f"{object.__repr__(self)}\n{self.task_spec.summarize()}", "\n".join(lines))

    @staticmethod
    def merge(measurements: Iterable[Measurement]) -> list[Measurement]:
        """One measurement for each task, with all of its times."""
        times: dict[TaskSpec, list[float]] = {}
        for item in measurements:
            times.setdefault(item.task_spec, []).extend(item.times)
        return [Measurement(1, found, task) for task, found in times.items()]
