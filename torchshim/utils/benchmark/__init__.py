"""Timing statements, with the work that they leave pending, and comparing the times."""

from torchshim._namespace import populate as _populate
from torchshim.utils.benchmark._compare import Compare
from torchshim.utils.benchmark._measurement import Measurement, TaskSpec, select_unit, trim_sigfig
from torchshim.utils.benchmark._timer import Language, Timer, set_torch_threads, timer

__all__ = ["Compare", "Language", "Measurement", "TaskSpec", "Timer", "select_unit", "set_torch_threads", "timer",
           "trim_sigfig"]
_populate(globals())
