"""PyTorch's Python API on JAX. `import torchshim as torch`, or start a script with `torchshim run`."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from torchshim._ranks.cores import let_blas_rest as _let_blas_rest
from torchshim._ranks.environment import adopt as _adopt
from torchshim._tracebacks import install as _shorten_tracebacks

_shorten_tracebacks()
_adopt()  # before NumPy loads, since BLAS counts its cores then
_let_blas_rest()

from torchshim._namespace import populate_root as _populate_root  # pylint: disable=wrong-import-position
from torchshim.torch_version import TorchVersion as _TorchVersion  # pylint: disable=wrong-import-position

if _TYPE_CHECKING:
    from torchshim._stubs.root import *

__version__: _TorchVersion = _TorchVersion("2.13.0+torchshim")

_populate_root(globals())
