"""The switches of the libraries behind PyTorch. They keep what they are given, and XLA chooses its own kernels."""

from torchshim._catalog.records import common as _common
from torchshim._namespace import populate as _populate
from torchshim.backends import cpu, cuda, cudnn, mkl, mkldnn, mps, opt_einsum

_common("torch.backends", "Flags such as `cudnn.benchmark` and `cuda.matmul.allow_tf32` keep what they are given and "
        "change nothing: XLA chooses its own kernels, and float32 products always run at full precision.")

__all__ = ["cpu", "cuda", "cudnn", "mkl", "mkldnn", "mps", "opt_einsum"]
_populate(globals())
