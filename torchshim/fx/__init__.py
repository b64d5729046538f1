"""Tracing a module into a graph that can be read, edited and turned back into Python."""

from torchshim._namespace import populate as _populate
from torchshim.fx._symbolic_trace import PH, Tracer, symbolic_trace, wrap
from torchshim.fx.graph import Graph
from torchshim.fx.graph_module import GraphModule
from torchshim.fx.interpreter import Interpreter, Transformer
from torchshim.fx.node import Node, has_side_effect, map_arg
from torchshim.fx.proxy import Proxy
from torchshim.fx.subgraph_rewriter import replace_pattern

__all__ = ["Graph", "GraphModule", "Interpreter", "Node", "PH", "Proxy", "Tracer", "Transformer", "has_side_effect",
           "map_arg", "replace_pattern", "symbolic_trace", "wrap"]
_populate(globals())
