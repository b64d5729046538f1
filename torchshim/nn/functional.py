"""The operations behind the layers. Each is defined in `torchshim._ops`."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from torchshim._namespace import populate as _populate
from torchshim.overrides import (  # pylint: disable=unused-import
    handle_torch_function, has_torch_function, has_torch_function_unary, has_torch_function_variadic)

if _TYPE_CHECKING:
    from torchshim._stubs.functional import *  # pylint: disable=wildcard-import,unused-wildcard-import

_populate(globals())
