"""Calls that concern a DTensor as an object: its dtype and device, its copies, and reading it."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim._engine import META
from torchshim._ops.arguments import new_shape
from torchshim._ops.conversion import parse_to
from torchshim._tensor import devices, dtypes
from torchshim._tensor.layouts import layout_in_format
from torchshim._tensor.modes import grad_enabled
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.tensor import _geometry, _transfers
from torchshim.distributed.tensor._calls import Call, mapped, replica, rule_for
from torchshim.distributed.tensor._contents import piece_of
from torchshim.distributed.tensor._distribute import constant, from_whole
from torchshim.distributed.tensor._dtensor import DTensor, from_piece, twin_of, with_strides
from torchshim.distributed.tensor._moves import copied
from torchshim.distributed.tensor._rules.pointwise import pointwise


@rule_for("""is_floating_point is_complex is_signed numel element_size get_device is_same_size is_inference dense_dim
          sparse_dim to_dense is_conj is_neg result_type dim_order is_contiguous __dlpack_device__""")
def _described(call: Call) -> Any:
    """These read only the global shape, dtype and device."""
    return call.function.__wrapped__(*call._bound.args, **call._bound.kwargs)  # type: ignore[attr-defined]


@rule_for("""untyped_storage storage data_ptr const_data_ptr is_set_to set_ resize_ resize_as_ as_strided_ __dlpack__
          to_dlpack to_jax""")
def _refused(call: Call) -> Any:
    raise RuntimeError(f"{call.name} needs a tensor's memory, but a DTensor's lies on several ranks. Call it on "
                       "to_local() for this rank's piece, or on full_tensor() for the whole.")


@rule_for("detach detach_ requires_grad_ retain_grad share_memory_ is_shared pin_memory is_pinned record_stream")
def _on_own_piece(call: Call) -> Any:
    """These do to the piece what they would do to the whole, even if it is partial."""
    tensor = call.first
    result = call.local(piece_of(tensor))
    if result is tensor._local_tensor:
        return tensor
    return tensor._beside(result) if isinstance(result, Tensor) else result


@rule_for("clone contiguous")
def _copy(call: Call) -> Any:
    tensor = call.first
    twin = twin_of(tensor)
    like = call.local(twin)
    if like is twin:
        return tensor
    return with_strides(tensor._beside(copied(piece_of(tensor))), like.stride())


def _converted(tensor: DTensor, device: Any = None, dtype: Any = None, copy: bool = False,
               memory_format: Any = None) -> DTensor:
    mesh, placements, twin = tensor._mesh, tensor._placements, twin_of(tensor)
    like = twin.to(dtype=dtype, copy=copy, memory_format=memory_format)
    if like is twin and (device is None or devices.resolve(device) == tensor._layout.spec.device):
        return tensor
    if like.dtype is not tensor.dtype and not (like.is_floating_point() and tensor.is_floating_point()):
        placements = _geometry.reduced(placements)
    if mesh._balanced and device is not None and devices.device(device).type != META:
        mesh = _transfers.mesh_of(devices.device(device).type, mesh._ranks)
    piece = tensor._piece_from(tensor, placements).to(None if mesh._coordinate is None else device, dtype, copy=True)
    return with_strides(from_piece(piece, mesh, placements, tensor.shape), like.clone().stride())


@rule_for("copy_")
def _copy_into(call: Call) -> Any:
    """A source that lies on another placement comes over, which is how a loaded state reaches a module."""
    target, source = call.first, call["other"]
    placed = isinstance(source, DTensor) and source._mesh._balanced
    if placed and not isinstance(target, DTensor):
        return target.copy_(_transfers.everywhere(source))
    if placed and source._mesh != call.mesh:
        if call.mesh._balanced:
            wanted = _geometry.reduced(target._placements) if source.shape == target.shape else None
            call["other"] = _transfers.transferred(source, call.mesh, wanted or _geometry.replicated(call.mesh))
        else:
            call["other"] = replica(_transfers.everywhere(source), call.mesh)
    call.admit()
    return pointwise(call)


@rule_for("to type_as")
def _to(call: Call) -> Any:
    tensor, *rest = call._bound.args
    device, dtype, copy, memory_format = parse_to(*rest, **call._bound.kwargs)
    if not isinstance(tensor, DTensor):
        return tensor.to(device, dtype, copy=copy, memory_format=memory_format)
    return _converted(tensor, device, dtype, copy, memory_format)


@rule_for("cpu cuda")
def _to_device(call: Call) -> Any:
    device = call.get("device")
    return _converted(call.first, call.name if device is None else device, memory_format=call["memory_format"])


@rule_for("bool byte char short int long half bfloat16 float double cfloat cdouble")
def _cast(call: Call) -> Any:
    dtype = dtypes.BY_NAME[{"byte": "uint8", "char": "int8"}.get(call.name, call.name)]
    return _converted(call.first, None, dtype, memory_format=call["memory_format"])


@rule_for("type")
def _type(call: Call) -> Any:
    found = call.local(torch.empty(0, dtype=call.first.dtype, device=call.first.device))
    return found if isinstance(found, str) else _converted(call.first, found.device, found.dtype)


@rule_for("zeros_like ones_like empty_like full_like")
def _like(call: Call) -> Any:
    tensor, options = call.first, call._bound.kwargs
    options.pop("input", None)
    device = options.pop("device", None) or (META if tensor.is_meta else tensor.device)
    value = mapped(call._bound.args[1:], lambda item: item.item())
    made = constant(lambda _, **given: call.function(tensor._local_tensor, *value, **given), tensor.shape, call.mesh,
                    _geometry.reduced(tensor._placements), device=device, **options)
    return with_strides(made, layout_in_format(made._layout.spec, options.get("memory_format"), tensor._layout).strides)


@rule_for("new_zeros new_ones new_empty new_full")
def _new(call: Call) -> Any:
    """A tensor of the same shape lies alike; any other is replicated."""
    tensor, options = call.first, call._bound.kwargs
    shape = new_shape((call["size"],)) if call.name == "new_full" else new_shape(call.arguments.get("sizes", ()),
                                                                                 options.pop("size", None))
    value = mapped((call["fill_value"],), lambda item: item.item()) if call.name == "new_full" else ()
    placements = _geometry.reduced(tensor._placements) if shape == tensor.shape else _geometry.replicated(call.mesh)
    return constant(lambda size, **given: call.function(tensor._local_tensor, size, *value, **given), shape, call.mesh,
                    placements, **{"device": tensor.device, **options})


@rule_for("new_tensor")
def _new_tensor(call: Call) -> Any:
    data = call["data"].full_tensor() if isinstance(call["data"], DTensor) else call["data"]
    made = torch.empty(0, dtype=call.first.dtype, device=call.first.device).new_tensor(data, **call._bound.kwargs)
    if not isinstance(call.first, DTensor):
        return made
    return from_whole(made, call.mesh, _geometry.replicated(call.mesh)).requires_grad_(made.requires_grad)


@rule_for("item tolist numpy __array__ __bool__ __int__ __float__ __complex__ __index__ is_nonzero")
def _read(call: Call) -> Any:
    tensor = call.first
    with grad_enabled(False):
        whole = _transfers.everywhere(tensor)
    if call.name in ("numpy", "__array__"):  # a copy, since writes to it could not reach the other ranks
        whole = copied(whole.detach()).requires_grad_(tensor.requires_grad and not call.mesh._balanced)
        whole = whole.cpu() if call.mesh._balanced else whole
    return call.local(whole)


@rule_for("__format__")
def _format(call: Call) -> Any:
    tensor, spec = call._bound.args
    return format(tensor.item(), spec) if spec and not tensor.ndim else format(repr(tensor), spec)
