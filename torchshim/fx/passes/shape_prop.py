"""Noting the shape and dtype of every node, from a run on example inputs."""

from __future__ import annotations

from typing import Any, NamedTuple

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.fx.graph_module import GraphModule
from torchshim.fx.interpreter import Interpreter
from torchshim.fx.node import Node, found_in, map_aggregate

__all__ = ["ShapeProp", "TensorMetadata"]


class TensorMetadata(NamedTuple):
    """All about a tensor but its elements."""

    shape: torch.Size
    dtype: torch.dtype
    requires_grad: bool
    stride: tuple[int, ...]
    memory_format: torch.memory_format | None
    is_quantized: bool
    qparams: dict[str, Any]


def _extract_tensor_metadata(result: Tensor) -> TensorMetadata:
    formats = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
    order = next((item for item in formats if result.is_contiguous(memory_format=item)), None)
    return TensorMetadata(result.shape, result.dtype, result.requires_grad, result.stride(), order, False, {})


@constrained(unsupported={"fake_mode": "For shapes without the work, run a model on the `meta` device."})
class ShapeProp(Interpreter):
    """Gives each node `meta["type"]`, and `meta["tensor_meta"]` if its value holds tensors."""

    def __init__(self, gm: GraphModule, fake_mode: Any = None) -> None:
        del fake_mode
        super().__init__(gm)

    def run_node(self, n: Node) -> Any:
        try:
            result = super().run_node(n)
        except Exception as error:
            raise RuntimeError(f"ShapeProp could not run {n.name}: {error}") from error
        if found_in(result, Tensor):
            n.meta["tensor_meta"] = map_aggregate(
                result, lambda item: _extract_tensor_metadata(item) if isinstance(item, Tensor) else item)
        n.meta["type"] = type(result)
        return result

    def propagate(self, *args: Any) -> Any:
        """Run the module, and return its result."""
        return self.run(*args)


_populate(globals())
