"""`autograd.backward` and `autograd.grad`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._engine import Value
from torchshim._ops.examples import map_examples
from torchshim._tensor.backward import run_backward
from torchshim._tensor.modes import grad_enabled
from torchshim._tensor.overrides import overridable
from torchshim._tensor.tensor import Tensor, wrap
from torchshim.autograd.graph import GradientEdge


def _as_tensor(item: Any, what: str) -> Tensor:
    """A tensor, or for an edge a tensor without data that stands at its place on the tape."""
    if isinstance(item, GradientEdge):
        tensor = wrap(Value(item.node.layouts[item.output_nr].spec))
        tensor._edge = (item.node, item.output_nr)
        tensor._leaf = item.node if hasattr(item.node, "variable") else None
        return tensor
    if not isinstance(item, Tensor):
        raise RuntimeError(f"autograd takes Tensors and GradientEdges as {what}, but got {type(item).__name__}")
    return item


def _tensors(given: Any, what: str) -> list[Tensor]:
    items = [given] if isinstance(given, (Tensor, GradientEdge)) else given
    found = [_as_tensor(item, what) for item in (items.values() if isinstance(items, Mapping) else items)]
    if not found and what == "inputs":
        raise RuntimeError("the `inputs` argument cannot be empty.")
    return found


def _seeds(given: Any, count: int) -> list[Any]:
    return [None] * count if given is None else [given] if isinstance(given, Tensor) else list(given)


@overridable
def backward(tensors: Any, grad_tensors: Any = None, retain_graph: bool | None = None, create_graph: bool = False,
             grad_variables: Any = None, inputs: Any = None) -> None:
    """Add the gradient of `tensors` to the `.grad` of every leaf that they depend on, or only of `inputs`."""
    if grad_variables is not None:
        if grad_tensors is not None:
            raise RuntimeError("`grad_variables` is the old name of `grad_tensors`; pass only `grad_tensors`.")
        warnings.warn("`grad_variables` is the deprecated name of `grad_tensors`. "
                      "Rename it.", FutureWarning, stacklevel=2)
        grad_tensors = grad_variables
    outputs = _tensors(tensors, "outputs")
    run_backward(outputs, _seeds(grad_tensors, len(outputs)), create_graph=create_graph,
                 retain_graph=create_graph if retain_graph is None else retain_graph,
                 inputs=None if inputs is None else _tensors(inputs, "inputs"))


def _batched(outputs: Sequence[Tensor], seeds: Sequence[Any], targets: Sequence[Tensor],
             create_graph: bool) -> list[Any]:
    sizes = {seed.shape[:1] if isinstance(seed, Tensor) else () for seed in seeds}
    if len(sizes) != 1 or () in sizes:
        raise RuntimeError("with is_grads_batched=True, grad_outputs must be tensors that share a first dimension")
    with grad_enabled(create_graph):
        return map_examples(lambda row: run_backward(outputs, row, retain_graph=True, create_graph=create_graph,
                                                     inputs=targets, capture=True), seeds)


@constrained(ignored={"only_inputs": "PyTorch has ignored it too since version 0.4."},
             differences="With `is_grads_batched`, the graph is always retained.")
@overridable
def grad(outputs: Any, inputs: Any, grad_outputs: Any = None, retain_graph: bool | None = None,
         create_graph: bool = False, only_inputs: bool = True, allow_unused: bool | None = None,
         is_grads_batched: bool = False, materialize_grads: bool = False) -> Any:
    """The gradient of `outputs` for each of `inputs`. No `.grad` changes."""
    del only_inputs
    if materialize_grads and allow_unused is False:
        raise ValueError("materialize_grads=True gives zeros for unused inputs, so allow_unused must be True or None")
    roots, targets = _tensors(outputs, "outputs"), _tensors(inputs, "inputs")
    seeds, retain = _seeds(grad_outputs, len(roots)), create_graph if retain_graph is None else retain_graph
    found = (_batched(roots, seeds, targets, create_graph) if is_grads_batched else
             run_backward(roots, seeds, retain_graph=retain, create_graph=create_graph, inputs=targets, capture=True))
    for position, (target, item) in enumerate(zip(targets, found)):
        if item is None and materialize_grads:
            found[position] = torch.zeros_like(target, requires_grad=create_graph)
        elif item is None and not allow_unused:
            raise RuntimeError(f"the outputs do not depend on input {position}. "
                               "Leave it out, or pass allow_unused=True to get None for it.")
    return dict(zip(inputs, found)) if isinstance(inputs, Mapping) else tuple(found)
