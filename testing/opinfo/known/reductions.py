"""Reductions, statistics and indexed updates."""

from testing.opinfo.known import Difference, Tolerance

ENTRIES = [
    Difference("as_strided_scatter", "PyTorch passes the gradient of `input` where it was overwritten, and nowhere else; "
               "torchshim gives the derivative.", parts="gradients"),
]
