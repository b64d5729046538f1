"""Linear algebra on matrices and batches of them."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from torchshim._namespace import populate as _populate

if _TYPE_CHECKING:
    from torchshim._stubs.linalg import *

_populate(globals())
