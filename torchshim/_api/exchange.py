"""Sharing memory with other libraries: JAX, DLPack and Python's buffer protocol."""

from __future__ import annotations

import ctypes
import enum
import types
from typing import Any

import numpy as np

from torchshim import _engine
from torchshim._api.storage_objects import TypedStorage, UntypedStorage
from torchshim._catalog.records import constrained
from torchshim._engine import CPU, Value, spec_of
from torchshim._ops import conversion, creation
from torchshim._ops.arguments import expect_tensor
from torchshim._ops.shapes import views
from torchshim._tensor import devices, dtypes, memory
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.modes import mode
from torchshim._tensor.publish import TENSOR, TORCH, export, public
from torchshim._tensor.tensor import Tensor, alias, on_storage, value_of, wrap, wrap_host

_JAX = "It exchanges arrays with code written in JAX."


@public(TORCH, extension=_JAX)
def from_jax(array: Any) -> Tensor:
    """A tensor with the contents of a JAX array, which is not copied. Writes to the tensor leave the array as it is."""
    name = _engine.name_of(_engine.device_holding(array))
    spec = spec_of(array.shape, dtypes.from_numpy(array.dtype)._numpy, name)
    return wrap(Value(spec, np.asarray(array) if name == CPU else _engine.accelerator(name).from_jax(array)))


@public(TORCH, extension=_JAX)
def to_jax(input: Tensor) -> Any:
    """A tensor's present contents as a JAX array. The result of a compiled graph is not copied."""
    if expect_tensor("to_jax", input).is_meta:
        raise NotImplementedError("a meta tensor has a shape but no values to give to JAX. Make it on a real device.")
    if mode.grad and edge_of(input):
        raise RuntimeError("to_jax() got a tensor that requires grad, but no gradient can come back from a JAX array. "
                           "Pass tensor.detach(), or call JAX from the two passes of an autograd.Function.")
    return _engine.to_jax(value_of(input), "to_jax()")


class DLDeviceType(enum.IntEnum):
    """The kinds of device in DLPack."""

    kDLCPU = 1
    kDLCUDA = 2
    kDLCUDAHost = 3
    kDLOpenCL = 4
    kDLVulkan = 7
    kDLMetal = 8
    kDLVPI = 9
    kDLROCM = 10


class _Header(ctypes.Structure):
    """The start of DLPack's DLTensor."""

    _fields_ = [("data", ctypes.c_void_p), ("device_type", ctypes.c_int32), ("device_id", ctypes.c_int32),
                ("ndim", ctypes.c_int32), ("code", ctypes.c_uint8)]


class _Managed(ctypes.Structure):
    """DLPack's DLManagedTensor."""

    _fields_ = [("tensor", ctypes.c_uint8 * 48), ("context", ctypes.c_void_p), ("deleter", ctypes.c_void_p)]


_UNSIGNED = 1
# DLPack's codes for the dtypes that NumPy lacks. They cross NumPy as unsigned integers, with the code swapped.
_CODES = dict(zip((dtypes.bfloat16, *dtypes.FLOAT8), (4, 10, 11, 12, 13, 14)))
_HEADER_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi))
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi))
_OLD_NAME = b"dltensor"
_HOSTS = (DLDeviceType.kDLCPU, DLDeviceType.kDLCUDAHost)
_allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("PyMem_RawMalloc", ctypes.pythonapi))


def _is_capsule(item: Any) -> bool:
    return type(item).__name__ == "PyCapsule"


def _header(capsule: Any) -> _Header:
    name = _capsule_name(capsule) if _is_capsule(capsule) else None
    if name not in _HEADER_OFFSETS:
        raise RuntimeError("from_dlpack received an invalid capsule. It takes an object with __dlpack__, or a DLPack "
                           "capsule, which can be used only once.")
    return _Header.from_address(_capsule_pointer(capsule, name) + _HEADER_OFFSETS[name])


@public(TENSOR, name="__dlpack_device__")
def _dlpack_device(self: Tensor) -> tuple[DLDeviceType, int]:
    """The device, as DLPack names it. A virtual accelerator is the CPU."""
    name = self._layout.spec.device
    if self.is_meta:
        raise ValueError("a tensor on the meta device has no memory to share through DLPack")
    if _engine.on_host(name):
        return DLDeviceType.kDLCPU, 0
    kind, index = to_jax(alias(self)).__dlpack_device__()
    return DLDeviceType(int(kind)), index


@public(TENSOR, name="__dlpack__")
def _dlpack(self: Tensor, *, stream: Any = -1, max_version: Any = None, dl_device: Any = None,
            copy: bool | None = None) -> Any:
    """A DLPack capsule on the tensor's memory."""
    if edge_of(self):
        raise BufferError("DLPack cannot carry the history of a tensor that requires grad. Call detach() first.")
    if self._layout.sign:
        raise BufferError(f"DLPack cannot describe a {self._layout.sign} view; clone() it first")
    if _dlpack_device(self)[0] != DLDeviceType.kDLCPU:
        return to_jax(self).__dlpack__(stream=None if stream == -1 else stream, max_version=max_version,
                                       dl_device=dl_device, copy=copy)
    array = self._storage.exposed(self._layout, self._offset)
    if self.dtype in _CODES:
        array = array.view(f"u{array.itemsize}")
    capsule = array.__dlpack__(max_version=max_version, dl_device=dl_device, copy=copy)
    if self.dtype in _CODES:
        _header(capsule).code = _CODES[self.dtype]
    return capsule


@public(TORCH)
def to_dlpack(tensor: Tensor) -> Any:
    """A DLPack capsule on a tensor's memory."""
    return _dlpack(alias(expect_tensor("to_dlpack", tensor)))


def _unversioned(capsule: Any) -> Any:
    """A capsule of the older kind, the only one that JAX takes. It owns nothing: the given one must outlive its use."""
    managed = _Managed.from_address(_allocate(ctypes.sizeof(_Managed)))
    ctypes.memmove(managed.tensor, ctypes.addressof(_header(capsule)), ctypes.sizeof(managed.tensor))
    managed.context, managed.deleter = None, ctypes.cast(ctypes.pythonapi.PyMem_RawFree, ctypes.c_void_p)
    return _new_capsule(ctypes.addressof(managed), _OLD_NAME, None)


def _from_capsule(capsule: Any) -> Tensor:
    header, versioned = _header(capsule), _capsule_name(capsule) != _OLD_NAME
    place = header.device_type, header.device_id
    given = _unversioned(capsule) if versioned and place[0] not in _HOSTS else capsule
    holder = types.SimpleNamespace(__dlpack__=lambda **_: given, __dlpack_device__=lambda: place)
    if place[0] not in _HOSTS:
        return from_jax(_engine.copy_of_dlpack(holder))
    dtype = next((item for item, code in _CODES.items() if code == header.code), None)
    if dtype is not None:
        header.code = _UNSIGNED
    array = np.from_dlpack(holder)
    if not versioned:  # NumPy takes the older capsules, which have no flags, to be read-only
        interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
        array = np.asarray(types.SimpleNamespace(owner=array, __array_interface__=interface))
    return conversion.from_numpy(array if dtype is None else array.view(dtype._numpy))


@constrained(differences="Memory is shared on the CPU. On an accelerator it is copied on the way in, and on the way "
             "out it is a snapshot that must not be written to. Writes never reach a JAX array.")
def from_dlpack(ext_tensor: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of an object with `__dlpack__`, or of a DLPack capsule."""
    if isinstance(ext_tensor, Tensor):
        if edge_of(ext_tensor):
            raise BufferError("DLPack cannot carry the history of a tensor that requires grad. Call detach() first.")
        shared = alias(ext_tensor)
    elif _engine.is_jax_array(ext_tensor):
        shared = from_jax(ext_tensor)
    elif hasattr(ext_tensor, "__dlpack_device__") and ext_tensor.__dlpack_device__()[0] not in _HOSTS:
        shared = from_jax(_engine.copy_of_dlpack(ext_tensor))  # JAX tells the producer which stream will read
    elif hasattr(ext_tensor, "__dlpack__"):
        try:
            capsule = ext_tensor.__dlpack__(max_version=(1, 0))
        except TypeError:  # a producer from before DLPack 1.0
            capsule = ext_tensor.__dlpack__()
        shared = _from_capsule(capsule)
    else:
        shared = _from_capsule(ext_tensor)
    return _converted(shared, None, device, copy)


export(TORCH, "from_dlpack", from_dlpack)  # not `public`: another library's `__torch_function__` must not take it over


def _converted(shared: Tensor, dtype: Any, device: Any, copy: bool | None) -> Tensor:
    result = conversion.to(shared, device=device, dtype=dtype)
    if result is not shared and copy is False:
        raise ValueError(f"can't alias a {shared.dtype} tensor on {shared.device} as {result.dtype} on "
                         f"{result.device}; leave out copy=False")
    return views.clone(shared) if copy and result is shared else result


@public(TORCH)
def frombuffer(buffer: Any, *, dtype: dtypes.dtype, count: int = -1, offset: int = 0,
               requires_grad: bool = False) -> Tensor:
    """A vector on the memory of a Python buffer: `count` elements, or all, after `offset` bytes."""
    try:
        view = memoryview(buffer)
    except TypeError:
        raise ValueError(f"{type(buffer).__name__} does not implement Python's buffer protocol") from None
    kind, left = dtypes.as_dtype(dtype), view.nbytes - offset
    if not count or offset < 0 or left <= 0 or (left % kind.itemsize if count < 0 else count * kind.itemsize > left):
        raise ValueError(f"cannot take {'whole' if count < 0 else count} elements of {kind.itemsize} bytes from a "
                         f"buffer of {view.nbytes} bytes at offset {offset}; at least one is needed")
    array = np.frombuffer(view, kind._numpy, max(count, -1), offset)
    # Bytes never change, so they can serve as a value; writes to the tensor then leave them as they are.
    result = wrap_host(array) if isinstance(buffer, bytes) else conversion.from_numpy(array)
    return creation.finish(result, requires_grad)


def _shared_with(obj: Any, dtype: Any) -> Tensor | None:
    """A tensor on the memory of `obj`, if it has any."""
    if isinstance(obj, Tensor):
        return obj
    if isinstance(obj, (TypedStorage, UntypedStorage)):
        kind = obj._dtype if isinstance(obj, TypedStorage) else dtypes.as_dtype(dtype)
        return on_storage(obj._storage, memory.flat_layout(obj.nbytes() // kind.itemsize, kind, str(obj.device)))
    if isinstance(obj, np.ndarray):
        return conversion.from_numpy(obj)
    if _engine.is_jax_array(obj) or _is_capsule(obj):
        return from_dlpack(obj)
    try:
        memoryview(obj)
    except TypeError:
        return None
    return None if isinstance(obj, np.generic) else frombuffer(obj, dtype=dtypes.as_dtype(dtype))


@public(TORCH)
def asarray(obj: Any, *, dtype: Any = None, device: Any = None, copy: bool | None = None,
            requires_grad: bool | None = None) -> Tensor:
    """A tensor, array, capsule, buffer, number or sequence as a tensor. `copy` forces or forbids a copy."""
    shared = _shared_with(obj, dtype)
    if shared is not None:
        result = _converted(shared, dtype, devices.resolve(device) if mode.default_devices else device, copy)
    elif copy is False:
        raise ValueError(f"can't alias a {type(obj).__name__}, which has no memory to share; leave out copy=False")
    else:
        result = creation.tensor(obj, dtype=dtype, device=device)
    if requires_grad is not None and (requires_grad or result.is_leaf):
        result.requires_grad_(requires_grad)
    return result
