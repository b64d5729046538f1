"""Mixing plain tensors with DTensors."""

from __future__ import annotations

import contextlib

from torchshim.distributed.tensor._calls import replicating

__all__ = ["implicit_replication"]


def implicit_replication() -> contextlib.AbstractContextManager[None]:
    """Within the block, a plain tensor that meets a DTensor counts as replicated. It must be the same on every rank."""
    return replicating("*")
