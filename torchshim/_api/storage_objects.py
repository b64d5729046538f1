"""The objects through which users see a storage: `UntypedStorage`, `TypedStorage` and `FloatStorage` with its kin."""

from __future__ import annotations

import mmap
import operator
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from torchshim._catalog.records import constrained
from torchshim._engine import CPU, META
from torchshim._ops import creation
from torchshim._ops.arguments import new_shape
from torchshim._tensor import devices, dtypes, host_arrays, memory, pointers
from torchshim._tensor.publish import TORCH, export, public
from torchshim._tensor.storage import Storage
from torchshim._tensor.tensor import Tensor, on_storage

# The first part of the names of the classes that stand for a dtype, as in FloatTensor and FloatStorage.
TYPE_NAMES = {dtypes.BY_NAME[name]: label for name, label in {
    "float32": "Float", "float64": "Double", "float16": "Half", "bfloat16": "BFloat16", "uint8": "Byte", "int8": "Char",
    "int16": "Short", "int32": "Int", "int64": "Long", "bool": "Bool", "complex64": "ComplexFloat",
    "complex128": "ComplexDouble"}.items()}
QUANTIZED_NAMES = dict(zip(dtypes.QUANTIZED, ("QInt8", "QUInt8", "QInt32", "QUInt4x2", "QUInt2x4")))

_wrappers: weakref.WeakValueDictionary[int, UntypedStorage] = weakref.WeakValueDictionary()


class _Elements:
    """A storage seen as a row of elements of one dtype."""

    _storage: Storage
    _dtype = dtypes.uint8
    is_sparse = False

    def _like(self, storage: Storage) -> Any:
        raise NotImplementedError

    def _tensor(self) -> Tensor:
        return on_storage(self._storage, memory.flat_layout(len(self), self._dtype, self._storage.layout.spec.device))

    def nbytes(self) -> int:
        """The size in bytes."""
        return self._storage.layout.spec.nbytes

    def element_size(self) -> int:
        """The size of one element in bytes."""
        return self._dtype.itemsize

    def size(self) -> int:
        """The number of elements."""
        return self.nbytes() // self._dtype.itemsize

    __len__ = size

    @property
    def device(self) -> devices.device:
        """Where the memory is."""
        return devices.named(self._storage.layout.spec.device)

    @property
    def is_cuda(self) -> bool:
        """Whether the memory is on an accelerator."""
        return self.device.type == "cuda"

    @property
    def filename(self) -> str | None:
        """The file that writes go to, for a storage from `from_file` with `shared=True`."""
        mapping = memory.shared_map(self._storage)
        return None if mapping is None else mapping.filename

    @property
    def _cdata(self) -> int:
        return id(self._storage)

    def data_ptr(self) -> int:
        """The address of the first byte; see `Tensor.data_ptr`."""
        return pointers.address(self._storage)

    def untyped(self) -> UntypedStorage:
        """The same memory as bytes."""
        return untyped(self._storage)

    def tolist(self) -> list[Any]:
        """The elements as Python numbers."""
        return memory.raw_bytes(self._storage)[:len(self) * self._dtype.itemsize].view(self._dtype._numpy).tolist()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __getitem__(self, index: Any) -> Any:
        return self._tensor()[operator.index(index)].item()

    def __setitem__(self, index: Any, value: Any) -> None:
        self._tensor()[index] = value

    def fill_(self, value: Any) -> Any:
        """Set every element."""
        creation.fill_(self._tensor(), value)
        return self

    def copy_(self, source: Any, non_blocking: bool | None = None) -> Any:
        """Take the bytes of another storage of the same size."""
        del non_blocking
        if source.nbytes() != self.nbytes():
            raise RuntimeError(f"size does not match: this storage has {self.nbytes()} bytes, the source "
                               f"{source.nbytes()}")
        self.untyped()._tensor().copy_(source.untyped()._tensor())
        return self

    def clone(self) -> Any:
        """A copy."""
        return self._like(memory.copied(self._storage))

    def to(self, *, device: Any, non_blocking: bool = False) -> Any:
        """The storage on a device; itself if it is there."""
        del non_blocking
        storage = memory.moved(self._storage, devices.resolve(device))
        return self if storage is self._storage else self._like(storage)

    def cpu(self) -> Any:
        """The storage on the CPU."""
        return self.to(device=CPU)

    def cuda(self, device: Any = None, non_blocking: bool = False) -> Any:
        """The storage on an accelerator, by default the current one."""
        return self.to(device="cuda" if device is None else device, non_blocking=non_blocking)

    def resizable(self) -> bool:
        """Whether `resize_` works."""
        return memory.resizable(self._storage)

    def resize_(self, size: int) -> Any:
        """Change the number of elements. Size 0 frees the memory of every tensor on this storage."""
        if size < 0:
            raise RuntimeError(f"a storage cannot have the negative size {size}")
        memory.resize(self._storage, operator.index(size) * self._dtype.itemsize)
        return self

    def share_memory_(self) -> Any:
        """Move to memory that child processes share."""
        memory.share_between_processes(self._storage)
        return self

    def _new_shared(self, size: int, *, device: Any = None) -> Any:
        """Another storage of so many elements that other processes can see, as collating functions ask for."""
        made = self._like(memory.zeroed(size * self._dtype.itemsize, devices.resolve(device, CPU)))
        return made.share_memory_()

    def is_shared(self) -> bool:
        """Whether other processes can see the memory. As in PyTorch, that is said of every accelerator's."""
        return self.is_cuda or memory.shared_map(self._storage) is not None

    def __copy__(self) -> Any:
        return self.clone()

    def __deepcopy__(self, memo: dict[Any, Any]) -> Any:
        return self._like(deep_copy(self._storage, memo))

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self.nbytes()

    def _show(self, label: str) -> str:
        rows = "...\n" if self.device.type == META else " " + "\n ".join(map(str, self.tolist())) + "\n"
        return f"{rows}[torch.storage.{label}device={self.device}) of size {len(self)}]"


@constrained(differences="The methods that convert to a dtype are absent: convert a tensor.")
class UntypedStorage(_Elements):
    """The bytes behind a tensor. Made from a size or from a sequence of bytes."""

    __module__ = "torchshim.storage"

    def __init__(self, *args: Any, device: Any = None) -> None:
        self._storage = creation.construct(args, dtypes.uint8, device or CPU)._storage
        _wrappers[id(self._storage)] = self

    def _like(self, storage: Storage) -> UntypedStorage:
        return untyped(storage)

    @staticmethod
    def from_file(filename: Any, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """The first `nbytes` of a file, mapped into memory. Writes reach the file only if `shared`."""
        try:
            descriptor = os.open(filename, os.O_RDWR | os.O_CREAT if shared else os.O_RDONLY, 0o666)
        except OSError as error:
            raise RuntimeError(f"unable to open file <{filename}>: {error.strerror}") from None
        try:
            available = os.fstat(descriptor).st_size
            if not nbytes:
                return UntypedStorage()
            if shared:
                os.ftruncate(descriptor, max(available, nbytes))
                return untyped(memory.over_descriptor(os.dup(descriptor), nbytes, os.fspath(filename)))
            if available < nbytes:
                raise RuntimeError(f"file <{filename}> has {available} bytes, fewer than the {nbytes} asked for")
            mapping = host_arrays.PrivateFile(descriptor, nbytes, access=mmap.ACCESS_COPY)
        finally:
            os.close(descriptor)
        return _over(mapping.part(np.frombuffer(mapping, np.uint8)))

    def new(self) -> UntypedStorage:
        """An empty storage on the same device."""
        return UntypedStorage(device=self.device)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return super().__getitem__(index)
        if index.step not in (None, 1):
            raise RuntimeError(f"a storage can only be sliced with a step of 1, not {index.step}")
        if self.device.type != CPU:
            raise NotImplementedError(f"torchshim can only slice a storage on the CPU, not on {self.device}")
        host = self._storage.share()[index]
        file = host_arrays.private_file(host)  # weights read this way are fit for compiling once the whole is dropped
        return _over(host if file is None else file.part(host))

    def __repr__(self) -> str:
        return self._show("UntypedStorage(")

    def __reduce__(self) -> tuple[Any, ...]:
        device = self._storage.layout.spec.device
        if device == META:
            return _zeroed, (self.nbytes(), device)
        data = memory.raw_bytes(self._storage)
        return _unpickled, (data if self._storage.host is None else data.copy(), device)


def untyped(storage: Storage) -> UntypedStorage:
    """The one object for a storage. Pickle tells by its identity that two tensors share memory."""
    wrapper = _wrappers.get(id(storage))
    if wrapper is None:
        wrapper = _wrappers[id(storage)] = object.__new__(UntypedStorage)
        wrapper._storage = storage
    return wrapper


def _over(host: np.ndarray) -> UntypedStorage:
    return untyped(Storage.over(host, memory.flat_layout(host.size, dtypes.uint8, CPU)))


def deep_copy(storage: Storage, memo: dict[Any, Any]) -> Storage:
    """The copy of a storage within one call of `copy.deepcopy`."""
    copies = memo.setdefault("torchshim storages", {})
    return copies.get(storage) or copies.setdefault(storage, memory.copied(storage))


def _unpickled(data: np.ndarray, device: str) -> UntypedStorage:
    return untyped(memory.from_bytes(data, devices.resolve(device)))


def _zeroed(nbytes: int, device: str) -> UntypedStorage:
    return untyped(memory.zeroed(nbytes, device))


class TypedStorage(_Elements):
    """The memory behind a tensor, as elements of one dtype."""

    __module__ = "torchshim.storage"

    def __init__(self, *args: Any, wrap_storage: UntypedStorage | None = None, dtype: Any = None, device: Any = None,
                 _internal: bool = False) -> None:
        self.dtype = dtypes.as_dtype(dtype)
        self._dtype = self.dtype._codes if self.dtype in QUANTIZED_NAMES else self.dtype  # type: ignore[attr-defined]
        source = creation.construct(args, self._dtype, device or CPU) if wrap_storage is None else wrap_storage
        self._storage = source._storage

    def _like(self, storage: Storage) -> TypedStorage:
        return typed(untyped(storage), self.dtype)

    _untyped_storage = property(_Elements.untyped)

    def __repr__(self) -> str:
        return self._show(f"TypedStorage(dtype={self.dtype}, ")

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return typed, (self.untyped(), self.dtype)


def typed(storage: UntypedStorage, dtype: dtypes.dtype) -> TypedStorage:
    """Bytes as elements of a dtype."""
    return TypedStorage(wrap_storage=storage, dtype=dtype)


class StorageType(type):
    """The type of `FloatStorage` and its kin, which make and recognise a `TypedStorage` of one dtype."""

    dtype: dtypes.dtype

    def __call__(cls, *args: Any, wrap_storage: UntypedStorage | None = None, dtype: Any = None,
                 device: Any = None) -> TypedStorage:
        if dtype is not None or device is not None:
            raise RuntimeError(f"{cls.__name__} has its own dtype and device; use TypedStorage to choose them")
        return TypedStorage(*args, wrap_storage=wrap_storage, dtype=cls.dtype)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, TypedStorage) and instance.dtype is cls.dtype and instance.device.type == CPU


STORAGE_TYPES = {dtype: StorageType(f"{label}Storage", (), {
    "dtype": dtype, "__module__": "torchshim", "__doc__": f"A `TypedStorage` of {dtype} on the CPU."})
                 for dtype, label in (TYPE_NAMES | QUANTIZED_NAMES).items()}

for _class in (UntypedStorage, TypedStorage, *STORAGE_TYPES.values()):
    export(TORCH, _class.__name__, _class)
export(TORCH, "Storage", STORAGE_TYPES[dtypes.float32])


@public(TORCH)
def from_file(filename: Any, shared: bool | None = None, size: int | None = 0, *, requires_grad: bool = False,
              **options: Any) -> Tensor:
    """A vector on the first `size` elements of a file, mapped into memory. Writes reach the file only if `shared`."""
    layout = creation.new_layout(new_shape((size or 0,)), **options)
    if layout.spec.device != CPU:
        raise RuntimeError(f"from_file maps a file into the CPU's memory, not that of {layout.spec.device}")
    storage = UntypedStorage.from_file(filename, bool(shared), layout.spec.nbytes)._storage
    memory.fit(storage, layout, 0)
    return creation.finish(on_storage(storage, layout), requires_grad)


@public(TORCH)
def is_storage(obj: Any, /) -> bool:
    """Whether `obj` is a storage."""
    return isinstance(obj, _Elements)
