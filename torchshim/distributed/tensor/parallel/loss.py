"""Cross entropy on scores whose classes are sharded."""

from __future__ import annotations

import contextlib

from torchshim._catalog.records import constrained
from torchshim.distributed.tensor._calls import replicating

__all__ = ["loss_parallel"]


@constrained(differences="The scores stay sharded outside the block too, and `backward` may be called anywhere. Label "
             "smoothing, class probabilities and the mean on a mesh of several dimensions all work.")
def loss_parallel() -> contextlib.AbstractContextManager[None]:
    """Within the block, `cross_entropy` and `nll_loss` on a DTensor take plain labels and weights as replicated."""
    return replicating("cross_entropy", "nll_loss")
