"""A program as lines of Python, which run on either side and can be pasted into a test."""

import contextlib
import dataclasses

import numpy as np

from testing.padding import dropped

SUBNORMAL = "1e-40"


def edged(array, value):
    """A float array whose last element, which lies next to the padding of every axis, is `float(value)`."""
    array = np.array(array)
    array.flat[-1] = float(value)
    return array


def names_for(torch, sizes):
    """What a program may use. `n` and `m` are the sizes that change."""
    return {"torch": torch, "np": np, "F": torch.nn.functional, "dropped": dropped, "edged": edged,
            **dict(zip("nm", sizes))}


@dataclasses.dataclass(frozen=True)
class Line:
    """One statement. It is `exact` if IEEE arithmetic fixes every bit of what it computes."""

    source: str
    exact: bool = True


@dataclasses.dataclass(frozen=True)
class Program:
    """Statements, and the expressions that are read after the last one. `rounds` has the sizes of each of its runs."""

    lines: tuple[Line, ...]
    results: tuple[str, ...]
    rounds: tuple[tuple[int, ...], ...] = ((),)

    def run(self, torch, inexact=contextlib.nullcontext()):
        """The results of the last round, with the lines that are not exact run inside `inexact`.

        Every other tensor is dead by the time one is read, so that the compiler is free to fuse it away.
        """
        names = names_for(torch, self.rounds[-1])
        for line in self.lines:
            with contextlib.nullcontext() if line.exact else inexact:
                exec(line.source, names)  # pylint: disable=exec-used
        return [eval(result, names) for result in self.results]  # pylint: disable=eval-used

    def until(self, count):
        """The program with so many rounds."""
        return dataclasses.replace(self, rounds=self.rounds[:count])

    def __str__(self):
        body = [*(line.source for line in self.lines), f"return {', '.join(self.results)}"]
        head = f"def program(torch, n, m):  # at {self.rounds}" if self.rounds[0] else "def program(torch):"
        return "\n    ".join([head, *body])
