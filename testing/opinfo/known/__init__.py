"""Known differences from PyTorch on its operator database, as data with a reason each.

Each module here has a list `ENTRIES`. A `Difference` excuses samples, and its operator no longer counts as agreeing.
A `Tolerance` widens the comparison, and `Compare` replaces it where PyTorch's result is one of several right ones.
`Widened` keeps the tolerance, and takes PyTorch's result from a wider dtype where its own rounding is the larger error.
"""

import dataclasses
import importlib
import pkgutil
from collections.abc import Callable

HALVES = "bfloat16 float16"


@dataclasses.dataclass(frozen=True)
class Entry:
    """What all kinds share. `names` are op_db's full names, such as "div.floor_rounding", separated by spaces."""

    names: str
    reason: str
    dtypes: str = ""  # all, if empty
    when: Callable | None = None  # a test of PyTorch's SampleInput; all samples, if None

    def covers(self, dtype, sample):
        """Whether the entry holds for a sample."""
        return (not self.dtypes or dtype in self.dtypes.split()) and (self.when is None or self.when(sample))


@dataclasses.dataclass(frozen=True)
class Difference(Entry):
    """torchshim departs from PyTorch. `parts` is any of: values gradients tangents inplace errors."""

    parts: str = "values gradients tangents inplace"


@dataclasses.dataclass(frozen=True)
class Tolerance(Entry):
    """Rounding alone makes the results differ by up to (relative, absolute)."""

    limits: tuple = ()


@dataclasses.dataclass(frozen=True)
class Compare(Entry):
    """Results are compared, and differentiated, after `canonical(torch, result, input, *args, **kwargs)`."""

    canonical: Callable | None = None


@dataclasses.dataclass(frozen=True)
class Widened(Entry):
    """The reference is PyTorch's result in float64, rounded once."""


def entries(package=__name__):
    """Every entry in the modules of a package, by the name of its operator."""
    found = {}
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        for entry in importlib.import_module(f"{package}.{module.name}").ENTRIES:
            for name in entry.names.split():
                found.setdefault(name, []).append(entry)
    return found
