"""The kernels that are products, convolutions or attention: PyTorch's name for each, and its arithmetic."""

from __future__ import annotations

import math
from collections.abc import Iterator

from torchshim._engine.ir.kernels import Kernel
from torchshim._engine.ir.program import Equation, Program, subprograms
from torchshim._tensor.watching import Recording

ATTENTION = "_scaled_dot_product_flash_attention"
_CONVOLUTIONS = ("convolution", *(f"conv{kind}{count}d" for kind in ("", "_transpose") for count in (1, 2, 3)))
_NAMES = {**dict.fromkeys(("mm", "tensordot", "multi_dot", "chain_matmul", "chunked_cross_entropy"), "mm"),
          **dict.fromkeys(("bmm", "einsum", "attention_scores"), "bmm"),
          **dict.fromkeys(("recurrent_layer", "recurrent_cell"), "addmm"),
          **dict.fromkeys(_CONVOLUTIONS, "convolution"),
          **dict.fromkeys(("scaled_dot_product_attention", "attention_in_blocks"), ATTENTION)}
_BACKWARD_NAMES = {"addmm": "mm", "baddbmm": "bmm", "convolution": "convolution_backward",
                   ATTENTION: f"{ATTENTION}_backward"}


def operator_name(kernel: Kernel) -> str | None:
    """The name in `torch.ops.aten` of what a forward kernel does, if it is such a kernel."""
    name, ranks = kernel.name.partition(" ")[0], [len(spec.shape) for spec in kernel.inputs]
    if name == "linear":
        return "addmm" if len(ranks) == 3 else "mm"
    if name == "matmul" and len(ranks) == 2:
        return None if ranks[1] == 1 else "mm" if ranks[1] == 2 or ranks[0] < 3 else "bmm"
    if name == "add_product" and len(ranks) > 2:
        return {2: "addmm", 3: "baddbmm"}.get(ranks[2])
    return "mm" if name in ("matmul", "add_product") else _NAMES.get(name)


def _equations(program: Program, repeats: int = 1) -> Iterator[tuple[Program, Equation, int]]:
    for equation in program.equations:
        yield program, equation, repeats
        for body in subprograms(equation):
            yield from _equations(body, repeats * equation.params.get("length", 1))


def _of_primitives(kernel: Kernel) -> int:
    total = 0
    for program, equation, repeats in _equations(kernel.program):
        if equation.primitive.name in ("dot_general", "conv_general_dilated"):
            left, right, result = (program.avals[var].shape for var in (*equation.inputs, *equation.outputs))
            numbers = equation.params["dimension_numbers"]
            depth = (math.prod(left[axis] for axis in numbers[0][0]) if equation.primitive.name == "dot_general"
                     else math.prod(right) // (right[numbers.rhs_spec[0]] or 1))
            total += 2 * repeats * depth * math.prod(result)
    return total


def _of_convolution(kernel: Kernel) -> tuple[int, int]:
    """The operations of the forward pass, and the number of groups. The zeros of a stride do not count."""
    params = {equation.primitive.name: equation.params for equation in kernel.program.equations}
    (source, weight), transposed = kernel.inputs[:2], "rev" in params or "transpose" in kernel.name
    places = (source if transposed else kernel.outputs[0]).size // weight.shape[0]
    return 2 * weight.size * places, params["conv_general_dilated"]["feature_group_count"]


def count(recording: Recording) -> tuple[str, int] | None:
    """The operator's name and its floating-point operations, of which a multiply-add is two."""
    node = recording.node
    forward = recording.kernel if node is None else node.plan.kernel
    name = operator_name(forward)
    if name is None:
        return None
    if forward.name in _CONVOLUTIONS:
        flops, groups = _of_convolution(forward)
        # PyTorch counts the weight's gradient as if there were one group.
        flops *= 1 if node is None else (0 in node.wanted) + (1 in node.wanted) * groups
    elif forward.name == "attention_in_blocks":
        query, key, result = forward.inputs[0].shape, forward.inputs[1].shape, forward.outputs[0].shape
        flops = 2 * math.prod(result[:-1]) * key[-2] * (query[-1] + result[-1]) * (1 if node is None else 2)
    else:
        flops = _of_primitives(recording.kernel)
    return (name if node is None else _BACKWARD_NAMES.get(name, name), flops) if flops else None
