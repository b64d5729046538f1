"""One stage of a pipeline: its forward and backward pass for a micro-batch, with the messages on either side."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._tensor import devices
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.buffers import describe
from torchshim.distributed._c10d.membership import own_group
from torchshim.distributed.pipelining._link import Link
from torchshim.distributed.tensor import placement_types
from torchshim.distributed.tensor._contents import piece_of
from torchshim.distributed.tensor._dtensor import DTensor
from torchshim.nn.modules.module import Module
from torchshim.utils._pytree import tree_leaves

__all__ = ["PipelineStage", "build_stage"]

Examples = Tensor | Sequence[Tensor | None] | None


class PipeliningMetadataError(RuntimeError):
    """A stage's tensors are not what was declared, or cannot be sent on."""


@dataclasses.dataclass
class PipeInfo:
    """What a stage must know of the `Pipe` that its module is part of."""

    num_stages: int


def _forms(values: Any) -> list[str | None]:
    return [describe(item) if isinstance(item, Tensor) else None for item in tree_leaves(values)]


def _meshes(values: Any) -> dict[int, Any]:
    return {place: item.device_mesh for place, item in enumerate(tree_leaves(values)) if isinstance(item, DTensor)}


def _lie(tensor: DTensor) -> dict[str, Any]:
    """How a DTensor lies, as JSON can hold it."""
    mesh = tensor.device_mesh
    return {"names": mesh.mesh_dim_names, "place": _place_in(mesh), "shape": tensor.shape,
            "placements": [(type(item).__name__, dataclasses.asdict(item))  # type: ignore[call-overload]
                           for item in tensor.placements]}


def _place_in(mesh: Any) -> str:
    return f"coordinate {mesh.get_coordinate()} of a mesh of shape {mesh.shape}"


@constrained(unsupported={"dw_builder": "Only the zero-bubble schedules, which torchshim lacks, would call it."},
             differences=("Each message carries its shapes, so they may change from step to step, and the module is "
                          "never run just to infer them. `input_args` and its kin are only checked.",
                          "Only a schedule can run a stage: it has no `forward_one_chunk` or the like."))
class PipelineStage:
    """Part number `stage_index` of a model's `num_stages`, on rank `stage_index % size` of `group`.

    The module's outputs, a tensor or a tuple of them, are the next stage's positional arguments, and arrive on its
    `device`. `input_args`, `output_args` and their gradients are optional examples for one micro-batch. A DTensor
    arrives on the mesh of its example in `input_args`, or else on `get_mesh(mesh_dim_names, None)`.
    """

    def __init__(self, submodule: Module, stage_index: int, num_stages: int, device: Any, input_args: Examples = None,
                 output_args: Examples = None, output_grads: Examples = None, input_grads: Examples = None,
                 group: Any = None, dw_builder: Any = None, get_mesh: Callable[..., Any] | None = None) -> None:
        del dw_builder
        if not 0 <= stage_index < num_stages:
            raise ValueError(f"stage_index must be between 0 and {num_stages - 1}, but is {stage_index}")
        self.submod, self.stage_index, self.num_stages, self.group = submodule, stage_index, num_stages, group
        self.device = torch.device(device)
        self._group, self._device, self._get_mesh = own_group(group), devices.resolve(device), get_mesh
        self.group_rank, self.group_size = self._group.rank(), self._group.size()
        if self.group_size > num_stages:
            raise RuntimeError(f"a pipeline of {num_stages} stages cannot occupy a group of {self.group_size} ranks. "
                               "Pass the ranks of one pipeline as `group`.")
        examples = {"input_args": input_args, "output_args": output_args, "output_grads": output_grads,
                    "input_grads": input_grads}
        self._declared = {name: _forms(item) for name, item in examples.items() if item is not None}
        self._input_meshes = _meshes(input_args)

    @property
    def is_first(self) -> bool:
        """Whether the stage takes the batch."""
        return self.stage_index == 0

    @property
    def is_last(self) -> bool:
        """Whether the stage gives the model's output."""
        return self.stage_index == self.num_stages - 1

    def _check(self, name: str, values: Any) -> None:
        if name not in self._declared:
            return
        declared, found = self._declared[name], _forms(values)
        if len(declared) != len(found) or any(None not in pair and pair[0] != pair[1] for pair in zip(declared, found)):
            raise PipeliningMetadataError(f"stage {self.stage_index} has the {name} {declared}, but a micro-batch "
                                          f"has {found}. Give examples of one micro-batch, or leave them out.")

    def _neighbour(self, offset: int) -> int:
        return self._group._ranks[(self.stage_index + offset) % self.group_size]

    def _forward(self, link: Link, index: int, args: tuple[Any, ...], kwargs: dict[str, Any],
                 training: bool) -> tuple[Sequence[Any], Any]:
        """Run a micro-batch forward, and return the inputs and the output. Only the first stage reads `args`."""
        if not self.is_first:
            args = self._receive(link, -1, f"the inputs of stage {self.stage_index} for micro-batch {index}",
                                 self._input_meshes)
        self._check("input_args", args)
        try:
            output = self.submod(*args, **kwargs)
        except Exception as error:
            error.add_note(f"Raised in stage {self.stage_index}, on micro-batch {index} with inputs {_forms(args)}.")
            raise
        self._check("output_args", output)
        if self.is_last:
            return args, output
        outputs = list(output) if isinstance(output, (tuple, list)) else [output]
        if not all(isinstance(item, Tensor) for item in outputs):
            raise PipeliningMetadataError(f"stage {self.stage_index} can pass on only tensors, alone or in a tuple, "
                                          f"but returned {', '.join(type(item).__name__ for item in outputs)}")
        self._send(link, 1, f"the inputs of stage {self.stage_index + 1} for micro-batch {index}", outputs, training)
        return args, outputs

    def _backward(self, link: Link, index: int, inputs: Sequence[Any], outputs: Any) -> None:
        """Run a micro-batch backward. On the last stage `outputs` is the loss."""
        if self.is_last:
            outputs.backward()
        else:
            grads = self._receive(link, 1, f"the gradients for stage {self.stage_index} of micro-batch {index}",
                                  _meshes(outputs))
            self._check("output_grads", grads)
            if pairs := [(output, grad) for output, grad in zip(outputs, grads) if grad is not None]:
                torch.autograd.backward([output for output, _ in pairs], [grad for _, grad in pairs])
        if not self.is_first:
            grads = tuple(item.grad for item in inputs)
            self._check("input_grads", grads)
            self._send(link, -1, f"the gradients for stage {self.stage_index - 1} of micro-batch {index}", grads, False)

    def _send(self, link: Link, offset: int, subject: str, tensors: Sequence[Any], training: bool) -> None:
        pieces = [piece_of(item) if isinstance(item, DTensor) else item for item in tensors]
        notes = [(training and item.requires_grad, _lie(item) if isinstance(item, DTensor) else None)
                 for item in tensors]
        link.send(self._neighbour(offset), subject, pieces, notes)

    def _receive(self, link: Link, offset: int, subject: str, meshes: dict[int, Any]) -> tuple[Any, ...]:
        notes, pieces = link.receive(self._neighbour(offset), subject, self._device)
        tensors: list[Any] = [piece if lie is None else self._laid(piece, lie, meshes.get(place))
                              for place, (piece, (_, lie)) in enumerate(zip(pieces, notes))]
        return tuple(item.requires_grad_() if needs else item for item, (needs, _) in zip(tensors, notes))

    def _laid(self, piece: Any, lie: dict[str, Any], mesh: Any) -> DTensor:
        """A piece that has arrived, as a DTensor on this stage's ranks."""
        if mesh is None and self._get_mesh is None:
            raise PipeliningMetadataError(f"stage {self.stage_index} is sent a DTensor, and needs a mesh for it. Pass "
                                          "`get_mesh`, or DTensors as `input_args`.")
        if mesh is None and self._get_mesh is not None:
            mesh = self._get_mesh(tuple(lie["names"] or ()), None)
        if _place_in(mesh) != lie["place"]:
            raise PipeliningMetadataError(f"stage {self.stage_index} is sent the piece at {lie['place']}, but this "
                                          f"rank is at {_place_in(mesh)}")
        placements = [getattr(placement_types, name)(**fields) for name, fields in lie["placements"]]
        return DTensor.from_local(piece, mesh, placements, shape=lie["shape"])


_PipelineStageBase = PipelineStage


def build_stage(stage_module: Module, stage_index: int, pipe_info: PipeInfo, device: Any,
                group: Any = None) -> PipelineStage:
    """A stage for a part of a `Pipe`, which may be wrapped. It is moved to `device`, unless it is still on meta."""
    if not any(item.is_meta for item in stage_module.parameters()):
        stage_module.to(device)
    return PipelineStage(stage_module, stage_index, pipe_info.num_stages, device, group=group)
