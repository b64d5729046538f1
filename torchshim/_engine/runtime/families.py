"""Graphs that differ only in their sizes. They are counted together, and share one budget for compiling."""

from __future__ import annotations

import collections
from typing import Any

from torchshim._engine.backends.base import Backend
from torchshim._engine.ir.kernels import Kernel
from torchshim._engine.runtime import report
from torchshim._engine.runtime.buckets import Buckets
from torchshim._engine.runtime.patterns import Kernels, Member, Pattern
from torchshim._engine.transforms.padding.outlines import outline_of

_KEPT_FAMILIES, _KEPT_SAMPLES, _KEPT_PATTERNS = 256, 6, 4
_RECENT = 16  # sightings
_FREQUENT = 4  # times among those
_FEW_MEMBERS, _OFTEN = 12, 8  # in a family that small, a member that has come so often is no passing shape
_FREE_MEMBERS = 4  # are compiled at their exact sizes whatever that costs
_MOST_MEMBERS = 16  # are, beside buckets
# The part of a family's work that compiling further members may take, with buckets that serve them and without.
_SHARE_BESIDE_BUCKETS, _SHARE = 0.02, 0.25
_SHARE_FOR_BUCKETS = 1 / 3
_FREE_PATTERNS, _SIGHTINGS_FOR_PATTERN = 6, 64
_WORK_BETWEEN_PAUSES = 4  # times the estimate for a compilation
_LEAST_WORK = 10_000_000  # that a run counts for, so that a small graph is not held back for thousands of rounds
_UNNOTICED, _MOST_OWED = 1_200_000_000, 3_600_000_000


class Pauses:
    """Spaces out compilations: after a noticeable one, some work must be done before the next."""

    owed = 0

    @classmethod
    def begin(cls, compiling: int) -> None:
        """Count a compilation that takes so long."""
        cls.owed = min(cls.owed + _WORK_BETWEEN_PAUSES * compiling, _MOST_OWED)

    @classmethod
    def hold_back(cls) -> bool:
        """Whether the next one has to wait."""
        return cls.owed > _UNNOTICED


class Family:
    """A member is known by the hash of its structure."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.recent: collections.deque[int] = collections.deque(maxlen=_RECENT)
        self.sightings = self.members = self.work = 0
        self.compiled: set[int] = set()  # the members that were, at their exact sizes
        self.spent = self.spent_on_buckets = 0  # on compiling those, and buckets
        self._samples: collections.deque[Kernels] = collections.deque(maxlen=_KEPT_SAMPLES)
        self._largest: tuple[int, Kernels] = 0, ()
        self._buckets: list[Buckets] = []  # of each pattern, the latest first
        self._patterns = 0
        self._forms: Any = None  # of the latest member, where its pattern has several

    def note(self, member: int, cost: int) -> None:
        """Count a sighting."""
        self.recent.append(member)
        self.sightings += 1
        self.work += cost
        Pauses.owed = max(0, Pauses.owed - max(cost, _LEAST_WORK))

    def meet(self, member: Member, cost: int) -> None:
        """Count a member that has not come before."""
        self.members += 1
        if not self._buckets:
            self._samples.append(member.kernels)
            self._largest = max(self._largest, (cost, member.kernels), key=lambda item: item[0])

    @property
    def changing(self) -> bool:
        """Whether so many members come that they are better padded."""
        return len(set(self.recent)) >= self.backend.members_before_padding

    def admits(self, member: int, sightings: int, served: bool) -> bool:
        """Whether a member may be compiled at its exact sizes. It is `served` if a bucket would run it otherwise."""
        if member in self.compiled:
            return True
        if (served or self.changing) and not (self.recent.count(member) >= _FREQUENT
                                              or sightings >= _OFTEN and self.members <= _FEW_MEMBERS):
            return not served and sightings >= max(_OFTEN, self.sightings // _RECENT) and (
                self.spent <= _SHARE_BESIDE_BUCKETS * self.work)
        if served:
            return len(self.compiled) < _FREE_MEMBERS or (
                len(self.compiled) < _MOST_MEMBERS and self.spent <= _SHARE_BESIDE_BUCKETS * self.work)
        return len(self.compiled) < _FREE_MEMBERS or self.spent <= _SHARE * self.work

    def affords(self, compiling: int) -> bool:
        """Whether one more bucket is within the budget. What a bucket gains is less sure than for exact sizes."""
        return self.spent_on_buckets + compiling <= _SHARE_FOR_BUCKETS * self.work

    def buckets_for(self, member: Member, learns: bool) -> tuple[Buckets, list[Any]] | None:
        """The buckets of a pattern that the member follows, and the values of its variables.

        If the family `learns`, it makes a new pattern where it has none, or none that pads all that it could.
        """
        found = next(((item, values) for item in self._buckets
                      if (values := item.pattern.values_of(member)) is not None), None)
        if not learns or found and not self._settles(found[0].pattern, member):
            return found
        others = [*self._samples, self._largest[1]] if self._largest[1] else list(self._samples)
        self._samples.append(member.kernels)
        if self._patterns >= _FREE_PATTERNS + self.sightings // _SIGHTINGS_FOR_PATTERN:
            return found
        pattern = Pattern(member, others)
        values = pattern.values_of(member)
        if values is None or len(pattern.samples) < 2:
            return found
        self._patterns += 1
        self._buckets = [Buckets(pattern, member, self.backend), *self._buckets[:_KEPT_PATTERNS - 1]]
        _note_change(pattern)
        return self._buckets[0], values

    def _settles(self, pattern: Pattern, member: Member) -> bool:
        """Whether the kernels whose forms differed in a pattern's samples have the same forms as last time."""
        kernels = pattern.by_role(member) if pattern.unlike else []
        outlines = [outline_of(kernels[role]) for role in pattern.unlike]
        previous, self._forms = self._forms, [item and item.form for item in outlines]
        if any(self._forms) and previous != self._forms:
            self._samples.append(member.kernels)
        return any(self._forms) and previous == self._forms and member.kernels not in self._samples


def _note_change(pattern: Pattern) -> None:
    """Report the first tensor whose shape differs between the samples, at a call whose line is known."""
    for column in sorted(zip(*pattern.samples), key=lambda column: not column[0].line):
        for name, specs in (("argument {} of", zip(*(kernel.inputs for kernel in column))),
                            ("result {} of", zip(*(kernel.outputs for kernel in column)))):
            for place, seen in enumerate(specs):
                if len(set(seen)) > 1:
                    report.note_change(f"{name.format(place + 1)} {column[0].name}", column[0].line,
                                       [spec.shape for spec in dict.fromkeys(seen)])
                    return


_families: collections.OrderedDict[int, Family] = collections.OrderedDict()


def kind_of(kernel: Kernel) -> int:
    """Equal for kernels that may differ only in sizes. Ops treat the sizes 0 and 1 apart."""
    found = kernel.derivatives.get("kind")
    if found is None:
        found = kernel.derivatives["kind"] = hash((kernel.name, *[
            (spec.dtype, *[size if size < 2 else 2 for size in spec.shape])
            for spec in (*kernel.inputs, *kernel.outputs)]))
    return found


def family_of(member: Member, backend: Backend) -> Family:
    """The family of a graph."""
    kinds = {kernel: kind_of(kernel) for kernel in dict.fromkeys(member.kernels)}
    key = hash((*map(kinds.__getitem__, member.kernels), member.reads, member.guards, backend))
    family = _families[key] = _families.get(key) or Family(backend)
    _families.move_to_end(key)
    if len(_families) > _KEPT_FAMILIES:
        _families.popitem(last=False)
    return family
