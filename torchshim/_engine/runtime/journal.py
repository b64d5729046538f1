"""Launches on an accelerator whose checks the host has not heard of yet.

Waiting for a check would leave the device idle while the next graph is recorded. So results are handed out at once, and
every launch from the first unheard check on is kept here. Once a check has failed on the device, no program changes
its donated inputs. When the host hears of it, all of them run again kernel by kernel, as if none had been launched.
"""

from __future__ import annotations

import collections
import copy
import itertools
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.values import Value, spec_of
from torchshim._engine.runtime import recovery
from torchshim._engine.runtime.signals import Uninterrupted


class _Entry(NamedTuple):
    graph: Graph
    values: list[weakref.ref[Value]]
    results: dict[int, Any]
    donated: Mapping[int, int]
    alarm: Value  # whether a check of this launch, or of one before it, has failed

    def run(self) -> recovery.Run:
        """The launch, for running it again."""
        slots = {id(array): slot for slot, array in self.results.items()}
        alive = {slots[id(value.data)]: value for held in self.values if (value := held()) and id(value.data) in slots}
        return recovery.Run(self.graph, alive, self.results, self.donated, self.alarm)


class Journal:
    """The provisional launches of one device, oldest first. Its methods need the engine's lock."""

    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.entries: list[_Entry] = []
        self.pending: weakref.WeakSet[Graph] = weakref.WeakSet()  # of all threads, since they may read those results

    def add(self, graph: Graph, alive: dict[int, Value], results: dict[int, Any], donated: Mapping[int, int],
            alarm: Any) -> None:
        """Keep a launch, before its graph is released."""
        self.entries.append(_Entry(copy.copy(graph), list(map(weakref.ref, alive.values())), results, donated,
                                   Value(spec_of((), np.dtype(bool), graph.device), alarm)))

    def references(self) -> Mapping[int, int]:
        """How often each array is held here, by its id."""
        if not self.entries:
            return {}
        return collections.Counter(id(array) for entry in self.entries
                                   for array in itertools.chain(entry.graph.arrays, entry.results.values()))

    def vouch_for(self, value: Value) -> None:
        """Make sure that a concrete value is right. If a check has failed, raise its error."""
        for place, entry in enumerate(self.entries):
            if value is entry.alarm or any(value.data is array for array in entry.results.values()):
                self.confirm(len(self.entries) - place - 1)
                return

    def confirm(self, unheard: int = 0, running: Graph | None = None) -> None:
        """Hear of the checks of all launches but so many of the latest, and raise the error of one that has failed.

        `running` is a graph that is about to run. After a failure it has, like every other that was pending.
        """
        while len(self.entries) > unheard or self.entries and not self.entries[0].graph.guards:
            oldest = self.entries[0]
            if oldest.graph.guards:
                if unheard and running is not None:
                    self.backend.wait(unheard)  # its launch would too
                if self.backend.download(oldest.alarm.data) and self.entries:
                    self._replay(running)
            # A signal handler may have read a value meanwhile.
            self.entries = [entry for entry in self.entries if entry is not oldest]

    def _replay(self, running: Graph | None) -> None:
        with Uninterrupted():
            pending = [graph for graph in self.pending if graph.nodes and (graph is running or not graph.busy)]
            for graph in pending:
                graph.seal()
            runs = [*(entry.run() for entry in self.entries), *(recovery.Run(item, item.alive()) for item in pending)]
            self.entries = []
            error = recovery.recover(runs)
        raise error or RuntimeError("a check of a value failed in a compiled graph, and passed when the graph ran "
                                    "again. That value lies within a rounding error of its limit.")


_journals: dict[Any, Journal] = {}


def journal_of(backend: Any) -> Journal:
    """The journal of a device. The host's stays empty."""
    return _journals.get(backend) or _journals.setdefault(backend, Journal(backend))


def confirm_all() -> None:
    """Hear of every check on every device."""
    for journal in list(_journals.values()):
        journal.confirm()


def alarms() -> list[Value]:
    """For each device with unheard checks, whether one of them has failed."""
    return [journal.entries[-1].alarm for journal in _journals.values() if journal.entries]


def forget_all() -> None:
    """Called in a forked child, which leaves the parent's launches to the parent."""
    _journals.clear()
