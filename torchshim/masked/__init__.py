"""Reductions and normalisations over the elements where a mask is true."""

from __future__ import annotations

import math
from typing import Any

import torchshim as torch
from torchshim import _deferred
from torchshim._catalog.records import common
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor

__all__ = ["amax", "amin", "argmax", "argmin", "cumprod", "cumsum", "log_softmax", "logaddexp", "logsumexp", "mean",
           "median", "norm", "normalize", "prod", "softmax", "softmin", "std", "sum", "var"]

common("torch.masked", "The reductions and normalisations take plain dense tensors and a mask.")


def _filled(input: Tensor, mask: Tensor | None, fill: float, dtype: Any = None) -> Tensor:
    """`input` in `dtype`, with `fill` where the mask is false. For integers an infinity means the furthest one."""
    if mask is not None:
        if math.isinf(fill) and not (input.is_floating_point() or input.is_complex()):
            limits = (False, True) if input.dtype is torch.bool else (torch.iinfo(input.dtype).min,
                                                                      torch.iinfo(input.dtype).max)
            fill = limits[fill > 0]
        input = torch.where(mask.bool().expand(input.shape), input, input.new_full((), fill))
    return input if dtype is None else input.to(dtype)


def _dims(input: Tensor, dim: Any) -> tuple[int, ...]:
    given = () if dim is None else tuple(dim) if isinstance(dim, (tuple, list)) else (dim,)
    return given or tuple(range(input.ndim))


def _count(input: Tensor, dim: Any, keepdim: bool | None, mask: Tensor | None) -> Tensor:
    return sum(torch.ones_like(input, dtype=torch.int64), dim, keepdim=keepdim, mask=mask)


def sum(input: Tensor, dim: Any = None, *, keepdim: bool | None = False, dtype: Any = None,
        mask: Tensor | None = None) -> Tensor:
    """The sum of the selected elements."""
    return _filled(input, mask, 0).sum(_dims(input, dim), bool(keepdim), dtype=dtype)


def prod(input: Tensor, dim: Any = None, *, keepdim: bool | None = False, dtype: Any = None,
         mask: Tensor | None = None) -> Tensor:
    """The product of the selected elements."""
    result, dims = _filled(input, mask, 1), _dims(input, dim)
    for axis in dims or (0,):
        result = result.prod(axis, True, dtype=dtype)
    return result if keepdim else result.squeeze(dims)


def cumsum(input: Tensor, dim: int, *, dtype: Any = None, mask: Tensor | None = None) -> Tensor:
    """The running sum of the selected elements."""
    return _filled(input, mask, 0).cumsum(dim, dtype=dtype or input.dtype)


def cumprod(input: Tensor, dim: int, *, dtype: Any = None, mask: Tensor | None = None) -> Tensor:
    """The running product of the selected elements."""
    return _filled(input, mask, 1).cumprod(dim, dtype=dtype or input.dtype)


def amax(input: Tensor, dim: Any = None, *, keepdim: bool | None = False, dtype: Any = None,
         mask: Tensor | None = None) -> Tensor:
    """The largest selected element."""
    return _filled(input, mask, -math.inf, dtype).amax(_dims(input, dim), bool(keepdim))


def amin(input: Tensor, dim: Any = None, *, keepdim: bool | None = False, dtype: Any = None,
         mask: Tensor | None = None) -> Tensor:
    """The smallest selected element."""
    return _filled(input, mask, math.inf, dtype).amin(_dims(input, dim), bool(keepdim))


def argmax(input: Tensor, dim: int | None = None, *, keepdim: bool | None = False, dtype: Any = None,
           mask: Tensor | None = None) -> Tensor:
    """The index of the largest selected element. As in PyTorch it has the input's dtype, unless `dtype` is given."""
    return _filled(input, mask, -math.inf).argmax(dim, bool(keepdim)).to(dtype or input.dtype)


def argmin(input: Tensor, dim: int | None = None, *, keepdim: bool | None = False, dtype: Any = None,
           mask: Tensor | None = None) -> Tensor:
    """The index of the smallest selected element. As in PyTorch it has the input's dtype, unless `dtype` is given."""
    return _filled(input, mask, math.inf).argmin(dim, bool(keepdim)).to(dtype or input.dtype)


def mean(input: Tensor, dim: Any = None, *, keepdim: bool | None = False, dtype: Any = None,
         mask: Tensor | None = None) -> Tensor:
    """The mean of the selected elements."""
    dtype = dtype or input.dtype
    if not (dtype.is_floating_point or dtype.is_complex):
        raise ValueError(f"mean() is not defined for {dtype}. Convert to floating point or complex, as with .float().")
    return sum(input, dim, keepdim=keepdim, dtype=dtype, mask=mask) / _count(input, dim, keepdim, mask)


def median(input: Tensor, dim: int = -1, *, keepdim: bool = False, dtype: Any = None,
           mask: Tensor | None = None) -> Tensor:
    """The lower median of the selected elements; NaN where there are none."""
    if input.is_floating_point():
        return _filled(input, mask, math.nan, dtype).nanmedian(dim, keepdim).values
    result = _filled(input.double(), mask, math.nan).nanmedian(dim, keepdim).values
    if result.isnan().any():
        raise ValueError(f"median(): a row has no selected element, and {input.dtype} has no NaN to say so")
    return result.to(dtype or input.dtype)


def logsumexp(input: Tensor, dim: Any = None, *, keepdim: bool = False, dtype: Any = None,
              mask: Tensor | None = None) -> Tensor:
    """log(sum(exp(x))) over the selected elements."""
    return _filled(input, mask, -math.inf).logsumexp(_dims(input, dim), keepdim).to(dtype or input.dtype)


def logaddexp(input: Tensor, other: Tensor, *, dtype: Any = None, input_mask: Tensor | None = None,
              other_mask: Tensor | None = None) -> Tensor:
    """log(exp(input) + exp(other)), without the elements that are not selected."""
    pair = _filled(input, input_mask, -math.inf), _filled(other, other_mask, -math.inf)
    return torch.logaddexp(*pair).to(dtype or input.dtype)


def norm(input: Tensor, ord: float | None = 2.0, dim: Any = None, *, keepdim: bool | None = False, dtype: Any = None,
         mask: Tensor | None = None) -> Tensor:
    """The vector norm of the selected elements."""
    order = 2.0 if ord is None else ord
    selected = _filled(input, mask, math.inf if order == -math.inf else 0)
    return torch.linalg.vector_norm(selected, order, _dims(input, dim), bool(keepdim), dtype=dtype)


def var(input: Tensor, dim: Any = None, unbiased: bool | None = None, *, correction: float | None = None,
        keepdim: bool | None = False, dtype: Any = None, mask: Tensor | None = None) -> Tensor:
    """The variance of the selected elements. The default correction is 1."""
    if unbiased is not None and correction is not None:
        raise AssertionError("give either unbiased or correction")
    wanted = dtype or input.dtype
    if not (wanted.is_floating_point or wanted.is_complex):
        wanted = torch.float32
    wide = input.to(torch.promote_types(wanted, torch.float32))
    centred = wide - mean(wide, dim, keepdim=True, mask=mask)
    lost = correction if correction is not None else unbiased is None or unbiased
    freedom = (_count(input, dim, keepdim, mask).to(wide.dtype.to_real()) - float(lost)).clamp(min=0)
    result = sum((centred * centred.conj()).real, dim, keepdim=keepdim, mask=mask) / freedom
    return result.to(wanted)


def std(input: Tensor, dim: Any = None, unbiased: bool | None = None, *, correction: int | None = None,
        keepdim: bool | None = False, dtype: Any = None, mask: Tensor | None = None) -> Tensor:
    """The standard deviation of the selected elements. The default correction is 1."""
    return var(input, dim, unbiased, correction=correction, keepdim=keepdim, dtype=dtype, mask=mask).sqrt()


def softmax(input: Tensor, dim: int, *, dtype: Any = None, mask: Tensor | None = None) -> Tensor:
    """The softmax over the selected elements."""
    return _filled(input, mask, -math.inf, dtype).softmax(dim)


def log_softmax(input: Tensor, dim: int, *, dtype: Any = None, mask: Tensor | None = None) -> Tensor:
    """The logarithm of the softmax over the selected elements."""
    return _filled(input, mask, -math.inf, dtype).log_softmax(dim)


def softmin(input: Tensor, dim: int, *, dtype: Any = None, mask: Tensor | None = None) -> Tensor:
    """The softmax of the negated selected elements."""
    return softmax(-input, dim, dtype=dtype, mask=mask)


def normalize(input: Tensor, ord: float, dim: int, *, eps: float = 1e-12, dtype: Any = None,
              mask: Tensor | None = None) -> Tensor:
    """The selected elements divided by their norm, or by `eps` if that is larger."""
    return _filled(input, mask, 0) / norm(input, ord, dim, keepdim=True, dtype=dtype, mask=mask).clamp(min=eps)


_populate(globals())
_explain = globals()["__getattr__"]
# These are imported on first use, since from then on every call looks for subclasses among its arguments.
_OF_TENSORS = ("MaskedTensor", "as_masked_tensor", "is_masked_tensor", "masked_tensor")
__all__ += _OF_TENSORS


def __getattr__(name: str) -> Any:
    return getattr(_deferred.module("masked._tensors"), name) if name in _OF_TENSORS else _explain(name)
