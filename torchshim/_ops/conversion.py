"""Moving a tensor's contents: to other dtypes and devices, to Python, and to and from NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from torchshim._engine.ir.values import CPU, spec_of
from torchshim._ops.shapes import views
from torchshim._tensor import devices, dtypes, layouts, primitives
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.layouts import contiguous_layout, layout_of
from torchshim._tensor.modes import mode
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.storage import Storage
from torchshim._tensor.strides import has_channels_last
from torchshim._tensor.tensor import READ, Tensor, host_array, on_storage

_BYTE = np.dtype(np.uint8)


def nearest_format(input: Tensor) -> layouts.memory_format:
    """The memory format that the strides resemble."""
    if not has_channels_last(input._layout):
        return layouts.contiguous_format
    return layouts.channels_last if input.ndim == 4 else layouts.channels_last_3d


def parse_to(*args: Any, **kwargs: Any) -> tuple[Any, dtypes.dtype | None, bool, Any]:
    """The device, dtype, `copy` flag and memory format in the arguments of `to`."""
    rest = list(args)
    if "tensor" in kwargs or "other" in kwargs:
        rest.insert(0, kwargs.pop("tensor") if "tensor" in kwargs else kwargs.pop("other"))
    if rest and isinstance(rest[0], Tensor):
        rest[:1] = rest[0].device, rest[0].dtype
    elif rest and isinstance(rest[0], (dtypes.dtype, type)):
        rest.insert(0, kwargs.pop("device", None))
    given = dict(zip(("device", "dtype", "non_blocking", "copy"), rest))
    if len(rest) > 4 or kwargs.keys() & given or kwargs.keys() - {"device", "dtype", "non_blocking", "copy",
                                                                  "memory_format"}:
        raise TypeError("to() takes a device, a dtype or a tensor, and then non_blocking, copy and memory_format, but "
                        f"got {args!r} and {kwargs!r}")
    given.update(kwargs)
    dtype = given.get("dtype")
    return given.get("device"), dtype and dtypes.as_dtype(dtype), given.get("copy", False), given.get("memory_format")


@public(TENSOR)
def to(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """The tensor with another device, dtype or memory format; itself if nothing changes and `copy` is not set."""
    if len(args) == 1 and not kwargs:
        if args[0].__class__ is dtypes.dtype:
            return primitives.cast(input, args[0])
        if args[0].__class__ in (str, devices.device):
            return primitives.move(input, devices.resolve(args[0]))
        if isinstance(args[0], Tensor):
            return primitives.move(primitives.cast(input, args[0].dtype), devices.resolve(args[0].device))
    device, dtype, copy, memory_format = parse_to(*args, **kwargs)
    result = input if dtype is None else primitives.cast(input, dtype)
    if device is not None:
        result = primitives.move(result, devices.resolve(device))
    # As in PyTorch, strides that only resemble a format are enough, unlike for `contiguous`.
    if memory_format not in (None, layouts.preserve_format) and (
            copy or result is not input or memory_format is not nearest_format(input)):
        result = views.clone(result, memory_format=memory_format)
    return views.clone(input) if copy and result is input else result


def _publish_cast(name: str) -> None:
    dtype = dtypes.BY_NAME[{"byte": "uint8", "char": "int8"}.get(name, name)]

    def cast(input: Tensor, memory_format: Any = None) -> Tensor:
        return primitives.cast(input, dtype) if memory_format is None else to(input, dtype, memory_format=memory_format)

    cast.__doc__ = f"The tensor as {dtype}."
    public(TENSOR, name=name)(cast)


for _name in ("bool", "byte", "char", "short", "int", "long", "half", "bfloat16", "float", "double", "cfloat",
              "cdouble", "chalf"):
    _publish_cast(_name)


@public(TENSOR)
def type_as(input: Tensor, other: Tensor) -> Tensor:
    """The tensor with the dtype and device of `other`."""
    return to(input, other)


@public(TENSOR)
def cpu(input: Tensor, memory_format: Any = None) -> Tensor:
    """The tensor on the CPU."""
    return primitives.move(input, CPU) if memory_format is None else to(input, CPU, memory_format=memory_format)


@public(TENSOR)
def cuda(input: Tensor, device: Any = None, non_blocking: bool = False, memory_format: Any = None) -> Tensor:
    """The tensor on an accelerator, by default the current one."""
    if device is not None and devices.device(device).type != "cuda":
        raise RuntimeError(f"cuda() takes a 'cuda' device, but got {device}. Use to() for any other.")
    return to(input, "cuda" if device is None else device, non_blocking=non_blocking, memory_format=memory_format)


@public(TENSOR)
def copy_(input: Tensor, other: Any, non_blocking: bool = False) -> Tensor:
    """Write `other` into the tensor, broadcast, cast and moved as needed."""
    del non_blocking
    return primitives.copy_into(input, other)


@public(TENSOR)
def module_load(self: Tensor, other: Tensor, assign: bool = False) -> Tensor:
    """What is to replace a module's tensor when `other` is loaded: itself with those elements, or else `other`."""
    return (other if assign else self.copy_(other)).detach()


@public(TENSOR)
def item(input: Tensor) -> Any:
    """The only element, as a Python number."""
    if input._layout.spec.size != 1:
        raise RuntimeError(f"one number is needed, but the tensor has {input.numel()} elements. "
                           "Index or reduce it, or use tolist().")
    return input._storage.host_view(input._layout, input._offset, READ).item()


@public(TENSOR)
def tolist(input: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return host_array(input).tolist()


@public(TENSOR, name="__bool__")
def _truth(input: Tensor) -> bool:
    """The truth of the only element."""
    if input.numel() != 1:
        raise RuntimeError(f"the truth of a tensor with {input.numel()} elements is ambiguous. Use .any() or .all().")
    return bool(item(input))


def _publish_number(kind: type) -> None:
    def convert(input: Tensor) -> Any:
        if input.numel() != 1:
            raise ValueError(f"{kind.__name__}() needs a tensor with exactly one element, "
                             f"but got the shape {list(input.shape)}. Index or reduce it, or use tolist().")
        value = item(input)
        if isinstance(value, complex) and kind is not complex:
            if value.imag:
                raise RuntimeError(f"{kind.__name__}() would lose the imaginary part of {value}. "
                                   "Take .real or abs() first.")
            value = value.real
        return kind(value)

    convert.__doc__ = f"The only element, as a Python {kind.__name__}."
    public(TENSOR, name=f"__{kind.__name__}__")(convert)


for _kind in (int, float, complex):
    _publish_number(_kind)


@public(TENSOR, name="__index__")
def _index(input: Tensor) -> int:
    """The only element of an integer tensor."""
    if input.numel() != 1 or input.dtype.is_floating_point or input.dtype.is_complex:
        raise TypeError("a tensor stands for an int only if it holds one integer, "
                        f"but this one is {input.dtype} of shape {list(input.shape)}")
    return int(item(input))


@public(TENSOR)
def numpy(input: Tensor, *, force: bool = False) -> np.ndarray:
    """A NumPy array that shares the tensor's memory. With `force` the tensor is first detached and moved to the CPU."""
    if not force and mode.grad and edge_of(input):
        raise RuntimeError("a NumPy array cannot carry the history of a tensor that requires grad. "
                           "Call detach() first, or pass force=True.")
    if not force and not input.is_cpu:
        raise TypeError(f"NumPy arrays live on the host, but this tensor is on {input.device}. "
                        "Call cpu() first, or pass force=True.")
    if input.dtype is dtypes.bfloat16:
        raise TypeError("NumPy has no bfloat16; use tensor.float().numpy()")
    input = primitives.move(views.clone(input) if force and input._layout.sign else input, CPU)
    return input._storage.exposed(input._layout, input._offset)


@public(TENSOR, name="__array__")
def _array(input: Tensor, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    """The tensor for `numpy.asarray`."""
    return np.array(numpy(input), dtype, copy=copy)


@public(TORCH)
def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor that shares a NumPy array's memory."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"expected np.ndarray (got {type(ndarray).__name__})")
    if not ndarray.dtype.isnative:
        raise ValueError("the array's byte order is not this machine's; convert it with astype()")
    array, size = np.asarray(ndarray), ndarray.itemsize
    spec = spec_of(array.shape, dtypes.from_numpy(array.dtype)._numpy, CPU)
    if array.flags.c_contiguous:
        layout = contiguous_layout(spec)
        return on_storage(Storage.over((array if array.ndim == 1 else array.reshape(-1)).view(_BYTE), layout), layout)
    if any(stride < 0 or stride % size for stride in array.strides):
        raise ValueError(f"a tensor cannot have the array's strides {array.strides}: each must be a whole, "
                         "non-negative number of elements. Pass array.copy().")
    layout = layout_of(spec, tuple(stride // size for stride in array.strides))
    host = np.lib.stride_tricks.as_strided(array.view(f"V{size}"), (layout.span,), (size,)).view(np.uint8)
    return on_storage(Storage.over(host, contiguous_layout(spec_of((layout.span,), spec.dtype, CPU))), layout)
