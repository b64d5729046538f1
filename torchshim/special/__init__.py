"""Special functions of mathematics, element by element."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from torchshim._namespace import populate as _populate

if _TYPE_CHECKING:
    from torchshim._stubs.special import *

_populate(globals())
