"""Two small helpers of the profiler that libraries use on their own."""

from __future__ import annotations

from collections.abc import Hashable


class EnforceUnique:
    """Raises when it is shown a key for the second time."""

    def __init__(self) -> None:
        self.seen: set[tuple[Hashable, ...]] = set()

    def see(self, *key: Hashable) -> None:
        """Take note of a key."""
        if key in self.seen:
            raise RuntimeError(f"the key {key} came twice")
        self.seen.add(key)


class KinetoStepTracker:
    """One count of steps for several counters, such as a profiler and each optimizer: that of the furthest."""

    _current_step = 0
    _step_dict: dict[str, int] = {}

    @classmethod
    def init_step_count(cls, requester: str) -> None:
        """Start a counter at the current step."""
        cls._step_dict[requester] = cls._current_step

    @classmethod
    def erase_step_count(cls, requester: str) -> bool:
        """Drop a counter, and say whether there was one."""
        return cls._step_dict.pop(requester, None) is not None

    @classmethod
    def increment_step(cls, requester: str) -> int:
        """Advance a counter, and give the current step."""
        cls._step_dict[requester] = cls._step_dict.get(requester, cls._current_step) + 1
        cls._current_step = max(cls._current_step, cls._step_dict[requester])
        return cls._current_step

    @classmethod
    def current_step(cls) -> int:
        """The count of the furthest counter."""
        return cls._current_step
