"""An optimizer's update of just the elements that a sparse gradient stores."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from torchshim._ops.sparse.entries import pattern_of
from torchshim._ops.sparse.tape import at, coalesced, values_of, zero_rows
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor


def update_entries(grad: Tensor, targets: Sequence[Tensor], rule: Callable[..., Sequence[Tensor]]) -> None:
    """Apply an elementwise `rule(parameter, gradient, *state)` to those elements of a parameter and its state."""
    grad = coalesced(grad) if mode.grad else grad
    pattern, values = pattern_of(grad), values_of(grad)
    if not pattern.coalesced:
        # Each entry gets the sum at its place and writes the same result there. Coalescing would change the update's
        # shapes with the number of distinct ids, and so have it compiled again and again.
        places = pattern.merger.inverse
        values = zero_rows(values, pattern.count).index_add(0, places, values).index_select(0, places)
    parts = [at(item, pattern) for item in targets]
    for target, result in zip(targets, rule(parts[0], values, *parts[1:])):
        result = result.to(target.dtype)
        if len(pattern.sizes) == 1:
            target.index_copy_(0, pattern.positions, result)
        else:
            whole = target.contiguous()
            whole.view(math.prod(pattern.sizes), *result.shape[1:]).index_copy_(0, pattern.positions, result)
            if whole is not target:
                target.copy_(whole)
