"""From a public call on a wrapper subclass to its `__torch_dispatch__`."""

from __future__ import annotations

import functools
import numbers
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import torchshim as torch
from torchshim._api.subclasses import Hollow
from torchshim._ops.conversion import parse_to
from torchshim._tensor import devices, dtypes, layouts
from torchshim._tensor.interception import Target
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor, wrap_dim
from torchshim.library import _aten
from torchshim.library._overloads import OpOverload
from torchshim.ops import aten  # pylint: disable=no-name-in-module
from torchshim.utils._pytree import tree_leaves

_DESCRIBING = frozenset("is_contiguous dim_order dense_dim sparse_dim to_dense".split())
_WITHOUT_ELEMENTS = frozenset("""
    numpy tolist __dlpack__ untyped_storage storage as_subclass share_memory_ is_shared set_ resize_ t_
    resize_as_ squeeze_ unsqueeze_ transpose_ swapaxes_ swapdims_ as_strided_""".split())
_CASTS = "bool byte char short int long half bfloat16 float double cfloat cdouble".split()


class _Whole(OpOverload):
    """Stands for a public function that is no single operator, or for a call that fits no overload."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(f"aten::{function.__name__}.whole")
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


_whole = functools.cache(_Whole)


def _is_wrapper(item: Any) -> bool:
    return isinstance(item, Tensor) and isinstance(item._storage, Hollow)


def dispatch(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Offer a call to the class of each wrapper in it, subclasses before their bases, until one takes it."""
    tensors = [item for item in tree_leaves((args, kwargs)) if isinstance(item, Tensor)]
    kinds: list[Any] = []
    for item in filter(_is_wrapper, tensors):
        if not hasattr(item, "__torch_dispatch__"):
            raise RuntimeError("this tensor is an alias of a wrapper subclass, and so has lost its elements")
        if type(item) not in kinds:  # pylint: disable=unidiomatic-typecheck
            kinds.insert(next((place for place, kind in enumerate(kinds) if isinstance(item, kind)), len(kinds)),
                         type(item))
    for kind in kinds:
        result = kind.__torch_dispatch__(operator, tuple(kinds), args, kwargs)
        if result is not NotImplemented:
            break
    else:
        raise TypeError(f"the __torch_dispatch__ of each of {kinds} returned NotImplemented for {operator}")
    name = operator._opname
    if name.endswith("_") and (not name.endswith("__") or name in ("__ilshift__", "__irshift__")) and args:
        result = args[0]
    result = result if kwargs.get("out") is None else kwargs["out"]
    if mode.grad and name != "detach" and any(item.requires_grad for item in tensors) and any(
            _is_wrapper(item) and (item.is_floating_point() or item.is_complex()) for item in tree_leaves(result)):
        raise NotImplementedError(f"{operator} gave a wrapper subclass from tensors that require grad, and autograd "
                                  "cannot follow a wrapper. Call it under torch.no_grad(), or on the wrapped tensors.")
    return result


def route(name: str, target: Target, args: tuple[Any, ...], kwargs: dict[str, Any],
          proceed: Callable[..., Any]) -> Any:
    """Carry out a public call that has a wrapper among its arguments."""
    if name in _DESCRIBING:
        return proceed(args, kwargs)
    if name in _WITHOUT_ELEMENTS:
        raise RuntimeError(f"{name}() needs a tensor with elements of its own, but got a subclass that only wraps "
                           "others. Call it on the tensor that is wrapped.")
    kwargs = {key: item for key, item in kwargs.items() if key != "out" or item is not None}
    if name in _COMPOSITES and "out" not in kwargs:
        return _COMPOSITES[name](*args, **kwargs)
    found = _aten.overload_for(name, args, kwargs)
    result = dispatch(found[0], *found[1]) if found else dispatch(_whole(target.public), args, kwargs)
    fields = getattr(target.public, "_result_type", None)
    if found and isinstance(result, (list, tuple)):
        return fields(*result) if fields else tuple(result)
    return result


def attribute(name: str, tensor: Tensor) -> Tensor:
    """`T`, `data` and their kin."""
    if name in ("T", "H"):
        result = tensor.permute(*reversed(range(tensor.ndim)))
    elif name in ("mT", "mH"):
        result = tensor.transpose(-2, -1)
    else:
        return tensor.detach() if name == "data" else getattr(torch, name)(tensor)
    return result.conj() if "H" in name and tensor.is_complex() else result


def _to(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    device, dtype, copy, memory_format = parse_to(*args, **kwargs)
    device = None if device is None else devices.named(devices.resolve(device))
    if not copy and device in (None, input.device) and dtype in (None, input.dtype) and (
            memory_format in (None, layouts.preserve_format) or input.is_contiguous(memory_format=memory_format)):
        return input
    return aten._to_copy.default(input, dtype=dtype, device=device, memory_format=memory_format)


def _cast(name: str) -> Callable[..., Tensor]:
    dtype = dtypes.BY_NAME[{"byte": "uint8", "char": "int8"}.get(name, name)]
    return lambda input, memory_format=None: _to(input, dtype, memory_format=memory_format)


def _contiguous(input: Tensor, memory_format: Any = layouts.contiguous_format) -> Tensor:
    return input if input.is_contiguous(memory_format=memory_format) else input.clone(memory_format=memory_format)


def _narrow(input: Tensor, dim: int, start: Any, length: int) -> Tensor:
    size, start = input.size(dim), int(start)
    if not -size <= start <= size or not 0 <= length <= size - (first := start + size * (start < 0)):
        raise (RuntimeError if -size <= start <= size else IndexError)(
            f"{length} elements from {start} on do not lie in a dimension of size {size}")
    return aten.slice.Tensor(input, dim, first, first + length, 1)


def _is_number(item: Any) -> bool:
    if isinstance(item, Tensor):
        return not item.ndim and item.dtype in (dtypes.int64, dtypes.int32)
    return isinstance(item, numbers.Integral) and not isinstance(item, bool)


def _getitem(input: Tensor, index: Any) -> Tensor:
    """A subscript as PyTorch takes it apart: a view for each number and slice, and then one look-up by tensors."""
    items = [torch.tensor(item) if isinstance(item, list) and item and (isinstance(index, tuple) or all(
        isinstance(part, int) for part in item)) else item for item in (index if isinstance(index, tuple) else [index])]
    if not all(item is None or item is ... or isinstance(item, slice) or _is_number(item)
               or isinstance(item, Tensor) and item.ndim for item in items):
        return dispatch(_whole(Tensor.__getitem__), (input, index), {})
    widths = [0 if item is None or item is ... else item.ndim if isinstance(item, Tensor) and item.dtype in (
        dtypes.bool_, dtypes.uint8) else 1 for item in items]
    if sum(widths) > input.ndim:
        raise IndexError(f"a subscript for {sum(widths)} dimensions is too long for a tensor with {input.ndim}")
    result, dim, spare = input, 0, input.ndim - sum(widths)
    lookups: list[Tensor | None] = []
    for item, width in zip(items, widths):
        if _is_number(item):
            result = aten.select.int(result, dim, int(item))
            continue
        if item is None:
            result, width = aten.unsqueeze.default(result, dim), 1
        elif item is ...:
            width, spare = spare, 0
        elif isinstance(item, slice):
            start, stop, step = (usual if part is None else part.__index__() for part, usual in (
                (item.start, 0), (item.stop, sys.maxsize), (item.step, 1)))
            if (start, stop, step) != (0, sys.maxsize, 1):
                result = aten.slice.Tensor(result, dim, start, stop, step)
        lookups += [item] if isinstance(item, Tensor) else [None] * width
        dim += width
    while lookups and lookups[-1] is None:
        lookups.pop()
    if lookups:
        return aten.index.Tensor(result, lookups)
    return aten.alias.default(input) if result is input else result


def _matmul(input: Tensor, other: Tensor) -> Tensor:
    if input.ndim == other.ndim == 2:
        return aten.mm.default(input, other)
    return aten.matmul.default(input, other)


def _sparse_mm(sparse: Tensor, dense: Tensor, reduce: str | None = None) -> Tensor:
    if reduce is not None:
        return aten._sparse_mm_reduce_impl.default(sparse, dense, reduce)[0]
    start = torch.zeros(sparse.size(-2), dense.size(-1), dtype=dense.dtype, device=dense.device)
    return aten._sparse_addmm.default(start, sparse, dense, beta=0)


def _split(tensor: Tensor, split_size_or_sections: Any = None, dim: int = 0, *,
           split_size: Any = None) -> tuple[Tensor, ...]:
    sizes = split_size if split_size_or_sections is None else split_size_or_sections
    operator = aten.split.Tensor if isinstance(sizes, int) else aten.split_with_sizes.default
    return tuple(operator(tensor, sizes, wrap_dim(dim, tensor.ndim)))


def _requires_grad(input: Tensor, requires_grad: bool = True) -> Tensor:
    if requires_grad:
        raise NotImplementedError("a wrapper subclass cannot require grad: gradients follow the tensors that it wraps")
    return input


def _item(input: Tensor) -> Any:
    if input.numel() != 1:
        raise RuntimeError(f"one number is needed, but the tensor has {input.numel()} elements")
    return aten._local_scalar_dense.default(input)


_COMPOSITES: dict[str, Callable[..., Any]] = {
    "to": _to, "type_as": _to, "contiguous": _contiguous, "narrow": _narrow, "__getitem__": _getitem, "split": _split,
    "matmul": _matmul, "__matmul__": _matmul, "__rmatmul__": lambda right, left: _matmul(left, right),
    "spmm": aten.mm.default, "sparse.mm": _sparse_mm, "sparse.addmm": aten._sparse_addmm.default,
    "requires_grad_": _requires_grad, "item": _item, "pin_memory": aten._pin_memory.default,
    "cpu": lambda input, **options: _to(input, "cpu", **options),
    "cuda": lambda input, device=None, *args, **options: _to(input, "cuda" if device is None else device, None, *args,
                                                             **options),
    "__iter__": lambda input: iter(input.unbind(0)),
    "__radd__": aten.add.Tensor, "__rmul__": aten.mul.Tensor, "__rsub__": aten.rsub,
    "__array__": lambda input, dtype=None, copy=None: np.array(input.numpy(), dtype, copy=copy),
    "data_ptr": lambda input: 0,
    **{name: _cast(name) for name in _CASTS}}
