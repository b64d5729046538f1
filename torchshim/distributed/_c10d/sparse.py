"""The sum of the ranks' sparse tensors. Their numbers of entries differ, so those pass through host memory."""

from __future__ import annotations

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.buffers import describe
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.objects import gather_all


def summed(tensor: Tensor, group: ProcessGroup) -> Tensor:
    """The coalesced sum of a COO tensor from each rank."""
    own = tensor.detach().coalesce()
    what = f"all_reduce with SUM of {describe(own)} with {own.sparse_dim()} sparse dimensions"
    indices, values = zip(*gather_all(group, what, (own.indices().cpu(), own.values().cpu())))
    return torch.sparse_coo_tensor(torch.cat(indices, 1), torch.cat(values), own.shape, device=own.device).coalesce()
