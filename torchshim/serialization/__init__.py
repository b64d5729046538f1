"""Saving and loading, in PyTorch's file formats. docs/checkpoints.md describes them."""

from torchshim._namespace import populate as _populate
from torchshim.serialization._helpers import (SourceChangeWarning, StorageType, check_module_version_greater_or_equal,
                                              mkdtemp, normalize_storage_type)
from torchshim.serialization._loading import get_unsafe_globals_in_checkpoint, load
from torchshim.serialization._locations import (MAP_LOCATION, default_restore_location, location_tag, register_package,
                                                validate_cuda_device)
from torchshim.serialization._names import _get_layout
from torchshim.serialization._options import (LoadEndianness, get_crc32_options, get_default_load_endianness,
                                              get_default_mmap_options, set_crc32_options, set_default_load_endianness,
                                              set_default_mmap_options, skip_data)
from torchshim.serialization._restricted import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from torchshim.serialization._saving import save

__all__ = ["LoadEndianness", "SourceChangeWarning", "StorageType", "add_safe_globals",
           "check_module_version_greater_or_equal", "clear_safe_globals", "default_restore_location",
           "get_crc32_options", "get_default_load_endianness", "get_default_mmap_options", "get_safe_globals",
           "get_unsafe_globals_in_checkpoint", "load", "location_tag", "mkdtemp", "normalize_storage_type",
           "register_package", "safe_globals", "save", "set_crc32_options", "set_default_load_endianness",
           "set_default_mmap_options", "skip_data", "validate_cuda_device"]
_populate(globals())
