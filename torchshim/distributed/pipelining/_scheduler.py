"""The order of a rank's forward and backward passes within a step, for `distributed.pipelining` and `nn.Graph`.

Sends never block, so an order only has to ask for no message before it can exist. Every schedule is one pattern: some
forward passes ahead, then one forward and one backward in turn, then the backward passes that are left.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from torchshim.nn.modules.module import Module
from torchshim.nn.parallel.distributed import DistributedDataParallel


class Pass(NamedTuple):
    """One micro-batch through one stage, in one direction."""

    backward: bool
    stage: int
    microbatch: int


def order(stages: Sequence[int], microbatches: int, ahead: int | None, per_round: int | None = None) -> list[Pass]:
    """The passes of a rank that holds `stages`.

    It runs `ahead` forward passes before it starts to alternate, or all if that is None. A stage takes `per_round`
    micro-batches, by default all, before the rank turns to its next.
    """
    size = per_round or microbatches
    forward, backward = ([Pass(direction, stage, index) for first in range(0, microbatches, size)
                          for stage in (reversed(stages) if direction else stages)
                          for index in range(first, first + size)] for direction in (False, True))
    ahead = len(forward) if ahead is None else min(ahead, len(forward))
    steady = [item for pair in zip(forward[ahead:], backward) for item in pair]
    return forward[:ahead] + steady + backward[len(forward) - ahead:]


def run(passes: Iterable[Pass], modules: Iterable[Module], forward: Callable[[int, int], None],
        backward: Callable[[int, int], None] | None) -> None:
    """Call `forward(stage, microbatch)` or `backward(stage, microbatch)` for each pass. None skips the latter."""
    with contextlib.nullcontext() if backward is None else _one_reduction(modules):
        for item in passes:
            if not item.backward:
                forward(item.stage, item.microbatch)
            elif backward is not None:
                backward(item.stage, item.microbatch)


@contextlib.contextmanager
def _one_reduction(modules: Iterable[Module]) -> Iterator[None]:
    """Have each DDP wrapper average its gradients once, at the end. It could not follow interleaved passes."""
    wrappers = dict.fromkeys(item for module in modules for item in module.modules()
                             if isinstance(item, DistributedDataParallel) and item.require_backward_grad_sync)
    with contextlib.ExitStack() as stack:
        for wrapper in wrappers:
            stack.enter_context(wrapper.no_sync())
        yield
    for wrapper in wrappers:
        wrapper.reducer.reduce_accumulated()
        wrapper.require_forward_param_sync = True
