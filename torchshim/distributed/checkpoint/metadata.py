"""The records in a checkpoint's `.metadata`. Their names and fields are the file format, and must never change."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Sequence
from typing import Any

import torchshim as torch
from torchshim._namespace import populate as _populate

__all__ = ["BytesStorageMetadata", "ChunkStorageMetadata", "Metadata", "MetadataIndex", "StorageMeta",
           "TensorProperties", "TensorStorageMetadata"]

_MEMORY_FORMATS = (torch.contiguous_format, torch.channels_last, torch.preserve_format)


class _MEM_FORMAT_ENCODING(enum.Enum):
    TORCH_CONTIGUOUS_FORMAT = 0
    TORCH_CHANNELS_LAST = 1
    TORCH_PRESERVE_FORMAT = 2

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self), (self.value,)


@dataclasses.dataclass
class ChunkStorageMetadata:
    """A box within a tensor: its first corner and its extent."""

    offsets: torch.Size
    sizes: torch.Size


@dataclasses.dataclass
class TensorProperties:
    """What a tensor has beside its shape and its elements."""

    dtype: torch.dtype = dataclasses.field(default_factory=torch.get_default_dtype)
    layout: torch.layout = torch.strided
    requires_grad: bool = False
    memory_format: torch.memory_format = torch.contiguous_format
    pin_memory: bool = False

    def __getstate__(self) -> tuple[Any, ...]:
        encoding = _MEM_FORMAT_ENCODING(_MEMORY_FORMATS.index(self.memory_format))
        return self.dtype, self.layout, self.requires_grad, encoding, self.pin_memory

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype, self.layout, self.requires_grad, encoding, self.pin_memory = state
        self.memory_format = _MEMORY_FORMATS[encoding.value]


@dataclasses.dataclass
class TensorStorageMetadata:
    """A saved tensor, and the boxes that it was saved in."""

    properties: TensorProperties
    size: torch.Size
    chunks: list[ChunkStorageMetadata]


@dataclasses.dataclass
class BytesStorageMetadata:
    """A saved object that is no tensor."""


@dataclasses.dataclass
class StorageMeta:
    """Where a checkpoint was written, and an id for that save."""

    checkpoint_id: Any = None
    save_id: str | None = None
    load_id: str | None = None
    modules: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Metadata:
    """The index of a checkpoint.

    state_dict_metadata: each entry by its dotted name.
    planner_data: for each name, the keys and list positions that lead to it in the nested state dict.
    storage_data: for each `MetadataIndex`, the file and the range of bytes in it.
    """

    state_dict_metadata: dict[str, TensorStorageMetadata | BytesStorageMetadata]
    planner_data: Any = None
    storage_data: Any = None
    storage_meta: StorageMeta | None = None
    version: str | None = None


@dataclasses.dataclass(frozen=True)
class MetadataIndex:
    """Names an object, or the box of a tensor that starts at `offset`. `index` is the box's place in its list."""

    fqn: str
    offset: Sequence[int] | None = None
    index: int | None = dataclasses.field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.offset is not None:
            object.__setattr__(self, "offset", torch.Size(self.offset))


_populate(globals())
