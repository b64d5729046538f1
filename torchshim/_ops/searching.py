"""Finding where elements are."""

from __future__ import annotations

from typing import Any

import numpy as np

from torchshim._ops import joining, views
from torchshim._ops.arguments import expect_tensor
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.tensor import Tensor, host_array, wrap_host


@public(TORCH, TENSOR)
def argwhere(input: Tensor) -> Tensor:
    """The indices of the elements that are not zero, one row each."""
    contents = host_array(expect_tensor("nonzero", input), "nonzero sets a shape")
    return wrap_host(np.ascontiguousarray(np.argwhere(contents != 0), np.int64), input._layout.spec.device)


@public(TORCH, TENSOR)
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The indices of the elements that are not zero: one row each, or with `as_tuple` one tensor per dimension."""
    if not as_tuple:
        return argwhere(input)
    return joining.unbind(argwhere(input if input.ndim else views.unsqueeze(input, 0)), 1)
