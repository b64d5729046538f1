"""The switches of the libraries behind PyTorch. XLA chooses its own kernels, at the precision that they allow."""

from torchshim._catalog.records import common as _common
from torchshim._namespace import populate as _populate
from torchshim.backends import cpu, cuda, cudnn, mkl, mkldnn, mps, opt_einsum

_common("torch.backends", "`allow_tf32` and `fp32_precision` of `cudnn` and of `cuda.matmul` decide whether a GPU uses "
        "TF32, with PyTorch's defaults. Other flags, such as `cudnn.benchmark`, keep what they are given and change "
        "nothing: XLA chooses its own kernels.")

__all__ = ["cpu", "cuda", "cudnn", "mkl", "mkldnn", "mps", "opt_einsum"]
_populate(globals())
