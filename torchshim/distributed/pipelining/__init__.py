"""Pipeline parallelism: micro-batches flow through a model whose stages lie on several ranks. See docs/pipelines.md."""

from torchshim._namespace import populate as _populate
from torchshim.distributed.pipelining._IR import Pipe, SplitPoint, pipe_split, pipeline
from torchshim.distributed.pipelining.schedules import (Schedule1F1B, ScheduleGPipe, ScheduleInterleaved1F1B,
                                                        ScheduleLoopedBFS)
from torchshim.distributed.pipelining.stage import PipelineStage, build_stage

__all__ = ["Pipe", "PipelineStage", "Schedule1F1B", "ScheduleGPipe", "ScheduleInterleaved1F1B", "ScheduleLoopedBFS",
           "SplitPoint", "build_stage", "pipe_split", "pipeline"]

_populate(globals())
