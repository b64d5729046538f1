"""Running each step of a save or a load so that all ranks learn of a failure, and none waits for one that gave up."""

from __future__ import annotations

import pickle
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.membership import own_group
from torchshim.distributed._c10d.objects import gather_all
from torchshim.distributed._c10d.world import is_initialized
from torchshim.distributed.checkpoint.api import CheckpointException

Result = TypeVar("Result")


def _portable(error: Exception) -> Exception:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:  # pylint: disable=broad-exception-caught
        return RuntimeError(f"{type(error).__name__}: {error}")


def group_for(process_group: Any, no_dist: bool) -> ProcessGroup | None:
    """The group of a call; None if this process works alone."""
    return None if no_dist or not is_initialized() else own_group(process_group)


class Team:
    """The ranks of a group, or this process alone. `task` says what they do, in errors."""

    def __init__(self, group: ProcessGroup | None, task: str) -> None:
        self.group, self.task = group, task
        self.rank, self.size = (group.rank(), group.size()) if group else (0, 1)

    def each(self, step: Callable[[], Result]) -> list[Result]:
        """Every rank's result of a step. If any rank fails, all raise."""
        cause = None
        try:
            outcome: tuple[Any, Any] = step(), None
        except Exception as error:  # pylint: disable=broad-exception-caught
            frames: list[Any] = list(map(tuple, traceback.extract_tb(error.__traceback__)))
            cause, outcome = error, (None, (_portable(error), traceback.StackSummary.from_list(frames)))
        outcomes = gather_all(self.group, self.task, outcome) if self.group and self.size > 1 else [outcome]
        if failures := {rank: failure for rank, (_, failure) in enumerate(outcomes) if failure}:
            raise CheckpointException(f"{self.task} failed", failures) from cause
        return [result for result, _ in outcomes]

    def privately(self, step: Callable[[], Result]) -> Result:
        """As `each`, where the result stays on its rank."""
        results: list[Result] = []
        self.each(lambda: results.append(step()))
        return results[0]

    def first(self, step: Callable[[], Result], rank: int = 0) -> Result:
        """The result of a step that only one rank runs."""
        return self.each(lambda: step() if self.rank == rank else None)[rank]  # type: ignore[return-value]
