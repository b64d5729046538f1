"""Noticing a loop that reads a value after every few small calls, as an agent does that steps an environment.

Its graphs are too small ever to be compiled, and recording them doubles their cost. So its calls run at once, until the
work between two reads grows beyond what a launch costs. So does the backward pass through them: recording a tiny kernel
and handing its saved inputs to a launch costs more than running it.
"""

from __future__ import annotations

from torchshim._engine.ir import costs

_STREAK = 8  # tiny graphs in a row. Logging a few numbers must not change the structure of the step that follows.


class TinyLoop:
    """One thread's count of tiny graphs, and its `allowance`: what calls may still cost and run at once."""

    __slots__ = ("streak", "allowance", "renewed")

    def __init__(self) -> None:
        self.streak = self.allowance = 0
        self.renewed = False  # whether each call gets the whole allowance

    def admits(self, cost: int) -> bool:
        """While there is an allowance: whether a call fits in it. One that does not ends the loop."""
        if cost < self.allowance:
            if not self.renewed:
                self.allowance -= cost
            return True
        self.streak = self.allowance = 0
        return False

    def note_read(self, tiny: bool) -> None:
        """A value was read, and the work for it was or was not tiny."""
        self.streak = self.streak + 1 if tiny else 0
        self.allowance = costs.LAUNCH + 1 if self.streak >= _STREAK else 0

    def begin_backward(self, under_way: bool) -> None:
        """After the pause for a backward pass: have each tiny kernel of it run at once, if the loop was `under_way`."""
        if under_way:
            self.allowance, self.renewed = costs.LAUNCH + 1, True

    def end_backward(self) -> None:
        """Undo `begin_backward`."""
        if self.renewed:
            self.pause()

    def pause(self) -> None:
        """Record what follows, a backward pass or an update. A loop that was under way goes on at its next read."""
        self.renewed = False
        self.streak, self.allowance = self.streak if self.streak >= _STREAK else 0, 0
