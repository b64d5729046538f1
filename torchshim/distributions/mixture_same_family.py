"""Mixtures of distributions of one family."""

from __future__ import annotations

from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import forwarded
from torchshim.distributions.categorical import Categorical
from torchshim.distributions.distribution import Distribution, _Shape


class MixtureSameFamily(Distribution):
    """A draw from one of the components along the last batch dimension, chosen by a `Categorical`."""

    arg_constraints: Any = {}
    support = constraints.dependent_property(
        lambda self: constraints.MixtureSameFamilyConstraint(self._components.support))
    mixture_distribution, component_distribution = forwarded("_choice"), forwarded("_components")
    mean = property(lambda self: self._average(self._components.mean))

    def __init__(self, mixture_distribution: Categorical, component_distribution: Distribution,
                 validate_args: bool | None = None) -> None:
        if not isinstance(mixture_distribution, Categorical) or not isinstance(component_distribution, Distribution):
            raise ValueError("A mixture needs a Categorical and a Distribution, but got "
                             f"{type(mixture_distribution).__name__} and {type(component_distribution).__name__}")
        weights, batch = mixture_distribution.param_shape, component_distribution.batch_shape
        clash = any(1 != mine != theirs != 1 for mine, theirs in zip(weights[::-1], batch[::-1]))
        if clash or weights[-1:] != batch[-1:]:
            raise ValueError(f"The mixture's weights of shape {list(weights)} must end in the same size as the "
                             f"components' batch shape {list(batch)}, and broadcast with it")
        self._choice, self._components = mixture_distribution, component_distribution
        self._axis = -1 - len(component_distribution.event_shape)  # of the components, in a sample of them all
        super().__init__(batch[:-1], component_distribution.event_shape, validate_args)

    def _average(self, values: Tensor) -> Tensor:
        return (values * self._choice.probs[(..., *[None] * len(self.event_shape))]).sum(self._axis)

    @property
    def variance(self) -> Tensor:
        """The mean of the components' variances, plus the variance of their means."""
        return self._average(self._components.variance + (self._components.mean - self.mean.unsqueeze(self._axis)) ** 2)

    def cdf(self, x: Tensor) -> Tensor:  # pylint: disable=arguments-renamed
        return (self._components.cdf(x.unsqueeze(self._axis)) * self._choice.probs).sum(-1)

    def log_prob(self, x: Tensor) -> Tensor:  # pylint: disable=arguments-renamed
        each = self._components.log_prob(self._checked(x).unsqueeze(self._axis))
        return (each + self._choice.logits.log_softmax(-1)).logsumexp(-1)

    def _draw(self, sample_shape: _Shape) -> Tensor:
        chosen = self._choice.expand(self.batch_shape).sample(sample_shape)[(..., *[None] * -self._axis)]
        return self._components.sample(sample_shape).take_along_dim(chosen, self._axis).squeeze(self._axis)

    def __repr__(self) -> str:
        return f"MixtureSameFamily(\n  {self._choice},\n  {self._components})"
