"""Starting a backward pass from DTensors. It runs on the tape of their pieces."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.tensor import _geometry
from torchshim.distributed.tensor._calls import Call, mapped, rule_for
from torchshim.distributed.tensor._contents import piece_of
from torchshim.distributed.tensor._dtensor import DTensor


def _pieces(given: Any) -> Any:
    return mapped(dict(given) if isinstance(given, Mapping) else given,
                  lambda item: piece_of(item) if isinstance(item, DTensor) else item)


def _plain_seeds(call: Call, outputs: Any, name: str) -> None:
    """Replace DTensor outputs' gradients by their pieces."""
    roots = [outputs] if isinstance(outputs, Tensor) else list(outputs)
    given = call[name]
    seeds: list[Any] = [None] * len(roots) if given is None else [given] if isinstance(given, Tensor) else list(given)
    if len(seeds) != len(roots):
        raise RuntimeError(f"got {len(roots)} tensors and {len(seeds)} gradients")
    for place, (root, seed) in enumerate(zip(roots, seeds)):
        if isinstance(root, DTensor):
            if seed is None and root.numel() == 1:
                seed = torch.ones(root.shape, dtype=root.dtype, device=root.device)
            if seed is None or seed.shape != root.shape:
                raise RuntimeError("an output that is not a scalar has no default gradient. Pass one of shape "
                                   f"{list(root.shape)}" + ("" if seed is None else f", not {list(seed.shape)}"))
            seeds[place] = root._piece_from(seed, _geometry.reduced(root._placements))
    call[name] = seeds[0] if isinstance(outputs, Tensor) else seeds


@rule_for("backward grad")
def _differentiate(call: Call) -> Any:
    """`Tensor.backward`, `autograd.backward` and `autograd.grad`: they run on the tape of the pieces."""
    if call.get("is_grads_batched"):
        raise NotImplementedError("is_grads_batched does not work on DTensors; call grad for each row")
    first, inputs = next(iter(call.parameters)), call["inputs"]
    if not isinstance(inputs, (Tensor, Mapping, type(None))):
        inputs = list(inputs)
    _plain_seeds(call, call[first], next(name for name in ("gradient", "grad_tensors", "grad_outputs")
                                         if name in call.parameters))
    call[first], call["inputs"] = _pieces(call[first]), _pieces(inputs)
    found = call.function(*call._bound.args, **call._bound.kwargs)
    if found is None:
        return None
    targets = [inputs] if isinstance(inputs, Tensor) else inputs.values() if isinstance(inputs, Mapping) else inputs
    grads = [target._as_gradient(piece) if isinstance(target, DTensor) and piece is not None else piece
             for target, piece in zip(targets, found.values() if isinstance(found, Mapping) else found)]
    return dict(zip(inputs, grads)) if isinstance(inputs, Mapping) else tuple(grads)
