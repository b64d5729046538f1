"""Data loading and other tools around training."""

from torchshim._namespace import populate as _populate

_populate(globals())
