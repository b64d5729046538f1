"""Taking nested containers apart into their leaves, and putting them together again."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from torchshim._catalog.missing import module_getattr as _module_getattr

PyTree = Any
Context = Any
DumpableContext = Any
IsLeaf = Callable[[Any], bool] | None
KeyPath = tuple[Any, ...]
FlattenFn = Callable[[Any], tuple[list[Any], Context]]
UnflattenFn = Callable[[Iterable[Any], Context], Any]
FlattenFunc, UnflattenFunc = FlattenFn, UnflattenFn  # their older names


class NodeDef(NamedTuple):
    """How one kind of container is taken apart and rebuilt."""

    type: Any
    flatten_fn: FlattenFn
    unflatten_fn: UnflattenFn
    flatten_with_keys_fn: FlattenFn | None = None  # it gives (key, child) pairs


SUPPORTED_NODES: dict[Any, NodeDef] = {}


def register_pytree_node(cls: Any, flatten_fn: Callable[..., Any], unflatten_fn: Callable[..., Any], *,
                         serialized_type_name: str | None = None, to_dumpable_context: Any = None,
                         from_dumpable_context: Any = None, flatten_with_keys_fn: Any = None) -> None:
    """Treat instances of `cls` as containers. The first three keywords serve saved specs, which do not exist here."""
    del serialized_type_name, to_dumpable_context, from_dumpable_context
    if cls in SUPPORTED_NODES:  # transformers' exporters look for these words, and then go on
        raise ValueError(f"{cls} is already registered as pytree node.")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)


_register_pytree_node = register_pytree_node


def _deregister_pytree_node(cls: Any) -> None:
    del SUPPORTED_NODES[cls]


@dataclasses.dataclass(frozen=True)
class MappingKey:
    """The way from a mapping to one of its values."""

    key: Any

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: Any) -> Any:
        """The value."""
        return mapping[self.key]


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    """The way from a sequence to one of its items."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx!r}]"

    def get(self, sequence: Any) -> Any:
        """The item."""
        return sequence[self.idx]


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    """The way from an object to one of its attributes."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def get(self, obj: Any) -> Any:
        """The attribute."""
        return getattr(obj, self.name)


def is_structseq_instance(obj: Any) -> bool:
    """Whether it is the named result of an op, or such a tuple of Python's own as `os.stat_result`."""
    return isinstance(obj, tuple) and hasattr(obj, "n_fields")


def is_namedtuple_instance(obj: Any) -> bool:
    """Whether its class came from `collections.namedtuple` or `typing.NamedTuple`."""
    return isinstance(obj, tuple) and hasattr(obj, "_fields") and not is_structseq_instance(obj)


def _list_flatten(items: Any) -> tuple[list[Any], Context]:
    return list(items), None


def _list_flatten_with_keys(items: Any) -> tuple[list[tuple[Any, Any]], Context]:
    return [(SequenceKey(index), item) for index, item in enumerate(items)], None


def _list_unflatten(values: Iterable[Any], context: Context) -> list[Any]:
    del context
    return list(values)


def _dict_flatten(mapping: Any) -> tuple[list[Any], Context]:
    return list(mapping.values()), list(mapping)


def _dict_flatten_with_keys(mapping: Any) -> tuple[list[tuple[MappingKey, Any]], Context]:
    return [(MappingKey(key), item) for key, item in mapping.items()], list(mapping)


def _dict_unflatten(values: Iterable[Any], context: Context) -> dict[Any, Any]:
    return dict(zip(context, values))


def _namedtuple_flatten_with_keys(items: Any) -> tuple[list[tuple[Any, Any]], Context]:
    keys = map(SequenceKey, range(len(items))) if is_structseq_instance(items) else map(GetAttrKey, items._fields)
    return list(zip(keys, items)), type(items)


SUPPORTED_NODES.update({node.type: node for node in (
    NodeDef(tuple, _list_flatten, lambda items, _: tuple(items), _list_flatten_with_keys),
    NodeDef(list, _list_flatten, _list_unflatten, _list_flatten_with_keys),
    NodeDef(dict, _dict_flatten, _dict_unflatten, _dict_flatten_with_keys),
    NodeDef(collections.OrderedDict, _dict_flatten, lambda items, keys: collections.OrderedDict(zip(keys, items)),
            _dict_flatten_with_keys),
    NodeDef(collections.defaultdict, lambda mapping: (list(mapping.values()), [mapping.default_factory, [*mapping]]),
            lambda items, context: collections.defaultdict(context[0], zip(context[1], items)),
            _dict_flatten_with_keys),
    NodeDef(collections.deque, lambda items: (list(items), items.maxlen), collections.deque, _list_flatten_with_keys),
    NodeDef(collections.namedtuple, lambda items: (list(items), type(items)), lambda items, kind: kind(*items),
            _namedtuple_flatten_with_keys))})


def _get_node_type(tree: PyTree) -> Any:
    """Its key in SUPPORTED_NODES, if it is a container."""
    named = type(tree) not in SUPPORTED_NODES and isinstance(tree, tuple) and hasattr(tree, "_fields")
    return collections.namedtuple if named else type(tree)


def _node_of(tree: PyTree, is_leaf: IsLeaf = None) -> NodeDef | None:
    return None if is_leaf is not None and is_leaf(tree) else SUPPORTED_NODES.get(_get_node_type(tree))


def tree_is_leaf(tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether a tree is a single leaf."""
    return _node_of(tree, is_leaf) is None


@dataclasses.dataclass(eq=False)
class TreeSpec:
    """The structure of a tree, without its leaves. A leaf's `type` is None."""

    type: Any
    context: Context
    children_specs: list[TreeSpec]

    def __post_init__(self) -> None:
        self.num_children = len(self.children_specs)
        self.num_leaves: int = 1 if self.type is None else sum(child.num_leaves for child in self.children_specs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeSpec) and (self.type, self.context, self.children_specs) == (
            other.type, other.context, other.children_specs)

    def __hash__(self) -> int:
        return hash((self.type, *self.children_specs))

    @property
    def num_nodes(self) -> int:
        """How many containers and leaves the tree has."""
        return 1 + sum(child.num_nodes for child in self.children_specs)

    def child(self, index: int) -> TreeSpec:
        """The structure of one child."""
        return self.children_specs[index]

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


PyTreeSpec = TreeSpec


class LeafSpec(TreeSpec):
    """The structure of a single leaf."""

    def __init__(self) -> None:
        super().__init__(None, None, [])


def treespec_leaf() -> LeafSpec:
    """The structure of a single leaf."""
    return _LEAF


_LEAF = LeafSpec()


def _flatten(tree: PyTree, is_leaf: IsLeaf, leaves: list[Any]) -> TreeSpec:
    node = _node_of(tree, is_leaf)
    if node is None:
        leaves.append(tree)
        return _LEAF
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


def tree_iter(tree: PyTree, is_leaf: IsLeaf = None) -> Iterator[Any]:
    """The leaves of a tree, one by one."""
    return iter(tree_leaves(tree, is_leaf))


def arg_tree_leaves(*args: PyTree, **kwargs: PyTree) -> list[Any]:
    """The leaves of all the arguments."""
    return tree_leaves((args, kwargs))


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    """The structure of a tree."""
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """A tree of `func` applied to each leaf, together with the matching parts of `rests`."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """As `tree_map`, for a function that is called for its effect. It returns `tree`."""
    leaves, spec = tree_flatten(tree, is_leaf)
    for parts in zip(leaves, *map(spec.flatten_up_to, rests)):
        func(*parts)
    return tree


def _only(wanted: Any, func: Callable[[Any], Any]) -> Callable[[Any], Any]:
    test = wanted if callable(wanted) and not isinstance(wanted, type) else lambda leaf: isinstance(leaf, wanted)
    return lambda leaf: func(leaf) if test(leaf) else leaf


def tree_map_only(type_or_types_or_pred: Any, /, func: Callable[[Any], Any], tree: PyTree,
                  is_leaf: IsLeaf = None) -> PyTree:
    """As `tree_map`, for the leaves of certain types or that pass a test. The others stay."""
    return tree_map(_only(type_or_types_or_pred, func), tree, is_leaf=is_leaf)


def tree_map_only_(type_or_types_or_pred: Any, /, func: Callable[[Any], Any], tree: PyTree,
                   is_leaf: IsLeaf = None) -> PyTree:
    """As `tree_map_`, for the leaves of certain types or that pass a test."""
    return tree_map_(_only(type_or_types_or_pred, func), tree, is_leaf=is_leaf)


def tree_all(pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf passes a test."""
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether some leaf passes a test."""
    return any(map(pred, tree_leaves(tree, is_leaf)))


def tree_all_only(type_or_types: Any, /, pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf of certain types passes a test."""
    return tree_all(lambda leaf: not isinstance(leaf, type_or_types) or pred(leaf), tree, is_leaf)


def tree_any_only(type_or_types: Any, /, pred: Callable[[Any], bool], tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether some leaf of certain types passes a test."""
    return tree_any(lambda leaf: isinstance(leaf, type_or_types) and pred(leaf), tree, is_leaf)


def _with_paths(path: KeyPath, tree: PyTree, is_leaf: IsLeaf) -> Iterator[tuple[KeyPath, Any]]:
    node = _node_of(tree, is_leaf)
    if node is None:
        yield path, tree
    elif node.flatten_with_keys_fn is None:
        raise ValueError(f"{node.type} has no paths, since it was registered without a flatten_with_keys_fn")
    else:
        for key, child in node.flatten_with_keys_fn(tree)[0]:
            yield from _with_paths((*path, key), child, is_leaf)


def tree_leaves_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    """Each leaf, after the keys that lead to it."""
    return list(_with_paths((), tree, is_leaf))


def tree_flatten_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    """`tree_leaves_with_path`, and the structure."""
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def tree_map_with_path(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """As `tree_map`, with each leaf's path as the first argument."""
    pairs, spec = tree_flatten_with_path(tree, is_leaf)
    return spec.unflatten(func(*pair, *others) for pair, *others in zip(pairs, *map(spec.flatten_up_to, rests)))


def keystr(kp: KeyPath) -> str:
    """A path as Python would spell it."""
    return "".join(map(str, kp))


def key_get(obj: Any, kp: KeyPath) -> Any:
    """What a path leads to."""
    return functools.reduce(lambda found, key: key.get(found), kp, obj)


__getattr__ = _module_getattr(__name__)
