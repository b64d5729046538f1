"""The capacities to which a pattern's changing lengths are padded, and when one more set of them pays."""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torchshim._engine.backends.base import Backend
from torchshim._engine.runtime.patterns import Capacities, Member, Pattern

Lengths = tuple[int, ...]

_TOLERATED = 0.125  # the part of a graph's work that may go to padding before a tighter bucket is thought of
_CLOSE = 8  # lengths that differ by no more share a capacity: a cache before and after a token, or shifted labels
_KEPT_LENGTHS = 8
_NEAR_BEST = 0.8
_MOST_BUCKETS, _MOST_WISHES = 12, 64
# How many times as much use a bucket is expected to get as it would have had so far.
_REPEATS_OF_LARGEST, _REPEATS = 8, 3


def _grids() -> list[Callable[[int], int]]:
    """Ways to round a length up, from the coarsest to four steps in an octave."""

    def rounded(length: int, steps: int, times: int) -> int:
        unit = max(1, (1 << (length - 1).bit_length()) // (2 * steps))
        return -(-length // unit) * unit * times

    return [lambda length, steps=steps, times=times: rounded(length, steps, times)  # type: ignore[misc]
            for steps, times in ((1, 4), (1, 2), (1, 1), (2, 1), (4, 1))]


_GRIDS = _grids()


class _Relation(NamedTuple):
    """A length has been `factor` times the product of `others`. With one other, it has been that plus a constant."""

    factor: int
    others: tuple[int, ...]


def _relation(column: Sequence[int], earlier: Sequence[Sequence[int]], free: Sequence[int]) -> _Relation | None:
    for pair in itertools.combinations_with_replacement(range(len(earlier)), 2):
        factor = column[0] // (earlier[pair[0]][0] * earlier[pair[1]][0])
        if all(length == factor * one * two for length, one, two in zip(column, *map(earlier.__getitem__, pair))):
            return _Relation(factor, pair)
    for index in free:
        rise, run = max(column) - min(column), max(earlier[index]) - min(earlier[index])
        if rise >= run > 0 and len({length - rise // run * one for length, one in zip(column, earlier[index])}) == 1:
            return _Relation(rise // run, (index,))
    return None


class _Wish:
    """The members for which some capacities would have been the best: their number, and their work without padding."""

    def __init__(self, padded_cost: float) -> None:
        self.padded_cost = padded_cost
        self.count = self.cost = 0
        self.lengths: Lengths = ()  # the largest


def _holds(capacities: Capacities, lengths: Sequence[int]) -> bool:
    return all(map(operator.le, lengths, capacities))


class Buckets:
    """`built` has the estimated work of each set of capacities for which programs have been started."""

    def __init__(self, pattern: Pattern, member: Member, backend: Backend) -> None:
        self.pattern, self.backend = pattern, backend
        self._share = pattern.compiled_share(member, backend.compiled_cost)
        self.built: dict[Capacities, float] = {}
        self.compiling = 0  # the estimated time for one bucket, once that is known
        self._seen = list(dict.fromkeys(pattern.seen))[:_KEPT_LENGTHS]
        self._relations: list[_Relation | None] = []
        self._wishes: collections.OrderedDict[Capacities, _Wish] = collections.OrderedDict()

    def holding(self, lengths: Lengths) -> list[Capacities]:
        """The buckets that are large enough, cheapest first."""
        return sorted((item for item in self.built if _holds(item, lengths)), key=self.built.__getitem__)

    def pays(self, capacities: Capacities, cost: int) -> bool:
        """Whether a member whose padded nodes have this `cost` runs faster in a bucket than on the cold path."""
        return self.backend.cold_compiles or self.built[capacities] * self._share < cost

    def _relate(self, lengths: Lengths) -> None:
        if lengths not in self._seen and len(self._seen) < _KEPT_LENGTHS:
            self._seen.append(lengths)
            self._relations = []
        columns = list(zip(*self._seen)) if not self._relations else []
        for index, column in enumerate(columns):
            free = [place for place, item in enumerate(self._relations) if item is None]
            self._relations.append(_relation(column, columns[:index], free))

    def _rounded(self, lengths: Lengths, grid: Callable[[int], int]) -> Capacities:
        """Related lengths get related capacities, so that they all leave a bucket at once."""
        needed, close = list(lengths), set()
        for index, relation in enumerate(self._relations):
            if relation and len(relation.others) == 1:
                own, (other,) = -(-lengths[index] // relation.factor), relation.others
                if abs(own - lengths[other]) <= _CLOSE:
                    needed[other] = max(needed[other], own)
                    close.add(index)
        found: list[int] = []
        for index, (length, relation) in enumerate(zip(needed, self._relations)):
            if relation is None:
                found.append(grid(length))
                continue
            factor, (other, *more) = relation
            product = factor * found[other] * (found[more[0]] if more else 1)
            found.append(max(length, product if more or index in close else product + length - factor * lengths[other]))
        return tuple(found)

    def _ideal(self, member: Member, own: Lengths, lengths: Lengths, cost: int) -> tuple[Capacities, float]:
        """The coarsest capacities for `lengths` that add little work, and that work, for a member of `own` lengths."""
        least = self.pattern.waste(member, own, lengths)
        for grid in _GRIDS:
            capacities = self._rounded(lengths, grid)
            waste = self.pattern.waste(member, own, capacities)
            if waste - least <= _TOLERATED * (cost + least) + self.backend.free_padding:
                break
        return capacities, cost + waste

    def wanted(self, member: Member, lengths: Lengths, cost: int) -> tuple[Capacities, float, float] | None:
        """Count a member. If a new bucket would serve it better, give its capacities, work and expected gain."""
        holding, backend = self.holding(lengths), self.backend
        if holding and (len(self.built) >= _MOST_BUCKETS or
                        self.built[holding[0]] <= (1 + _TOLERATED) * cost + backend.free_padding):
            return None
        self._relate(lengths)
        if backend.cold_compiles and not holding:  # it must not come to that again within the range that has been seen
            largest = tuple(map(max, lengths, *self._seen, *self.pattern.seen))
            return *self._ideal(member, lengths, lengths if self.built else largest, cost), float("inf")
        capacities, padded_cost = self._ideal(member, lengths, lengths, cost)
        if capacities in self.built:
            return None
        wish = self._wishes.setdefault(capacities, _Wish(padded_cost))
        self._wishes.move_to_end(capacities)
        wish.count, wish.cost = wish.count + 1, wish.cost + cost
        wish.lengths = tuple(map(max, lengths, wish.lengths or lengths))
        if len(self._wishes) > _MOST_WISHES:
            self._wishes.popitem(last=False)
        return capacities, wish.padded_cost, self._gain(capacities) * (_REPEATS if holding else _REPEATS_OF_LARGEST)

    def _gain(self, capacities: Capacities) -> float:
        """What a bucket that has been wished for would have saved so far."""
        padded = self._wishes[capacities].padded_cost * self._share
        return sum(max(0.0, self._time(item) - item.count * padded)
                   for item in self._wishes.values() if _holds(capacities, item.lengths))

    def is_among_best(self, capacities: Capacities) -> bool:
        """Whether no other bucket would have saved much more. The budget may not allow a second one for long."""
        return self._gain(capacities) >= _NEAR_BEST * max(map(self._gain, self._wishes))

    def _time(self, wish: _Wish) -> float:
        """What the members of a wish take with the buckets as they are."""
        return min([wish.cost, *(wish.count * self.built[item] * self._share
                                 for item in self.holding(wish.lengths)[:1])])
