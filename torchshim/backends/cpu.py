"""The CPU's instruction set."""

from numpy._core._multiarray_umath import __cpu_features__ as _features  # pylint: disable=no-name-in-module

from torchshim._namespace import populate as _populate

# Best first: PyTorch's name for each level, and the features that it needs.
_LEVELS = {"AVX512": ("AVX512VL", "AVX512BW", "AVX512DQ", "FMA3"), "AVX2": ("AVX2", "FMA3"), "VSX": ("VSX",)}


def get_cpu_capability() -> str:
    """The widest vector instructions of this CPU: "AVX512", "AVX2", "VSX" or "DEFAULT"."""
    return next((name for name, needed in _LEVELS.items() if all(map(_features.get, needed))), "DEFAULT")


__all__ = ["get_cpu_capability"]
_populate(globals())
