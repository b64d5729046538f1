"""Pooling, resampling and padding, which treat each sample and each channel by itself."""

from __future__ import annotations

import re
from typing import Any

from torchshim.distributed.tensor._calls import Call, is_occupied, rule_for
from torchshim.distributed.tensor._plans import Rule

_POOLS = [f"{kind}_pool{rank}d{suffix}" for rank in (1, 2, 3)
          for kind, suffix in (("max", ""), ("max", "_with_indices"), ("adaptive_max", ""), ("avg", ""), ("lp", ""),
                               ("adaptive_max", "_with_indices"), ("adaptive_avg", ""))]


def _all_but_last(call: Call, count: int) -> Any:
    tensor = call.first
    if len(call.tensors) > 1:
        return NotImplemented
    labels = [dim if dim < tensor.ndim - count and is_occupied(tensor, dim) else None for dim in range(tensor.ndim)]
    return call.run(Rule([labels], labels))


@rule_for(" ".join(_POOLS))
def _pool(call: Call) -> Any:
    return _all_but_last(call, int(re.findall(r"\d", call.name)[0]))


@rule_for("interpolate upsample upsample_nearest upsample_bilinear")
def _resample(call: Call) -> Any:
    return _all_but_last(call, call.first.ndim - 2)


@rule_for("pad constant_pad_nd")
def _pad(call: Call) -> Any:
    return _all_but_last(call, len(call["pad"]) // 2)
