"""`torch._higher_order_ops.associative_scan`, which libraries call in place of a loop while they are being traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torchshim as torch
from torchshim.func._vmap import vmap
from torchshim.utils._pytree import tree_flatten, tree_leaves


def associative_scan(combine_fn: Callable[[Any, Any], Any], xs: Any, dim: int, reverse: bool = False,
                     combine_mode: str = "pointwise") -> Any:
    """The running combinations of the slices along `dim` of a tree of tensors, in a logarithmic number of rounds."""
    if combine_mode not in ("pointwise", "generic"):
        raise ValueError(f"combine_mode must be 'pointwise' or 'generic', not {combine_mode!r}")
    leaves, structure = tree_flatten(xs)
    combine = combine_fn if combine_mode == "pointwise" else vmap(combine_fn)
    items = [item.movedim(dim, 0).flip(0) if reverse else item.movedim(dim, 0) for item in leaves]
    distance = 1
    while distance < len(items[0]):
        later = tree_leaves(combine(structure.unflatten(item[:-distance] for item in items),
                                    structure.unflatten(item[distance:] for item in items)))
        items, distance = [torch.cat([item[:distance], part]) for item, part in zip(items, later)], 2 * distance
    return structure.unflatten((item.flip(0) if reverse else item).movedim(0, dim) for item in items)
