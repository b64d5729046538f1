"""Trees are taken apart as PyTorch takes them apart."""

# pylint: disable=missing-function-docstring
import collections

from testing.oracle import agree, fail_alike, submodule

Point = collections.namedtuple("Point", "x y")
TREE = {"b": [1, (2, None)], "a": Point(3, collections.OrderedDict(z=4)), "c": collections.defaultdict(list, k=5),
        "d": collections.deque([6.5], 3)}


def test_flatten_and_map():
    def program(torch):
        pytree = submodule(torch, "utils._pytree")
        leaves, spec = pytree.tree_flatten(TREE)
        return (leaves, spec.num_leaves, repr(pytree.tree_unflatten(leaves, spec)), spec == pytree.tree_structure(TREE),
                repr(pytree.tree_map_only(int, str, TREE)), pytree.tree_map(max, {"a": 1, "b": 5}, {"b": 2, "a": 3}),
                len(pytree.tree_leaves(TREE, lambda item: isinstance(item, list))))

    agree(program)


def test_registered_containers():
    def program(torch):
        pytree, box = submodule(torch, "utils._pytree"), type("Box", (list,), {})
        pytree.register_pytree_node(box, lambda items: (list(items), None), lambda items, _: box(items))
        result = pytree.tree_map(abs, box([-1, [-2]]))
        return result, isinstance(result, box)

    agree(program)


def test_mismatched_trees():
    fail_alike(lambda torch: submodule(torch, "utils._pytree").tree_map(max, [1, 2], [1]))
