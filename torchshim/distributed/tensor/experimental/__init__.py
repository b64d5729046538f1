"""Mixing plain tensors with DTensors."""

from __future__ import annotations

import contextlib

from torchshim._namespace import populate as _populate
from torchshim.distributed.tensor._calls import replicating
from torchshim.distributed.tensor.experimental._func_map import local_map

__all__ = ["implicit_replication", "local_map"]


def implicit_replication() -> contextlib.AbstractContextManager[None]:
    """Within the block, a plain tensor that meets a DTensor counts as replicated. It must be the same on every rank."""
    return replicating("*")


_populate(globals())
