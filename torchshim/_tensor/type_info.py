"""The limits of each dtype."""

from __future__ import annotations

import math
from typing import Any

import ml_dtypes

from torchshim._catalog.records import constrained
from torchshim._tensor import dtypes
from torchshim._tensor.publish import TORCH, export


class _Info:
    dtype: str
    _shown: tuple[str, ...]

    def __repr__(self) -> str:
        fields = "".join(f"{name}={getattr(self, name):g}, " for name in self._shown)
        return f"{type(self).__name__}({fields}dtype={self.dtype})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Info) and other.dtype == self.dtype

    def __hash__(self) -> int:
        return hash(self.dtype)


@constrained(differences="For `float8_e5m2fnuz`, `eps` is 0.25, the true step above 1, where PyTorch says 0.125.")
class finfo(_Info):
    """The range and precision of a floating dtype, by default the default one. A complex dtype gives its parts'."""

    __module__ = "torchshim"
    _shown = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")

    def __init__(self, type: Any = None) -> None:
        real = dtypes.as_dtype(type).to_real()
        if not real.is_floating_point:
            raise TypeError(f"finfo describes floating point and complex dtypes, but got {real}. "
                            "iinfo describes integers.")
        limits = ml_dtypes.finfo(real._numpy)
        self.dtype, self.bits = real._name, 8 * real.itemsize
        self.min, self.max, self.eps = float(limits.min), float(limits.max), float(limits.eps)
        self.smallest_normal = self.tiny = float(limits.smallest_normal)
        self.resolution = 10.0 ** -int(limits.nmant * math.log10(2))


class iinfo(_Info):
    """The range of an integer dtype."""

    __module__ = "torchshim"
    _shown = ("min", "max")

    def __init__(self, type: Any) -> None:
        kind = dtypes.as_dtype(type)
        stored = kind._codes if kind in dtypes.QUANTIZED else kind  # type: ignore[attr-defined]
        if stored.is_complex or stored._numpy.kind not in "iu":
            raise TypeError(f"iinfo describes integer dtypes, but got {kind}. finfo describes floats.")
        limits = ml_dtypes.iinfo(stored._numpy)
        self.dtype, self.bits, self.min, self.max = kind._name, limits.bits, int(limits.min), int(limits.max)


export(TORCH, "finfo", finfo)
export(TORCH, "iinfo", iinfo)
