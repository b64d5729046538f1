"""An optimizer's update of just the elements that a sparse gradient stores."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from torchshim._ops.sparse.entries import pattern_of
from torchshim._ops.sparse.tape import at, coalesced, values_of
from torchshim._tensor.tensor import Tensor


def update_entries(grad: Tensor, targets: Sequence[Tensor], rule: Callable[..., Sequence[Tensor]]) -> None:
    """Apply an elementwise `rule(parameter, gradient, *state)` to those elements of a parameter and its state."""
    grad = coalesced(grad)
    pattern = pattern_of(grad)
    parts = [at(item, pattern) for item in targets]
    for target, result in zip(targets, rule(parts[0], values_of(grad), *parts[1:])):
        result = result.to(target.dtype)
        if len(pattern.sizes) == 1:
            target.index_copy_(0, pattern.positions, result)
        else:
            whole = target.contiguous()
            whole.view(math.prod(pattern.sizes), *result.shape[1:]).index_copy_(0, pattern.positions, result)
            if whole is not target:
                target.copy_(whole)
