"""Calling a custom operator's own rule for `vmap`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from torchshim._tensor import mapping
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor
from torchshim.utils._pytree import tree_flatten, tree_leaves, tree_map


class VmapInfo(NamedTuple):
    """What a rule is told about the mapped call."""

    batch_size: int
    randomness: str


def innermost_level(tensors: list[Tensor]) -> Any:
    """The last of the mapped calls under way between whose examples one of the tensors varies; None if none does."""
    return max({level for item in tensors for level in mapping.levels_of(item)} & {*mode.levels}, default=None)


def apply_rule(rule: Callable[..., Any], level: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a rule outside one mapped call, on that call's whole batches."""

    def varies(item: Any) -> bool:
        return isinstance(item, Tensor) and level in mapping.levels_of(item)

    if any(map(varies, tree_leaves(kwargs))):
        raise NotImplementedError("a vmap rule cannot map a keyword-only tensor. Make it positional in the schema.")
    levels, runs = mode.levels, mode.runs
    info = VmapInfo(level.size, next((run.draws.randomness for run in runs if run.level == level), "error"))
    in_dims = tree_map(lambda item: 0 if varies(item) else None, args)
    batches = tree_map(lambda item: mapping.leave(item, level) if varies(item) else item, args)
    try:
        mode.levels = tuple(item for item in levels if item != level)
        mode.runs = tuple(run for run in runs if run.level != level)
        returned = rule(info, in_dims, *batches, **kwargs)
    finally:
        mode.levels, mode.runs = levels, runs
    if not isinstance(returned, tuple) or len(returned) != 2:
        raise RuntimeError("a vmap rule returns a pair: the operator's result, and the batch dimension of each part")
    (outputs, structure), dims = tree_flatten(returned[0]), tree_leaves(returned[1])
    dims *= len(outputs) if len(dims) == 1 else 1
    if len(dims) != len(outputs) or any(dim is not None and item.shape[dim] != level.size
                                        for item, dim in zip(outputs, dims)):
        raise RuntimeError(f"a vmap rule gave out_dims={returned[1]}, which does not say where each of its "
                           f"{len(outputs)} results has the {level.size} examples")
    return structure.unflatten(item if dim is None else mapping.enter(item.movedim(dim, 0), level)
                               for item, dim in zip(outputs, dims))
