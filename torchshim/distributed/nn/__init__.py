"""Collectives that autograd can differentiate."""

from torchshim._namespace import populate as _populate
from torchshim.distributed.nn import functional
from torchshim.distributed.nn.functional import *

__all__ = list(functional.__all__)

_populate(globals())
