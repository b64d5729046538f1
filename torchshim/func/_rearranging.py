"""`rearrange`, which reshapes and permutes by a pattern in the notation of einops."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import torchshim as torch
from torchshim._tensor.tensor import Tensor

Groups = list[list[str]]  # for each dimension, the axes that it merges
_ELLIPSIS = "..."


def _parsed(side: str) -> list[str | list[str]]:
    """The names, and the lists of names in parentheses. A 1 is an empty list."""
    items = re.findall(r"\(([^()]*)\)|([()]|[^\s()]+)", side)
    for name in (name for group, single in items for name in (group + single).split()):
        if not name.isidentifier() and name not in (_ELLIPSIS, "1"):
            raise ValueError(f"rearrange: {name!r} in {side!r} is no name of an axis, 1 or '...'. Parentheses come in "
                             "pairs and do not nest.")
    return [single if single not in ("", "1") else [name for name in group.split() if name != "1"]
            for group, single in items]


def _groups(items: Sequence[str | list[str]], rest: list[str]) -> Groups:
    """`rest` names the axes that an ellipsis stands for."""
    groups: Groups = []
    for item in items:
        if isinstance(item, str):
            groups += [[name] for name in (rest if item == _ELLIPSIS else [item])]
        else:
            groups.append([name for part in item for name in (rest if part == _ELLIPSIS else [part])])
    return groups


def _flat(items: Sequence[str | list[str]]) -> list[str]:
    return [name for item in items for name in ([item] if isinstance(item, str) else item)]


def rearrange(tensor: Tensor | Sequence[Tensor], pattern: str, **axes_lengths: int) -> Tensor:
    """The tensor as a pattern such as "b (h w) c -> b c h w" says. Several tensors are stacked first.

    Parentheses merge axes. To split a dimension, give the lengths of all its axes but one.
    """
    tensor = tensor if isinstance(tensor, Tensor) else torch.stack(list(tensor))
    if pattern.count("->") != 1:
        raise ValueError(f"rearrange: a pattern has one '->' between its two sides, but got {pattern!r}")
    left, right = map(_parsed, pattern.split("->"))
    names = _flat(left)
    if sorted(names) != sorted(_flat(right)) or len({*names}) < len(names) or axes_lengths.keys() - names:
        raise ValueError(f"rearrange: each axis is named once on each side, and lengths are given only for those, but "
                         f"got {pattern!r} and {axes_lengths}")
    source = _groups(left, rest := [str(axis) for axis in range(tensor.ndim - len(left) + 1)])
    if len(source) != tensor.ndim or (_ELLIPSIS in names) != (_ELLIPSIS in left):
        raise ValueError(f"rearrange: the left side of {pattern!r} does not describe the shape {list(tensor.shape)}")
    lengths: dict[str, int] = {}
    for size, group in zip(tensor.shape, source):
        known = math.prod(axes_lengths.get(name, 1) for name in group)
        unknown = sum(name not in axes_lengths for name in group)
        if unknown > 1 or (not known or size % known if unknown else size != known):
            raise ValueError(f"rearrange: a dimension of size {size} does not split into ({' '.join(group)}) with the "
                             f"lengths {axes_lengths}")
        lengths |= {name: axes_lengths[name] if name in axes_lengths else size // known for name in group}
    target = _groups(right, rest)
    permuted = tensor.reshape(list(lengths.values())).permute([list(lengths).index(name) for name in _flat(target)])
    return permuted.reshape([math.prod(map(lengths.__getitem__, group)) for group in target])
