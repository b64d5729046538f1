"""The operations behind the layers. Each is defined in `torchshim._ops`."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from torchshim._namespace import populate as _populate

if _TYPE_CHECKING:
    from torchshim._stubs.functional import *  # pylint: disable=wildcard-import,unused-wildcard-import

_populate(globals())
