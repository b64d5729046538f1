"""The schedules, which take a whole batch through a rank's stages."""

from __future__ import annotations

import abc
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torchshim as torch
from torchshim._catalog.records import common, constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.pipelining import _scheduler, microbatch
from torchshim.distributed.pipelining._link import Link
from torchshim.distributed.pipelining._scheduler import Pass
from torchshim.distributed.pipelining.stage import PipelineStage
from torchshim.utils._pytree import tree_map_only

__all__ = ["PipelineScheduleMulti", "PipelineScheduleSingle", "Schedule1F1B", "ScheduleGPipe",
           "ScheduleInterleaved1F1B", "ScheduleLoopedBFS", "get_schedule_class"]

common("torch.distributed.pipelining",
       "The zero-bubble schedules are not provided.",
       "A step ends together on all ranks, and an error on one of them raises on all.",
       "With `scale_grads=True`, a training batch must divide evenly into the micro-batches.",
       "`eval` leaves gradients alone, where PyTorch's divides them by the number of micro-batches.",
       "`kwargs_chunk_spec` is matched to the arguments by name, where PyTorch goes by order.")

LossFunction = Callable[..., Any] | None
_ALWAYS_AUTOGRAD = {"backward_requires_autograd": "The backward pass always runs on the tape."}
_EARLY_RECEIVES = {"defer_pp_recv": "It only moves the time at which a message is received."}


class _PipelineSchedule(abc.ABC):
    """What the schedules share: all but the order of the passes."""

    def __init__(self, stages: Sequence[PipelineStage], n_microbatches: int, loss_fn: LossFunction,
                 args_chunk_spec: Any, kwargs_chunk_spec: Any, output_merge_spec: Any, scale_grads: bool) -> None:
        if not stages or not all(isinstance(stage, PipelineStage) for stage in stages):
            raise TypeError(f"a schedule runs at least one PipelineStage, but was given {stages}")
        if operator.index(n_microbatches) < 1:
            raise ValueError(f"n_microbatches must be at least 1, but is {n_microbatches}")
        self._stages, self._n_microbatches, self._loss_fn = list(stages), n_microbatches, loss_fn
        self._args_chunk_spec, self._kwargs_chunk_spec = args_chunk_spec, kwargs_chunk_spec
        self._output_merge_spec, self.scale_grads = output_merge_spec, scale_grads
        self._group, self._num_stages = stages[0]._group, stages[0].num_stages
        self._indices = sorted(stage.stage_index for stage in stages)

    @abc.abstractmethod
    def _order(self) -> list[Pass]:
        """This rank's passes."""

    def step(self, *args: Any, target: Any = None, losses: list[Any] | None = None, return_outputs: bool = True,
             loss_kwargs: dict[str, Any] | None = None, **kwargs: Any) -> Any:
        """Take a batch forward, and backward if there is a `loss_fn`. Every rank of the pipeline calls this.

        The first stage takes `args`, every stage takes `kwargs`, and the last takes `target`. Its rank gets the
        micro-batches' losses in `losses`, and returns their joined outputs. The others return None.
        """
        training = self._loss_fn is not None
        return _Step(self, training, target, losses, return_outputs, loss_kwargs or {}).run(args, kwargs)

    def eval(self, *args: Any, target: Any = None, losses: list[Any] | None = None, return_outputs: bool = True,
             loss_kwargs: dict[str, Any] | None = None, **kwargs: Any) -> Any:
        """As `step`, without the backward pass. Call it under `no_grad` to save memory."""
        return _Step(self, False, target, losses, return_outputs, loss_kwargs or {}).run(args, kwargs)

    def _check_stages(self) -> None:
        size, rank = self._group.size(), self._group.rank()
        due = list(range(rank, self._num_stages, size))
        if any((stage._group, stage.num_stages) != (self._group, self._num_stages) for stage in self._stages):
            raise ValueError("the stages of a schedule must have one group and one num_stages")
        if self._num_stages % size:
            raise ValueError(f"{self._num_stages} stages cannot be dealt evenly to {size} ranks")
        if self._indices != due:
            raise ValueError(f"of {self._num_stages} stages on {size} ranks, rank {rank} of the group must hold {due}, "
                             f"but its schedule has {self._indices}")


class _Step:
    """One batch on its way through a rank's stages."""

    link: Link
    microbatches: list[tuple[Any, ...]]  # the positional arguments, the keyword arguments and the target of each

    def __init__(self, schedule: _PipelineSchedule, training: bool, target: Any, losses: list[Any] | None,
                 keep_outputs: bool, loss_kwargs: dict[str, Any]) -> None:
        self.schedule, self.training, self.target, self.loss_kwargs = schedule, training, target, loss_kwargs
        self.stages = {stage.stage_index: stage for stage in schedule._stages}
        self.has_last = any(stage.is_last for stage in schedule._stages)
        self.losses, self.keep_outputs = losses, keep_outputs
        self.outputs: list[Any] = []
        self.waiting: dict[tuple[int, int], tuple[Any, Any]] = {}  # what each backward pass starts from

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Do the step, and return the joined outputs."""
        schedule, count = self.schedule, self.schedule._n_microbatches
        with Link(schedule._group, f"{type(schedule).__name__} of {count} micro-batches through "
                  f"{schedule._num_stages} stages, {'with' if self.training else 'without'} backward") as self.link:
            self._prepare(args, kwargs)
            _scheduler.run(schedule._order(), [stage.submod for stage in schedule._stages], self._forward,
                           self._backward if self.training else None)
            if self.training and schedule.scale_grads and count > 1:
                self._scale_gradients(count)
            return microbatch.merge_chunks(self.outputs, schedule._output_merge_spec) if self.outputs else None

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        schedule, count = self.schedule, self.schedule._n_microbatches
        schedule._check_stages()
        if self.training and not torch.is_grad_enabled():
            raise RuntimeError("step() runs a backward pass, so it cannot be called under no_grad. Call eval().")
        if self.has_last and self.losses is not None:
            if schedule._loss_fn is None or not isinstance(self.losses, list):
                raise RuntimeError("`losses` must be a list, and the schedule must have a loss_fn to fill it")
            self.losses.clear()
        specs = schedule._args_chunk_spec
        parts = [(args, specs and tuple(specs)) if 0 in self.stages else ((), None),
                 (kwargs, schedule._kwargs_chunk_spec), (self.target if self.has_last else None, None)]
        for length in (length for part in parts for length in microbatch._lengths(*part)):
            if length < count:
                raise ValueError(f"a batch of {length} is too small for {count} micro-batches")
            if length % count and self.training and schedule.scale_grads:
                raise ValueError(f"a batch of {length} does not divide into {count} micro-batches, so its rows would "
                                 "not count equally. Drop the last batch, or sum the loss with scale_grads=False.")
        self.microbatches = list(zip(*(microbatch._split(tree, count, specs) for tree, specs in parts)))

    @torch.no_grad()
    def _scale_gradients(self, count: int) -> None:
        # Two stages of a rank may share a parameter.
        for parameter in dict.fromkeys(item for stage in self.stages.values() for item in stage.submod.parameters()):
            if parameter.grad is not None:
                parameter.grad.div_(count)

    def _forward(self, number: int, index: int) -> None:
        stage, (args, kwargs, target), loss_fn = self.stages[number], self.microbatches[index], self.schedule._loss_fn
        inputs, output = stage._forward(self.link, index, args, kwargs, self.training)
        if stage.is_last:
            if self.keep_outputs:
                self.outputs.append(tree_map_only(Tensor, Tensor.detach, output) if self.training else output)
            if loss_fn is not None and (self.training or target is not None or self.losses is not None):
                output = loss_fn(output, target, **self.loss_kwargs)
                if self.losses is not None:
                    self.losses.append(output)
        if self.training:
            self.waiting[number, index] = inputs, output

    def _backward(self, number: int, index: int) -> None:
        self.stages[number]._backward(self.link, index, *self.waiting.pop((number, index)))


class PipelineScheduleSingle(_PipelineSchedule, abc.ABC):
    """The base of the schedules with one stage on each rank.

    `loss_fn(output, target)` gives a micro-batch's loss. With `scale_grads`, which suits a loss that is a mean, each
    step ends by dividing the gradients by `n_microbatches`. The specs say along which dimensions to cut and to join.
    """

    def __init__(self, stage: PipelineStage, n_microbatches: int, loss_fn: LossFunction = None,
                 args_chunk_spec: Any = None, kwargs_chunk_spec: Any = None, output_merge_spec: Any = None,
                 scale_grads: bool = True) -> None:
        super().__init__([stage], n_microbatches, loss_fn, args_chunk_spec, kwargs_chunk_spec, output_merge_spec,
                         scale_grads)


class ScheduleGPipe(PipelineScheduleSingle):
    """All forward passes, then all backward passes. A stage holds the activations of every micro-batch."""

    def _order(self) -> list[Pass]:
        return _scheduler.order(self._indices, self._n_microbatches, None)


@constrained(differences="It also runs with fewer micro-batches than stages.")
class Schedule1F1B(PipelineScheduleSingle):
    """One forward and one backward pass in turn. Stage i holds the activations of `num_stages - i` micro-batches."""

    def _order(self) -> list[Pass]:
        return _scheduler.order(self._indices, self._n_microbatches, self._num_stages - 1 - self._indices[0])


@constrained(unsupported=_ALWAYS_AUTOGRAD, ignored={"use_full_backward": "PyTorch does not use it either."})
class PipelineScheduleMulti(_PipelineSchedule, abc.ABC):
    """The base of the schedules with several stages on each rank: of n ranks, rank r holds r, r + n and so on."""

    def __init__(self, stages: list[PipelineStage], n_microbatches: int, loss_fn: LossFunction = None,
                 args_chunk_spec: Any = None, kwargs_chunk_spec: Any = None, output_merge_spec: Any = None,
                 use_full_backward: bool | None = None, scale_grads: bool = True,
                 backward_requires_autograd: bool = True) -> None:
        del use_full_backward, backward_requires_autograd
        super().__init__(stages, n_microbatches, loss_fn, args_chunk_spec, kwargs_chunk_spec, output_merge_spec,
                         scale_grads)


@constrained(unsupported=_ALWAYS_AUTOGRAD, ignored=_EARLY_RECEIVES)
class ScheduleLoopedBFS(PipelineScheduleMulti):
    """GPipe for several stages on each rank: a stage takes every micro-batch before the rank's next stage starts."""

    def __init__(self, stages: list[PipelineStage], n_microbatches: int, loss_fn: LossFunction = None,
                 output_merge_spec: Any = None, scale_grads: bool = True, backward_requires_autograd: bool = True,
                 defer_pp_recv: bool = False) -> None:
        del backward_requires_autograd, defer_pp_recv
        super().__init__(stages, n_microbatches, loss_fn, output_merge_spec=output_merge_spec, scale_grads=scale_grads)

    def _order(self) -> list[Pass]:
        return _scheduler.order(self._indices, self._n_microbatches, None)


@constrained(unsupported=_ALWAYS_AUTOGRAD, ignored=_EARLY_RECEIVES)
class ScheduleInterleaved1F1B(PipelineScheduleMulti):
    """1F1B for several stages on each rank, in `n_microbatches // ranks` equal rounds of micro-batches."""

    def __init__(self, stages: list[PipelineStage], n_microbatches: int, loss_fn: LossFunction = None,
                 args_chunk_spec: Any = None, kwargs_chunk_spec: Any = None, output_merge_spec: Any = None,
                 scale_grads: bool = True, backward_requires_autograd: bool = True,
                 defer_pp_recv: bool = False) -> None:
        del backward_requires_autograd, defer_pp_recv
        super().__init__(stages, n_microbatches, loss_fn, args_chunk_spec, kwargs_chunk_spec, output_merge_spec,
                         scale_grads=scale_grads)
        self._rounds = max(1, n_microbatches // self._group.size())
        if n_microbatches % self._rounds:
            raise ValueError(f"{n_microbatches} micro-batches do not divide into {self._rounds} rounds. Use a multiple "
                             f"of the number of ranks, {self._group.size()}.")

    def _order(self) -> list[Pass]:
        per_round, later_ranks = self._n_microbatches // self._rounds, self._group.size() - 1 - self._group.rank()
        return _scheduler.order(self._indices, self._n_microbatches,
                                (len(self._indices) - 1) * per_round + 2 * later_ranks, per_round)


def get_schedule_class(schedule_name: str) -> type[_PipelineSchedule]:
    """The schedule of a name such as "GPipe" or "1f1b"."""
    classes = {item.__name__.removeprefix("Schedule"): item for item in (
        Schedule1F1B, ScheduleInterleaved1F1B, ScheduleGPipe, ScheduleLoopedBFS, PipelineScheduleSingle,
        PipelineScheduleMulti)}
    for name, item in classes.items():
        if name.lower() == schedule_name.lower():
            return item
    raise ValueError(f"torchshim has no schedule called {schedule_name!r}. It has {', '.join(classes)}.")


_populate(globals())
