"""A look at the compiled programs."""

from torchshim._engine.runtime import policy


def latest_programs(graphs=1):
    """The programs of so many compiled graphs that ran last."""
    return [item for schedule in list(policy._schedules.values())[-graphs:] for item in schedule.wiring.programs]
