"""A storage as plain bytes: reading them, making one from them, resizing, and memory between processes."""

from __future__ import annotations

import mmap
import os
import tempfile
import weakref
from typing import Any

import numpy as np

from torchshim._engine.ir.values import CPU, META, Borrowed, Value, spec_of
from torchshim._engine.runtime import transfers
from torchshim._tensor import dtypes, host_arrays
from torchshim._tensor.layouts import Layout, contiguous_layout, layout_of
from torchshim._tensor.storage import Storage, filled, writing
from torchshim._tensor.tensor import Tensor


def flat_layout(count: int, dtype: dtypes.dtype, device: str) -> Layout:
    """The layout of `count` elements in a row."""
    return contiguous_layout(spec_of((count,), dtype._numpy, device))


def raw_bytes(storage: Storage) -> np.ndarray:
    """The contents in the order of memory, as uint8. Read them at once, and do not write to them."""
    with writing:
        if storage.host is not None:
            return storage.host[:storage.layout.spec.nbytes]
        array, layout = transfers.to_host(storage.value, "a storage was read"), storage.layout
    if not layout.contiguous:
        array = array.transpose(host_arrays.memory_order(layout))
    with host_arrays.allocating(layout.spec.nbytes):
        return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def from_bytes(data: np.ndarray, device: str = CPU) -> Storage:
    """A storage that takes over a uint8 array: nobody may write to the array afterwards."""
    layout = flat_layout(data.size, dtypes.uint8, CPU)
    return moved(Storage(Value(layout.spec, data), layout), device)


def zeroed(nbytes: int, device: str) -> Storage:
    """A storage of zeros."""
    layout = flat_layout(nbytes, dtypes.uint8, device)
    return Storage(filled(layout.spec, 0), layout)


def copied(storage: Storage, device: str | None = None) -> Storage:
    """Another storage with the same contents, by default on the same device."""
    layout = storage.layout
    value = storage.read(layout, 0, True)
    value = value.copy() if isinstance(value, Borrowed) else value
    if device not in (None, layout.spec.device):
        value = transfers.transfer(value, device)  # type: ignore[arg-type]
        layout = layout_of(value.spec, layout.strides)
    return Storage(value, layout)


def moved(storage: Storage, device: str) -> Storage:
    """The storage itself if it is on the device, else a copy that is."""
    return storage if storage.layout.spec.device == device else copied(storage, device)


def fit(storage: Storage, layout: Layout, offset: int) -> None:
    """Hold a storage of bare bytes in the form that suits a tensor on it, so that reading that tensor costs nothing."""
    spec = storage.layout.spec
    if storage.layout.dtype is not dtypes.uint8 or len(spec.shape) != 1 or spec.nbytes % layout.dtype.itemsize:
        return
    if offset or not layout.dense or layout.spec.nbytes != spec.nbytes:
        layout = flat_layout(spec.nbytes // layout.dtype.itemsize, layout.dtype, spec.device)
    layout = layout.plain
    with writing:
        if storage.host is not None:
            storage.layout = layout
        elif storage.value.data.__class__ is np.ndarray:
            storage.replace(Value(layout.spec, host_arrays.strided(raw_bytes(storage), layout, 0)), layout)
        elif layout.dtype is not dtypes.bool_:  # which would lose every byte above 1
            storage.replace(storage.read(layout, 0, True), layout)


def resizable(storage: Storage) -> bool:
    """Whether the memory is the storage's own, and no NumPy array looks at it."""
    with writing:
        return (not storage.is_shared() or storage.home is not None
                or storage.pinned and host_arrays.owns_memory(storage.host.base))


def resize(storage: Storage, nbytes: int) -> None:
    """Change the size. The leading bytes stay, and new ones are zero."""
    spec = storage.layout.spec
    if nbytes == spec.nbytes:
        return
    if not resizable(storage):
        raise RuntimeError("this storage cannot be resized, since its memory is shared with an array, a buffer, "
                           "a file or another process. Resize a clone().")
    with writing:
        if not nbytes or not spec.nbytes or spec.device == META:
            fresh = zeroed(nbytes, spec.device)
        else:
            with host_arrays.allocating(nbytes):
                data = np.zeros(nbytes, np.uint8)
            data[:spec.nbytes] = raw_bytes(storage)[:nbytes]
            fresh = from_bytes(data, spec.device)
        storage.replace(fresh.value, fresh.layout)
        storage.home = None


def place(tensor: Tensor, storage: Storage, layout: Layout, offset: int) -> Tensor:
    """Make a tensor a view of a storage, which grows if it is too small."""
    needed = layout.span and (offset + layout.span) * layout.dtype.itemsize
    if needed > storage.layout.spec.nbytes:
        resize(storage, needed)
    fit(storage, layout, offset)
    tensor._storage, tensor._layout, tensor._offset = storage, layout, offset
    if tensor._leaf is not None:
        tensor._leaf.layouts = (layout,)
    return tensor


class SharedMap(mmap.mmap):
    """A mapping of a file that other processes can map too."""

    descriptor: int
    filename: str | None = None


def over_descriptor(descriptor: int, nbytes: int, filename: str | None = None) -> Storage:
    """A storage whose writes go to an open file. It takes over the descriptor."""
    mapping = SharedMap(descriptor, nbytes)
    mapping.descriptor, mapping.filename = descriptor, filename
    weakref.finalize(mapping, os.close, descriptor)
    return Storage.over(np.ndarray((nbytes,), np.uint8, mapping), flat_layout(nbytes, dtypes.uint8, CPU))


def shared_map(storage: Storage) -> SharedMap | None:
    """The mapping behind a storage that is shared between processes."""
    owner: Any = None if storage.host is None else storage.host.base
    return owner if isinstance(owner, SharedMap) else None


def share_between_processes(storage: Storage) -> None:
    """Move a CPU storage to memory that child processes share."""
    spec = storage.layout.spec
    if spec.device != CPU or not spec.nbytes or shared_map(storage) is not None:
        return
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("torchshim")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, spec.nbytes)
    host = over_descriptor(descriptor, spec.nbytes).host
    with writing:
        host[:] = raw_bytes(storage)
        storage.move_to(host)
        storage.home = None
