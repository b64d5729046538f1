"""The forward-mode derivative of an `autograd.Function`: its `jvp`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torchshim as torch
from torchshim._tensor import tangents
from torchshim._tensor.modes import Duals
from torchshim._tensor.tensor import Tensor


def _is_inexact(item: Any) -> bool:
    return isinstance(item, Tensor) and (item.dtype.is_floating_point or item.dtype.is_complex)


def _from_rule(function: Any, context: Any, args: Sequence[Any], count: int) -> Sequence[Any]:
    given = [Duals.level.tangent(item) for item in args]
    if context.materialize_grads:
        given = [torch.zeros_like(item) if tangent is None and _is_inexact(item) else tangent
                 for item, tangent in zip(args, given)]
    context._in_jvp = True
    try:
        with tangents.computing_tangents():
            found = function.jvp(context, *given)
    finally:
        context._in_jvp = False
    found = found if isinstance(found, tuple) else (found,)
    if len(found) < count or any(item is not None for item in found[count:]):
        raise RuntimeError(f"{function.__name__}.jvp returned {len(found)} tangents for {count} outputs. Return one "
                           "for each output of forward, with None where there is none.")
    return found[:count]


def push(function: Any, context: Any, args: Sequence[Any], outputs: list[Any], constant: Sequence[bool]) -> None:
    """Give the outputs of a call their tangents. `constant` tells those that were marked as not differentiable."""
    for index, tangent in enumerate(_from_rule(function, context, args, len(outputs))):
        output = outputs[index]
        if not _is_inexact(output):
            continue
        fits = isinstance(tangent, Tensor) and tangent.shape == output.shape
        if tangent is not None and (constant[index] or not fits):
            raise RuntimeError(f"{function.__name__}.jvp must return " + (
                f"None for output {index}, which is not differentiable" if constant[index]
                else f"a Tensor of shape {list(output.shape)} or None for output {index}"))
        if any(output is item for item in context.dirty_tensors):
            Duals.level.overwrite(output, tangent)
        elif output._view is None and not any(output is item for item in (*args, *outputs[:index])):
            if tangent is not None:  # a copy, as the rule may have returned an input's tangent
                Duals.level.attach(output, tangent.clone())
        else:
            outputs[index] = tangents.primal_of(output) if tangent is None else Duals.level.with_tangent(
                output, tangent.clone())
