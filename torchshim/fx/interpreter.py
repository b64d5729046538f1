"""Running a graph node by node, on tensors or on proxies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim.fx._symbolic_trace import Tracer
from torchshim.fx.graph import Graph, member_at
from torchshim.fx.graph_module import GraphModule
from torchshim.fx.node import Node, rebuilt
from torchshim.fx.proxy import catching_calls
from torchshim.nn.modules.module import Module

__all__ = ["Interpreter", "Transformer"]

# pylint: disable=unused-argument  # the methods for the six ops have one signature, for subclasses to override


class Interpreter:
    """Runs a graph. `run` calls `run_node` for each node, and that the method which is named after its op."""

    def __init__(self, module: Module, garbage_collect_values: bool = True, graph: Graph | None = None) -> None:
        self.module, self.submodules = module, dict(module.named_modules())
        self.graph: Graph = module.graph if graph is None else graph
        self.garbage_collect_values = garbage_collect_values
        self.env: dict[Node, Any] = {}
        self.args_iter: Iterator[Any] = iter(())

    @constrained(ignored={"enable_io_processing": "A graph takes its inputs and gives its result as they are."})
    def run(self, *args: Any, initial_env: dict[Node, Any] | None = None, enable_io_processing: bool = True) -> Any:
        """The graph's result. The nodes that `initial_env` has values for are not run."""
        self.env, self.args_iter = {} if initial_env is None else initial_env, iter(args)
        del args
        last_user = {source: node for node in self.graph.nodes for source in node.all_input_nodes}
        for node in self.graph.nodes:
            if node in self.env:
                continue
            try:
                self.env[node] = self.run_node(node)
            except Exception as error:
                error.add_note(f"While running {node.format_node()}")
                raise
            for source in node.all_input_nodes if self.garbage_collect_values else ():
                if last_user.get(source) is node:
                    self.env.pop(source, None)
            if node.op == "output":
                return self.env[node]
        return None

    def boxed_run(self, args_list: list[Any]) -> Any:
        """As `run`, with a list that it empties, so that each input is freed after its last use."""
        inputs = self.graph.find_nodes(op="placeholder")
        if len(inputs) != len(args_list):
            raise RuntimeError(f"the graph takes {len(inputs)} inputs, but got {len(args_list)}")
        env = dict(zip(inputs, args_list))
        args_list.clear()
        return self.run(initial_env=env)

    def run_node(self, n: Node) -> Any:
        """The value of a node."""
        return getattr(self, n.op)(n.target, *self.fetch_args_kwargs_from_env(n))

    def placeholder(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The next argument of `run`, or the default."""
        if target.startswith("*"):
            return {} if target.startswith("**") else list(self.args_iter)
        for given in self.args_iter:
            return given
        if not args:
            raise RuntimeError(f"the graph got no value for its input {target!r}")
        return args[0]

    def get_attr(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A member of the module."""
        return self.fetch_attr(target)

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result of a function."""
        return target(*args, **kwargs)

    def call_method(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result of a method of the first argument."""
        return getattr(args[0], target)(*args[1:], **kwargs)

    def call_module(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result of a submodule."""
        return self.fetch_attr(target)(*args, **kwargs)

    def output(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """What the graph returns."""
        return args[0]

    def fetch_attr(self, target: str) -> Any:
        """The module's member at a dotted path."""
        try:
            return member_at(self.module, target)
        except AttributeError as error:
            raise RuntimeError(f"the graph names {target!r}, which its module does not have") from error

    def fetch_args_kwargs_from_env(self, n: Node) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A node's arguments, with values in place of nodes."""
        return self.map_nodes_to_values(n.args, n), self.map_nodes_to_values(n.kwargs, n)

    def map_nodes_to_values(self, args: Any, n: Node) -> Any:
        """Some arguments of the node `n`, with values in place of nodes."""

        def value(item: Any) -> Any:
            if isinstance(item, Node) and item not in self.env:
                raise RuntimeError(f"{n.name} reads {item.name}, which has not run. Graph.lint() finds such faults.")
            return self.env[item] if isinstance(item, Node) else item

        return rebuilt(args, value)


class Transformer(Interpreter):
    """Runs a graph on proxies, and so makes a new one. A subclass changes it by returning other computations."""

    def __init__(self, module: GraphModule) -> None:
        super().__init__(module)
        self.new_graph, self.tracer = Graph(), Tracer()
        self.tracer.graph, self.tracer.root = self.new_graph, module

    def placeholder(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.tracer.proxy(self.new_graph.create_node("placeholder", target, args))

    def get_attr(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.tracer.create_proxy("get_attr", target, args, kwargs)

    def call_function(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.tracer.create_proxy("call_function", target, args, kwargs)

    def call_method(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.tracer.create_proxy("call_method", target, args, kwargs)

    def call_module(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.tracer.create_proxy("call_module", target, args, kwargs)

    def transform(self) -> GraphModule:
        """The new module, which shares the members of the old one."""
        with catching_calls():
            self.new_graph.output(self.tracer.create_arg(self.run()))
        return GraphModule(self.module, self.new_graph)


_populate(globals())
