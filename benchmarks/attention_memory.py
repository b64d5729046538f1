"""Print what causal attention and its backward pass add to the peak memory, for 8 heads of 64 at one length.

    python attention_memory.py 4096
    TORCHSHIM_CACHE_DIR= python -m torchshim run attention_memory.py 4096
"""

import resource
import sys

import torch
import torch.nn.functional as F


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    operands = [torch.randn(1, 8, int(sys.argv[1]), 64, requires_grad=True) for _ in range(3)]
    assert all(item.isfinite().all() for item in operands)
    before = peak_mb()
    F.scaled_dot_product_attention(*operands, is_causal=True).sum().backward()
    assert all(item.grad.isfinite().all() for item in operands)
    print(f"{peak_mb() - before:.0f} MB more")


if __name__ == "__main__":
    main()
