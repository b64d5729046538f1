"""Categorical draws as one-hot vectors."""

from __future__ import annotations

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import CATEGORIES, forwarded
from torchshim.distributions.categorical import Categorical
from torchshim.distributions.distribution import Distribution, _SCALAR, _Shape
from torchshim.nn import functional as F


class _OverCategories(Distribution):
    """A distribution of vectors with an element for each category of a `Categorical`."""

    arg_constraints = CATEGORIES
    probs, logits = forwarded("_categorical.probs"), forwarded("_categorical.logits")
    param_shape, _param = forwarded("_categorical.param_shape"), forwarded("_categorical._param")

    def __init__(self, probs: Tensor | None = None, logits: Tensor | None = None,
                 validate_args: bool | None = None) -> None:
        self._categorical = Categorical(probs, logits, validate_args)
        super().__init__(self._categorical.batch_shape, self.param_shape[-1:], validate_args=False)
        self._validate_args = self._categorical._validate_args  # which has checked the parameter


class OneHotCategorical(_OverCategories):
    """A vector of zeros, with a one at the index that `Categorical` draws."""

    support, has_enumerate_support = constraints.one_hot, True
    mean = forwarded("probs")
    mode = property(lambda self: F.one_hot(self._categorical.mode, self.event_shape[0]).to(self._param.dtype))
    variance = property(lambda self: self.probs * (1 - self.probs))

    def _draw(self, sample_shape: _Shape) -> Tensor:
        return F.one_hot(self._categorical.sample(sample_shape), self.event_shape[0]).to(self._param.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._categorical.log_prob(self._checked(value).max(-1).indices)

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def _outcomes(self) -> Tensor:
        return torch.eye(self.event_shape[0], dtype=self._param.dtype, device=self._param.device)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """As `OneHotCategorical`, with an `rsample` that passes its gradient straight to the probabilities."""

    has_rsample = True

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        return self.probs - self.probs.detach() + self.sample(sample_shape)
