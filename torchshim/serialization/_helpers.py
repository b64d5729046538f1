"""What readers of checkpoints in other libraries take from `torch.serialization`."""

from __future__ import annotations

import contextlib
import inspect
import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

from torchshim._api.storage_objects import STORAGE_TYPES
from torchshim._catalog.records import constrained


class StorageType:
    """The dtype of the class of storage that a pickle names, such as "FloatStorage"."""

    def __init__(self, name: str) -> None:
        self.dtype = {kind.__name__: dtype for dtype, kind in STORAGE_TYPES.items()}[name]

    def __str__(self) -> str:
        return f"StorageType(dtype={self.dtype})"


def normalize_storage_type(storage_type: Any) -> Any:
    """The CPU's class of storage for the same dtype."""
    return STORAGE_TYPES[storage_type.dtype]


@constrained(differences="PyTorch's own layers raise none, though their source here is another.")
class SourceChangeWarning(Warning):
    """A file in the older format holds a module whose class has been edited since."""


def with_source_checked(kind: Any, _path: Any, source: Any) -> Any:
    """A class that a file in the older format holds with its source."""
    if inspect.isclass(kind) and not kind.__module__.startswith("torchshim."):
        with contextlib.suppress(OSError, TypeError):  # it has no source file
            if inspect.getsource(kind) != source:
                warnings.warn(f"{kind.__module__}.{kind.__qualname__} was saved with other code than it has now, "
                              "and will run the present one", SourceChangeWarning)
    return kind


@contextlib.contextmanager
def mkdtemp() -> Iterator[str]:
    """A new folder, which is removed with its contents after the block."""
    with tempfile.TemporaryDirectory() as path:
        yield path


def check_module_version_greater_or_equal(module: Any, req_version_tuple: tuple[Any, ...],
                                          error_if_malformed: bool = True) -> bool:
    """Whether `module.__version__` is at least the given one. One that cannot be read raises, or warns and passes."""
    try:
        parts = module.__version__.split(".")
        return tuple(type(item)(parts[place]) for place, item in enumerate(req_version_tuple)) >= req_version_tuple
    except (AttributeError, IndexError, ValueError) as error:
        message = f"the version of {module.__name__} cannot be compared with {req_version_tuple}"
        if error_if_malformed:
            raise RuntimeError(message) from error
        warnings.warn(f"{message}, and is taken to be new enough", stacklevel=2)
        return True
