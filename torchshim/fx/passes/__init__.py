"""Analyses and transformations of traced modules."""

from torchshim._namespace import populate as _populate

_populate(globals())
