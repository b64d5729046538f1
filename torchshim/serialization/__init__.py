"""Saving and loading, in PyTorch's file formats. docs/checkpoints.md describes them."""

from torchshim._namespace import populate as _populate
from torchshim.serialization._loading import get_unsafe_globals_in_checkpoint, load
from torchshim.serialization._locations import MAP_LOCATION, default_restore_location, location_tag
from torchshim.serialization._names import _get_layout
from torchshim.serialization._restricted import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from torchshim.serialization._saving import save

__all__ = ["add_safe_globals", "clear_safe_globals", "default_restore_location", "get_safe_globals",
           "get_unsafe_globals_in_checkpoint", "load", "location_tag", "safe_globals", "save"]
_populate(globals())
