"""Products with a Jacobian, from which `autograd.functional`, `gradcheck` and `torch.func` are built."""

from __future__ import annotations

from collections.abc import Sequence

import torchshim as torch
from torchshim._ops.examples import map_examples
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


def jacobian_blocks(output: Tensor | None, inputs: Sequence[Tensor], create_graph: bool,
                    chunk_size: int | None) -> list[Tensor | None]:
    """For each input, the block of shape `output.shape + input.shape`. A backward pass makes `chunk_size` rows."""
    if output is None or not output.numel() or not output.requires_grad:
        return [None] * len(inputs)
    places = torch.arange(output.numel(), device=output.device)

    def row(place: Sequence[Tensor]) -> Partial:
        return pull_back([output], inputs, [(places == place[0]).to(output.dtype).reshape(output.shape)], create_graph)

    with grad_enabled(create_graph):
        return [None if block is None else block.reshape(output.shape + item.shape)
                for block, item in zip(map_examples(row, [places], chunk_size), inputs)]


def reverse_jacobian(outputs: Sequence[Tensor], inputs: Sequence[Tensor], create_graph: bool,
                     chunk_size: int | None) -> list[list[Tensor]]:
    """The Jacobian by output and then by input, from one row per element of the outputs."""
    return [[torch.zeros(output.shape + item.shape, dtype=item.dtype, device=item.device) if block is None else block
             for item, block in zip(inputs, jacobian_blocks(output, inputs, create_graph, chunk_size))]
            for output in outputs]


def forward_jacobian(outputs: Sequence[Tensor], inputs: Sequence[Tensor], create_graph: bool,
                     chunk_size: int | None) -> list[list[Tensor]]:
    """As `reverse_jacobian`, from one column per element of the inputs."""
    pulled, seeds = transposed(outputs, inputs)
    columns = reverse_jacobian(filled_in(pulled, inputs), seeds, create_graph, chunk_size)
    return [[block.permute([*range(item.ndim, block.ndim), *range(item.ndim)]) for item, block in zip(inputs, blocks)]
            for blocks in zip(*columns)]
