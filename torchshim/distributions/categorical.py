"""The categorical distribution."""

from __future__ import annotations

import math

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import CATEGORIES, Odds
from torchshim.distributions.distribution import _Shape


class Categorical(Odds):
    """An index into the last dimension, drawn in proportion to `probs` or to exp(`logits`)."""

    _binary = False
    arg_constraints, has_enumerate_support = CATEGORIES, True
    support = constraints.dependent_property(lambda self: constraints.integer_interval(0, self._num_events - 1),
                                             is_discrete=True, event_dim=0)
    mean = variance = property(lambda self: self._param.new_full(self.batch_shape, math.nan))
    mode = property(lambda self: self.probs.argmax(-1))

    def __init__(self, probs: Tensor | None = None, logits: Tensor | None = None,
                 validate_args: bool | None = None) -> None:
        self._keep(probs, logits)
        self._num_events = self.param_shape[-1]
        super().__init__(self.param_shape[:-1], validate_args=validate_args)

    def _draw(self, sample_shape: _Shape) -> Tensor:
        rows = self.probs.reshape(-1, self._num_events)
        return rows.multinomial(math.prod(sample_shape), True).T.reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        shape = torch.broadcast_shapes(self._checked(value).shape, self.batch_shape)
        return self.logits.expand(*shape, -1).gather(-1, value.long().expand(shape)[..., None])[..., 0]

    def entropy(self) -> Tensor:
        finite = self.logits.clamp(min=torch.finfo(self.logits.dtype).min)  # so that 0 * log(0) is 0
        return -(self.probs * finite).sum(-1)

    def _outcomes(self) -> Tensor:
        return torch.arange(self._num_events, device=self._param.device)
