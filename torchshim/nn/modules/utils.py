"""Small helpers for the arguments of layers and the keys of state dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

__all__ = ["consume_prefix_in_state_dict_if_present"]


def _ntuple(n: int, name: str = "parse") -> Callable[[Any], tuple[Any, ...]]:
    """A function that makes a tuple of an iterable, and repeats anything else `n` times."""

    def widen(x: Any) -> tuple[Any, ...]:
        return tuple(x) if isinstance(x, Iterable) else (x,) * n

    widen.__name__ = name
    return widen


_single, _pair, _triple, _quadruple = (
    _ntuple(1, "_single"), _ntuple(2, "_pair"), _ntuple(3, "_triple"), _ntuple(4, "_quadruple"))


def _reverse_repeat_tuple(t: Sequence[Any], n: int) -> tuple[Any, ...]:
    """The items from last to first, each `n` times: a layer's padding in the order that `F.pad` takes."""
    return sum(((item,) * n for item in t[::-1]), ())


def _list_with_default(out_size: Any, defaults: Sequence[int]) -> Any:
    """`out_size`, with each None replaced by the matching one of the last sizes in `defaults`."""
    if isinstance(out_size, int):
        return out_size
    skipped = len(defaults) - len(out_size)
    if skipped < 1:
        raise ValueError(f"an output size of {len(out_size)} entries needs an input with more dimensions than that")
    return [defaults[place] if size is None else size for place, size in enumerate(out_size, skipped)]


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Strip a prefix, such as "module.", from the keys of a state dict and of its metadata, in place."""
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)
    metadata = getattr(state_dict, "_metadata", {})
    for key in [key for key in metadata if key and (key.startswith(prefix) or key == prefix.replace(".", ""))]:
        metadata[key[len(prefix):]] = metadata.pop(key)
