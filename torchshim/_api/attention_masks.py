"""The helpers with which copies of PyTorch's attention layers prepare their masks."""

from __future__ import annotations

import math
from typing import Any

from torchshim._tensor import dtypes
from torchshim._tensor.publish import FUNCTIONAL, public
from torchshim._tensor.tensor import Tensor


@public(FUNCTIONAL)
def _none_or_dtype(input: Tensor | None) -> dtypes.dtype | None:
    """A tensor's dtype, or None for None."""
    return None if input is None else input.dtype


@public(FUNCTIONAL)
def _canonical_mask(mask: Tensor | None, mask_name: str, other_type: Any, other_name: str, target_type: dtypes.dtype,
                    check_other: bool = True) -> Tensor | None:
    """A mask to add to the scores: a boolean one becomes -inf where it is true."""
    del other_type, other_name, check_other  # PyTorch only warns of two masks of different types
    if mask is None or mask.dtype.is_floating_point:
        return mask
    if mask.dtype is not dtypes.bool_:
        raise AssertionError(f"{mask_name} must be boolean or floating point, not {mask.dtype}")
    return mask.new_zeros(mask.shape, dtype=target_type).masked_fill(mask, -math.inf)
