"""Data loading and other tools around training."""

from torchshim._namespace import populate as _populate
from torchshim.utils._swapping import swap_tensors

__all__ = ["swap_tensors"]

_populate(globals())
