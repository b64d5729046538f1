"""How far rounding can move a program's results, measured by running it on PyTorch with noise in every inexact op.

One tolerance for all programs would raise false alarms after a cancellation or at a jump, and would pass a fused
multiply-add. Here each element has its own, and that of an element which only exact lines have touched is zero.
"""

import functools

import torch as pytorch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

# Relative noise, in units of the dtype's epsilon. The 16-bit dtypes are computed in float32 and rounded once per op.
NOISE = {pytorch.float64: 128, pytorch.float32: 128, pytorch.float16: 3, pytorch.bfloat16: 3}
POOL = 1 << 23
# They hand on their operands' values, which their gradients then look for.
SELECTIONS = frozenset("amax amin max maximum clamp clamp_ relu where masked_fill masked_fill_ clone detach".split())
# A zero among their results may have been rounded down from the smallest subnormal number.
UNDERFLOWING = frozenset("exp exp2 softplus softplus_backward silu silu_backward sigmoid _softmax".split())
# They take the logarithm of a sum that may be near 1, so their error does not shrink with their result.
LOGARITHMS = frozenset("_log_softmax logsumexp _linalg_slogdet".split())


@functools.cache
def pool():
    """Numbers of either sign and of a size between 0.5 and 1. Slicing them is faster than drawing."""
    drawn = pytorch.rand(POOL, generator=pytorch.Generator().manual_seed(0)) - 0.5
    return drawn + 0.5 * drawn.sign()


class Noise(TorchDispatchMode):
    """Shakes the operands and the results of each op, in backward passes too."""

    def __init__(self, rng):
        super().__init__()
        self.rng = rng

    def shaken(self, item, source=""):
        """A tensor with noise in proportion to its elements. `source` is the op that gave it, if it is a result."""
        if not isinstance(item, pytorch.Tensor) or item.dtype not in NOISE or item.numel() > POOL:
            return item
        limits, start = pytorch.finfo(item.dtype), self.rng.randrange(POOL - item.numel() + 1)
        wide = item.to(pytorch.promote_types(item.dtype, pytorch.float32))
        size = wide.abs().clamp_(1 if source in LOGARITHMS else limits.tiny, limits.max)
        size.mul_(source in UNDERFLOWING | LOGARITHMS or wide != 0).mul_(limits.eps * NOISE[item.dtype])
        return pytorch.addcmul(wide, size, pool()[start:start + item.numel()].view(item.shape)).to(item.dtype)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        result = func(*args, **kwargs)
        outputs = [item for item in tree_leaves(result) if isinstance(item, pytorch.Tensor) and item.dtype in NOISE]
        if func.is_view or name in SELECTIONS or name == "_unsafe_view" or not outputs:
            return result
        # The first result is kept for its strides, which decide what later lines alias.
        moved = result if func._schema.is_mutable else func(*tree_map(self.shaken, args), **kwargs)
        for output, other in zip(tree_leaves(result), tree_leaves(moved)):
            if any(output is item for item in outputs):
                output.copy_(self.shaken(other, name))
        return result
