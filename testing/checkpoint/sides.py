"""The checkpoint modules of torchshim and of PyTorch."""

import warnings

import torchshim
from testing.oracle import pytorch, submodule

BOTH_WAYS = [(torchshim, pytorch), (pytorch, torchshim)]


def way(side):
    """A test's id for a side."""
    return side.__name__


def dcp_of(torch, name=""):
    """`torch.distributed.checkpoint`, or a module in it."""
    return submodule(torch, f"distributed.checkpoint.{name}".rstrip("."))


def quietly(torch, name, *args, **kwargs):
    """Call a function of `torch.distributed.checkpoint`. PyTorch's warn when there is no process group."""
    with warnings.catch_warnings(action="ignore" if torch is pytorch else "error"):
        return getattr(dcp_of(torch), name)(*args, **kwargs)
