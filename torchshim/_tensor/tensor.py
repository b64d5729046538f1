"""The Tensor class. Its operations are attached from where each is defined, by `publish`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from torchshim._engine.ir.values import CPU, META, Borrowed, Value, from_host
from torchshim._engine.runtime import transfers
from torchshim._tensor import devices, dtypes, layouts
from torchshim._tensor.layouts import Layout, Size, contiguous_layout
from torchshim._tensor.modes import Duals
from torchshim._tensor.nodes import Edge
from torchshim._tensor.storage import Storage

if TYPE_CHECKING:
    from torchshim._stubs.methods import TensorBase
else:
    class TensorBase:
        """Holds the explanations for members that are missing."""

        __slots__ = ()

_new = object.__new__
READ = "a value was read"


class Tensor(TensorBase):
    """A strided view of a storage, with a place on the tape."""

    __module__ = "torchshim"
    __slots__ = ("_storage", "_layout", "_offset", "_edge", "_view", "_leaf", "_grad", "_counter", "__dict__",
                 "__weakref__")
    __array_priority__ = 1000  # NumPy's operators give way to ours

    _storage: Storage
    _layout: Layout
    _offset: int
    _edge: Edge | None  # where its gradient goes; read it through `aliasing.edge_of`, since a view's can be stale
    _view: Any  # an `aliasing.View`, if the tensor is a view for the purposes of autograd
    _leaf: Any  # the node that accumulates into `_grad`
    _grad: Tensor | None
    _counter: list[int] | None  # the version, for a tensor that came from `.data` and so has its own

    def __hash__(self) -> int:
        return id(self)

    def __len__(self) -> int:
        shape = self._layout.shape
        if not shape:
            raise TypeError("a tensor without dimensions has no len(). Use numel().")
        return shape[0]

    @property
    def shape(self) -> Size:
        """The size of each dimension."""
        return self._layout.size

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self._layout.shape)

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return self._layout.dtype

    @property
    def device(self) -> devices.device:
        """Where the elements live."""
        return devices.named(self._layout.spec.device)

    @property
    def layout(self) -> layouts.layout:
        """`torch.strided`, or one of the sparse layouts."""
        return self._storage.form

    @property
    def is_cpu(self) -> bool:
        """Whether the tensor is on the CPU."""
        return self._layout.spec.device == CPU

    @property
    def is_cuda(self) -> bool:
        """Whether the tensor is on an accelerator."""
        return self._layout.spec.device.startswith("cuda")

    @property
    def is_meta(self) -> bool:
        """Whether the tensor has a shape and no data."""
        return self._layout.spec.device == META

    @property
    def _version(self) -> int:
        return self._storage.version if self._counter is None else self._counter[0]

    def size(self, dim: int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        if dim is None:
            return self._layout.size
        shape = self._layout.shape
        return shape[dim if dim.__class__ is int and -len(shape) <= dim < len(shape) else self._own_dim(dim)]

    def stride(self, dim: int | None = None) -> Any:
        """The distance in elements between neighbours, in every dimension or in one."""
        return self._layout.strides if dim is None else self._layout.strides[self._own_dim(dim)]

    def _own_dim(self, dim: int) -> int:
        if not self._layout.shape:
            raise IndexError(f"this tensor has no dimensions, so dim {dim} has no size. Use numel().")
        return wrap_dim(dim, len(self._layout.shape))

    def storage_offset(self) -> int:
        """The position of the first element in the storage."""
        return self._offset

    def dim(self) -> int:
        """The number of dimensions."""
        return len(self._layout.shape)

    ndimension = dim

    def numel(self) -> int:
        """The number of elements."""
        return self._layout.spec.size

    nelement = numel


def wrap_dim(dim: Any, rank: int) -> int:
    """A possibly negative dimension as an index. A 0-d tensor takes 0 and -1."""
    if dim.__class__ is not int:
        if isinstance(dim, bool) or not hasattr(dim, "__index__"):
            raise TypeError(f"a dimension must be an integer, not {type(dim).__name__}")
        dim = int(dim)
    count = rank or 1
    if not -count <= dim < count:
        raise IndexError(f"dim {dim} is out of range: this call takes dims from {-count} to {count - 1}")
    return dim % count


def on_storage(storage: Storage, layout: Layout, offset: int = 0, cls: type[Any] = Tensor) -> Tensor:
    """A tensor on a storage, with no history."""
    tensor = _new(cls)
    tensor._storage = storage
    tensor._layout = layout
    tensor._offset = offset
    tensor._edge = tensor._view = tensor._leaf = tensor._grad = tensor._counter = None
    return tensor


def wrap(value: Value, layout: Layout | None = None) -> Tensor:
    """A tensor on a new storage. `layout` must be dense and plain."""
    if layout is None:
        layout = contiguous_layout(value.spec)
    # Every result passes here, so `Storage.__init__` and `on_storage` are written out.
    tensor, storage = _new(Tensor), _new(Storage)
    storage.value, storage.pinned = value, False
    storage.version = storage.patches = 0
    storage.host = storage.home = storage.cell = None
    tensor._layout = storage.layout = storage.direct = layout
    tensor._storage, tensor._offset = storage, 0
    tensor._edge = tensor._view = tensor._leaf = tensor._grad = tensor._counter = None
    return tensor


def as_tensor(item: Any) -> Any:
    """A bare value as a tensor, and anything else as it is."""
    return wrap(item) if item.__class__ is Value else item


def wrap_host(array: Any, device: str = CPU) -> Tensor:
    """A tensor that takes over a NumPy array: nobody may write to the array afterwards."""
    value = from_host(array)
    return wrap(value if device == CPU else transfers.transfer(value, device))


def alias(tensor: Tensor, cls: type[Any] = Tensor) -> Tensor:
    """The same view of the same storage, with no history."""
    result = on_storage(tensor._storage, tensor._layout, tensor._offset, cls)
    result._counter = tensor._counter
    return result


def is_dual(tensor: Any) -> bool:
    """Whether a tensor carries a tangent."""
    return Duals.level is not None and Duals.level.holds(tensor)


def value_of(tensor: Tensor) -> Value:
    """The tensor's present contents, which later writes do not change."""
    if Duals.level:
        Duals.level.refuse("this operation", tensor)
    value = tensor._storage.read(tensor._layout, tensor._offset, True)
    return value.copy() if isinstance(value, Borrowed) else value


def host_array(tensor: Tensor, reason: str = READ) -> np.ndarray:
    """The tensor's contents on the host, computed if need be. Read them at once, and do not write to them."""
    return tensor._storage.host_view(tensor._layout, tensor._offset, reason)
