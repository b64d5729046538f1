"""Tracing a model as far down as its split points, and cutting the graph into stages."""

from __future__ import annotations

import enum
import inspect
import itertools
import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torchshim as torch
from torchshim import fx
from torchshim.fx._symbolic_trace import Tracer
from torchshim.fx.proxy import TraceError
from torchshim.nn.modules.module import Module

_BY_HAND = "Move that code into a submodule without a split point, or build each `PipelineStage` by hand."
_FACTS = ("shape", "ndim", "dtype", "device", "size", "dim", "numel")


class SplitPoint(enum.Enum):
    """Where a model is cut: before a submodule, or after it."""

    BEGINNING = 1
    END = 2


class _Current(threading.local):
    tracer: _Tracer | None = None


_current = _Current()


def pipe_split() -> None:
    """End a stage here, if `pipeline` is tracing the model."""
    if _current.tracer is not None:
        _current.tracer.stage += 1


def _modes() -> tuple[bool, ...]:
    return torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), torch.is_autocast_enabled("cuda")


def _calls_pipe_split(module: Module) -> bool:
    return any("pipe_split" in inspect.unwrap(item).__code__.co_names for kind in type(module).__mro__
               for item in vars(kind).values() if inspect.isfunction(item) and inspect.isfunction(inspect.unwrap(item)))


class _Tracer(Tracer):
    """Gives each node its stage. A module without a split point in it is one node, whose Python stays as it is."""

    proxy_buffer_attributes = True

    def __init__(self, root: Module, points: Mapping[str, SplitPoint], count: int, keywords: Sequence[str]) -> None:
        super().__init__()
        self.points, self.count, self.keywords, self.stage, self.modes = points, count, keywords, 0, _modes()
        self.marked = [*(path.rpartition(".")[0] for path in points),
                       *(path for path, module in root.named_modules() if _calls_pipe_split(module))]

    def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
        return not any(f"{path}.".startswith(f"{module_qualified_name}.") for path in self.marked)

    def call_module(self, m: Module, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        point = self.points.get(self.path_of_module(m))
        self.stage += point is SplitPoint.BEGINNING
        result = super().call_module(m, forward, args, kwargs)
        self.stage += point is SplitPoint.END
        return result

    def create_node(self, *args: Any, **kwargs: Any) -> fx.Node:
        node = super().create_node(*args, **kwargs)
        if _modes() != self.modes:
            raise NotImplementedError(f"{node.name} is under no_grad, autocast or an autograd.Function, which a graph "
                                      f"cannot hold. {_BY_HAND}")
        node.meta["stage"] = self.stage
        return node

    def create_args_for_root(self, root_fn: Callable[..., Any], is_module: bool,
                             concrete_args: Any = None) -> tuple[Callable[..., Any], list[Any]]:
        named = [name for name, item in list(inspect.signature(root_fn).parameters.items())[1:]
                 if item.kind is item.POSITIONAL_OR_KEYWORD]
        names = [*named, *(f"arg{place}" for place in range(self.count))][:self.count]
        inputs = [self.create_proxy("placeholder", name, (), {}) for name in (*names, *self.keywords)]
        return lambda: root_fn(self.root, *inputs[:self.count], **dict(zip(self.keywords, inputs[self.count:]))), []


def _streams() -> list[list[int]]:
    return [item.tolist() for item in (torch.get_rng_state(), *torch.cuda.get_rng_state_all())]


def traced(module: Module, points: Mapping[str, SplitPoint], count: int, keywords: Sequence[str]) -> fx.Graph:
    """The graph of a call with `count` positional arguments and some keywords, with a stage on each node."""
    for path, point in points.items():
        module.get_submodule(path)
        if not isinstance(point, SplitPoint):
            raise ValueError(f"split_spec must give {path!r} a SplitPoint, not {point!r}")
    before = _streams()
    with torch.enable_grad():
        _current.tracer = _Tracer(module, points, count, keywords)
        try:
            graph = _current.tracer.trace(module)
        except TraceError as error:
            error.add_note(_BY_HAND)
            raise
        finally:
            _current.tracer = None
    if _streams() != before:
        raise NotImplementedError(f"the model draws random numbers that a graph would hold as constants. {_BY_HAND}")
    return graph


def _is_fact(node: fx.Node) -> bool:
    """Whether a node gives a size or the like. Only tensors travel, so each stage works those out for itself."""
    if node.op == "call_method" or node.target is getattr:
        return (node.target if node.op == "call_method" else node.args[1]) in _FACTS
    return (getattr(operator, getattr(node.target, "__name__", ""), None) is node.target
            and all(map(_is_fact, node.all_input_nodes)))


def _sources(node: fx.Node) -> list[fx.Node]:
    """What a stage must be sent to have the value of a node of an earlier one."""
    if node.op == "get_attr" or _is_fact(node):
        return [source for item in node.all_input_nodes for source in _sources(item)]
    return [node]


def stages_of(module: Module, graph: fx.Graph) -> list[fx.GraphModule]:
    """A module for each stage. Each takes what the one before it returns, and passes on what later ones need."""
    groups = [list(nodes) for _, nodes in itertools.groupby(graph.nodes, lambda node: node.meta["stage"])]
    if len(groups) > 1 and len(groups[-1]) == 1:  # a split at the very end
        groups[-2:] = [groups[-2] + groups[-1]]
    if len(groups) > 1 and all(node.op == "placeholder" for node in groups[0]):
        groups[:2] = [groups[0] + groups[1]]
    crossing: list[list[fx.Node]] = [[]]
    for group in reversed(groups):
        needed = [*crossing[0], *(source for node in group for item in node.all_input_nodes if item not in group
                                  for source in _sources(item))]
        crossing.insert(0, [node for node in dict.fromkeys(needed) if node not in group])
    return [fx.GraphModule(module, _part(*parts)) for parts in zip(groups, crossing, crossing[1:])]


def _part(nodes: list[fx.Node], arriving: list[fx.Node], leaving: list[fx.Node]) -> fx.Graph:
    graph = fx.Graph()
    copies = {node: graph.placeholder(node.name) for node in arriving}

    def copy_of(node: fx.Node) -> fx.Node:
        if node not in copies:
            copies[node] = graph.node_copy(node, copy_of)
        return copies[node]

    for node in nodes:
        if node.op != "get_attr":  # a parameter goes to the stages that use it
            copy_of(node)
    if nodes[-1].op != "output":
        graph.output(tuple(map(copy_of, leaving)))
    return graph
