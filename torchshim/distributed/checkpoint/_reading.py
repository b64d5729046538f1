"""Matching the entries of a state dict with those of a checkpoint."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributed.checkpoint import _entries
from torchshim.nn.modules._state import uncompiled


def flattened(state: Mapping[Any, Any], nested: bool, saved: Collection[str]) -> dict[str, _entries.Entry]:
    """The entries of a state dict, with a warning for each empty dict under which the checkpoint has some."""
    entries, empty = _entries.flatten(state, nested)
    for name in empty:
        if any(key.startswith(f"{name}.") for key in saved):
            warnings.warn(f"the checkpoint has entries under {name!r}, which are not loaded, since the state dict is "
                          "empty there. For an optimizer that has not stepped yet, use get_state_dict.", stacklevel=2)
    return entries


def sources(state: Mapping[str, Any], saved: Mapping[str, Any], strict: bool) -> dict[str, str]:
    """The saved name of each entry of a flat state dict, if it fits. `saved` has shapes, or None for an object."""
    spare = {uncompiled(name): name for name in saved if name not in state}  # of a model compiled on one side only
    found = {name: name if name in saved else spare.pop(uncompiled(name), name) for name in state}
    if (absent := [name for name in found.values() if name not in saved]) and strict:
        raise RuntimeError(f"Missing key in checkpoint state_dict: {', '.join(absent[:5])}"
                           f"{' and more' * (len(absent) > 5)}. It has {len(saved)} entries, such as "
                           f"{', '.join(list(saved)[:3])}. DefaultLoadPlanner(allow_partial_load=True) loads the rest.")
    found = {name: source for name, source in found.items() if source in saved}
    for name, source in found.items():
        own = list(state[name].shape) if isinstance(state[name], Tensor) else f"a {type(state[name]).__name__}"
        if saved[source] is not None and own != list(saved[source]):
            raise ValueError(f"Size mismatch for {source}: the checkpoint has {list(saved[source])}, and the state "
                             f"dict has {own}")
    return found
