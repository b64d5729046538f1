"""What varies between graphs that differ only in their sizes, and the padded nodes that serve them all."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torchshim._engine.ir import costs
from torchshim._engine.ir.graph import Graph, Node
from torchshim._engine.ir.kernels import Kernel
from torchshim._engine.ir.values import Shape
from torchshim._engine.transforms.padding.kernels import Given, as_scalar, padded_kernel
from torchshim._engine.transforms.padding.outlines import LENGTH, Form, Outline, outline_of

Kernels = tuple[Kernel, ...]
Capacities = tuple[int, ...]


class Member(NamedTuple):
    """A graph's structure, taken apart. A guard is the slot that it protects, and its place among the checks there."""

    kernels: Kernels
    reads: tuple[tuple[int, ...], ...]
    firsts: tuple[int, ...]
    guards: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, graph: Graph) -> Member:
        """The member that a graph is."""
        kernels, reads, firsts = (tuple(map(operator.itemgetter(part), graph.nodes)) for part in range(3))
        return cls(kernels, reads, firsts, tuple(
            (slot, kernels[firsts.index(slot)].checks.index(check)) for slot, check, _ in graph.guards))


class Padding(NamedTuple):
    """A member's nodes at some capacities, as `Schedule` takes them."""

    nodes: list[Node]
    varying: dict[int, Shape]
    exact: set[int]


class _Varying(NamedTuple):
    """A role whose kernels have one form. `sources` has the place of each of their numbers in the pattern's pool."""

    form: Form
    sources: tuple[int, ...]
    numbers: Any  # from the pool to those numbers
    arrays: set[tuple[int, ...]]  # for each of its arrays, the variables that are lengths of axes


def _form_of(kernel: Kernel) -> Form | None:
    outline = outline_of(kernel)
    return outline and outline.form


def _unlike(kernels: Kernels, other: Kernels) -> set[Kernel]:
    return {one for one, two in dict.fromkeys(zip(kernels, other))
            if one is not two and (_form_of(one) is None or _form_of(one) is not _form_of(two))}


class Pattern:
    """Nodes that had the same kernel in each of some samples share a *role*, and numbers that were equal a *variable*.

    The samples only suggest this. `values_of` tests every number of a member before it is served.
    """

    def __init__(self, member: Member, others: Sequence[Kernels]) -> None:
        unlike = {other: _unlike(member.kernels, other) for other in others if other != member.kernels}
        fewest = min(unlike.values(), key=lambda found: sum(kernel.cost for kernel in found), default=set())
        self.samples = [member.kernels, *(other for other, found in unlike.items() if found <= fewest)]
        self.wiring = member[1:]
        roles: dict[Kernels, int] = {}
        self.roles = tuple(roles.setdefault(column, len(roles)) for column in zip(*self.samples))
        self._places = [self.roles.index(role) for role in range(len(roles))]
        self._counts = [self.roles.count(role) for role in range(len(roles))]
        self.stable: dict[int, Kernel] = {}
        self.unlike: list[int] = []  # the roles whose kernels differ in form
        outlines: dict[int, list[Any]] = {}
        for role, column in enumerate(roles):
            if column[0] in fewest and len(set(map(_form_of, column))) + (_form_of(column[0]) is None) > 1:
                self.unlike.append(role)
            elif len(set(column)) == 1 or len(set(map(outline_of, column))) == 1:
                self.stable[role] = column[0]
            else:
                outlines[role] = list(map(outline_of, column))
        self.exact = set(self.unlike)  # with those that turn out to have no padded form
        self._find_variables(outlines)

    def _find_variables(self, outlines: dict[int, list[Outline]]) -> None:
        """The pool has the variables' values, with the lengths of axes first, and then the numbers that are fixed."""
        histories = {role: list(zip(*(item.numbers for item in column))) for role, column in outlines.items()}
        lengths = {history for role, column in outlines.items()
                   for history, hole in zip(histories[role], column[0].form.holes) if hole is LENGTH}
        found = {history: (role, place) for role, column in reversed(histories.items())  # where it comes first
                 for place, history in enumerate(column)}
        order = sorted(found,
                       key=lambda item: (2, 0) if len(set(item)) == 1 else (0, item) if item in lengths else (1, 0))
        pool = {history: place for place, history in enumerate(order)}
        variables = [history for history in order if len(set(history)) > 1]
        self.lengths = sum(history in lengths for history in variables)
        self.seen = list(zip(*variables[:self.lengths]))  # the samples' lengths
        self._where = [found[history] for history in variables]
        self._dtypes = [as_scalar(history[0]).dtype for history in variables]
        self._fixed = [history[0] for history in order[len(variables):]]
        self.varying: dict[int, _Varying] = {}
        for role, column in outlines.items():
            sources = tuple(map(pool.__getitem__, histories[role]))
            arrays = {tuple(source for source in sources[start:end] if source < self.lengths)
                      for start, end in column[0].form.shapes}
            self.varying[role] = _Varying(column[0].form, sources, operator.itemgetter(*sources, 0), arrays)

    def by_role(self, member: Member) -> list[Kernel]:
        """A member's kernel for each role."""
        return list(map(member.kernels.__getitem__, self._places))

    def values_of(self, member: Member) -> list[Any] | None:
        """The values of the variables, if the member follows the pattern."""
        if member[1:] != self.wiring:
            return None
        kernels = self.by_role(member)
        if tuple(map(kernels.__getitem__, self.roles)) != member.kernels or any(
                kernels[role] is not kernel and (outline_of(kernel) is None or
                                                 outline_of(kernels[role]) != outline_of(kernel))
                for role, kernel in self.stable.items()):
            return None
        numbers = {}
        for role, varying in self.varying.items():
            outline = outline_of(kernels[role])
            if outline is None or outline.form is not varying.form:
                return None
            numbers[role] = outline.numbers
        values = [numbers[role][place] for role, place in self._where]
        pool = values + self._fixed
        if any(varying.numbers(pool)[:-1] != numbers[role] for role, varying in self.varying.items()):
            return None
        scalars = list(map(as_scalar, values))
        fits = [item.dtype for item in scalars] == self._dtypes and all(0 < item < 1 << 30
                                                                        for item in values[:self.lengths])
        return scalars if fits else None

    def early_value(self, variable: int, nodes: Sequence[Node]) -> Any:
        """What a variable will be if a graph that begins so follows the pattern; None if that does not show yet."""
        role, place = self._where[variable]
        outline = outline_of(nodes[self._places[role]][0]) if self._places[role] < len(nodes) else None
        return outline and as_scalar(outline.numbers[place])

    def exact_cost(self, member: Member) -> int:
        """The estimated time to interpret the nodes that are not padded."""
        return sum(member.kernels[self._places[role]].cost * self._counts[role] for role in self.exact)

    def compiled_share(self, member: Member, compiled_cost: Callable[[Kernel], float]) -> float:
        """The part of a member's estimated time that is left once it is compiled."""
        return sum(compiled_cost(kernel) * count for kernel, count in zip(self.by_role(member), self._counts)) / sum(
            kernel.cost for kernel in member.kernels)

    def waste(self, member: Member, lengths: Sequence[int], capacities: Capacities) -> float:
        """The estimated work on padding, in the time that it would take to interpret."""
        growth, total = list(map(operator.truediv, capacities, lengths)), 0.0
        for role, varying in self.varying.items():
            if role not in self.exact:
                kernel = member.kernels[self._places[role]]
                work = max(kernel.cost - costs.interpreting(kernel.primitives, 0), kernel.outputs[0].size // 4)
                total += work * self._counts[role] * (max(
                    math.prod(map(growth.__getitem__, array)) for array in varying.arrays) - 1)
        return total

    def padding(self, member: Member, capacities: Capacities, inputs: int) -> Padding:
        """The nodes for a bucket. The variables are further inputs of the graph, after so many `inputs`."""
        kernels, further = self.by_role(member), {}
        for role, varying in self.varying.items():
            used = list(dict.fromkeys(source for source in varying.sources if source < len(self._where)))
            given = {source: Given(place, self._dtypes[source], capacities[source] if source < self.lengths else 0)
                     for place, source in enumerate(used)}
            padded = role not in self.exact and padded_kernel(varying.form, tuple(
                given.get(source) or self._fixed[source - len(self._where)] for source in varying.sources))
            if padded:
                kernels[role], further[role] = padded, tuple(~(inputs + source) for source in used)
            else:
                self.exact.add(role)
        found = Padding([], {}, {place for place, role in enumerate(self.roles) if role in self.exact})
        for role, reads, first in zip(self.roles, member.reads, member.firsts):
            kernel = self.stable.get(role, kernels[role])
            found.nodes.append((kernel, reads + further.get(role, ()), first))
            if role in further:
                varying = self.varying[role]
                arrays = zip((*reads, *range(first, first + len(kernel.outputs))),
                             (*kernel.inputs[:len(reads)], *kernel.outputs), varying.form.shapes)
                found.varying.update((slot, spec.shape) for slot, spec, (start, end) in arrays
                                     if min(varying.sources[start:end], default=self.lengths) < self.lengths)
        return found
