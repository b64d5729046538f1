"""A look at the compiled programs."""

from torchshim._engine.runtime import programs


def latest_programs(graphs=1):
    """The programs of so many compiled graphs that ran last."""
    return [item for schedule in list(programs.schedules.values())[-graphs:] for item in schedule.wiring.programs]
