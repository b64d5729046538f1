"""Finding the places where a graph does what a small one does, and putting another there."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.fx._symbolic_trace import symbolic_trace
from torchshim.fx.graph import Graph, member_at
from torchshim.fx.graph_module import GraphModule, _assign_attr
from torchshim.fx.node import Node, found_in, map_arg

__all__ = ["Match", "ReplacedPatterns", "replace_pattern", "replace_pattern_with_filters"]

_CONSTANT = "_tensor_constant"
Bindings = dict[Node, Any]  # from the pattern's nodes to the graph's nodes, or for a placeholder to any argument


class Match(NamedTuple):
    """A place that was replaced: the pattern's result, and what each of its nodes stood for."""

    anchor: Node
    nodes_map: Bindings


@dataclasses.dataclass
class ReplacedPatterns:
    """As `Match`, with the nodes that were put in."""

    anchor: Node
    nodes_map: Bindings
    replacements: list[Node]


@dataclasses.dataclass
class _Found:
    """What filters and callbacks are shown of a match."""

    anchors: list[Node]
    nodes_map: Bindings
    placeholder_nodes: list[Any]
    returning_nodes: list[Node]

    @property
    def inner(self) -> list[Node]:
        """The graph's nodes that the pattern computes."""
        return [node for wanted, node in self.nodes_map.items() if wanted.op != "placeholder"]


def _graph_of(source: Any) -> Graph:
    if isinstance(source, Graph):
        return source
    return (source if isinstance(source, GraphModule) else symbolic_trace(source)).graph


def _results(graph: Graph) -> list[Any]:
    return found_in(graph.output_node().args[0], object)


def _same_target(wanted: Node, node: Node) -> bool:
    if wanted.op != "get_attr" or not wanted.target.startswith(_CONSTANT):
        return wanted.target == node.target
    ours, theirs = (member_at(item.graph.owning_module, item.target) for item in (wanted, node))
    return (type(ours) is type(theirs) is Tensor and ours.dtype is theirs.dtype  # pylint: disable=unidiomatic-typecheck
            and ours.cpu().equal(theirs.cpu()))


class _Matcher:
    def __init__(self, pattern: Graph, ignore_literals: bool) -> None:
        self.pattern, self.ignore_literals = pattern, ignore_literals
        self.inputs, self.results = pattern.find_nodes(op="placeholder"), _results(pattern)
        if idle := [node for node in pattern.nodes if not node.users and node.op != "output"]:
            raise AssertionError(f"every part of a pattern must lead to its result, which {idle} does not")
        if not self.results or not all(isinstance(item, Node) and item.op != "placeholder" for item in self.results):
            raise AssertionError("each result of a pattern must be something that it computes")

    def _fits(self, wanted: Any, given: Any, bound: Bindings) -> bool:
        if isinstance(wanted, Node):
            return self._fits_node(wanted, given, bound)
        if isinstance(wanted, dict):
            return isinstance(given, dict) and wanted.keys() == given.keys() and all(
                self._fits(item, given[key], bound) for key, item in wanted.items())
        if isinstance(wanted, slice) and isinstance(given, slice):
            return self._fits((wanted.start, wanted.stop, wanted.step), (given.start, given.stop, given.step), bound)
        if isinstance(wanted, (tuple, list)):
            return isinstance(given, (tuple, list)) and len(wanted) == len(given) and all(
                self._fits(*pair, bound) for pair in zip(wanted, given))
        return not found_in(given, Node) and (self.ignore_literals or type(wanted) is type(given) and wanted == given)

    def _fits_node(self, wanted: Node, given: Any, bound: Bindings) -> bool:
        if wanted in bound:
            return bound[wanted] == given
        if wanted.op != "placeholder" and not (isinstance(given, Node) and wanted.op == given.op and _same_target(
                wanted, given) and all(node is not given for node in bound.values())):
            return False
        bound[wanted] = given
        return wanted.op == "placeholder" or self._fits((wanted.args, wanted.kwargs), (given.args, given.kwargs), bound)

    def _extended(self, results: Sequence[Node], nodes: Sequence[Node], bound: Bindings) -> Iterator[Bindings]:
        if not results:
            yield bound
            return
        for node in nodes:
            if self._fits(results[0], node, attempt := dict(bound)):
                yield from self._extended(results[1:], nodes, attempt)

    def matches(self, graph: Graph) -> Iterator[_Found]:
        """The matches that nothing else looks into, and whose inputs do not depend on them. They may overlap."""
        for bound in self._extended(self.results, list(graph.nodes), {}):
            found = _Found(self.results, bound, [bound[node] for node in self.inputs],
                           [bound[node] for node in self.results])
            inner = set(found.inner)
            if inner.isdisjoint(found_in(found.placeholder_nodes, Node)) and all(
                    node in found.returning_nodes or node.op == "get_attr" or node.users.keys() <= inner
                    for node in inner):
                yield found


def _place_for(graph: Graph, found: _Found, inputs: Sequence[Any]) -> Node | None:
    """The node before which a replacement goes: the last that it replaces, unless a result is needed earlier."""
    order, inner = {node: position for position, node in enumerate(graph.nodes)}, set(found.inner)
    place = min([max(inner, key=order.__getitem__), *(user for node in found.returning_nodes for user in node.users
                                                      if user not in inner)], key=order.__getitem__)
    return place if all(order[node] < order[place] for node in found_in(inputs, Node)) else None


def _bring_members(gm: GraphModule, replacement: Graph, copies: Bindings) -> None:
    """Give the module what the replacement's nodes name. Its own members go first, but constants are told apart."""
    for source, node in copies.items():
        if source.op in ("get_attr", "call_module"):
            if source.target.startswith(_CONSTANT):
                node.target = next(name for number in itertools.count()
                                   if not hasattr(gm, name := f"{_CONSTANT}{number}"))
            try:
                member_at(gm, node.target)
            except AttributeError:
                _assign_attr(member_at(replacement.owning_module, source.target), gm, node.target)


def _replace(gm: GraphModule, found: _Found, replacement: Graph, successors: Bindings) -> list[Node] | None:
    """Put one replacement in, and return its nodes. `successors` has what took the place of earlier results."""
    graph, parameters = gm.graph, replacement.find_nodes(op="placeholder")
    if (len(parameters), len(_results(replacement))) != (len(found.placeholder_nodes), len(found.returning_nodes)):
        raise AssertionError("a replacement needs as many inputs and as many results as its pattern")

    def current(node: Any) -> Any:
        return map_arg(successors[node], current) if node in successors else node

    inputs = map_arg(found.placeholder_nodes, current)
    place = _place_for(graph, found, inputs)
    if place is None:
        return None
    copies = dict(zip(parameters, inputs))
    with graph.inserting_before(place):
        results = found_in(graph.graph_copy(replacement, copies), object)
    _bring_members(gm, replacement, copies)
    inner = set(found.inner)
    for old, new in zip(found.returning_nodes, results):
        old.replace_all_uses_with(new, lambda user: user not in inner)
        successors[old] = new
    for node in reversed(graph.nodes):
        if node in inner and not node.users:
            graph.erase_node(node)
    return [node for source, node in copies.items() if source.op != "placeholder"]


@constrained(unsupported={"node_name_match": "Pass a filter that looks at the names."})
def replace_pattern_with_filters(gm: GraphModule, pattern: Any, replacement: Any = None,
                                 match_filters: Sequence[Callable[..., bool]] | None = None,
                                 ignore_literals: bool = False,
                                 replacement_callback: Callable[..., Graph] | None = None,
                                 node_name_match: str = "") -> list[ReplacedPatterns]:
    """As `replace_pattern`, for the matches that every `filter(match, graph, pattern_graph)` accepts.

    With `ignore_literals` any constant fits any other. `replacement_callback` takes a filter's arguments, and gives
    the replacement for that match.
    """
    del node_name_match
    if (replacement is None) == (replacement_callback is None):
        raise AssertionError("give either a replacement or a replacement_callback")
    matcher, chosen, taken = _Matcher(_graph_of(pattern), ignore_literals), [], set[Node]()
    for found in matcher.matches(gm.graph):
        if taken.isdisjoint(found.inner) and all(
                accepts(found, gm.graph, matcher.pattern) for accepts in match_filters or ()):
            taken.update(node for node in found.inner if node.op != "get_attr")
            chosen.append(found)
    fixed, successors, done = None if replacement is None else _graph_of(replacement), Bindings(), []
    for found in chosen:
        graph = _graph_of(replacement_callback(found, gm.graph, matcher.pattern) if replacement_callback else fixed)
        if (nodes := _replace(gm, found, graph, successors)) is not None:
            done.append(ReplacedPatterns(found.anchors[0], found.nodes_map, nodes))
    gm.recompile()
    return done


def replace_pattern(gm: GraphModule, pattern: Any, replacement: Any) -> list[Match]:
    """Put `replacement` wherever the module's graph does what `pattern` does; of matches that overlap, the first.

    Both are functions or modules that can be traced, with the same number of inputs and of results.
    """
    return [Match(item.anchor, item.nodes_map) for item in replace_pattern_with_filters(gm, pattern, replacement)]


_populate(globals())
