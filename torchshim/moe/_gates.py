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
from torchshim.nn.parameter import Parameter

# pylint: disable=arguments-differ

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


def _checked(top_k: int, experts: int) -> int:
    if not 1 <= top_k <= experts:
        raise ValueError(f"top_k must be between 1 and the {experts} experts of all ranks, but is {top_k}")
    return top_k


@constrained(extension="FastMoE's gate without a capacity or a balance loss.")
class NaiveGate(BaseGate):
    """Takes the `top_k` experts with the highest logits, and scores them by a softmax over those."""

    def __init__(self, d_model: int, num_expert: int, world_size: int, top_k: int = 2, gate_bias: bool = True) -> None:
        super().__init__(num_expert, world_size)
        self.top_k, self.gate = _checked(top_k, self.tot_expert), Linear(d_model, self.tot_expert, gate_bias)

    def get_loss(self, clear: bool = True) -> Tensor | None:
        """Zero, unless a subclass has set a loss. So one training loop serves every gate."""
        return super().get_loss(clear) if self.has_loss else torch.zeros((), device=next(self.parameters()).device)

    def _choose(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        best, indices = logits.topk(self.top_k)
        return indices, best.softmax(-1)

    def forward(self, inp: Tensor, return_all_scores: bool = False) -> Any:
        logits = self.gate(inp)
        return (*self._choose(logits), logits) if return_all_scores else self._choose(logits)


class _BalancedGate(NaiveGate):
    """A gate with a capacity and a balance loss."""

    get_loss = BaseGate.get_loss  # a zero would hide that the loss was already taken

    def __init__(self, d_model: int, num_expert: int, world_size: int, top_k: int, capacity: Sequence[float],
                 gate_bias: bool) -> None:
        super().__init__(d_model, num_expert, world_size, top_k, gate_bias)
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
                 capacity: Sequence[float] = (1.2, 2.4), random_routing: bool = True, gate_bias: bool = True) -> None:
        if topk != 2:
            raise ValueError(f"GShardGate sends each token to 2 experts, but topk is {topk}. Give the layer top_k=2.")
        super().__init__(d_model, num_expert, world_size, topk, capacity, gate_bias)
        self.random_routing = random_routing

    def forward(self, inp: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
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
                 capacity: Sequence[float] = (1.2, 2.4), gate_bias: bool = True) -> None:
        if topk != 1:
            raise ValueError(f"SwitchGate sends each token to 1 expert, but topk is {topk}. Give the layer top_k=1.")
        super().__init__(d_model, num_expert, world_size, topk, capacity, gate_bias)
        self.switch_eps = switch_eps

    def forward(self, inp: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        logits = self.gate(inp)
        if self.training and self.switch_eps:
            logits = logits + (2 * torch.rand_like(logits) - 1) * self.switch_eps
        indices = logits.argmax(-1, keepdim=True)
        ranks = self.world_size if self._in_layer else 1
        scores = self._balance(logits, indices, self.tot_expert, ranks).gather(1, indices)
        return self._within_capacity(indices), scores.to(logits.dtype)


def _unevenness(totals: Tensor) -> Tensor:
    """The squared coefficient of variation."""
    return totals.var(correction=int(len(totals) > 1)) / (totals.mean().square() + 1e-10)


@constrained(extension="FastMoE's gate after Shazeer et al., with learnt noise and a balance loss.")
class NoisyGate(BaseGate):
    """As `NaiveGate`, but in training each logit gets normal noise, whose scale is learnt too.

    Its loss asks that the experts get even sums of scores, and even expected numbers of tokens.
    """

    def __init__(self, d_model: int, num_expert: int, world_size: int, top_k: int = 2) -> None:
        super().__init__(num_expert, world_size)
        self.top_k, self.noise_epsilon = _checked(top_k, self.tot_expert), 0.01
        self.w_gate = Parameter(torch.empty(d_model, self.tot_expert))
        self.w_noise = Parameter(torch.empty(d_model, self.tot_expert))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weights evenly from within 1 / sqrt(experts) of zero."""
        for weight in (self.w_gate, self.w_noise):
            torch.nn.init.uniform_(weight, -self.tot_expert ** -0.5, self.tot_expert ** -0.5)

    def forward(self, inp: Tensor) -> tuple[Tensor, Tensor]:
        logits, count, scale = inp @ self.w_gate, self.top_k, None
        noisy = clean = logits.to(torch.promote_types(logits.dtype, torch.float32))
        if self.training:
            scale = torch.nn.functional.softplus((inp @ self.w_noise).to(clean.dtype)) + self.noise_epsilon
            noisy = clean + torch.randn_like(clean) * scale
        best, order = noisy.topk(min(count + 1, self.tot_expert))
        indices, scores = order[:, :count], best[:, :count].softmax(-1)
        weights = torch.zeros_like(clean).scatter(1, indices, scores)
        chances = (weights > 0).to(clean.dtype)
        if scale is not None and count < self.tot_expert:  # of beating the k-th best of the others, with new noise
            rival = torch.where(noisy > best[:, count:], best[:, count:], best[:, count - 1:count])
            chances = torch.special.ndtr((clean - rival) / scale)
        self.set_loss(_unevenness(weights.sum(0)) + _unevenness(chances.sum(0)))
        return indices, scores.to(logits.dtype)


@constrained(extension="FastMoE's gate for tests, which sends every token to expert 0.")
class ZeroGate(BaseGate):
    """Makes expert 0 each of a token's `top_k` choices, with equal scores."""

    def __init__(self, _: int, num_expert: int, world_size: int, top_k: int = 2) -> None:
        super().__init__(num_expert, world_size)
        self.top_k = top_k

    def forward(self, inp: Tensor) -> tuple[Tensor, Tensor]:
        scores = inp.new_full((len(inp), self.top_k), 1 / self.top_k)
        return torch.zeros_like(scores, dtype=torch.int64), scores
