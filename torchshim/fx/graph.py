"""A list of nodes, and the ways to edit it."""

from __future__ import annotations

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim.fx import _names
from torchshim.fx._codegen import PythonCode, Writer
from torchshim.fx.node import OPCODES, Node, map_aggregate, map_arg
from torchshim.nn.modules.module import Module

__all__ = ["Graph", "PythonCode"]


class _Nodes:
    """A view of a graph's nodes in order. The graph may be edited during a loop over it."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __len__(self) -> int:
        return self._graph._len

    def _walk(self, direction: str) -> Iterator[Node]:
        node = getattr(self._graph._root, direction)
        while node is not self._graph._root:
            yield node
            node = getattr(node, direction)

    def __iter__(self) -> Iterator[Node]:
        return self._walk("next")

    def __reversed__(self) -> Iterator[Node]:
        return self._walk("prev")


class _Stored(NamedTuple):
    """A node in a pickle, where links would nest as deeply as the graph is long."""

    name: str
    op: str
    target: Any
    arguments: Any  # (args, kwargs), with a `_Place` for each node
    type: Any
    is_wrapped: bool


class _Place:
    def __init__(self, position: int) -> None:
        self.position = position


def member_at(root: Any, path: str) -> Any:
    """What a dotted path leads to."""
    for name in path.split("."):
        root = getattr(root, name)
    return root


class Graph:
    """The inputs, the calls and the result of a function, in the order in which they run."""

    def __init__(self, owning_module: Module | None = None, tracer_cls: type | None = None,
                 tracer_extras: dict[str, Any] | None = None) -> None:
        self.owning_module, self._tracer_cls, self._tracer_extras = owning_module, tracer_cls, tracer_extras
        self._root = Node(self, "", "root", "", (), {})
        self._insert: Callable[[Node], None] = self._root.prepend
        self._namespace, self._len = _names.Namespace(), 0

    @property
    def nodes(self) -> _Nodes:
        """The nodes, which can be counted and gone through in either direction."""
        return _Nodes(self)

    def find_nodes(self, *, op: str, target: Any = None, sort: bool = True) -> list[Node]:
        """The nodes with this op, and with this target if one is given. They are always in the graph's order."""
        del sort
        return [node for node in self.nodes if node.op == op and target in (None, node.target)]

    def output_node(self) -> Node:
        """The node that returns the result."""
        if self._root.prev.op != "output":
            raise AssertionError("the graph does not end in an output node; add one with output()")
        return self._root.prev

    # Adding nodes

    def create_node(self, op: str, target: Any, args: tuple[Any, ...] | None = None,
                    kwargs: dict[str, Any] | None = None, name: str | None = None, type_expr: Any = None) -> Node:
        """Add a node at the place of insertion, which at first is the end."""
        if not isinstance(args, tuple | None) or not isinstance(kwargs, dict | None):
            raise AssertionError(f"a node's args are a tuple and its kwargs a dict, but got {args!r} and {kwargs!r}")
        name = self._namespace.claim(_names.name_for(target) if name is None else name)
        node = Node(self, name, op, target, args or (), kwargs or {}, type_expr)
        self._insert(node)
        self._len += 1
        return node

    def placeholder(self, name: str, type_expr: Any = None, default_value: Any = inspect.Signature.empty) -> Node:
        """Add a parameter of the function."""
        default = () if default_value is inspect.Signature.empty else (default_value,)
        return self.create_node("placeholder", name, default, type_expr=type_expr)

    def get_attr(self, qualified_name: str, type_expr: Any = None) -> Node:
        """Add a reading of the module's member at a dotted path."""
        return self.create_node("get_attr", qualified_name, type_expr=type_expr)

    def call_module(self, module_name: str, args: tuple[Any, ...] | None = None, kwargs: dict[str, Any] | None = None,
                    type_expr: Any = None) -> Node:
        """Add a call of the submodule at a dotted path."""
        return self.create_node("call_module", module_name, args, kwargs, type_expr=type_expr)

    def call_method(self, method_name: str, args: tuple[Any, ...] | None = None, kwargs: dict[str, Any] | None = None,
                    type_expr: Any = None) -> Node:
        """Add a call of a method of `args[0]`."""
        return self.create_node("call_method", method_name, args, kwargs, type_expr=type_expr)

    def call_function(self, the_function: Callable[..., Any], args: tuple[Any, ...] | None = None,
                      kwargs: dict[str, Any] | None = None, type_expr: Any = None, name: str | None = None) -> Node:
        """Add a call of a function."""
        return self.create_node("call_function", the_function, args, kwargs, name, type_expr)

    def output(self, result: Any, type_expr: Any = None) -> Node:
        """Add the return statement."""
        return self.create_node("output", "output", (result,), type_expr=type_expr)

    def node_copy(self, node: Node, arg_transform: Callable[[Node], Any] = lambda x: x) -> Node:
        """Add a copy of a node, usually another graph's. `arg_transform` gives what stands here for its inputs."""
        args, kwargs = map_arg((node.args, node.kwargs), arg_transform)
        made = self.create_node(node.op, node.target, args, kwargs, node.name, node.type)
        made.meta = copy.copy(node.meta)
        return made

    def graph_copy(self, g: Graph, val_map: dict[Node, Any], return_output_node: bool = False) -> Any:
        """Add copies of the nodes of `g` that `val_map` lacks, and enter them there. Returns what `g` would return."""
        for node in g.nodes:
            if node.op == "output":
                result = map_arg(node.args[0], val_map.__getitem__)
                return (result, node) if return_output_node else result
            if node not in val_map:
                val_map[node] = self.node_copy(node, val_map.__getitem__)
        return None

    def _inserting(self, node: Node, insert: Callable[[Node], None]) -> contextlib.AbstractContextManager[Any]:
        if node.graph is not self:
            raise AssertionError(f"{node.name} is a node of another graph, so nothing can be inserted next to it here")
        block = contextlib.ExitStack()
        block.callback(setattr, self, "_insert", self._insert)
        self._insert = insert
        return block

    def inserting_before(self, n: Node | None = None) -> contextlib.AbstractContextManager[Any]:
        """Put new nodes just before `n`, or at the start: from now on, or with `with` for a block."""
        return self._inserting(self._root, self._root.append) if n is None else self._inserting(n, n.prepend)

    def inserting_after(self, n: Node | None = None) -> contextlib.AbstractContextManager[Any]:
        """Put each new node just after `n`, or at the end: from now on, or with `with` for a block."""
        return self._inserting(self._root, self._root.prepend) if n is None else self._inserting(n, n.append)

    # Removing and checking

    def erase_node(self, to_erase: Node) -> None:
        """Remove a node that has no users."""
        if to_erase.graph is not self:
            raise RuntimeError(f"{to_erase.name} cannot be erased here, as it is a node of another graph")
        if to_erase.users:
            raise RuntimeError(f"{to_erase.name} cannot be erased while {list(to_erase.users)} use it. "
                               "Call replace_all_uses_with() first.")
        if not to_erase._erased:
            to_erase._unlink()
            to_erase._erased = True
            to_erase._set_arguments(*map_arg((to_erase.args, to_erase.kwargs), lambda _: None))
            self._len -= 1

    def eliminate_dead_code(self, is_impure_node: Callable[[Node], bool] | None = None) -> bool:
        """Erase what neither the result nor an impure node needs. Returns whether there was any."""
        self.lint()
        before = self._len
        for node in reversed(self.nodes):
            if not node.users and not (is_impure_node or Node.is_impure)(node):
                self.erase_node(node)
        return self._len < before

    def lint(self) -> None:
        """Raise unless every node is defined before its uses, has a name of its own, and has a target that exists."""
        seen: dict[str, Node] = {}
        for node in self.nodes:
            for source in node.all_input_nodes:
                if seen.get(source.name) is not source:
                    fault = "comes later or was erased" if source.graph is self else "belongs to another graph"
                    raise RuntimeError(f"{node.name} reads {source.name}, which {fault}")
            if node.op not in OPCODES or seen.setdefault(node.name, node) is not node:
                raise RuntimeError(f"{node.name} has an unknown op ({node.op}), or the name of an earlier node")
            if not (callable(node.target) if node.op == "call_function" else isinstance(node.target, str)):
                raise ValueError(f"{node.target!r} cannot be the target of the {node.op} node {node.name}")
            if self.owning_module is not None and node.op in ("get_attr", "call_module"):
                self._check_member(node)

    def _check_member(self, node: Node) -> None:
        try:
            member = member_at(self.owning_module, node.target)
        except AttributeError:
            raise AttributeError(f"{node.name} names {node.target!r}, which the graph's module does not have") from None
        if node.op == "call_module" and not isinstance(member, Module):
            raise RuntimeError(f"{node.name} calls {node.target!r}, which is no module but a {type(member).__name__}")

    # Showing

    @constrained(ignored={"verbose": "It only adds comments."})
    def python_code(self, root_module: str, *, verbose: bool = False) -> PythonCode:
        """The graph as the source of `forward`, in which the module goes by the name `root_module`."""
        del verbose
        return Writer(list(self.nodes), root_module).code()

    def print_tabular(self) -> None:
        """Print a row for each node."""
        rows = [["opcode", "name", "target", "args", "kwargs"], *(
            [node.op, node.name, node.target if isinstance(node.target, str) else _names.qualified_name(node.target),
             str(node.args), str(node.kwargs)] for node in self.nodes)]
        widths = [max(map(len, column)) for column in zip(*rows)]
        rows.insert(1, ["-" * width for width in widths])
        print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))

    def __str__(self) -> str:
        return "\n    ".join(["graph():", *(node.format_node() for node in self.nodes)])

    # Copying

    def _stored(self) -> list[_Stored]:
        places = {node: _Place(position) for position, node in enumerate(self.nodes)}
        return [_Stored(node.name, node.op, node.target, map_arg((node.args, node.kwargs), places.__getitem__),
                        node.type, node.meta.get("is_wrapped", False)) for node in self.nodes]

    def _restore(self, stored: list[_Stored]) -> list[Node]:
        nodes = [self.create_node(item.op, item.target, name=item.name, type_expr=item.type) for item in stored]
        for node, item in zip(nodes, stored):
            node.args, node.kwargs = map_aggregate(
                item.arguments, lambda part: nodes[part.position] if isinstance(part, _Place) else part)
            node.meta.update({"is_wrapped": True} if item.is_wrapped else {})
        return nodes

    def __deepcopy__(self, memo: dict[int, Any]) -> Graph:
        twin = memo[id(self)] = Graph(None, self._tracer_cls, self._tracer_extras)
        for node, made in zip(self.nodes, twin._restore(self._stored())):
            made.meta, memo[id(node)] = copy.copy(node.meta), made
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (), {"nodes": [tuple(item) for item in self._stored()]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._restore([_Stored(*item) for item in state["nodes"]])


_populate(globals())
