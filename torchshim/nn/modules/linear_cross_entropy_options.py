"""The settings of the chunked form of `linear_cross_entropy`."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

from torchshim._catalog.records import constrained

__all__ = ["LinearCrossEntropyOptions"]

_METHODS = r"auto|aspect_ratio(:[1-9]\d*)?"


@constrained(ignored={"allow_retain_graph": "The backward pass can always be repeated.",
                      "acc_policy": "Every policy adds up in at least 32 bits, as the most accurate one does."})
@dataclasses.dataclass(frozen=True)
class LinearCrossEntropyOptions:
    """Has the logits made `batch_chunk_size` rows at a time, or as `chunking_method` says.

    "aspect_ratio:k" makes a chunk's logits take a k-th of the input's memory, and "auto" takes k = 2. `acc_dtype` may
    raise the precision to float64.
    """

    allow_retain_graph: bool = False
    batch_chunk_size: int | None = None
    chunking_method: str | None = "auto"
    acc_policy: str = "auto"
    acc_dtype: Any = None

    def __post_init__(self) -> None:
        if self.batch_chunk_size is not None and self.batch_chunk_size <= 0:
            raise ValueError(f"batch_chunk_size must be positive or None, but got {self.batch_chunk_size}")
        if self.chunking_method is not None and not re.fullmatch(_METHODS, self.chunking_method):
            raise ValueError(f"chunking_method must be 'auto', 'aspect_ratio', 'aspect_ratio:k' or None, but got "
                             f"{self.chunking_method!r}")
        if self.acc_policy not in ("auto", "accurate", "balanced", "compact"):
            raise ValueError(f"acc_policy must be 'auto', 'accurate', 'balanced' or 'compact', not {self.acc_policy!r}")
