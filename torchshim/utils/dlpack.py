"""Sharing tensors with other libraries through DLPack."""

from torchshim import from_dlpack, to_dlpack
from torchshim._api.exchange import DLDeviceType
from torchshim._namespace import populate as _populate

__all__ = ["DLDeviceType", "from_dlpack", "to_dlpack"]
_populate(globals())
