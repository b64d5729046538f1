"""The sparse gradient of a table whose rows were looked up."""

from __future__ import annotations

import numpy as np

from torchshim._ops.sparse.entries import REASON
from torchshim._ops.sparse.patterns import COO, Form, from_indices
from torchshim._ops.sparse.tape import assembled, derived, rows_of
from torchshim._tensor import saving
from torchshim._tensor.tensor import Tensor, host_array


def with_sparse_gradient(rows: Tensor, weight: Tensor, ids: Tensor, padding_idx: int | None,
                         scale_grad_by_freq: bool) -> Tensor:
    """Put the rows `ids` of a table on the tape. Its gradient has an entry for each id but the padding."""
    form, (count, width), ids = Form(COO, weight._layout.spec.device), weight.shape, saving.snapshot(ids)

    def spread(grad: Tensor) -> Tensor:
        if scale_grad_by_freq:
            raise RuntimeError("a sparse gradient is not scaled by frequency. Leave out `sparse` or "
                               "`scale_grad_by_freq`.")
        named = np.zeros(0, np.int64) if ids.is_meta else host_array(ids, REASON).reshape(-1)
        values = grad.to_dense().reshape(ids.numel(), width)[:len(named)]
        chosen = slice(None) if padding_idx is None else np.flatnonzero(named != padding_idx)
        pattern = from_indices(form, (count,), [named[None, chosen]])
        return assembled(pattern, values.clone() if isinstance(chosen, slice) else rows_of(values, pattern, chosen))

    return derived(rows, "Embedding", (weight, spread), saves=True)
