"""A record of what was compiled and where graphs were cut."""

from __future__ import annotations

import collections
import dataclasses
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

_PACKAGE = str(Path(os.path.abspath(__file__)).parents[2]) + os.sep
_KEPT_COMPILATIONS = 1000


def user_line() -> str:
    """The file and line of the innermost caller outside torchshim."""
    frame: Any = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Compilation(NamedTuple):
    """One graph that was handed to XLA."""

    line: str
    reason: str
    operations: int
    from_disk: bool


@dataclasses.dataclass
class Report:
    """What the engine has done. Print it for a summary.

    `cuts` counts graph executions by (reason, line of the user's code). `notes` counts slow paths in the same way.
    `rejected` counts the compiled programs that gave wrong results on their first run, and are not used.
    `padded_runs` are those of the compiled runs whose sizes were padded, and `changing` has the shapes that were seen
    of each tensor that made it necessary, by (tensor, line of the user's code). `early_launches` counts the
    programs that ran while the rest of their graph was still being recorded.

    The rest is about accelerators. `launches` counts programs and single kernels, and `waits` the reads for which the
    host had to wait for one. `bytes_copied` are those of inputs that could not be overwritten in place as planned.
    `fused_collectives` are those that ran within the program of the graph before them.
    """

    compilations: list[Compilation] = dataclasses.field(default_factory=list)
    compiles: int = 0
    rejected: int = 0
    compiled_runs: int = 0
    padded_runs: int = 0
    early_launches: int = 0
    interpreted_runs: int = 0
    launches: int = 0
    waits: int = 0
    bytes_to_device: int = 0
    bytes_to_host: int = 0
    bytes_copied: int = 0
    fused_collectives: int = 0
    cuts: collections.Counter[tuple[str, str]] = dataclasses.field(default_factory=collections.Counter)
    notes: collections.Counter[tuple[str, str]] = dataclasses.field(default_factory=collections.Counter)
    changing: dict[tuple[str, str], list[tuple[int, ...]]] = dataclasses.field(default_factory=dict)

    def __str__(self) -> str:
        lines = [f"{self.compiles} graphs compiled; {self.compiled_runs} runs compiled"
                 + f" ({self.padded_runs} of them padded)" * bool(self.padded_runs)
                 + f", {self.interpreted_runs} interpreted"
                 + f"; {self.rejected} programs rejected" * bool(self.rejected)]
        if self.launches:
            lines.append(f"  on accelerators: {self.launches} launches, {self.waits} waits; "
                         f"{self.bytes_to_device} bytes up, {self.bytes_to_host} down, {self.bytes_copied} copied")
        for (tensor, line), shapes in self.changing.items():
            seen = ", ".join(str(list(item)) for item in shapes)
            lines.append(f"  changing shape: {tensor} at {line} has been {seen}")
        for item in self.compilations:
            verb = "loaded from disk" if item.from_disk else "compiled"
            lines.append(f"  {verb}: {item.operations} operations at {item.line} ({item.reason})")
        for title, counter in (("cut", self.cuts), ("note", self.notes)):
            lines += [f"  {title} x{count}: {reason} at {line}" for (reason, line), count in counter.most_common()]
        return "\n".join(lines)


current = Report()


def note(what: str) -> None:
    """Count a slow path against the user's line."""
    current.notes[what, user_line()] += 1


def note_change(tensor: str, line: str, shapes: list[tuple[int, ...]]) -> None:
    """Name a tensor whose shape keeps changing."""
    current.changing[tensor, line or user_line()] = shapes


def note_compilation(reason: str, operations: int, from_disk: bool) -> None:
    """Count a graph that was compiled, or loaded from the disk cache."""
    current.compiles += 1
    current.compilations.append(Compilation(user_line(), reason, operations, from_disk))
    del current.compilations[:-_KEPT_COMPILATIONS]


def snapshot(reset: bool) -> Report:
    """A copy of the record so far."""
    copy = dataclasses.replace(current, compilations=list(current.compilations), cuts=current.cuts.copy(),
                               notes=current.notes.copy(), changing=current.changing.copy())
    if reset:
        vars(current).update(vars(Report()))
    return copy
