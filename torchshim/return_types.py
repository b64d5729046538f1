"""The named tuples that ops return, each under the name of its op."""

from torchshim._tensor.named_results import RETURN_TYPES as _RETURN_TYPES

globals().update(_RETURN_TYPES)
all_return_types = list(_RETURN_TYPES.values())
__all__ = sorted(_RETURN_TYPES)
