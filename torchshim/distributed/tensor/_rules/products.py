"""Matrix products. Shards of a dimension that is summed over make the result a partial sum."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from torchshim._tensor.definitions import broadcast_shapes
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.device_mesh import DeviceMesh
from torchshim.distributed.tensor._calls import Call, aligned, rule_for
from torchshim.distributed.tensor._dtensor import twin_of
from torchshim.distributed.tensor._geometry import Cut, lengths
from torchshim.distributed.tensor._plans import Rule

_EQUATIONS = {"mm": "ik,kj->ij", "bmm": "bik,bkj->bij", "mv": "ik,k->i", "dot": "k,k->", "outer": "i,j->ij",
              "ger": "i,j->ij"}


def _batch(tensor: Tensor, own: int, shape: Sequence[int]) -> list[Any]:
    """The labels of all but the last `own` dimensions, which broadcast to `shape`."""
    return aligned(tensor, (*shape, *tensor.shape[tensor.ndim - own:]))[:max(tensor.ndim - own, 0)]


@rule_for("matmul __matmul__ __rmatmul__")
def _matmul(call: Call) -> Any:
    tensors = call.tensors
    if len(tensors) != 2 or not all(tensor.ndim for tensor in tensors):
        return NotImplemented
    left, right = tensors[::-1] if call.name == "__rmatmul__" else tensors
    batch = broadcast_shapes([left.shape[:-2], right.shape[:-2]])
    rows, columns = ["row"] * (left.ndim > 1), ["column"] * (right.ndim > 1)
    labels = [[*_batch(left, 1 + len(rows), batch), *rows, "inner"],
              [*_batch(right, 1 + len(columns), batch), "inner", *columns]]
    return call.run(Rule(labels[::-1] if call.name == "__rmatmul__" else labels, [*range(len(batch)), *rows, *columns],
                         (0, 1)))


@rule_for(" ".join(_EQUATIONS))
def _product(call: Call) -> Any:
    operands, result = _EQUATIONS[call.name].split("->")
    if len(call.tensors) != 2:
        return NotImplemented
    return call.run(Rule([list(item) for item in operands.split(",")], list(result), (0, 1)))


@rule_for("addmm addmv baddbmm")
def _added_product(call: Call) -> Any:
    shape = call.local(*map(twin_of, call.tensors)).shape
    operands, result = _EQUATIONS[{"addmm": "mm", "addmv": "mv", "baddbmm": "bmm"}[call.name]].split("->")
    return call.run(Rule([aligned(call.first, shape, list(result)), *map(list, operands.split(","))], list(result),
                         (1, 2), (0,)))


@rule_for("linear")
def _linear(call: Call) -> Any:
    input, weight, bias = call["input"], call["weight"], call["bias"]
    if weight.ndim != 2 or not input.ndim or bias is not None and bias.shape != weight.shape[:1]:
        return NotImplemented
    batch = range(input.ndim - 1)
    return call.run(call.rule([*batch, "out"], ["input", "weight"], ["bias"], input=[*batch, "in"],
                              weight=["out", "in"], bias=["out"]))


def _reaches_every_rank(length: int, mesh: DeviceMesh) -> bool:
    """Whether no piece of a dimension is empty, whichever axes of the mesh come to cut it."""
    cuts, last = [Cut(axis) for axis in range(mesh.ndim)], [size - 1 for size in mesh.shape]
    return all(lengths(mesh, some, length, last)[-1]
               for count in range(mesh.ndim) for some in itertools.combinations(cuts, count + 1))


@rule_for("conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d")
def _convolution(call: Call) -> Any:
    input, weight, transposed = call["input"], call["weight"], "transpose" in call.name
    if input.ndim != weight.ndim or input.ndim < 3:
        return NotImplemented
    # A convolution refuses to have no channels, so these are kept only if every rank gets some.
    free = call["groups"] == 1 and all(_reaches_every_rank(size, call.mesh) for size in weight.shape[:2])
    (inner, outer), space = ("in", "out") if free else (None, None), [None] * (input.ndim - 2)
    return call.run(call.rule(["batch", outer], ["input", "weight"], ["bias"], input=["batch", inner, *space],
                              weight=[*((inner, outer) if transposed else (outer, inner)), *space], bias=[outer]))


def _letters(term: str, ndim: int, extra: int) -> list[Any]:
    """The labels of one term of an equation. An ellipsis stands for the last of `extra` numbered dimensions."""
    before, dots, after = term.partition("...")
    return [*before, *range(extra - (ndim - len(before + after)) if dots else extra, extra), *after]


@rule_for("einsum")
def _einsum(call: Call) -> Any:
    equation, tensors = call.arguments["args"][0], call.tensors
    if not isinstance(equation, str):
        return NotImplemented
    ndim = call.local(*map(twin_of, tensors)).ndim
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    extra = max(tensor.ndim - len(term.replace(".", "")) for tensor, term in zip(tensors, inputs.split(",")))
    if not arrow:
        output = "..." + "".join(sorted(letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1))
    terms = [_letters(term, tensor.ndim, extra) for tensor, term in zip(tensors, inputs.split(","))]
    sizes: dict[Any, int] = {}
    for term, tensor in zip(terms, tensors):
        sizes.update((letter, size) for letter, size in zip(term, tensor.shape) if size != 1 or letter not in sizes)
    diagonal = {letter for term in terms for letter in term if term.count(letter) > 1}
    labels = [[letter if size == sizes[letter] and letter not in diagonal else None
               for letter, size in zip(term, tensor.shape)] for term, tensor in zip(terms, tensors)]
    return call.run(Rule(labels, _letters(output, ndim, extra), range(len(tensors))))
