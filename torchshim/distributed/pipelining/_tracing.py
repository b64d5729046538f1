"""The names of PyTorch's tracing front end, which torchshim lacks. They import, and say what to do instead."""

from __future__ import annotations

import enum
from typing import Any, NoReturn

from torchshim._catalog.records import constrained

_BY_HAND = ("torchshim cannot trace a model to cut it into stages. Build each rank's part as a module of its own and "
            "wrap it in `PipelineStage`, or use `nn.Graph`.")


@constrained(inert="Only `pipeline` would read it.")
class SplitPoint(enum.Enum):
    """Where a traced model would be cut: before a submodule, or after it."""

    BEGINNING = 1
    END = 2


@constrained(inert="It does nothing, as in PyTorch outside `pipeline`.")
def pipe_split() -> None:
    """Mark where a traced model would be cut."""


@constrained(inert=f"It raises NotImplementedError: {_BY_HAND}")
def pipeline(module: Any, mb_args: Any, mb_kwargs: Any = None, split_spec: Any = None,
             split_policy: Any = None) -> NoReturn:
    """Not provided."""
    raise NotImplementedError(f"pipeline: {_BY_HAND}")


@constrained(inert=f"It raises NotImplementedError: {_BY_HAND}")
def build_stage(stage_module: Any, stage_index: int, pipe_info: Any, device: Any, group: Any = None) -> NoReturn:
    """Not provided."""
    raise NotImplementedError(f"build_stage: {_BY_HAND}")
