"""Hooks for `DistributedDataParallel.register_comm_hook`."""

from torchshim._namespace import populate as _populate

_populate(globals())
