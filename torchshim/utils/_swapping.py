"""Exchanging everything about two tensors but their identities."""

from __future__ import annotations

import weakref

from torchshim._tensor.tensor import Tensor


def _slots(tensor: Tensor) -> set[str]:
    return {name for kind in type(tensor).__mro__ for name in vars(kind).get("__slots__", ())} - {"__weakref__"}


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Make each tensor what the other was: its class, attributes, memory, gradient and place on the tape."""
    for tensor in (t1, t2):
        if any(reference is not (tensor._leaf and tensor._leaf.owner) for reference in weakref.getweakrefs(tensor)):
            raise RuntimeError("a tensor cannot be swapped while weak references to it exist")
    if _slots(t1) != _slots(t2):
        raise RuntimeError(f"a {type(t1).__name__} and a {type(t2).__name__} have different slots, so they cannot be "
                           "swapped")
    states = [{name: object.__getattribute__(tensor, name) for name in ("__class__", *_slots(tensor))
               if hasattr(tensor, name)} for tensor in (t1, t2)]
    for tensor, state, previous in zip((t2, t1), states, reversed(states)):
        for name in previous.keys() - state.keys():
            object.__delattr__(tensor, name)
        for name, item in state.items():
            object.__setattr__(tensor, name, item)
        if tensor._leaf is not None:
            tensor._leaf.owner = weakref.ref(tensor)
