"""Taking nested containers apart into their leaves, and putting them together again."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

PyTree = Any
Context = Any
IsLeaf = Callable[[Any], bool] | None


class NodeDef(NamedTuple):
    """How one kind of container is taken apart and rebuilt."""

    type: Any
    flatten_fn: Callable[[Any], tuple[list[Any], Context]]
    unflatten_fn: Callable[[Iterable[Any], Context], Any]


SUPPORTED_NODES: dict[Any, NodeDef] = {}


def register_pytree_node(cls: Any, flatten_fn: Callable[..., Any], unflatten_fn: Callable[..., Any], *,
                         serialized_type_name: str | None = None, to_dumpable_context: Any = None,
                         from_dumpable_context: Any = None, flatten_with_keys_fn: Any = None) -> None:
    """Treat instances of `cls` as containers. The keywords serve key paths and saved specs, which do not exist here."""
    del serialized_type_name, to_dumpable_context, from_dumpable_context, flatten_with_keys_fn
    if cls in SUPPORTED_NODES:  # transformers' exporters look for these words, and then go on
        raise ValueError(f"{cls} is already registered as pytree node.")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn)


_register_pytree_node = register_pytree_node


@dataclasses.dataclass(frozen=True)
class MappingKey:
    """The way from a mapping to one of its values."""

    key: Any

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: Any) -> Any:
        """The value."""
        return mapping[self.key]


def _dict_flatten(mapping: Any) -> tuple[list[Any], Context]:
    return list(mapping.values()), list(mapping)


def _dict_flatten_with_keys(mapping: Any) -> tuple[list[tuple[MappingKey, Any]], Context]:
    return [(MappingKey(key), item) for key, item in mapping.items()], list(mapping)


register_pytree_node(tuple, lambda items: (list(items), None), lambda items, _: tuple(items))
register_pytree_node(list, lambda items: (list(items), None), lambda items, _: list(items))
register_pytree_node(dict, _dict_flatten, lambda items, keys: dict(zip(keys, items)))
register_pytree_node(collections.OrderedDict, _dict_flatten,
                     lambda items, keys: collections.OrderedDict(zip(keys, items)))
register_pytree_node(collections.defaultdict,
                     lambda mapping: (list(mapping.values()), [mapping.default_factory, [*mapping]]),
                     lambda items, context: collections.defaultdict(context[0], zip(context[1], items)))
register_pytree_node(collections.deque, lambda items: (list(items), items.maxlen), collections.deque)
register_pytree_node(collections.namedtuple, lambda items: (list(items), type(items)), lambda items, kind: kind(*items))


def _node_of(tree: PyTree, is_leaf: IsLeaf = None) -> NodeDef | None:
    if is_leaf is not None and is_leaf(tree):
        return None
    named = type(tree) not in SUPPORTED_NODES and isinstance(tree, tuple) and hasattr(tree, "_fields")
    return SUPPORTED_NODES.get(collections.namedtuple if named else type(tree))


@dataclasses.dataclass
class TreeSpec:
    """The structure of a tree, without its leaves. A leaf's `type` is None."""

    type: Any
    context: Context
    children_specs: list[TreeSpec]

    def __post_init__(self) -> None:
        self.num_children = len(self.children_specs)
        self.num_leaves: int = 1 if self.type is None else sum(child.num_leaves for child in self.children_specs)

    def is_leaf(self) -> bool:
        """Whether the tree is a single leaf."""
        return self.type is None

    def children(self) -> list[TreeSpec]:
        """The structure of each child."""
        return list(self.children_specs)

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """A tree of this structure with the given leaves."""
        items = list(leaves)
        if len(items) != self.num_leaves:
            raise ValueError(f"the structure holds {self.num_leaves} leaves, but {len(items)} were given")
        return self._build(iter(items))

    def _build(self, leaves: Iterator[Any]) -> PyTree:
        if self.type is None:
            return next(leaves)
        return SUPPORTED_NODES[self.type].unflatten_fn([child._build(leaves) for child in self.children_specs],
                                                       self.context)

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """The parts of `tree` that lie where this structure has its leaves."""
        if self.type is None:
            return [tree]
        node = _node_of(tree)
        if isinstance(tree, dict) and self.type in (dict, collections.OrderedDict) and tree.keys() == {*self.context}:
            children = [tree[key] for key in self.context]
        else:
            children, context = node.flatten_fn(tree) if node else ([], None)
            if not node or (node.type, context, len(children)) != (self.type, self.context, self.num_children):
                raise ValueError(f"the trees differ in structure: expected {self}, but found a {type(tree).__name__}")
        return [part for spec, child in zip(self.children_specs, children) for part in spec.flatten_up_to(child)]


def _flatten(tree: PyTree, is_leaf: IsLeaf, leaves: list[Any]) -> TreeSpec:
    node = _node_of(tree, is_leaf)
    if node is None:
        leaves.append(tree)
        return TreeSpec(None, None, [])
    children, context = node.flatten_fn(tree)
    return TreeSpec(node.type, context, [_flatten(child, is_leaf, leaves) for child in children])


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves of a tree, and its structure."""
    leaves: list[Any] = []
    return leaves, _flatten(tree, is_leaf, leaves)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The way back from `tree_flatten`."""
    return treespec.unflatten(leaves)


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves of a tree."""
    return tree_flatten(tree, is_leaf)[0]


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    """The structure of a tree."""
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """A tree of `func` applied to each leaf, together with the matching parts of `rests`."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_only(type_or_types_or_pred: Any, /, func: Callable[[Any], Any], tree: PyTree,
                  is_leaf: IsLeaf = None) -> PyTree:
    """As `tree_map`, for the leaves of certain types or that pass a test. The others stay."""
    wanted = type_or_types_or_pred
    test = wanted if callable(wanted) and not isinstance(wanted, type) else lambda leaf: isinstance(leaf, wanted)
    return tree_map(lambda leaf: func(leaf) if test(leaf) else leaf, tree, is_leaf=is_leaf)
