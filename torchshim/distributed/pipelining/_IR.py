"""`pipeline`, which cuts a whole model into stages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from torchshim._catalog.records import constrained
from torchshim.distributed.pipelining import _tracing
from torchshim.distributed.pipelining._tracing import SplitPoint, pipe_split
from torchshim.distributed.pipelining.stage import PipeInfo, PipelineStage, build_stage
from torchshim.nn.modules.container import ModuleDict
from torchshim.nn.modules.module import Module

__all__ = ["Pipe", "SplitPoint", "pipe_split", "pipeline"]


@constrained(differences="`split_gm` holds the stages as its children, and has no graph. The loss is the schedule's.")
class Pipe(Module):
    """A model as a chain of stages, which share its parameters. Calling it runs them all in this process."""

    def __init__(self, split_gm: Module, num_stages: int, has_loss_and_backward: bool, loss_spec: Any) -> None:
        super().__init__()
        if has_loss_and_backward or loss_spec is not None:
            raise NotImplementedError("a Pipe holds no loss and no backward pass. Give the schedule a loss_fn.")
        self.split_gm, self.num_stages = split_gm, num_stages

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        first, *others = self.split_gm.children()
        result = first(*args, **kwargs)
        for stage in others:
            result = stage(*result)
        return result

    def get_stage_module(self, stage_idx: int) -> Module:
        """A stage's part of the model, with the names that its parameters had."""
        if not 0 <= stage_idx < self.num_stages:
            raise ValueError(f"the model was cut into {self.num_stages} stages, so it has no stage {stage_idx}")
        return self.split_gm.get_submodule(f"submod_{stage_idx}")

    def info(self) -> PipeInfo:
        """What `build_stage` must know of the whole."""
        return PipeInfo(self.num_stages)

    def build_stage(self, stage_index: int, device: Any, group: Any = None) -> PipelineStage:
        """A stage for a schedule, with its module moved to `device`."""
        return build_stage(self.get_stage_module(stage_index), stage_index, self.info(), device, group)


@constrained(unsupported={"split_policy": "Give `split_spec`, or call `pipe_split`."},
             differences=("It traces with `torch.fx`, and only the modules that have a split point in them. Their code "
                          "cannot branch on shapes, and raises under `no_grad`, autocast or an `autograd.Function`.",
                          "The examples only say which arguments are given, so shapes may change.",
                          "A parameter that two stages train raises, where PyTorch's copies drift apart."))
def pipeline(module: Module, mb_args: Sequence[Any], mb_kwargs: Mapping[str, Any] | None = None,
             split_spec: Mapping[str, SplitPoint] | None = None, split_policy: Any = None) -> Pipe:
    """Cut a model at each `pipe_split()`, and at the submodules of `split_spec`. The first stage takes the inputs."""
    del split_policy
    stages = _tracing.stages_of(module, _tracing.traced(module, split_spec or {}, len(mb_args), list(mb_kwargs or ())))
    owners: dict[Any, int] = {}
    for index, stage in enumerate(stages):
        for name, parameter in stage.named_parameters():
            if parameter.requires_grad and owners.setdefault(parameter, index) != index:
                raise NotImplementedError(f"the stages {owners[parameter]} and {index} both train {name}, and their "
                                          "ranks' copies would drift apart. Untie or freeze it, or cut elsewhere.")
    return Pipe(ModuleDict({f"submod_{index}": stage for index, stage in enumerate(stages)}), len(stages), False, None)
