"""The version of PyTorch that torchshim follows. It is built for none of PyTorch's GPU toolkits."""

import torchshim as _root

__all__ = ["__version__", "cuda", "debug", "git_version", "hip", "rocm", "xpu"]

__version__ = str(_root.__version__)
debug = False
git_version = "Unknown"
cuda: str | None = None
hip: str | None = None
rocm: str | None = None
xpu: str | None = None
