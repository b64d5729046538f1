"""What torchshim runs on, as text."""

from __future__ import annotations

from importlib import metadata as _metadata

import torchshim as _torch


def show() -> str:
    """The versions that do the computing."""
    parts = "".join(f"  - {name} {_metadata.version(name)}\n" for name in ("jax", "jaxlib", "numpy"))
    return f"PyTorch's API {_torch.__version__}, on:\n{parts}"


def parallel_info() -> str:
    """The numbers of threads."""
    return (f"threads within an op: {_torch.get_num_threads()}\n"
            f"threads between ops: {_torch.get_num_interop_threads()}\n")
