"""Running experts that the user wrote, on numbers of tokens that change at every step."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import torchshim as torch
from torchshim import _engine
from torchshim._tensor.tensor import Tensor
from torchshim.autograd import Function
from torchshim.moe._traffic import padded_length
from torchshim.nn.modules.batchnorm import _BatchNorm
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter

_TRIAL_ROWS = 16


def call(expert: Module, rows: Tensor) -> Tensor:
    """One expert's output. It gets the number of tokens too, if its `forward` requires a second argument."""
    required = [item for item in inspect.signature(expert.forward).parameters.values()
                if item.kind in (item.POSITIONAL_ONLY, item.POSITIONAL_OR_KEYWORD)
                and (item.default is item.empty or item.name == "fwd_expert_count")]
    return checked(expert(rows, torch.tensor([len(rows)], device="cpu")) if len(required) > 1 else expert(rows), rows)


def checked(output: Any, rows: Tensor) -> Tensor:
    """An expert's output, if it has a row for each token."""
    if not isinstance(output, Tensor) or output.ndim != 2 or len(output) != len(rows):
        found = list(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise ValueError(f"an expert must return [tokens, features], but returned {found} for {len(rows)} tokens")
    return output


@contextlib.contextmanager
def _on_trial(module: Module) -> Iterator[None]:
    """Within it, a module has copies of its buffers, and noise for parameters of zeros, which hide what feeds them."""
    originals = [(table, dict(table)) for part in module.modules() for table in (part._buffers, part._parameters)]
    noise = np.random.default_rng(0)
    try:
        for part in module.modules():
            part._buffers.update({name: item.clone() for name, item in part._buffers.items() if item is not None})
            part._parameters.update({
                name: torch.tensor(noise.uniform(0.1, 1, item.shape)).to(item)
                for name, item in part._parameters.items()
                if item.__class__ is Parameter and item.is_floating_point() and not item.any()})
        yield
    finally:
        for table, before in originals:
            table.update(before)


@torch.no_grad()
def keeps_tokens_apart(module: Module, run: Callable[[Tensor], Tensor], like: Tensor) -> bool:
    """Whether padding is harmless: in a trial, the outputs of some tokens do not depend on the others."""
    if any(isinstance(item, _BatchNorm) and (item.training or not item.track_running_stats)
           for item in module.modules()):
        return False
    trial = torch.tensor(np.random.default_rng(0).standard_normal((2, 2 * _TRIAL_ROWS, like.shape[1]))).to(like)
    trial[1, ::2] = trial[0, ::2]
    outputs = []
    for rows in trial:
        with torch.random.fork_rng(), _on_trial(module):
            outputs.append(run(rows)[::2])
    unit = torch.finfo(outputs[0].dtype).eps * outputs[0].nan_to_num().abs().max().item()
    return bool(torch.allclose(outputs[0], outputs[1], rtol=0, atol=4 * unit, equal_nan=True))


class _Cut(Function):
    """Ends the graph here, in both passes."""

    # pylint: disable=arguments-differ,abstract-method
    @staticmethod
    def forward(_: Any, tensor: Tensor) -> Tensor:
        _engine.flush("the end of an expert")
        return tensor.detach()

    @staticmethod
    def backward(_: Any, grad: Tensor) -> Tensor:
        return _Cut.apply(grad)


def run_in_turn(experts: Sequence[Module], rows: Tensor, counts: Sequence[int], pad: bool) -> Tensor:
    """Each expert on its run of rows, with zeros for the rows that are left.

    Each gets a graph of its own. In a shared one, every combination of their lengths would be a new structure.
    """
    rows, total = _Cut.apply(rows), None
    for expert, count, start in zip(experts, counts, itertools.accumulate(counts, initial=0)):
        steps = np.arange(padded_length(count) if pad else count)
        sources = torch.tensor(start + steps * (steps < count), device=rows.device)
        targets = torch.tensor(np.where(steps < count, start + steps, len(rows)), device=rows.device)
        output = call(expert, rows.index_select(0, sources))
        if total is None:
            total = output.new_zeros(len(rows) + 1, output.shape[1])  # the last row takes the padding
        total = _Cut.apply(total.index_add(0, targets, output))
    assert total is not None
    return total[:-1]
