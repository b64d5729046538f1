"""Making DTensors: from whole tensors, from the parameters of a module, and from nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._engine import CPU, META
from torchshim._ops.arguments import new_shape
from torchshim._tensor import layouts
from torchshim._tensor.generator import stream_for
from torchshim._tensor.tensor import Tensor, alias
from torchshim.distributed._c10d.collectives import broadcast
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed.device_mesh import DeviceMesh, _agree, _given_or_current
from torchshim.distributed.tensor import _geometry, _random
from torchshim.distributed.tensor._dtensor import DTensor, from_piece, on_mesh_device
from torchshim.distributed.tensor._geometry import Placements
from torchshim.distributed.tensor._moves import Route, carried, copied
from torchshim.distributed.tensor.placement_types import Partial, Placement
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter

SAME_DRAWS = ("The numbers are those that one process draws from the first rank's seed, whatever the mesh. Each rank "
              "draws the whole tensor and keeps its piece.")


def from_whole(tensor: Tensor, mesh: DeviceMesh, placements: Placements) -> DTensor:
    """A leaf with this rank's piece of a tensor that is the same on every rank."""
    shape = tensor._layout.shape
    piece = carried(on_mesh_device(alias(tensor), mesh, shape), mesh, shape,
                    Route(_geometry.replicated(mesh), placements))
    return from_piece(piece, mesh, placements, shape)


def distribute_tensor(tensor: Tensor, device_mesh: DeviceMesh | None = None,
                      placements: Sequence[Placement] | None = None, *, src_data_rank: int | None = 0) -> DTensor:
    """A leaf DTensor from a whole tensor, by default replicated.

    The values are those of the rank at index `src_data_rank` along every dimension of the mesh. With None each rank
    takes its piece from its own tensor, and nothing is sent or checked.
    """
    mesh = _given_or_current(device_mesh)
    if not isinstance(tensor, Tensor):
        raise TypeError(f"distribute_tensor takes a Tensor, not {type(tensor).__name__}")
    sending = src_data_rank is not None and mesh._coordinate is not None and not isinstance(tensor, DTensor)
    if sending:
        _agree(mesh._whole_group(), f"distribute_tensor of a {tensor.dtype._name}{tuple(tensor.shape)} as {placements} "
                                    f"from {src_data_rank}{' on meta' * tensor.is_meta}")
    wanted = _geometry.checked(placements, mesh, tensor.ndim)
    if isinstance(tensor, DTensor):
        if (tensor._mesh, tensor._placements) != (mesh, wanted):
            raise ValueError(f"the tensor already lies on {tensor._mesh} as {tensor._placements}. Use redistribute.")
        return tensor
    if not tensor.is_leaf:
        raise RuntimeError("distribute_tensor takes a leaf, and would cut off this tensor's history. Use "
                           "DTensor.from_local, or detach() it first.")
    whole = copied(alias(tensor))
    if sending and not tensor.is_meta:
        for group in mesh.get_all_groups():
            broadcast(whole, group=group, group_src=src_data_rank)
    result = from_whole(whole, mesh, wanted)
    result.requires_grad = tensor.requires_grad
    return result


@constrained(differences="Tied parameters that it replicates stay tied.")
def distribute_module(module: Module, device_mesh: DeviceMesh | None = None,
                      partition_fn: Callable[[str, Module, DeviceMesh], None] | None = None,
                      input_fn: Callable[..., Any] | None = None,
                      output_fn: Callable[..., Any] | None = None) -> Module:
    """Make a module's parameters and buffers DTensors, in place.

    `partition_fn(name, submodule, mesh)` may shard some, and the rest are replicated. `input_fn(module, inputs, mesh)`
    and `output_fn(module, outputs, mesh)` convert what goes in and comes out.
    """
    mesh = _given_or_current(device_mesh)
    replicas: dict[Tensor, Any] = {}
    for name, part in module.named_modules():
        if partition_fn is not None:
            partition_fn(name, part, mesh)
    for part in module.modules():
        for table in (part._parameters, part._buffers):
            for key, item in table.items():
                if item is not None and not isinstance(item, DTensor):
                    if item not in replicas:
                        made = distribute_tensor(item.detach(), mesh)
                        replicas[item] = Parameter(made, item.requires_grad) if table is part._parameters else made
                    table[key] = replicas[item]
    if input_fn is not None:
        module.register_forward_pre_hook(lambda part, inputs: input_fn(part, inputs, mesh))
    if output_fn is not None:
        module.register_forward_hook(lambda part, _, outputs: output_fn(part, outputs, mesh))
    return module


def constant(make: Callable[..., Tensor], shape: Sequence[int], mesh: DeviceMesh, placements: Placements,
             **options: Any) -> DTensor:
    """A tensor of one value, from `make(shape, device=, ...)`. Only this rank's piece is made."""
    wanted, whole = options.pop("requires_grad", False), _geometry.reduced(placements)
    device = META if mesh._coordinate is None else options.pop("device", None) or mesh.device_type
    piece = make(_geometry.local_shape(shape, mesh, placements), **{**options, "device": device})
    if any(isinstance(item, Partial) for item in placements):
        piece = carried(piece, mesh, tuple(shape), Route(whole, placements))
    return from_piece(piece.requires_grad_(wanted), mesh, placements, shape)


def drawn(make: Callable[..., Tensor], what: str, group: ProcessGroup | None, generator: Any = None) -> Tensor:
    """The whole tensor that `make()` draws on the CPU of the first rank of a group."""
    with contextlib.nullcontext() if group is None else _random.first_stream(group, what, stream_for(CPU, generator)):
        return make()


def _factory(name: str, contents: str) -> Callable[..., DTensor]:
    def make(*size: Any, dtype: Any = None, layout: Any = layouts.strided, requires_grad: bool = False,
             device_mesh: DeviceMesh | None = None, placements: Sequence[Placement] | None = None) -> DTensor:
        mesh, shape = _given_or_current(device_mesh), new_shape(size)
        return constant(getattr(torch, name), shape, mesh, _geometry.checked(placements, mesh, len(shape)), dtype=dtype,
                        layout=layout, requires_grad=requires_grad)

    make.__name__, make.__qualname__, make.__doc__ = name, name, f"A DTensor of {contents}; `size` is the global one."
    return make


def _random_factory(name: str, law: str) -> Callable[..., DTensor]:
    def make(*size: Any, requires_grad: bool = False, dtype: Any = None, layout: Any = layouts.strided,
             device_mesh: DeviceMesh | None = None, placements: Sequence[Placement] | None = None) -> DTensor:
        mesh, shape = _given_or_current(device_mesh), new_shape(size)
        whole = drawn(lambda: getattr(torch, name)(shape, dtype=dtype, layout=layout, device="cpu"),
                      f"{name}{shape} as {placements and tuple(placements)}",
                      None if mesh._coordinate is None else mesh._whole_group())
        result = from_whole(whole, mesh, _geometry.checked(placements, mesh, len(shape)))
        result.requires_grad = requires_grad
        return result

    make.__name__, make.__qualname__, make.__doc__ = name, name, f"A DTensor of draws from the {law}."
    return constrained(differences=SAME_DRAWS)(make)


ones = _factory("ones", "ones")
empty = _factory("empty", "elements that are yet to be set")
rand = _random_factory("rand", "uniform distribution on [0, 1)")
randn = _random_factory("randn", "standard normal distribution")


def zeros(*size: Any, requires_grad: bool = False, dtype: Any = None, layout: Any = layouts.strided,
          device_mesh: DeviceMesh | None = None, placements: Sequence[Placement] | None = None) -> DTensor:
    """A DTensor of zeros; `size` is the global one."""
    return full(new_shape(size), 0.0, dtype=dtype, layout=layout, requires_grad=requires_grad, device_mesh=device_mesh,
                placements=placements)


def full(size: Sequence[int], fill_value: Any, *, dtype: Any = None, layout: Any = layouts.strided,
         requires_grad: bool = False, device_mesh: DeviceMesh | None = None,
         placements: Sequence[Placement] | None = None) -> DTensor:
    """A DTensor with one value everywhere; `size` is the global one."""
    mesh, shape = _given_or_current(device_mesh), new_shape((size,))
    return constant(torch.full, shape, mesh, _geometry.checked(placements, mesh, len(shape)), fill_value=fill_value,
                    dtype=dtype, layout=layout, requires_grad=requires_grad)
