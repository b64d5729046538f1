"""The parts of printing that libraries reach for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from torchshim._api import printing
from torchshim._api.printing import set_printoptions
from torchshim._catalog.missing import module_getattr as _module_getattr

PRINT_OPTS = printing._options
_str = _str_intern = printing._repr
_tensor_str = printing.tensor_str


def get_printoptions() -> dict[str, Any]:
    """The settings, as keywords for `set_printoptions`."""
    return dict(vars(PRINT_OPTS))


@contextlib.contextmanager
def printoptions(**kwargs: Any) -> Iterator[None]:
    """A context with other settings."""
    previous = get_printoptions()
    set_printoptions(**kwargs)
    try:
        yield
    finally:
        vars(PRINT_OPTS).update(previous)


def _add_suffixes(tensor_str: str, suffixes: Iterable[str], indent: int, force_newline: bool) -> str:
    """The text with its remarks and its closing bracket."""
    return printing.with_remarks(tensor_str, suffixes, indent, force_newline) + ")"


__getattr__ = _module_getattr(__name__)
