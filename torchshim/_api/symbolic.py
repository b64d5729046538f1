"""What PyTorch offers for code that its compiler traces. On real numbers and tensors they are ordinary Python."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from torchshim._ops import creation
from torchshim._tensor import dtypes
from torchshim._tensor.publish import TORCH, public
from torchshim._tensor.tensor import Tensor


@public(TORCH)
def sym_int(a: Any) -> int:
    """`int(a)`."""
    return int(a)


@public(TORCH)
def sym_float(a: Any) -> float:
    """`float(a)`."""
    return float(a)


@public(TORCH)
def sym_not(a: Any) -> bool:
    """`not a`."""
    return not a


@public(TORCH)
def sym_sqrt(a: Any) -> float:
    """The square root of a number."""
    return math.sqrt(a)


def _like_both(result: Any, a: Any, b: Any) -> Any:
    return float(result) if isinstance(a, float) or isinstance(b, float) else result


@public(TORCH)
def sym_max(a: Any, b: Any) -> Any:
    """The larger of two numbers; a float if either is one."""
    return _like_both(max(a, b), a, b)


@public(TORCH)
def sym_min(a: Any, b: Any) -> Any:
    """The smaller of two numbers; a float if either is one."""
    return _like_both(min(a, b), a, b)


@public(TORCH)
def sym_ite(b: Any, t: Any, f: Any) -> Any:
    """`t if b else f`."""
    return t if b else f


@public(TORCH)
def sym_sum(*args: Any) -> Any:
    """The sum of several numbers, or of a list of them."""
    return sum(args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args)


@public(TORCH)
def sym_constrain_range(size: Any, *, min: int | None = None, max: int | None = None) -> None:
    """Raise unless a number lies between two bounds, both included."""
    if min is not None and size < min or max is not None and size > max:
        raise RuntimeError(f"{size} lies outside the range that was promised for it, from {min} to {max}")


@public(TORCH)
def sym_constrain_range_for_size(size: Any, *, min: int | None = None, max: int | None = None) -> None:
    """`sym_constrain_range` for a size, which by default is at least 0."""
    if max is not None and max <= 2:
        raise RuntimeError(f"the upper bound of a size must be above 2, but got {max}")
    sym_constrain_range(size, min=min or 0, max=max)


@public(TORCH, differences="It reads `pred` on the host, so it cannot be mapped or traced.")
def cond(pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Sequence[Any] = ()) -> Any:
    """The result of one of two functions on the operands."""
    return (true_fn if pred else false_fn)(*operands)


@public(TORCH, differences="It reads the condition on the host, so it cannot be mapped or traced.")
def while_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]) -> Any:
    """Replace the carried values by `body_fn(*values)` for as long as `cond_fn(*values)` holds."""
    while cond_fn(*carried_inputs):
        carried_inputs = body_fn(*carried_inputs)
    return carried_inputs


@public(TORCH)
def _shape_as_tensor(input: Tensor) -> Tensor:
    """The shape, as a tensor on the CPU."""
    return creation.tensor(input.shape, dtype=dtypes.int64, device="cpu")
