"""A program as lines of Python, which run on either side and can be pasted into a test."""

import contextlib
import dataclasses

import numpy as np

SUBNORMAL = "1e-40"


@dataclasses.dataclass(frozen=True)
class Line:
    """One statement. It is `exact` if IEEE arithmetic fixes every bit of what it computes."""

    source: str
    exact: bool = True


@dataclasses.dataclass(frozen=True)
class Program:
    """Statements, and the expressions that are read after the last one."""

    lines: tuple[Line, ...]
    results: tuple[str, ...]

    def run(self, torch, inexact=contextlib.nullcontext()):
        """The results, with the lines that are not exact run inside `inexact`.

        Every other tensor is dead by the time one is read, so that the compiler is free to fuse it away.
        """
        names = {"torch": torch, "np": np}
        for line in self.lines:
            with contextlib.nullcontext() if line.exact else inexact:
                exec(line.source, names)  # pylint: disable=exec-used
        return [eval(result, names) for result in self.results]  # pylint: disable=eval-used

    def __str__(self):
        body = [*(line.source for line in self.lines), f"return {', '.join(self.results)}"]
        return "\n    ".join(["def program(torch):", *body])
