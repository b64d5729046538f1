"""Files in the safetensors format, written one tensor at a time and read in place.

A file is the length of its header in 8 bytes, the header as JSON, and then the tensors' elements end to end.
"""

from __future__ import annotations

import dataclasses
import json
import math
import pathlib
from collections.abc import Callable, Iterable, Mapping
from typing import IO, Any

import numpy as np

import torchshim as torch
from torchshim._tensor.tensor import Tensor, host_array
from torchshim.distributed.checkpoint import _boxes
from torchshim.distributed.checkpoint._boxes import Box
from torchshim.distributed.checkpoint.metadata import Metadata, MetadataIndex, TensorProperties, TensorStorageMetadata
from torchshim.serialization._containers import damaged

_DTYPES = {"BOOL": torch.bool, "U8": torch.uint8, "I8": torch.int8, "U16": torch.uint16, "I16": torch.int16,
           "U32": torch.uint32, "I32": torch.int32, "U64": torch.uint64, "I64": torch.int64,
           "F8_E4M3": torch.float8_e4m3fn, "F8_E5M2": torch.float8_e5m2, "BF16": torch.bfloat16, "F16": torch.float16,
           "F32": torch.float32, "F64": torch.float64, "C64": torch.complex64}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_NOTES, _CORNERS, _CORNER = "__metadata__", "DCP_SHARDING_INFO", "saved_offsets"


@dataclasses.dataclass(frozen=True)
class Place:
    """Where a box of a tensor lies."""

    path: pathlib.Path
    start: int
    dtype: torch.dtype
    box: Box

    def array(self) -> np.ndarray:
        """The elements, which are read from the file as they are used."""
        if not math.prod(self.box.sizes):
            return np.empty(self.box.sizes, self.dtype._numpy)
        return np.memmap(self.path, self.dtype._numpy, "r", self.start, math.prod(self.box.sizes)).reshape(
            self.box.sizes)


def write(file: IO[bytes], layout: Mapping[str, tuple[torch.dtype, Box]], contents: Callable[[str], Any]) -> None:
    """Write a box of each of some tensors. `contents` gives one of them, as a tensor or an array."""
    corners = {name: {_CORNER: list(box.offsets)} for name, (_, box) in layout.items()}
    header: dict[str, Any] = {_NOTES: {"format": "pt", "DCP_VERSION": "1.0", _CORNERS: json.dumps(corners)}}
    names, end = sorted(layout, key=lambda name: -layout[name][0].itemsize), 0  # so that every tensor is aligned
    for name in names:
        dtype, box = layout[name]
        if dtype not in _CODES:
            raise ValueError(f"safetensors has no type for {name!r}, which is of {dtype}")
        start, end = end, end + math.prod(box.sizes) * dtype.itemsize
        header[name] = {"dtype": _CODES[dtype], "shape": list(box.sizes), "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for name in names:
        array = host_array(item, "a checkpoint") if isinstance(item := contents(name), Tensor) else item
        if (array.dtype, array.shape) != (layout[name][0]._numpy, layout[name][1].sizes):
            raise ValueError(f"the planner gave {name!r} as {array.dtype}{list(array.shape)}, against its own plan")
        file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def places_in(path: pathlib.Path) -> dict[str, Place]:
    """The tensors of a file, if its header is sound."""
    size, found = path.stat().st_size, {}
    try:
        with open(path, "rb") as file:
            if (first := 8 + int.from_bytes(file.read(8), "little")) > size:
                raise ValueError("it is shorter than its header")
            header = json.loads(file.read(first - 8))
        corners = json.loads((header.pop(_NOTES, None) or {}).get(_CORNERS, "{}"))
        for name, entry in header.items():
            if entry["dtype"] not in _DTYPES:
                raise NotImplementedError(f"{name!r} in {path} is of the type {entry['dtype']}, which torchshim lacks")
            dtype, shape, (start, end) = _DTYPES[entry["dtype"]], entry["shape"], entry["data_offsets"]
            box = _boxes.box_of(corners.get(name, {}).get(_CORNER) or [0] * len(shape), shape)
            if (min([start, *shape, *box.offsets]) < 0 or len(box.offsets) != len(shape) or first + end > size
                    or end - start != math.prod(shape) * dtype.itemsize):
                raise ValueError(f"the bytes of {name!r} are missing, or do not fit its shape")
            found[name] = Place(path, first + start, dtype, box)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(f"{path} cannot be read ({type(error).__name__}: {error})") from None
    return found


def index_of(paths: Iterable[pathlib.Path]) -> Metadata:
    """The tensors that some files hold together."""
    entries: dict[str, Any] = {}
    places: dict[MetadataIndex, Place] = {}
    for path in paths:
        for name, place in places_in(path).items():
            box, ends = place.box, [start + size for start, size in zip(place.box.offsets, place.box.sizes)]
            entry = entries.setdefault(name, TensorStorageMetadata(TensorProperties(place.dtype), torch.Size(ends), []))
            if (entry.properties.dtype, len(entry.size)) != (place.dtype, len(ends)):
                raise damaged(f"{path} has {name!r} in another type or number of dimensions than the files beside it")
            entry.size = torch.Size(map(max, entry.size, ends))
            if math.prod(box.sizes):
                if (other := places.setdefault(MetadataIndex(name, box.offsets), place)) is not place:
                    raise ValueError(f"both {other.path} and {path} hold {name!r}. Keep one checkpoint in a folder.")
                entry.chunks.append(box)
    return Metadata(entries, storage_data=places)


def whole(metadata: Metadata, name: str) -> np.ndarray:
    """A tensor from all of its boxes."""
    entry: Any = metadata.state_dict_metadata[name]
    if not _boxes.tile(entry.chunks, everything := _boxes.whole(entry.size)):
        raise damaged(f"its parts of {name!r} do not make up the shape {list(entry.size)}")
    array = np.empty(entry.size, entry.properties.dtype._numpy)
    for box in entry.chunks:
        array[_boxes.within(box, everything)] = metadata.storage_data[MetadataIndex(name, box.offsets)].array()
    return array
