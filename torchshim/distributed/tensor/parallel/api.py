"""Applying parallel styles to the parts of a model."""

from __future__ import annotations

import fnmatch
import warnings

from torchshim.distributed.device_mesh import DeviceMesh, _given_or_current
from torchshim.distributed.tensor.parallel.style import ParallelStyle
from torchshim.nn.modules.module import Module

__all__ = ["parallelize_module"]


def _matching(module: Module, path: str) -> list[Module]:
    found = [module]
    for pattern in path.split(".") if path else ():
        found = [child for parent in found for name, child in parent.named_children()
                 if fnmatch.fnmatchcase(name, pattern)]
    return found


def parallelize_module(module: Module, device_mesh: DeviceMesh | None = None,
                       parallelize_plan: ParallelStyle | dict[str, ParallelStyle] | None = None, *,
                       src_data_rank: int | None = 0) -> Module:
    """Shard a module in place over a mesh of one dimension.

    The plan is one style, or a style for each path of a submodule, in which `*` matches within one name. Weights are
    taken from the mesh's rank `src_data_rank`, or with None from each rank's own.
    """
    mesh = _given_or_current(device_mesh)
    if mesh.ndim != 1:
        raise ValueError(f"tensor parallelism needs a mesh of one dimension, but got {mesh}. Slice it: mesh['tp'].")
    if parallelize_plan is None:
        warnings.warn("parallelize_module got no parallelize_plan, so it leaves the module as it is", stacklevel=2)
        return module
    plan = {"": parallelize_plan} if isinstance(parallelize_plan, ParallelStyle) else parallelize_plan
    if not isinstance(plan, dict) or not all(isinstance(style, ParallelStyle) for style in plan.values()):
        raise TypeError(f"parallelize_plan must be a ParallelStyle or a dictionary of them, not {parallelize_plan!r}")
    for path, style in plan.items():
        style.src_data_rank = src_data_rank
        parts = _matching(module, path)
        if not parts:
            warnings.warn(f"the plan's path {path!r} matches no submodule of {type(module).__name__}", stacklevel=2)
        for part in parts:
            result = style._apply(part, mesh)
            module = result if style is parallelize_plan else module
    return module
