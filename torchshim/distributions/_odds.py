"""The bases of distributions that take either probabilities or logits."""

from __future__ import annotations

import operator
from typing import Any

from torchshim._tensor.layouts import Size
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions.distribution import Distribution
from torchshim.distributions.utils import broadcast_all, lazy_property, logits_to_probs, probs_to_logits


class Odds(Distribution):
    """Keeps the one of `probs` and `logits` that was given, and computes the other on first use."""

    _binary = True
    _given: str

    def _keep(self, probs: Any, logits: Any, *others: Any) -> tuple[Tensor, ...]:
        """Store the parameter. Returns `others`, broadcast with it."""
        if (probs is None) == (logits is None):
            raise ValueError("pass exactly one of `probs` and `logits`")
        self._given = "probs" if logits is None else "logits"
        given, *rest = broadcast_all(probs if logits is None else logits, *others)
        if not self._binary:
            if not given.ndim:
                raise ValueError(f"`{self._given}` needs a last dimension that holds the categories, "
                                 "but has no dimensions")
            given = given / given.sum(-1, keepdim=True) if logits is None else given - given.logsumexp(-1, True)
        setattr(self, self._given, given)
        return tuple(rest)

    @property
    def _param(self) -> Tensor:
        return getattr(self, self._given)

    @lazy_property
    def probs(self) -> Tensor:
        """The probabilities."""
        return logits_to_probs(self.logits, self._binary)

    @lazy_property
    def logits(self) -> Tensor:
        """The log-odds of a trial, or the log-probabilities of categories."""
        return probs_to_logits(self.probs, self._binary)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return self._param.shape


TRIAL = {"probs": constraints.unit_interval, "logits": constraints.real}
CATEGORIES = {"probs": constraints.simplex, "logits": constraints.real_vector}


def forwarded(path: str) -> Any:
    """A property that reads an attribute of an attribute, such as "base_dist.loc"."""
    return property(operator.attrgetter(path), doc=f"The same as `{path}`.")
