"""Gates, which choose each token's experts and weigh them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torchshim as torch
from torchshim import distributed as dist
from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.nn.modules.linear import Linear
from torchshim.nn.modules.module import Module

DROPPED = -1


def marks_of(choices: Tensor, experts: int) -> Tensor:
    """[choices, experts], true where a choice names the expert."""
    return choices.reshape(-1, 1) == torch.arange(experts, device=choices.device)


@constrained(extension="The base of FastMoE's gates.")
class BaseGate(Module):
    """A gate maps [tokens, d_model] to the indices and scores of each token's experts, both [tokens, k].

    The index -1 drops a choice. A gate may leave a loss with `set_loss`, for the training loop to collect.
    """

    def __init__(self, num_expert: int, world_size: int) -> None:
        super().__init__()
        self.num_expert, self.world_size, self.tot_expert = num_expert, world_size, num_expert * world_size
        self.loss: Tensor | None = None
        self._in_layer = False  # on its own, a gate communicates with nobody
        self._group: Any = None

    def forward(self, inp: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError(f"{type(self).__name__} must define forward, and return (indices, scores)")

    def set_loss(self, loss: Tensor) -> None:
        """Keep a loss for `get_loss`."""
        self.loss = loss

    def get_loss(self, clear: bool = True) -> Tensor | None:
        """The balance loss of the last call, or None."""
        loss = self.loss
        if clear:
            self.loss = None
        return loss

    @property
    def has_loss(self) -> bool:
        """Whether `get_loss` has something to return."""
        return self.loss is not None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "loss": None}  # a tensor on the tape cannot be copied


@constrained(extension="FastMoE's gate without a capacity or a balance loss.")
class NaiveGate(BaseGate):
    """Takes the `top_k` experts with the highest logits, and scores them by a softmax over those."""

    def __init__(self, d_model: int, num_expert: int, world_size: int, top_k: int = 2) -> None:
        super().__init__(num_expert, world_size)
        if not 1 <= top_k <= self.tot_expert:
            raise ValueError(f"top_k must be between 1 and the {self.tot_expert} experts of all ranks, but is {top_k}")
        self.gate, self.top_k = Linear(d_model, self.tot_expert), top_k

    def _choose(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        best, indices = logits.topk(self.top_k)
        return indices, best.softmax(-1)

    def forward(self, inp: Tensor) -> tuple[Tensor, Tensor]:
        return self._choose(self.gate(inp))


class _BalancedGate(NaiveGate):
    """A gate with a capacity and a balance loss."""

    def __init__(self, d_model: int, num_expert: int, world_size: int, top_k: int, capacity: Sequence[float]) -> None:
        super().__init__(d_model, num_expert, world_size, top_k)
        if not isinstance(capacity, Sequence) or len(capacity) != 2 or not all(item > 0 for item in capacity):
            raise ValueError(f"capacity must be two positive factors, for training and evaluation, but is {capacity!r}")
        self.capacity = capacity

    def _balance(self, logits: Tensor, first: Tensor, scale: float, ranks: int = 1) -> Tensor:
        """Set the loss, and return all probabilities. The losses of `ranks` average to that of their joint batch."""
        probabilities = logits.softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))
        counts = marks_of(first, self.tot_expert).sum(0)
        if ranks > 1:
            dist.all_reduce(counts, group=self._group)
        tokens = counts.sum().clamp(min=1)
        means = probabilities.sum(0) * ranks / tokens
        self.set_loss(scale * (means * counts).sum() / tokens)
        return probabilities

    def _within_capacity(self, indices: Tensor) -> Tensor:
        """Drop what exceeds an expert's room. First choices go before second ones, earlier tokens before later."""
        factor = min(self.capacity[0 if self.training else 1], self.tot_expert)
        room, queue = math.ceil(round(factor * indices.numel() / self.tot_expert, 9)), indices.T.reshape(-1)
        marks = marks_of(queue, self.tot_expert)
        return queue.masked_fill((marks.cumsum(0) * marks).sum(1) > room, DROPPED).reshape(indices.shape[::-1]).T


@constrained(extension="FastMoE's gate after GShard: two experts a token, a capacity and a balance loss.")
class GShardGate(_BalancedGate):
    """Two experts a token. `random_routing` drops the second when twice its score is under a uniform draw.

    capacity: for training and for evaluation, how many times its even share of a rank's choices an expert takes.
    """

    def __init__(self, d_model: int, num_expert: int, world_size: int, topk: int = 2,
                 capacity: Sequence[float] = (1.2, 2.4), random_routing: bool = True) -> None:
        if topk != 2:
            raise ValueError(f"GShardGate sends each token to 2 experts, but topk is {topk}. Give the layer top_k=2.")
        super().__init__(d_model, num_expert, world_size, topk, capacity)
        self.random_routing = random_routing

    def forward(self, inp: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.gate(inp)
        indices, scores = self._choose(logits)
        first, second = indices.unbind(1)
        if self.random_routing:
            second = second.masked_fill(2 * scores[:, 1] < torch.rand(len(inp), device=inp.device), DROPPED)
        self._balance(logits, first, self.num_expert ** 2 / self.tot_expert)
        return self._within_capacity(torch.stack([first, second], 1)), scores


@constrained(extension="FastMoE's Switch Transformer gate: one expert a token, a capacity and a balance loss.")
class SwitchGate(_BalancedGate):
    """One expert a token, scored by its probability. In training, each logit gets uniform noise within `switch_eps`.

    capacity: for training and for evaluation, how many times its even share of a rank's tokens an expert takes.
    """

    def __init__(self, d_model: int, num_expert: int, world_size: int, topk: int = 1, switch_eps: float = 0.1,
                 capacity: Sequence[float] = (1.2, 2.4)) -> None:
        if topk != 1:
            raise ValueError(f"SwitchGate sends each token to 1 expert, but topk is {topk}. Give the layer top_k=1.")
        super().__init__(d_model, num_expert, world_size, topk, capacity)
        self.switch_eps = switch_eps

    def forward(self, inp: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.gate(inp)
        if self.training and self.switch_eps:
            logits = logits + (2 * torch.rand_like(logits) - 1) * self.switch_eps
        indices = logits.argmax(-1, keepdim=True)
        ranks = self.world_size if self._in_layer else 1
        scores = self._balance(logits, indices, self.tot_expert, ranks).gather(1, indices)
        return self._within_capacity(indices), scores.to(logits.dtype)
