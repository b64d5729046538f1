"""A tensor's dealings with its storage: showing it, swapping it, resizing it and sharing it."""

from __future__ import annotations

import operator
import weakref
from typing import Any

from torchshim._api import storage_objects
from torchshim._api.pickling import checked_layout
from torchshim._api.storage_objects import TypedStorage, UntypedStorage
from torchshim._engine import spec_of
from torchshim._ops.arguments import integers, new_shape
from torchshim._ops.shapes import views
from torchshim._tensor import layouts, memory, pointers
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.layouts import contiguous_layout, layout_in_format
from torchshim._tensor.modes import mode
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.storage import Storage
from torchshim._tensor.tensor import Tensor, is_dual

_staged: weakref.WeakSet[Storage] = weakref.WeakSet()  # the results of `pin_memory`


@public(TENSOR)
def untyped_storage(input: Tensor) -> UntypedStorage:
    """The bytes behind the tensor."""
    return storage_objects.untyped(input._storage)


@public(TENSOR, aliases=("_typed_storage",))
def storage(self: Tensor) -> TypedStorage:
    """The memory behind the tensor, as elements of its dtype."""
    return storage_objects.typed(untyped_storage(self), self.dtype)


@public(TENSOR, aliases=("const_data_ptr",),
        differences=(
            "On the CPU the storage becomes live memory for good, so each operation copies it and each write to it "
            "ends a compiled graph. `is_set_to` compares tensors without that cost.",
            "A pointer that transformers, accelerate, huggingface_hub or safetensors asks for, to compare it or to "
            "read it at once, lasts only until the next call of its module or the next step of its optimizer.",
            "It can differ from the address of a NumPy view that is gone. On an accelerator the number tells storages "
            "and offsets apart, but is no address."))
def data_ptr(input: Tensor) -> int:
    """The address of the first element."""
    spec = input._layout.spec
    return spec.size and pointers.address(input._storage) + input._offset * spec.dtype.itemsize


@public(TENSOR)
def is_set_to(input: Tensor, tensor: Tensor) -> bool:
    """Whether both tensors are the same view of the same storage."""
    return input._storage is tensor._storage and input._offset == tensor._offset and (
        (input._layout.shape, input._layout.strides) == (tensor._layout.shape, tensor._layout.strides))


@public(TENSOR, differences="With gradients enabled, neither tensor may require one.")
def set_(input: Tensor, source: Any = None, storage_offset: int | None = None, size: Any = None,
         stride: Any = None) -> Tensor:
    """Make the tensor a view of another's storage or of a storage. With no source it becomes empty."""
    dtype, device = input.dtype, input._layout.spec.device
    if mode.grad and (edge_of(input) or isinstance(source, Tensor) and edge_of(source)) or is_dual(source):
        raise RuntimeError("set_() cannot be differentiated. Call it under torch.no_grad(), or on detached tensors.")
    source = UntypedStorage(device=device) if source is None else source
    if not isinstance(source, (Tensor, TypedStorage, UntypedStorage)):
        raise TypeError(f"set_(): the source must be a tensor or a storage, not {type(source).__name__}")
    if source.device != input.device or getattr(source, "dtype", dtype) is not dtype:
        raise RuntimeError(f"set_(): the source must have the tensor's dtype and device ({dtype} on {device})")
    offset = operator.index(storage_offset or 0) + (source._offset if isinstance(source, Tensor) else 0)
    if size is not None:
        shape = new_shape((size,))
        strides = integers((stride,)) if stride else layouts.strides_in_order(shape, range(len(shape)))
        layout = checked_layout(shape, strides, offset, dtype, device)
    elif isinstance(source, Tensor):
        layout = source._layout
    else:
        layout = memory.flat_layout(source.nbytes() // dtype.itemsize, dtype, device)
    memory.place(input, source._storage, layout, offset)._view = None
    return input


@public(TENSOR)
def resize_(input: Tensor, *sizes: Any, size: Any = None, memory_format: Any = None) -> Tensor:
    """Give the tensor another shape over the same storage, which grows if need be. New elements are zero."""
    spec = spec_of(new_shape(sizes, size), input._layout.spec.dtype, input._layout.spec.device)
    if edge_of(input):
        raise RuntimeError("resize_() would break the history of a tensor that requires grad. "
                           "Use reshape(), or detach() it first.")
    if memory_format is layouts.preserve_format:
        raise RuntimeError("resize_(): unsupported memory format preserve_format")
    if memory_format is None and spec is input._layout.spec:
        return input
    layout = layout_in_format(spec, memory_format, contiguous_layout(spec)).with_sign(input._layout.sign)
    return memory.place(input, input._storage, layout, input._offset)


@public(TORCH, TENSOR)
def resize_as_(input: Tensor, the_template: Tensor, *, memory_format: Any = None) -> Tensor:
    """`resize_` to the shape of another tensor."""
    if memory_format is layouts.preserve_format:
        memory_format = next(item for item in (layouts.contiguous_format, layouts.channels_last,
                                               layouts.channels_last_3d, None)
                             if item is None or views.is_contiguous(the_template, item))
    return resize_(input, the_template.shape, memory_format=memory_format)


@public(TENSOR, differences="Each write to a shared tensor ends a compiled graph.")
def share_memory_(self: Tensor) -> Tensor:
    """Move the storage to memory that child processes share."""
    memory.share_between_processes(self._storage)
    return self


@public(TENSOR)
def is_shared(self: Tensor) -> bool:
    """Whether other processes can see the storage."""
    return untyped_storage(self).is_shared()


@public(TENSOR, ignored={"device": "JAX stages transfers itself."},
        differences="The copy is in ordinary memory, since JAX stages transfers itself. It needs no accelerator.")
def pin_memory(input: Tensor, device: Any = None) -> Tensor:
    """A copy meant for transfer to an accelerator; the tensor itself if it is one."""
    del device
    if not input.is_cpu:
        raise RuntimeError(f"cannot pin a tensor on {input.device}: only CPU tensors can be pinned")
    result = input if input._storage in _staged else views.clone(input)
    _staged.add(result._storage)
    return result


@public(TENSOR, ignored={"device": "JAX stages transfers itself."})
def is_pinned(input: Tensor, device: Any = None) -> bool:
    """Whether the storage came from `pin_memory`."""
    del device
    return input._storage in _staged


@public(TENSOR, ignored={"stream": "All work runs in the order of the calls, so no memory is reused too early."})
def record_stream(input: Tensor, stream: Any) -> None:
    """Say that a stream uses the tensor."""
    del stream
    if not input.is_cuda:
        raise NotImplementedError(f"record_stream needs a tensor on an accelerator, not on {input.device}")
