"""Helpers for tests."""

from torchshim._namespace import populate as _populate
from torchshim.testing._comparison import assert_allclose, assert_close
from torchshim.testing._creation import make_tensor
from torchshim.testing._file_check import FileCheck

__all__ = ["FileCheck", "assert_allclose", "assert_close", "make_tensor"]
_populate(globals())
