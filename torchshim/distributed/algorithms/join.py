"""Training on uneven inputs: a rank that has run out keeps answering the collectives of the others."""

from __future__ import annotations

import abc
from typing import Any

import torchshim as torch
from torchshim._namespace import populate as _populate
from torchshim.distributed._c10d.collectives import all_reduce
from torchshim.distributed._c10d.work import Work

__all__ = ["Join", "JoinHook", "Joinable"]


class JoinHook:
    """What a rank that has run out of inputs does in the place of a `Joinable`."""

    def main_hook(self) -> None:
        """Make the collective calls of one iteration. Called for as long as some rank has inputs."""

    def post_hook(self, is_last_joiner: bool) -> None:
        """Called once, when every rank has run out."""


class Joinable(abc.ABC):
    """Something with collectives in each iteration, which first calls `Join.notify_join_context(self)`."""

    _join_context: Join | None = None

    @abc.abstractmethod
    def join_hook(self, **kwargs: Any) -> JoinHook:
        """The hook that stands in for this object, given the keyword arguments of `Join`."""

    @property
    @abc.abstractmethod
    def join_device(self) -> Any:
        """The device for the context's own collectives."""

    @property
    @abc.abstractmethod
    def join_process_group(self) -> Any:
        """The group for the context's own collectives."""


class Join:
    """A context for a loop that some ranks leave earlier than others.

    With `throw_on_early_termination`, every rank raises as soon as one has run out. That is the only choice when the
    loop has collectives that no hook answers, such as those of `SyncBatchNorm`.
    """

    def __init__(self, joinables: list[Joinable], enable: bool = True, throw_on_early_termination: bool = False,
                 **kwargs: Any) -> None:
        if not joinables or any(item.join_process_group is not joinables[0].join_process_group for item in joinables):
            raise ValueError("Join needs at least one Joinable, and all must use the same process group")
        self._joinables, self._enable, self._throw = joinables, enable, throw_on_early_termination
        self._hooks = [item.join_hook(**kwargs) for item in joinables]

    def __enter__(self) -> None:
        for item in self._joinables:
            item._join_context = self if self._enable else None

    def __exit__(self, kind: Any, *_: Any) -> None:
        try:
            if self._enable and kind is None:
                self._stand_in()
        finally:
            for item in self._joinables:
                item._join_context = None

    def _stand_in(self) -> None:
        last = True
        while self._count(False).result()[0].item():
            last = False
            for hook in self._hooks:
                hook.main_hook()
        for hook in self._hooks:
            hook.post_hook(last)

    def _count(self, active: bool) -> Work:
        """Count the ranks that still have inputs."""
        group = self._joinables[0].join_process_group
        work = all_reduce(torch.tensor([float(active)], dtype=torch.float32, device=self._joinables[0].join_device),
                          group=group, async_op=True)
        assert work is not None
        if self._throw and 0 < (count := int(work.result()[0])) < group.size():
            raise RuntimeError(f"{group.size() - count} of the {group.size()} ranks exhausted their inputs before the "
                               "others, and throw_on_early_termination is set")
        return work

    @staticmethod
    def notify_join_context(joinable: Joinable) -> Work | None:
        """Say that this rank still has inputs. For a context's first joinable, returns the count of such ranks."""
        context = joinable._join_context
        return context._count(True) if context is not None and joinable is context._joinables[0] else None


_populate(globals())
