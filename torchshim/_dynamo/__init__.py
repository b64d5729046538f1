"""The path of `torch.compile`'s wrapper. All other names here come from the table of `_inert`."""

from torchshim._dynamo.eval_frame import OptimizedModule
from torchshim._namespace import populate as _populate

__all__ = ["OptimizedModule"]
_populate(globals())
