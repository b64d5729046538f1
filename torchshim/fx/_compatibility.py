"""The mark that PyTorch puts on its stable interfaces, and that libraries repeat on theirs."""

from collections.abc import Callable
from typing import Any


def compatibility(is_backward_compatible: bool) -> Callable[[Any], Any]:
    """A decorator that returns what it is given."""
    del is_backward_compatible
    return lambda target: target
