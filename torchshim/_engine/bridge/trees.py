"""JAX's pytrees, with the containers of PyTorch's libraries among them: output classes, caches and dataclasses."""

from __future__ import annotations

import collections
import functools
import threading
import types
from collections.abc import Callable, Sequence
from typing import Any

import jax

_registering = threading.Lock()


class _Fixed:
    """What a container holds beside arrays. JAX wants to hash it, which not everything allows."""

    def __init__(self, items: dict[int, Any]) -> None:
        self.items = items

    def __hash__(self) -> int:
        return hash(tuple(self.items))

    def __eq__(self, other: Any) -> bool:
        return self.items == other.items

    def __repr__(self) -> str:
        return repr(self.items)


def _stands_for_array(item: Any) -> bool:
    """An array, a tensor, or what JAX puts in their place."""
    kind = type(item)
    return kind is object or kind.__module__.startswith("jax") or hasattr(kind, "shape") and hasattr(kind, "dtype")


def _entries(container: Any) -> dict[Any, Any]:
    if isinstance(container, dict):
        return dict(_base(type(container)).items(container))
    return dict(enumerate(container)) if isinstance(container, (list, tuple)) else {}


def _base(kind: type) -> Any:
    return next(base for base in (collections.OrderedDict, dict, list, tuple, types.SimpleNamespace, object)
                if issubclass(kind, base))


def _taken_apart(container: Any) -> tuple[list[tuple[Any, Any]], Any]:
    entries, attributes = _entries(container), dict(getattr(container, "__dict__", ()))
    # An output class of transformers shows each entry as an attribute too.
    shown = tuple(name for name, item in attributes.items() if name in entries and entries[name] is item)
    found, tree = jax.tree.flatten_with_path({name: item for name, item in attributes.items() if name not in shown})
    fixed = {place: item for place, (_, item) in enumerate(found) if not _stands_for_array(item)}
    children = [(jax.tree_util.DictKey(key), item) for key, item in entries.items()]
    children += [(jax.tree_util.GetAttrKey(_dotted(path)), item) for path, item in found if _stands_for_array(item)]
    return children, (tuple(entries), shown, tree, _Fixed(fixed))


def _rebuilt(kind: type, form: Any, children: Sequence[Any]) -> Any:
    """Without the class's constructor, which would not accept what JAX passes through a tree."""
    (keys, shown, tree, fixed), base, items = form, _base(kind), iter(children)
    entries = dict(zip(keys, items))
    container = tuple.__new__(kind, entries.values()) if base is tuple else base.__new__(kind)
    if base is list:
        list.extend(container, entries.values())
    for entry in entries.items() if issubclass(base, dict) else ():
        base.__setitem__(container, *entry)  # pylint: disable=unnecessary-dunder-call  # not the subclass's own
    attributes = tree.unflatten([fixed.items[place] if place in fixed.items else next(items)
                                 for place in range(tree.num_leaves)])
    getattr(container, "__dict__", {}).update(attributes, **{name: entries[name] for name in shown})
    return container


def _registered_within(item: Any, is_array: Callable[[Any], bool], seen: dict[int, bool]) -> bool:
    """Make a pytree node of each class whose object holds arrays here. Returns whether there are any."""
    if is_array(item):
        return True
    if callable(item) or isinstance(item, types.ModuleType):
        return False
    if id(item) not in seen:
        seen[id(item)] = False
        parts = [*_entries(item).values(), *getattr(item, "__dict__", {}).values()]
        if sum(_registered_within(part, is_array, seen) for part in parts):
            seen[id(item)] = True
            _register(type(item))
    return seen[id(item)]


def _register(kind: type) -> None:
    with _registering:
        if not jax.tree_util.is_tree_node(kind) and not (issubclass(kind, tuple) and hasattr(kind, "_fields")):
            jax.tree_util.register_pytree_with_keys(kind, _taken_apart, functools.partial(_rebuilt, kind))


def flatten(tree: Any, is_array: Callable[[Any], bool]) -> tuple[list[Any], Any]:
    """The leaves of a tree, and what has `unflatten` for them. An object that holds arrays counts as a container."""
    _registered_within(tree, is_array, {})
    return jax.tree.flatten(tree)


def _dotted(path: Sequence[Any]) -> str:
    return jax.tree_util.keystr(tuple(path), simple=True, separator=".")


def named_leaves(tree: Any) -> tuple[list[tuple[str, Any]], Any]:
    """The leaves of a pytree, each with its dotted path, and what has `unflatten` for them."""
    found, structure = jax.tree.flatten_with_path(tree)
    return [(_dotted(path), item) for path, item in found], structure
