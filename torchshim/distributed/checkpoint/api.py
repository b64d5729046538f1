"""The error of a save or a load."""

from __future__ import annotations

import traceback

from torchshim.distributed._errors import name_ranks

__all__ = ["CheckpointException"]


class CheckpointException(BaseException):
    """Raised on every rank when a save or a load fails on any. As in PyTorch, `except Exception` does not catch it."""

    def __init__(self, msg: str, failures: dict[int, tuple[BaseException, traceback.StackSummary]]) -> None:
        super().__init__(msg, failures)

    @property
    def failures(self) -> dict[int, tuple[BaseException, traceback.StackSummary]]:
        """For each rank that failed, its error and where that arose."""
        return self.args[1]

    def __str__(self) -> str:
        causes: dict[str, list[int]] = {}
        for rank, (error, _) in self.failures.items():
            causes.setdefault(f"{type(error).__name__}: {error}", []).append(rank)
        return "\n".join([self.args[0], *(f"  {name_ranks(ranks)}: {cause}" for cause, ranks in causes.items())])
