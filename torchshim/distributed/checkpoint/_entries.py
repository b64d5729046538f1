"""A nested state dict as the flat entries that a checkpoint stores."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from torchshim._tensor.tensor import Tensor
from torchshim.distributed.checkpoint._owned import OWNER_NOTE
from torchshim.distributed.checkpoint.stateful import Stateful

Path = tuple[str | int, ...]  # keys as text, and positions in lists


class Entry(NamedTuple):
    """A tensor or another object, at `holder[key]`."""

    path: Path
    holder: Any
    key: Any

    @property
    def value(self) -> Any:
        """What is there now."""
        return self.holder[self.key]


def _is_opened(item: Any) -> bool:
    """Whether something is stored entry by entry. A list of plain values is one object, and so is any tuple."""
    return isinstance(item, Mapping) or isinstance(item, list) and any(
        isinstance(part, Tensor) or _is_opened(part) for part in item)


def walk(holder: Any, nested: bool = True, path: Path = ()) -> Iterator[Entry]:
    """Every entry below a dict or a list. An empty dict is given as one too."""
    for key, item in holder.items() if isinstance(holder, Mapping) else enumerate(holder):
        inner = (*path, str(key) if isinstance(holder, Mapping) else key)
        if nested and _is_opened(item) and item:
            _refuse_local_experts(item)
            yield from walk(item, nested, inner)
        else:
            yield Entry(inner, holder, key)


def _refuse_local_experts(state: Any) -> None:
    if any(OWNER_NOTE in notes for notes in (getattr(state, "_metadata", None) or {}).values()):
        raise ValueError("the state_dict() of a model with experts on several ranks gives different experts the same "
                         "names. Use get_state_dict and set_state_dict of torch.distributed.checkpoint.state_dict.")


def flatten(state: Mapping[Any, Any], nested: bool) -> tuple[dict[str, Entry], list[str]]:
    """The entries by dotted name, and the names of the empty dicts, which are not stored."""
    _refuse_local_experts(state)
    entries: dict[str, Entry] = {}
    empty = []
    for entry in walk(state, nested):
        name = ".".join(map(str, entry.path))
        if nested and isinstance(entry.value, Mapping):
            empty.append(name)
        elif entries.setdefault(name, entry) is not entry:
            raise ValueError(f"two entries of the state dict have the name {name!r}: {entries[name].path} and "
                             f"{entry.path}")
    return entries, empty


def nest(entries: Mapping[Path, Any]) -> dict[str, Any]:
    """The reverse of `walk`."""
    root: dict[str, Any] = {}
    for path, value in entries.items():
        holder: Any = root
        for place, key in enumerate(path, 1):
            if isinstance(holder, list):  # an empty dict leaves a gap
                holder.extend({} for _ in range(len(holder), int(key) + 1))
            if place == len(path):
                holder[key] = value
            elif not (holder[int(key)] if isinstance(holder, list) else holder.get(key)):
                holder[key] = [] if isinstance(path[place], int) else {}
            holder = holder[key]
    return root


def opened(state: Any) -> dict[Any, Any]:
    """The top level of a state dict, with each `Stateful` replaced by its state. All ranks ask them in one order."""
    if not isinstance(state, Mapping):
        raise TypeError(f"the state dict must be a dict, such as {{'model': model}}, but is a {type(state).__name__}")
    _refuse_local_experts(state)
    states = {key: state[key].state_dict() for key in sorted(state, key=str) if isinstance(state[key], Stateful)}
    return {**state, **states}
