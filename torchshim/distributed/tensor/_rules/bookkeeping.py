"""Calls that concern a DTensor as an object: its history, its dtype and device, its copies, and reading it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torchshim as torch
from torchshim._engine.values import META
from torchshim._ops.arguments import new_shape
from torchshim._ops.conversion import parse_to
from torchshim._tensor import devices, dtypes
from torchshim._tensor.modes import grad_enabled
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.tensor import _geometry, _transfers
from torchshim.distributed.tensor._calls import RULES, Call, mapped, replica, rule_for
from torchshim.distributed.tensor._contents import piece_of
from torchshim.distributed.tensor._distribute import constant, from_whole
from torchshim.distributed.tensor._dtensor import DTensor, from_piece
from torchshim.distributed.tensor._moves import copied

_ATTRIBUTES = {"T": lambda tensor: tensor.permute(*reversed(range(tensor.ndim))),
               "mT": lambda tensor: tensor.transpose(-2, -1), "H": lambda tensor: tensor.t().conj(),
               "mH": lambda tensor: tensor.transpose(-2, -1).conj(), "real": torch.real, "imag": torch.imag}
RULES["__get__"] = lambda name, tensor: _ATTRIBUTES[name](tensor)  # type: ignore[assignment, misc]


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


@rule_for("""detach detach_ requires_grad_ retain_grad clone contiguous share_memory_ is_shared pin_memory is_pinned
          record_stream""")
def _on_own_piece(call: Call) -> Any:
    """These do to the piece what they would do to the whole, even if it is partial."""
    tensor = call.first
    result = call.local(piece_of(tensor))
    return result if not isinstance(result, Tensor) else tensor if result is tensor._local_tensor else tensor._beside(result)


def _converted(tensor: DTensor, device: Any = None, dtype: Any = None, copy: bool = False,
               memory_format: Any = None) -> DTensor:
    mesh, placements = tensor._mesh, tensor._placements
    if dtype is not None and dtype is not tensor.dtype and not (dtype.is_floating_point and tensor.is_floating_point()):
        placements = _geometry.reduced(placements)
    kind = None if device is None else devices.device(device).type
    if mesh._balanced and kind not in (None, META):
        mesh = _transfers.mesh_of(kind, mesh._ranks)
    piece = tensor._piece_from(tensor, placements).to(None if mesh._coordinate is None else device, dtype, copy=copy,
                                                      memory_format=memory_format)
    if piece is tensor._local_tensor:
        if mesh == tensor._mesh:
            return tensor
        piece = copied(piece)
    return from_piece(piece, mesh, placements, tensor.shape)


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
    return constant(lambda _, **given: call.function(tensor._local_tensor, *value, **given), tensor.shape, call.mesh,
                    _geometry.reduced(tensor._placements), device=device, **options)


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


def _pieces(given: Any) -> Any:
    items = dict(given) if isinstance(given, Mapping) else given if given is None or isinstance(given, Tensor) else [*given]
    return mapped(items, lambda item: item._local_tensor if isinstance(item, DTensor) else item)


def _plain_seeds(call: Call, outputs: Any, name: str) -> None:
    """Replace DTensor outputs' gradients by their pieces."""
    roots = [outputs] if isinstance(outputs, Tensor) else list(outputs)
    given = call[name]
    seeds = [None] * len(roots) if given is None else [given] if isinstance(given, Tensor) else list(given)
    if len(seeds) != len(roots):
        raise RuntimeError(f"got {len(roots)} tensors and {len(seeds)} gradients")
    for place, (root, seed) in enumerate(zip(roots, seeds)):
        if isinstance(root, DTensor):
            if seed is None and root.numel() == 1:
                seed = torch.ones(root.shape, dtype=root.dtype, device=root.device)
            if seed is None or seed.shape != root.shape:
                raise RuntimeError(f"grad can be implicitly created only for scalar outputs; pass a gradient of shape "
                                   f"{list(root.shape)}" + ("" if seed is None else f", not {list(seed.shape)}"))
            seeds[place] = root._piece_from(seed, _geometry.reduced(root._placements))
    call[name] = seeds[0] if isinstance(outputs, Tensor) else seeds


@rule_for("backward grad")
def _differentiate(call: Call) -> Any:
    """`Tensor.backward`, `autograd.backward` and `autograd.grad`: they run on the tape of the pieces."""
    if call.get("is_grads_batched"):
        raise NotImplementedError("is_grads_batched does not work on DTensors; call grad for each row")
    first, inputs = next(iter(call.parameters)), call["inputs"]
    if not isinstance(inputs, (Tensor, Mapping, type(None))):
        inputs = list(inputs)
    _plain_seeds(call, call[first], next(name for name in ("gradient", "grad_tensors", "grad_outputs")
                                         if name in call.parameters))
    call[first], call["inputs"] = _pieces(call[first]), _pieces(inputs)
    found = call.function(*call._bound.args, **call._bound.kwargs)
    if found is None:
        return None
    targets = [inputs] if isinstance(inputs, Tensor) else inputs.values() if isinstance(inputs, Mapping) else inputs
    grads = [target._as_gradient(piece) if isinstance(target, DTensor) and piece is not None else piece
             for target, piece in zip(targets, found.values() if isinstance(found, Mapping) else found)]
    return dict(zip(inputs, grads)) if isinstance(inputs, Mapping) else tuple(grads)


@rule_for("uniform_ normal_ random_ exponential_ cauchy_ geometric_ log_normal_ rand_like randn_like randint_like")
def _draw(call: Call) -> Any:
    """Each rank draws the whole tensor, as one process would, and keeps its piece."""
    tensor = call.first
    if len(call.tensors) > 1:
        return NotImplemented
    with grad_enabled(False):
        whole = call.local(torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device))
    made = from_whole(whole, call.mesh, _geometry.reduced(tensor._placements))
    return tensor.copy_(made) if call.in_place else made.requires_grad_(whole.requires_grad)


@rule_for("dropout dropout_ dropout1d dropout2d dropout3d feature_dropout feature_dropout_")
def _dropout(call: Call) -> Any:
    """The mask is this rank's piece of the one that a single process would use."""
    tensor = call.first
    ones = torch.ones((), dtype=tensor.dtype, device=tensor.device).expand(tensor.shape)
    if not call["p"] or not call.get("training", call.get("train")):
        call.local(ones)
        return tensor
    mask = replica(call.local(ones.clone()), call.mesh)
    return tensor.mul_(mask) if call.in_place else tensor * mask
