"""Helpers for tests."""

from torchshim._namespace import populate as _populate
from torchshim.testing._comparison import assert_allclose, assert_close
from torchshim.testing._creation import make_tensor

__all__ = ["assert_allclose", "assert_close", "make_tensor"]
_populate(globals())
