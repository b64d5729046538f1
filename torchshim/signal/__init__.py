"""Signal processing."""

from torchshim.signal import windows

__all__ = ["windows"]
