"""The messages between the ranks of a pipeline during one step.

A message describes its own tensors, so a stage needs no shapes in advance. The thread that reads the job's control
connection starts to receive them as soon as the description arrives: a send never waits for the receiver's program, and
a rank that has given up on a step leaves nobody blocked.
"""

from __future__ import annotations

import contextlib
import math
import threading
import time
import weakref
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from torchshim import _engine
from torchshim._tensor import dtypes
from torchshim._tensor.tensor import Tensor, wrap_host
from torchshim.distributed._c10d import buffers
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.work import Work
from torchshim.distributed._c10d.world import World, world
from torchshim.distributed._errors import DistBackendError, DistError
from torchshim.distributed._transport.base import BYTE

_TAG = -(1 << 40)  # beyond the tags that PyTorch allows a program
_END = "the end of the step"
_FAREWELL_SECONDS = 2.0


class _Inbox:
    """What has come for this rank within a group, by step, sender and subject."""

    def __init__(self, group: ProcessGroup) -> None:
        self.group, self.matcher, self.topic = group, world().matcher, f"pipeline {group._key}"
        self.changed = threading.Condition()
        self.letters: dict[tuple[int, int, str], tuple[Any, list[Any], list[Work]]] = {}
        self.failures: dict[int, str] = {}
        group._job.subscribe(self.topic, self._on_letter)

    def _on_letter(self, sender: int, content: list[Any]) -> None:
        step, subject, note, forms = content
        sizes = [math.prod(shape) * dtypes.BY_NAME[name].itemsize for name, shape in filter(None, forms)]
        transfers = [self.matcher.receive(wrap_host(np.empty(size, BYTE)), self.group, sender, _TAG) for size in sizes]
        with self.changed:
            self.letters[step, sender, subject] = note, forms, transfers
            if subject == _END and note:
                self.failures.setdefault(step, note)
            self.changed.notify_all()


_inboxes: weakref.WeakKeyDictionary[World, dict[ProcessGroup, _Inbox]] = weakref.WeakKeyDictionary()


def _inbox_of(group: ProcessGroup) -> _Inbox:
    known = _inboxes.setdefault(world(), {})
    return known.get(group) or known.setdefault(group, _Inbox(group))


class Link:
    """One step's connection to the other ranks of a group, which go by their numbers in the job.

    Every rank describes the step as `what`, and does it within `with`. An error on one rank then raises on all.
    """

    def __init__(self, group: ProcessGroup, what: str) -> None:
        self._group, self._job, self._inbox = group, group._job, _inbox_of(group)
        self._others = [rank for rank in group._ranks if rank != self._job.rank]
        self._sends: list[Work] = []
        self._kept: dict[str, tuple[Any, list[Tensor | None]]] = {}  # from one of this rank's stages to another
        group._compute(what, lambda transport: None)
        self._step = group._count

    def send(self, rank: int, subject: str, tensors: Sequence[Tensor | None], note: Any = None) -> None:
        """Start to send tensors, and a note that JSON can hold. A subject is used once for each receiver."""
        if rank == self._job.rank:
            self._kept[subject] = note, [item if item is None else item.detach().clone() for item in tensors]
            return
        arrays = [buffers.read(item).view(BYTE) for item in tensors if item is not None]  # which may raise
        forms = [None if item is None else (item.dtype._name, list(item.shape)) for item in tensors]
        self._sends = [work for work in self._sends if not work.is_completed() or not work.is_success()]
        self._job.post([rank], self._inbox.topic, [self._step, subject, note, forms])
        self._sends += [self._inbox.matcher.send(wrap_host(array), self._group, rank, _TAG) for array in arrays]

    def receive(self, rank: int, subject: str, device: str) -> tuple[Any, list[Tensor | None]]:
        """The note and the tensors that a rank has sent on a subject. Raises if the step has failed anywhere."""
        if rank == self._job.rank:
            note, kept = self._kept.pop(subject)
            return note, [item if item is None else item.to(device) for item in kept]
        _engine.flush("a wait for another pipeline stage")
        note, forms, transfers = self._take(rank, subject)
        arrays = (buffers.read(work.result()[0]) for work in transfers)
        return note, [form and wrap_host(next(arrays).view(dtypes.BY_NAME[form[0]]._numpy).reshape(form[1]), device)
                      for form in forms]

    def _take(self, rank: int, subject: str) -> tuple[Any, list[Any], list[Work]]:
        inbox, start = self._inbox, time.monotonic()
        with inbox.changed:
            while self._step not in inbox.failures:
                if (self._step, rank, subject) in inbox.letters:
                    return inbox.letters.pop((self._step, rank, subject))
                if (self._step, rank, _END) in inbox.letters:
                    raise DistBackendError(f"rank {self._job.rank} waits for {subject}, but rank {rank} has finished "
                                           "the step without sending that")
                self._job.check_waiting([rank], f"a pipeline, for {subject}", start, self._group._seconds)
                inbox.changed.wait(0.1)
            raise DistError(inbox.failures[self._step])

    def _post_end(self, failure: str | None) -> None:
        if self._others:
            self._job.post(self._others, self._inbox.topic, [self._step, _END, failure, []])

    def _finish(self) -> None:
        try:
            _engine.flush("the end of a pipeline's step")
        except BaseException as error:
            self._give_up(error)
            raise
        self._post_end(None)
        for rank in self._others:
            self._take(rank, _END)
        for work in self._sends:
            work.wait()

    def _give_up(self, error: BaseException) -> None:
        cause = f"the pipeline's step failed on rank {self._job.rank}: {type(error).__name__}: {error}"
        inbox = self._inbox
        with contextlib.suppress(DistError):
            self._post_end(inbox.failures.get(self._step, cause))
            # A moment for the transfers under way. Longer could be for ever: a stage may be waiting in another group.
            with inbox.changed:
                inbox.changed.wait_for(lambda: all((self._step, rank, _END) in inbox.letters for rank in self._others),
                                       _FAREWELL_SECONDS)
            for work in self._sends:
                work.wait(timedelta(seconds=_FAREWELL_SECONDS))

    def __enter__(self) -> Link:
        return self

    def __exit__(self, _: Any, error: BaseException | None, traceback: Any) -> None:
        try:
            if error is None:
                self._finish()
            else:
                self._give_up(error)
        finally:
            with self._inbox.changed:
                self._inbox.letters = {key: item for key, item in self._inbox.letters.items() if key[0] > self._step}
                self._inbox.failures.pop(self._step, None)
