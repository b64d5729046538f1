"""The old way to name a dtype and a device together: `FloatTensor`, `cuda.LongTensor`, `Tensor.type` and `new`."""

from __future__ import annotations

from typing import Any

from torchshim._api import settings
from torchshim._api.storage_objects import QUANTIZED_NAMES, STORAGE_TYPES, TYPE_NAMES, TypedStorage, UntypedStorage
from torchshim._engine import CPU
from torchshim._ops import creation
from torchshim._tensor import devices, dtypes, layouts
from torchshim._tensor.publish import TENSOR, TORCH, export, public
from torchshim._tensor.tensor import Tensor


def _type_name(dtype: dtypes.dtype, kind: str) -> str:
    if dtype in QUANTIZED_NAMES:
        return f"torch.quantized.{'' if kind == CPU else kind + '.'}{QUANTIZED_NAMES[dtype]}Tensor"
    label = TYPE_NAMES.get(dtype) or dtype._name.capitalize().replace("Uint", "UInt").replace("plex32", "plexHalf")
    return f"torch.{'' if kind == CPU else kind + '.'}{label}Tensor"


def _construct(arguments: tuple[Any, ...], dtype: dtypes.dtype, own: devices.device, device: Any) -> Tensor:
    if device is not None and devices.device(device).type != own.type:
        raise RuntimeError(f"this constructor makes tensors on {own.type}, but was given the device {device}. Use "
                           "torch.tensor() or torch.empty().")
    if len(arguments) == 1 and isinstance(arguments[0], (TypedStorage, UntypedStorage)):
        return creation.empty(0, dtype=dtype, device=arguments[0].device).set_(arguments[0])
    if len(arguments) == 1 and isinstance(arguments[0], Tensor) and (
            arguments[0].dtype is not dtype or arguments[0].device.type != own.type):
        raise TypeError(f"expected a {_type_name(dtype, own.type)}, but got a {type_(arguments[0])}. Convert it with "
                        ".to().")
    return creation.construct(arguments, dtype, own if device is None else device)


class tensortype(type):
    """The type of `FloatTensor` and its kin, which make and recognise tensors of one dtype on one kind of device."""

    dtype: dtypes.dtype
    _kind: str

    def __call__(cls, *args: Any, device: Any = None) -> Tensor:
        return _construct(args, cls.dtype, devices.named(cls._kind), device)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor) and (instance.dtype, instance.device.type, instance.layout) == (
            cls.dtype, cls._kind, layouts.strided)


def _define(dtype: dtypes.dtype, kind: str) -> tensortype:
    namespace, _, name = _type_name(dtype, kind).rpartition(".")
    made = tensortype(name, (), {
        "dtype": dtype, "_kind": kind, "is_cuda": kind != CPU, "is_sparse": False, "layout": layouts.strided,
        "__module__": namespace.replace("torch", "torchshim"),
        "__doc__": f"Makes a {dtype} tensor on {kind} from sizes or from data."})
    export(namespace, name, made)
    return made


_BY_NAME = {_type_name(dtype, kind): _define(dtype, kind)
            for dtype in TYPE_NAMES if not dtype.is_complex for kind in (CPU, "cuda")}


def _parse(given: Any) -> tuple[dtypes.dtype, str]:
    if given is Tensor or given == "torch.Tensor":
        return dtypes.Default.floating, CPU
    found = _BY_NAME.get(given) if isinstance(given, str) else given
    if not isinstance(found, tensortype):
        raise (ValueError if isinstance(given, str) else TypeError)(
            f"invalid type: {given!r}. Give a dtype, a class such as torch.FloatTensor, or its name.")
    return found.dtype, found._kind


@public(TENSOR, name="type")
def type_(input: Tensor, dtype: Any = None, non_blocking: bool = False, *, memory_format: Any = None) -> Any:
    """The name of the tensor's type, such as "torch.FloatTensor"; or, given a type or a dtype, the tensor as that."""
    if dtype is None:
        head, _, name = _type_name(input.dtype, input.device.type).rpartition(".")
        return f"{head}{'.sparse' * input.is_sparse}.{name}"
    dtype, kind = (dtype, input.device.type) if isinstance(dtype, dtypes.dtype) else _parse(dtype)
    return input.to(input.device if kind == input.device.type else kind, dtype, non_blocking,
                    memory_format=memory_format)


@public(TENSOR, differences="It is the class for the CPU on every device.")
def storage_type(self: Tensor) -> type:
    """The class that stands for a storage of the tensor's dtype, such as `FloatStorage`."""
    if self.dtype not in STORAGE_TYPES:
        raise RuntimeError(f"no class of storages stands for {self.dtype}. Use untyped_storage().")
    return STORAGE_TYPES[self.dtype]


@public(TENSOR)
def new(input: Tensor, *args: Any, size: Any = None, device: Any = None) -> Tensor:
    """A tensor of this one's dtype and device, from sizes or from data."""
    return _construct(args if size is None else (layouts.Size(size),), input.dtype, input.device, device)


@public(TORCH, differences="A `cuda` type sets the default device, as `set_default_device` does.")
def set_default_tensor_type(t: Any, /) -> None:
    """Set the default dtype and device from a type such as `FloatTensor`, or from its name."""
    dtype, kind = _parse(t)
    settings.set_default_dtype(dtype)
    settings.set_default_device(None if kind == CPU else kind)


@public(TORCH)
def typename(obj: Any, /) -> str:
    """The name of a tensor's type, or the qualified name of any other object or of its class."""
    if isinstance(obj, Tensor):
        return type_(obj)
    named = obj if hasattr(obj, "__qualname__") or hasattr(obj, "__name__") else type(obj)
    module = (getattr(named, "__module__", None) or "builtins").replace("torchshim", "torch")
    return f"{module}.{getattr(named, '__qualname__', named.__name__)}".removeprefix("builtins.")
