"""OneFlow's `nn.Graph`: a training step as an object, with accumulation, stages and ZeRO. See docs/pipelines.md."""

from torchshim.nn.graph._config import GraphConfig
from torchshim.nn.graph._graph import Graph
from torchshim.nn.graph._modules import GraphModule

__all__ = ["Graph", "GraphConfig", "GraphModule"]
