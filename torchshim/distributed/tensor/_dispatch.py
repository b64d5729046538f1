"""The one way in which a public call on DTensors runs: by its rule, or else on the gathered operands."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.autocasting import meta_standing_for
from torchshim._tensor.modes import mode
from torchshim._tensor.promotion import can_cast
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.tensor import _random, _rules
from torchshim.distributed.tensor._calls import RULES, Call, replica
from torchshim.distributed.tensor._dtensor import DTensor

for _family in pkgutil.iter_modules(_rules.__path__, f"{_rules.__name__}."):
    importlib.import_module(_family.name)

# These rules look at plain tensors and other meshes themselves.
_UNCHECKED = frozenset("""
    backward grad get_total_norm to type_as view_as reshape_as expand_as is_same_size result_type
    new_tensor unscale copy_""".split())


def _torch_function(cls: type, func: Callable[..., Any], types: Sequence[type], args: Sequence[Any] = (),
                    kwargs: Mapping[str, Any] | None = None) -> Any:
    del cls, types
    name, kwargs = func.__name__, dict(kwargs or {})
    if name.startswith("_foreach_"):  # each is a loop over public calls
        return func.__wrapped__(*args, **kwargs)  # type: ignore[attr-defined]
    if (out := kwargs.pop("out", None)) is not None:
        return _write_out(name, out, func(*args, **kwargs))
    call = Call(func, name, args, kwargs)
    if name not in _UNCHECKED:
        call.admit()
    with _random.shared_stream(call), meta_standing_for(call.mesh.device_type if call.mesh._coordinate is None else ""):
        result = RULES[name](call) if name in RULES else NotImplemented
        if result is NotImplemented:
            result = call.run()
    return result._local_tensor if call.in_place and any(result is item for item in call.plain) else result


def _write_out(name: str, out: Any, result: Any) -> Any:
    if isinstance(out, (tuple, list)):
        items = [_write_out(name, target, item) for target, item in zip(out, result, strict=True)]
        return type(result)(*items) if hasattr(result, "_fields") else tuple(items)
    if not isinstance(out, DTensor) or not isinstance(result, Tensor):
        raise RuntimeError(f"{name}(): the result is a DTensor, so `out` must be one too")
    if mode.grad and (edge_of(result) or edge_of(out)):
        raise RuntimeError(f"{name}(): autograd cannot follow out=, and a tensor here requires grad. "
                           "Leave out `out`, or call it under torch.no_grad().")
    if not can_cast(result.dtype, out.dtype):
        raise RuntimeError(f"a {result.dtype} result cannot be written into a {out.dtype} tensor. "
                           "Convert that tensor, or use the form that returns a new one.")
    result = result if isinstance(result, DTensor) else replica(result, out._mesh)
    if out.shape != result.shape:
        out.data = result.to(out.dtype, copy=True)
        return out
    return out.copy_(result)


DTensor.__torch_function__ = classmethod(_torch_function)
