"""Products with a Jacobian, from which `autograd.functional`, `gradcheck` and `torch.func` are built."""

from __future__ import annotations

from collections.abc import Sequence

import torchshim as torch
from torchshim._tensor.backward import run_backward
from torchshim._tensor.modes import grad_enabled
from torchshim._tensor.tensor import Tensor

Partial = Sequence[Tensor | None]  # None stands for zeros


def pull_back(outputs: Partial, inputs: Sequence[Tensor], seeds: Partial, create_graph: bool) -> list[Tensor | None]:
    """The product of `seeds` with the Jacobian. The tape is kept."""
    pairs = [(output, seed) for output, seed in zip(outputs, seeds) if output is not None and output.requires_grad]
    if not pairs or not inputs:
        return [None] * len(inputs)
    return run_backward([pair[0] for pair in pairs], [pair[1] for pair in pairs], retain_graph=True,
                        create_graph=create_graph, inputs=inputs, capture=True)


def transposed(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> tuple[list[Tensor | None], list[Tensor]]:
    """The outputs and inputs of a linear map on the tape whose `pull_back` is the product with the Jacobian itself."""
    with grad_enabled(True):
        seeds = [torch.zeros_like(item, dtype=item.dtype if item.requires_grad else torch.get_default_dtype(),
                                  requires_grad=True) for item in outputs]
        return pull_back(outputs, inputs, seeds, True), seeds


def filled_in(found: Partial, like: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """`found` with zeros for None."""
    return tuple(torch.zeros_like(other) if item is None else item for item, other in zip(found, like))


def jacobian_blocks(output: Tensor | None, shape: Sequence[int], inputs: Sequence[Tensor], create_graph: bool,
                    unit: complex = 1) -> list[Tensor | None]:
    """For each input, the block of shape `shape + input.shape`: one backward pass per element of `output`."""
    if output is None or not output.numel() or not output.requires_grad:
        return [None] * len(inputs)
    places = torch.arange(output.numel(), device=output.device).reshape(output.shape)
    rows = [pull_back([output], inputs, [(places == place).to(output.dtype) * unit], create_graph)
            for place in range(output.numel())]
    with grad_enabled(create_graph):
        return [None if column[0] is None else torch.stack(column).reshape(*shape, *item.shape)  # type: ignore[arg-type]
                for column, item in zip(zip(*rows), inputs)]


def reverse_jacobian(outputs: Sequence[Tensor], inputs: Sequence[Tensor], create_graph: bool) -> list[list[Tensor]]:
    """The Jacobian by output and then by input, with one backward pass per element of the outputs."""
    return [[item.new_zeros(output.shape + item.shape) if block is None else block
             for item, block in zip(inputs, jacobian_blocks(output, output.shape, inputs, create_graph))]
            for output in outputs]


def forward_jacobian(outputs: Sequence[Tensor], inputs: Sequence[Tensor], create_graph: bool) -> list[list[Tensor]]:
    """As `reverse_jacobian`, with one pass per element of the inputs."""
    pulled, seeds = transposed(outputs, inputs)
    columns = [jacobian_blocks(found, item.shape, seeds, create_graph) for found, item in zip(pulled, inputs)]
    return [[output.new_zeros(output.shape + item.shape) if block is None
             else block.permute([*range(item.ndim, block.ndim), *range(item.ndim)])
             for item, block in zip(inputs, blocks)] for output, blocks in zip(outputs, zip(*columns))]
