"""`cond` and `while_loop`, as Python's own `if` and `while`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._tensor.publish import TORCH, export
from torchshim._tensor.tensor import Tensor

_READS = ("It reads the predicate, as `if` does, so it cannot be traced by `as_jax` or `export`. Functions that "
          "PyTorch refuses, as for side effects or results of different shapes, are run.")


def _truth(name: str, predicate: Any) -> bool:
    if not isinstance(predicate, (bool, int, float, Tensor)):
        raise RuntimeError(f"{name} decides by a number or a tensor of one element, not by {type(predicate).__name__}")
    return bool(predicate)


def _check(name: str, operands: Any, *functions: Any) -> None:
    if not all(map(callable, functions)):
        raise RuntimeError(f"{name} takes two functions, but got {functions}")
    if not isinstance(operands, (tuple, list)):
        raise RuntimeError(f"{name} takes its operands in a tuple or a list, not as a {type(operands).__name__}")


@constrained(differences=_READS)
def cond(pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Any = ()) -> Any:
    """`true_fn(*operands)` if `pred` holds, and else `false_fn(*operands)`."""
    _check("cond", operands, true_fn, false_fn)
    return (true_fn if _truth("cond", pred) else false_fn)(*operands)


@constrained(differences=_READS)
def while_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Any) -> Any:
    """Replace the carried values by `body_fn` of them, for as long as `cond_fn` of them holds."""
    _check("while_loop", carried_inputs, cond_fn, body_fn)
    carried = carried_inputs
    while _truth("while_loop", cond_fn(*carried)):
        carried = body_fn(*carried)
        if not isinstance(carried, (tuple, list)) or len(carried) != len(carried_inputs):
            raise RuntimeError(f"the body of while_loop must return a tuple of {len(carried_inputs)} values, as it got")
    return carried


# Not through `public`, or a subclass among the operands would take the call, and be switched off within the functions.
export(TORCH, "cond", cond)
export(TORCH, "while_loop", while_loop)
