"""The ways to shard a module, and to convert what goes in and comes out of it."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributed.device_mesh import DeviceMesh
from torchshim.distributed.tensor._distribute import distribute_tensor
from torchshim.distributed.tensor._dtensor import DTensor
from torchshim.distributed.tensor.placement_types import Placement, Replicate, Shard
from torchshim.nn.modules.linear import Linear
from torchshim.nn.modules.module import Module
from torchshim.nn.modules.sparse import Embedding
from torchshim.nn.parameter import Parameter

__all__ = ["ColwiseParallel", "ParallelStyle", "PrepareModuleInput", "PrepareModuleInputOutput", "PrepareModuleOutput",
           "RowwiseParallel", "SequenceParallel"]

Layouts = Placement | Sequence[Placement | None] | None


def _converted(item: Any, mesh: DeviceMesh, given: Placement | None, wanted: Placement | None, local: bool = False,
               shape: Sequence[int] | None = None) -> Any:
    """A tensor, which lies as `given` unless it is a DTensor, brought to `wanted`. With no `given` it is left alone."""
    if given is None:
        return item
    if not isinstance(item, Tensor):
        raise AssertionError(f"the layout {given} needs a tensor, but got a {type(item).__name__}; give None for it")
    tensor = item if isinstance(item, DTensor) else DTensor.from_local(item, mesh, [given], shape=shape)
    tensor = tensor if wanted is None else tensor.redistribute(placements=[wanted])
    return tensor.to_local() if local else tensor


def _several(layouts: Layouts) -> Any:
    return (layouts,) if isinstance(layouts, Placement) else layouts


def _check_counts(given: Any, wanted: Any, name: str) -> None:
    if given is not None and (wanted is None or len(given) != len(wanted)):
        raise AssertionError(f"{name} and desired_{name} must have one length, but are {given} and {wanted}")


class ParallelStyle(abc.ABC):
    """How `parallelize_module` changes a module. A subclass defines `_apply`."""

    src_data_rank: int | None = 0

    @abc.abstractmethod
    def _apply(self, module: Module, device_mesh: DeviceMesh) -> Module:
        """Change the module in place, and return it."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={item!r}' for name, item in vars(self).items())})"


def _distribute(style: ParallelStyle, module: Module, mesh: DeviceMesh, placements: dict[str, Placement]) -> None:
    """Make a module's parameters and buffers DTensors, which are replicated unless they are named."""
    for prefix, part in module.named_modules():
        for table in (part._parameters, part._buffers):
            for name, item in table.items():
                if item is not None:
                    placement = Replicate() if prefix else placements.get(name, Replicate())
                    made = distribute_tensor(item.detach(), mesh, [placement], src_data_rank=style.src_data_rank)
                    table[name] = Parameter(made, item.requires_grad) if table is part._parameters else made


class _WeightStyle(ParallelStyle):
    """A style for a Linear or an Embedding."""

    def __init__(self, input_layout: Placement, output_layout: Placement, use_local_output: bool) -> None:
        self.input_layouts, self.output_layouts = (input_layout,), (output_layout,)
        self.use_local_output = use_local_output

    @abc.abstractmethod
    def _plan(self, linear: bool) -> tuple[dict[str, Placement], Placement]:
        """The placements of the parameters, and the one that the input needs."""

    def _apply(self, module: Module, device_mesh: DeviceMesh) -> Module:
        if not isinstance(module, (Linear, Embedding)):
            raise NotImplementedError(f"{type(self).__name__} shards a Linear or an Embedding, not a "
                                      f"{type(module).__name__}")
        placements, needed = self._plan(isinstance(module, Linear))
        (given,), (leaving,), local = self.input_layouts, self.output_layouts, self.use_local_output
        _distribute(self, module, device_mesh, placements)

        def before(part: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
            if not inputs:
                raise TypeError(f"a {type(part).__name__} under {type(self).__name__} takes its input by position")
            # A Linear knows its whole width, so the pieces of that may be uneven.
            known = isinstance(part, Linear) and given in (Shard(-1), Shard(inputs[0].ndim - 1))
            return _converted(inputs[0], device_mesh, given, needed,
                              shape=(*inputs[0].shape[:-1], part.in_features) if known else None), *inputs[1:]

        module.register_forward_pre_hook(before)
        module.register_forward_hook(lambda _, __, output: _converted(output, device_mesh, leaving, leaving, local))
        return module


class ColwiseParallel(_WeightStyle):
    """Shard the output features of a Linear or an Embedding. By default the input is replicated, and the output is
    this rank's run of its last dimension, as a plain tensor."""

    def __init__(self, *, input_layouts: Placement | None = None, output_layouts: Placement | None = None,
                 use_local_output: bool = True) -> None:
        super().__init__(input_layouts or Replicate(), output_layouts or Shard(-1), use_local_output)

    def _plan(self, linear: bool) -> tuple[dict[str, Placement], Placement]:
        return {"weight": Shard(0 if linear else 1), "bias": Shard(0)}, Replicate()


class RowwiseParallel(_WeightStyle):
    """Shard the input features of a Linear, or the rows of an Embedding. By default the input is sharded on its last
    dimension, and the output is whole, as a plain tensor."""

    def __init__(self, *, input_layouts: Placement | None = None, output_layouts: Placement | None = None,
                 use_local_output: bool = True) -> None:
        super().__init__(input_layouts or Shard(-1), output_layouts or Replicate(), use_local_output)

    def _plan(self, linear: bool) -> tuple[dict[str, Placement], Placement]:
        return {"weight": Shard(1 if linear else 0)}, Shard(-1) if linear else Replicate()


class SequenceParallel(ParallelStyle):
    """Replicate a normalisation or dropout layer, and run it on an input that is sharded along the sequence."""

    def __init__(self, *, sequence_dim: int = 1, use_local_output: bool = False) -> None:
        self.sequence_sharding, self.use_local_output = (Shard(sequence_dim),), use_local_output

    def _apply(self, module: Module, device_mesh: DeviceMesh) -> Module:
        (shard,), local = self.sequence_sharding, self.use_local_output
        _distribute(self, module, device_mesh, {})
        module.register_forward_pre_hook(
            lambda _, inputs: (_converted(inputs[0], device_mesh, shard, shard), *inputs[1:]))
        module.register_forward_hook(lambda _, __, output: output.to_local() if local else output)
        return module


class PrepareModuleInput(ParallelStyle):
    """Take a module's arguments to lie as the first layouts say, and bring them to the desired ones.

    None leaves an argument as it is. With `use_local_output` the module gets plain pieces.
    """

    def __init__(self, *, input_layouts: Layouts = None, desired_input_layouts: Layouts = None,
                 input_kwarg_layouts: dict[str, Placement] | None = None,
                 desired_input_kwarg_layouts: dict[str, Placement] | None = None,
                 use_local_output: bool = False) -> None:
        self.input_layouts, self.desired_input_layouts = _several(input_layouts), _several(desired_input_layouts)
        self.input_kwarg_layouts = input_kwarg_layouts or {}
        self.desired_input_kwarg_layouts = desired_input_kwarg_layouts or {}
        self.use_local_output = use_local_output
        _check_counts(self.input_layouts, self.desired_input_layouts, "input_layouts")
        _check_counts(self.input_kwarg_layouts, self.desired_input_kwarg_layouts, "input_kwarg_layouts")

    def _apply(self, module: Module, device_mesh: DeviceMesh) -> Module:
        def before(_: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
            if self.input_layouts is not None:
                if len(args) != len(self.input_layouts):
                    raise ValueError(f"the module got {len(args)} inputs, but there are {len(self.input_layouts)} "
                                     "input_layouts")
                args = tuple(_converted(item, device_mesh, given, wanted, self.use_local_output)
                             for item, given, wanted in zip(args, self.input_layouts, self.desired_input_layouts))
            return args, {name: _converted(item, device_mesh, self.input_kwarg_layouts.get(name),
                                           self.desired_input_kwarg_layouts.get(name), self.use_local_output)
                          for name, item in kwargs.items()}

        module.register_forward_pre_hook(before, with_kwargs=True)
        return module


class PrepareModuleOutput(ParallelStyle):
    """Take a module's results to lie as the first layouts say, and bring them to the desired ones."""

    def __init__(self, *, output_layouts: Layouts, desired_output_layouts: Layouts,
                 use_local_output: bool = True) -> None:
        self.output_layouts, self.desired_output_layouts = _several(output_layouts), _several(desired_output_layouts)
        self.use_local_output = use_local_output
        _check_counts(self.output_layouts, self.desired_output_layouts, "output_layouts")

    def _apply(self, module: Module, device_mesh: DeviceMesh) -> Module:
        def after(_: Module, __: Any, result: Any) -> Any:
            items = result if isinstance(result, tuple) else (result,)
            if len(items) != len(self.output_layouts):
                raise ValueError(f"the module gave {len(items)} outputs, but there are {len(self.output_layouts)} "
                                 "output_layouts")
            items = tuple(_converted(item, device_mesh, given, wanted, self.use_local_output)
                          for item, given, wanted in zip(items, self.output_layouts, self.desired_output_layouts))
            return items[0] if len(items) == 1 else items

        module.register_forward_hook(after)
        return module


class PrepareModuleInputOutput(ParallelStyle):
    """`PrepareModuleInput` and `PrepareModuleOutput` in one."""

    def __init__(self, *, input_layouts: Layouts = None, desired_input_layouts: Layouts = None,
                 input_kwarg_layouts: dict[str, Placement] | None = None,
                 desired_input_kwarg_layouts: dict[str, Placement] | None = None, use_local_input: bool = False,
                 output_layouts: Layouts, desired_output_layouts: Layouts, use_local_output: bool = True) -> None:
        self.prepare_module_input = PrepareModuleInput(
            input_layouts=input_layouts, desired_input_layouts=desired_input_layouts,
            input_kwarg_layouts=input_kwarg_layouts, desired_input_kwarg_layouts=desired_input_kwarg_layouts,
            use_local_output=use_local_input)
        self.prepare_module_output = PrepareModuleOutput(
            output_layouts=output_layouts, desired_output_layouts=desired_output_layouts,
            use_local_output=use_local_output)

    def _apply(self, module: Module, device_mesh: DeviceMesh) -> Module:
        return self.prepare_module_output._apply(self.prepare_module_input._apply(module, device_mesh), device_mesh)
