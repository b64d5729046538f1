"""Exchanging everything about two tensors but their identities."""

from __future__ import annotations

import contextlib
import types
import weakref
from typing import Any

from torchshim._tensor.tensor import Tensor

# A subclass may put properties over Tensor's fields, so they are reached through the slots themselves.
_LEAF = vars(Tensor)["_leaf"]


def _slots(tensor: Tensor) -> set[Any]:
    return {item for kind in type(tensor).__mro__ for item in vars(kind).values()
            if isinstance(item, types.MemberDescriptorType)}


def _take(tensor: Tensor) -> tuple[type, dict[str, Any], dict[Any, Any]]:
    """A tensor's class, attributes and filled slots, which leaves the slots empty."""
    # pylint: disable=unnecessary-dunder-call
    filled = {}
    for slot in _slots(tensor):
        with contextlib.suppress(AttributeError):
            filled[slot] = slot.__get__(tensor)
            slot.__delete__(tensor)
    return type(tensor), vars(tensor), filled


def exchange(t1: Tensor, t2: Tensor) -> None:
    """`swap_tensors`, for a caller who knows what the weak references to them are for."""
    if _slots(t1) != _slots(t2):
        raise RuntimeError(f"a {type(t1).__name__} and a {type(t2).__name__} have different slots, so they cannot be "
                           "swapped")
    for tensor, (kind, attributes, filled) in [(t1, _take(t2)), (t2, _take(t1))] if t1 is not t2 else ():
        object.__setattr__(tensor, "__class__", kind)
        object.__setattr__(tensor, "__dict__", attributes)
        for slot, item in filled.items():
            slot.__set__(tensor, item)  # pylint: disable=unnecessary-dunder-call
        if filled.get(_LEAF) is not None:
            filled[_LEAF].owner = weakref.ref(tensor)


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Make each tensor what the other was: its class, attributes, memory, gradient and place on the tape."""
    for tensor in (t1, t2):
        if any(reference is not (tensor._leaf and tensor._leaf.owner) for reference in weakref.getweakrefs(tensor)):
            raise RuntimeError("a tensor cannot be swapped while weak references to it exist")
    exchange(t1, t2)
