"""`local_map`, which applies a function of plain tensors to the pieces of DTensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributed.device_mesh import DeviceMesh
from torchshim.distributed.tensor._dtensor import DTensor
from torchshim.distributed.tensor.placement_types import Placement
from torchshim.utils._pytree import tree_flatten, tree_unflatten

__all__ = ["local_map"]

Placements = Sequence[Placement] | None


def _one_for_each(given: Sequence[Placements] | None, values: list[Any], name: str) -> Sequence[Placements]:
    if given is not None and len(given) != len(values):
        raise AssertionError(f"{name} has {len(given)} entries, and needs one for each of {len(values)} arguments")
    return given or [None] * len(values)


def _piece(tensor: DTensor, placements: Placements, grad_placements: Placements, movable: bool) -> Tensor:
    if placements is not None and tuple(placements) != tensor.placements:
        if not movable:
            raise ValueError(f"an argument has the placements {tensor.placements}, and in_placements asks for "
                             f"{tuple(placements)}. Pass redistribute_inputs=True to have it moved.")
        tensor = tensor.redistribute(placements=placements)
    return tensor.to_local(grad_placements=grad_placements)


def _joined(result: Any, placements: Placements, mesh: DeviceMesh) -> Any:
    if isinstance(result, DTensor) or not isinstance(result, Tensor) and placements is not None:
        raise AssertionError("the function must return no DTensor, and plain tensors where out_placements has "
                             f"placements, but gave a {type(result).__name__} for {placements}")
    return DTensor.from_local(result, mesh, placements) if isinstance(result, Tensor) else result


def local_map(func: Callable[..., Any] | None = None, out_placements: Any = None,
              in_placements: Sequence[Placements] | None = None,
              in_grad_placements: Sequence[Placements] | None = None, device_mesh: DeviceMesh | None = None, *,
              redistribute_inputs: bool = False) -> Any:
    """A function that calls `func` on the pieces of its positional DTensors, and makes DTensors of the results.

    Each tuple of placements has an entry for each leaf of the arguments or the results; a list stands for a single
    result. The results lie on `device_mesh`, or else on the first DTensor's. Without `func` this gives a decorator.
    """
    if func is None:
        return lambda function: local_map(function, out_placements, in_placements, in_grad_placements, device_mesh,
                                          redistribute_inputs=redistribute_inputs)

    @functools.wraps(func)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        values, structure = tree_flatten(args)
        wanted = _one_for_each(in_placements, values, "in_placements")
        meshes = [item.device_mesh for item in values if isinstance(item, DTensor)]
        if not meshes:
            return func(*args, **kwargs)
        for_grads = _one_for_each(in_grad_placements, values, "in_grad_placements")
        pieces = [_piece(item, placements, for_grad, redistribute_inputs) if isinstance(item, DTensor) else item
                  for item, placements, for_grad in zip(values, wanted, for_grads)]
        results, structure = tree_flatten(func(*tree_unflatten(pieces, structure), **kwargs))
        listed = out_placements if isinstance(out_placements, tuple) else (out_placements,)
        if len(listed) != len(results):
            raise AssertionError(f"the function gave {len(results)} results, and out_placements has {len(listed)} "
                                 "entries. Write the placements of a single result as a list.")
        return tree_unflatten([_joined(*pair, device_mesh or meshes[0]) for pair in zip(results, listed)], structure)

    return mapped
