"""Data loading and other tools around training."""

from torchshim._namespace import populate

populate(globals())
