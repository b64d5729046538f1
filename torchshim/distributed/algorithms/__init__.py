"""Additions to data-parallel training: uneven inputs, and communication hooks."""

from torchshim._namespace import populate as _populate
from torchshim.distributed.algorithms.join import Join, Joinable, JoinHook

__all__ = ["Join", "JoinHook", "Joinable"]

_populate(globals())
