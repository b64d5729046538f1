"""PyTorch's Python API on JAX. `import torchshim as torch`, or start a script with `torchshim run`."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from torchshim._namespace import populate_root as _populate_root

if _TYPE_CHECKING:
    from torchshim._stubs.root import *

__version__ = "2.13.0+torchshim"

_populate_root(globals())
