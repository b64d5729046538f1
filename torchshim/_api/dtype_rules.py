"""The rules of type promotion, as public functions."""

from __future__ import annotations

from typing import Any

from torchshim._engine import Spec, number
from torchshim._tensor import dtypes, promotion
from torchshim._tensor.dispatch import as_number
from torchshim._tensor.publish import TORCH, public
from torchshim._tensor.tensor import Tensor


def _spec(item: Any) -> Spec:
    if isinstance(item, Tensor):
        return item._layout.spec
    plain = as_number(item)
    if plain is None:
        raise TypeError(f"result_type() takes tensors and numbers, not {type(item).__name__}")
    return number(plain).spec


@public(TORCH)
def result_type(tensor1: Any, tensor2: Any) -> dtypes.dtype:
    """The dtype that arithmetic on two tensors or numbers gives."""
    return promotion.result_type([_spec(tensor1), _spec(tensor2)])


@public(TORCH)
def promote_types(type1: dtypes.dtype, type2: dtypes.dtype) -> dtypes.dtype:
    """The smallest dtype that is not below either."""
    return promotion.promote_types(dtypes.as_dtype(type1), dtypes.as_dtype(type2))


@public(TORCH)
def can_cast(from_: dtypes.dtype, to: dtypes.dtype) -> bool:
    """Whether a result of one dtype may be written into a tensor of another."""
    return promotion.can_cast(dtypes.as_dtype(from_), dtypes.as_dtype(to))
