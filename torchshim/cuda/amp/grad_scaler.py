"""The path under which PyTorch defines it."""

from torchshim.cuda.amp import GradScaler

__all__ = ["GradScaler"]
