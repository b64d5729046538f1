"""Transforms of single numbers."""

from __future__ import annotations

import math
from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import forwarded
from torchshim.distributions._transform import Transform, with_event_dim
from torchshim.distributions.distribution import Distribution, _Shape
from torchshim.distributions.utils import _sum_rightmost, broadcast_all
from torchshim.nn import functional as F


class _Rising(Transform):
    bijective, sign, domain = True, 1, constraints.real
    _settings: tuple[str, ...] | None = ()


class ExpTransform(_Rising):
    """y = exp(x)."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


def below_one(probs: Tensor) -> Tensor:
    """Probabilities kept where their logits are finite."""
    limits = torch.finfo(probs.dtype)
    return probs.clamp(limits.tiny, 1 - limits.eps)


class SigmoidTransform(_Rising):
    """y = 1 / (1 + exp(-x))."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return below_one(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        inside = below_one(y)
        return inside.log() - (-inside).log1p()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x) + F.logsigmoid(-x)


class SoftplusTransform(_Rising):
    """y = log(1 + exp(x))."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return F.softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + torch.log(-torch.expm1(-y))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x)


class TanhTransform(_Rising):
    """y = tanh(x). It rounds to 1 for a large x, so give it `cache_size=1` to invert its own results."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return math.log(4) + 2 * (F.logsigmoid(2 * x) - x)


class AbsTransform(Transform):
    """y = abs(x)."""

    domain, codomain, _settings = constraints.real, constraints.positive, ()

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class _Broadcasting(Transform):
    """A bijection whose settings may be tensors that broadcast with its input."""

    bijective = True

    def forward_shape(self, shape: _Shape) -> _Shape:
        settings = [getattr(self, name) for name in self._settings or ()]
        return torch.broadcast_shapes(shape, *(item.shape for item in settings if isinstance(item, Tensor)))

    inverse_shape = forward_shape


class PowerTransform(_Broadcasting):
    """y = x ** exponent."""

    domain, codomain, _settings = constraints.positive, constraints.positive, ("exponent",)
    sign = property(lambda self: self.exponent.sign())

    def __init__(self, exponent: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    def _call(self, x: Tensor) -> Tensor:
        return x ** self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** self.exponent.reciprocal()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y / x * self.exponent).abs().log()


@constrained(differences="A tensor `scale` that broadcasts within an event counts in the Jacobian once for each "
             "element that it scales; PyTorch counts it once.")
class AffineTransform(_Broadcasting):
    """y = loc + scale * x, on events of `event_dim` dimensions."""

    _settings = ("loc", "scale", "_event_dim")
    event_dim = forwarded("_event_dim")
    domain = codomain = property(lambda self: with_event_dim(constraints.real, self._event_dim))

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._event_dim = loc, scale, event_dim

    @property
    def sign(self) -> Any:
        """The sign of the scale."""
        return self.scale.sign() if isinstance(self.scale, Tensor) else (self.scale > 0) - (self.scale < 0)

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        logs = broadcast_all(x, self.scale.abs().log() if isinstance(self.scale, Tensor) else math.log(abs(self.scale)))
        return _sum_rightmost(logs[1], self._event_dim)


class CumulativeDistributionTransform(_Rising):
    """y = distribution.cdf(x)."""

    domain, codomain, _settings = forwarded("distribution.support"), constraints.unit_interval, None

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)
