"""The private `torch._foreach_*` functions, which other libraries' optimizers and weight averages call.

Each is a plain loop: the engine gathers the calls into one graph.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from torchshim._tensor.publish import TORCH, public
from torchshim._tensor.tensor import Tensor

_METHODS = ("abs", "add", "ceil", "clamp_max", "clamp_min", "cos", "div", "erf", "exp", "expm1", "floor", "lerp", "log",
            "log1p", "mul", "neg", "pow", "reciprocal", "round", "rsqrt", "sigmoid", "sign", "sin", "sqrt", "sub",
            "tanh", "trunc")


def _rows(name: str, arguments: Sequence[Any]) -> list[tuple[Any, ...]]:
    """The arguments of each call. A list gives one item to each, and anything else goes to all."""
    lengths = {len(item) for item in arguments if isinstance(item, (list, tuple))}
    if len(lengths) != 1 or 0 in lengths:
        raise RuntimeError(f"{name} needs lists of one length, which is not zero, but got lengths {sorted(lengths)}")
    count = lengths.pop()
    return list(zip(*(item if isinstance(item, (list, tuple)) else [item] * count for item in arguments)))


def _method(name: str) -> Callable[..., Tensor]:
    return lambda tensor, *args, **kwargs: getattr(tensor, name)(*args, **kwargs)


def _with_factor(name: str) -> Callable[..., Tensor]:
    return lambda tensor, first, second, value=1: getattr(tensor, name)(first, second, value=value)


def _publish(name: str, function: Callable[..., Tensor]) -> None:
    def each(*arguments: Any, **options: Any) -> Any:
        if name.startswith("addc") and len(arguments) == 4 and isinstance(arguments[3], Tensor):
            arguments = (*arguments[:3], arguments[3].tolist())  # one factor for each call
        results = tuple(function(*row, **options) for row in _rows(f"_foreach_{name}", arguments))
        return arguments[0] if name.endswith("_") else results

    each.__doc__ = f"`{name}` for each tensor of a list."
    public(TORCH, name=f"_foreach_{name}")(each)


for _suffix in ("", "_"):
    for _name in _METHODS:
        _publish(_name + _suffix, operator.pow if _name + _suffix == "pow" else _method(_name + _suffix))
    for _name in ("addcdiv", "addcmul"):
        _publish(_name + _suffix, _with_factor(_name + _suffix))
    _publish(f"maximum{_suffix}", _method(f"clamp_min{_suffix}"))
    _publish(f"minimum{_suffix}", _method(f"clamp_max{_suffix}"))
for _name in ("copy_", "max", "zero_"):
    _publish(_name, _method(_name))
_publish("norm", lambda tensor, ord=2, dtype=None: tensor.norm(ord, dtype=dtype))
