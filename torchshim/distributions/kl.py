"""KL divergences in closed form."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions._divergence_table import kl_divergence, register_kl
from torchshim.distributions._location_scale import EULER
from torchshim.distributions._odds import Odds
from torchshim.distributions.bernoulli import Bernoulli
from torchshim.distributions.beta import Beta
from torchshim.distributions.binomial import Binomial
from torchshim.distributions.categorical import Categorical
from torchshim.distributions.cauchy import Cauchy
from torchshim.distributions.continuous_bernoulli import ContinuousBernoulli
from torchshim.distributions.dirichlet import Dirichlet
from torchshim.distributions.distribution import Distribution
from torchshim.distributions.exp_family import ExponentialFamily
from torchshim.distributions.exponential import Exponential
from torchshim.distributions.gamma import Gamma
from torchshim.distributions.geometric import Geometric
from torchshim.distributions.gumbel import Gumbel
from torchshim.distributions.half_normal import HalfNormal
from torchshim.distributions.independent import Independent
from torchshim.distributions.laplace import Laplace
from torchshim.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from torchshim.distributions.multivariate_normal import MultivariateNormal
from torchshim.distributions.normal import Normal
from torchshim.distributions.one_hot_categorical import OneHotCategorical
from torchshim.distributions.pareto import Pareto
from torchshim.distributions.poisson import Poisson
from torchshim.distributions.transformed_distribution import TransformedDistribution
from torchshim.distributions.uniform import Uniform
from torchshim.distributions.utils import _sum_rightmost, broadcast_all
from torchshim.distributions.wishart import Wishart
from torchshim.nn import functional as F

__all__ = ["kl_divergence", "register_kl"]

_GAUSSIANS = (MultivariateNormal, LowRankMultivariateNormal)


def _for_all(firsts: Sequence[type], *seconds: type) -> Callable[[Any], Any]:
    def register(rule: Any) -> Any:
        for pair in itertools.product(firsts, seconds):
            register_kl(*pair)(rule)
        return rule

    return register


def _unless(outside: Tensor, divergence: Tensor) -> Tensor:
    """Infinity where p has mass that q has not."""
    return torch.where(outside, math.inf, divergence)


def _weighted(p_probs: Tensor, q_probs: Tensor, log_ratio: Tensor) -> Tensor:
    return torch.where(p_probs == 0, 0, _unless(q_probs == 0, p_probs * log_ratio))


@register_kl(Bernoulli, Bernoulli)
def _trials(p: Odds, q: Odds) -> Tensor:
    return (_weighted(p.probs, q.probs, F.logsigmoid(p.logits) - F.logsigmoid(q.logits))
            + _weighted(1 - p.probs, 1 - q.probs, F.logsigmoid(-p.logits) - F.logsigmoid(-q.logits)))


@register_kl(Binomial, Binomial)
def _binomials(p: Binomial, q: Binomial) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise NotImplementedError("The KL divergence of binomials has no closed form where q has more trials than p")
    each = p.probs * (p.logits - q.logits) + F.logsigmoid(-p.logits) - F.logsigmoid(-q.logits)
    return _unless(p.total_count > q.total_count, p.total_count * each)


@register_kl(Geometric, Geometric)
def _geometrics(p: Geometric, q: Geometric) -> Tensor:
    return _trials(p, q) / p.probs


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categories(p: Categorical, q: Categorical) -> Tensor:
    return _weighted(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Poisson, Poisson)
def _poissons(p: Poisson, q: Poisson) -> Tensor:
    return q.rate + p.rate * ((p.rate / q.rate).log() - 1)


@register_kl(Bernoulli, Poisson)
def _trial_to_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - p.probs * q.rate.log() - p.entropy()


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() - 1 + ((p.loc - q.loc) / q.scale).square()) / 2 - ratio.log()


@register_kl(HalfNormal, HalfNormal)
def _half_normals(p: HalfNormal, q: HalfNormal) -> Tensor:
    return _normals(p.base_dist, q.base_dist)


@register_kl(Cauchy, Cauchy)
def _cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale - q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log1p()


@register_kl(Dirichlet, Dirichlet)
def _dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    return ((p.concentration - q.concentration) * p._mean_log()).sum(-1) + q._log_beta() - p._log_beta()


@register_kl(Beta, Beta)
def _betas(p: Beta, q: Beta) -> Tensor:
    return _dirichlets(p._dirichlet, q._dirichlet)


def _check_events(p: Distribution, q: Distribution, error: type[Exception]) -> None:
    if p.event_shape != q.event_shape:
        raise error(f"A KL divergence needs one event shape, but got {list(p.event_shape)} and {list(q.event_shape)}")


@_for_all(_GAUSSIANS, *_GAUSSIANS)
def _gaussians(p: Any, q: Any) -> Tensor:
    _check_events(p, q, ValueError)
    if isinstance(p, MultivariateNormal):
        spread = q._whitened(p._unbroadcasted_scale_tril)
    elif isinstance(q, MultivariateNormal):
        spread = q._whitened(p._factor) + q._whitened(p._diag.sqrt().diag_embed())
    else:
        spread = q._whitened(p._factor) + (p._diag * q._precision_diagonal()).sum(-1)
    return (spread + q._whitened((p.loc - q.loc).unsqueeze(-1))) / 2 + q._log_scale() - p.entropy()


@register_kl(Wishart, Wishart)
def _wisharts(p: Wishart, q: Wishart) -> Tensor:
    _check_events(p, q, ValueError)
    return p._cross_entropy(q) - p.entropy()


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("Both distributions must reinterpret the same number of batch dimensions")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    _check_events(p, q, NotImplementedError)
    if p.transforms != q.transforms:
        raise NotImplementedError("Transformed distributions have a known KL divergence only if their transforms agree")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(ExponentialFamily, ExponentialFamily)
def _exponential_families(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise NotImplementedError(f"no formula is known for the KL divergence of {type(p).__name__} from "
                                  f"{type(q).__name__}. Add one with register_kl.")
    return p._expected_exponent(p) - p._expected_exponent(q)


@_for_all((Normal, Laplace, Gumbel), Beta, ContinuousBernoulli, Exponential, Gamma, Pareto, Uniform)
@_for_all((Exponential, Gamma), Beta, ContinuousBernoulli, Pareto, Uniform)
@_for_all((Pareto,), Beta, ContinuousBernoulli, Uniform)
@_for_all((Beta, ContinuousBernoulli), Pareto)
@_for_all((Poisson,), Bernoulli, Binomial)
def _wider_support(p: Any, q: Any) -> Tensor:
    return torch.full_like(broadcast_all(p.mean, q.mean)[0], math.inf)


# The rest are -E[log q] - H(p), where log q is linear in a few statistics whose means under p are known.


def _mean_log(p: Any) -> Tensor:
    if isinstance(p, Uniform):
        return _uniform_mean_log(p.low, p.high)
    if isinstance(p, Beta):
        return p._dirichlet._mean_log()[..., 0]
    if isinstance(p, Pareto):
        return p.scale.log() + 1 / p.alpha
    return (p.concentration.digamma() if isinstance(p, Gamma) else -EULER) - p.rate.log()


def _uniform_mean_log(low: Tensor, high: Tensor) -> Tensor:
    return (torch.xlogy(high, high) - torch.xlogy(low, low)) / (high - low) - 1


def _log_mean_decay(p: Any, rate: Tensor) -> Tensor:
    """log E[exp(-rate * x)]."""
    if isinstance(p, Normal):
        return (rate * p.scale).square() / 2 - rate * p.loc
    if isinstance(p, Gumbel):
        return (1 + rate * p.scale).lgamma() - rate * p.loc
    if isinstance(p, Uniform):
        return (-(-rate * p._width).expm1() / (rate * p._width)).log() - rate * p.low
    return -(rate / p.rate).log1p() * (p.concentration if isinstance(p, Gamma) else 1)


def _within(p: Any, low: Any, high: Any, cross_entropy: Tensor) -> Tensor:
    """The divergence from a q on [low, high]."""
    start, end = broadcast_all(cross_entropy, p.support.lower_bound, getattr(p.support, "upper_bound", math.inf))[1:]
    return _unless((start < low) | (end > high), cross_entropy - p.entropy())


@_for_all((Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform), Normal)
def _to_normal(p: Any, q: Normal) -> Tensor:
    return ((p.variance + (p.mean - q.loc).square()) / q.variance - 1) / 2 + q.entropy() - p.entropy()


@_for_all((Beta, ContinuousBernoulli, Exponential, Gamma, Pareto, Uniform), Exponential)
def _to_exponential(p: Any, q: Exponential) -> Tensor:
    return _within(p, 0, math.inf, q.rate * p.mean - q.rate.log())


@_for_all((Beta, Exponential, Gamma, Pareto, Uniform), Gamma)
def _to_gamma(p: Any, q: Gamma) -> Tensor:
    return _within(p, 0, math.inf, q._log_scale() + q.rate * p.mean - (q.concentration - 1) * _mean_log(p))


@_for_all((Pareto, Uniform), Pareto)
def _to_pareto(p: Any, q: Pareto) -> Tensor:
    return _within(p, q.scale, math.inf, (q.alpha + 1) * _mean_log(p) - q.alpha * q.scale.log() - q.alpha.log())


@_for_all((Beta, ContinuousBernoulli, Uniform), Uniform)
def _to_uniform(p: Any, q: Uniform) -> Tensor:
    return _within(p, q.low, q.high, q.entropy().expand(torch.broadcast_shapes(p.batch_shape, q.batch_shape)))


@_for_all((Beta, ContinuousBernoulli, Uniform), ContinuousBernoulli)
def _to_continuous_bernoulli(p: Any, q: ContinuousBernoulli) -> Tensor:
    return _within(p, 0, 1, q._log_scale() - q.logits * p.mean)


@register_kl(Uniform, Beta)
def _to_beta(p: Uniform, q: Beta) -> Tensor:
    return _within(p, 0, 1, q._dirichlet._log_beta() - (q.concentration1 - 1) * _mean_log(p)
                   - (q.concentration0 - 1) * _uniform_mean_log(1 - p.high, 1 - p.low))


@_for_all((Exponential, Gamma, Gumbel, Normal, Uniform), Gumbel)
def _to_gumbel(p: Any, q: Gumbel) -> Tensor:
    tail = (q.loc / q.scale + _log_mean_decay(p, 1 / q.scale)).exp()
    return q.scale.log() + (p.mean - q.loc) / q.scale + tail - p.entropy()


@_for_all((Laplace, Normal), Laplace)
def _to_laplace(p: Any, q: Laplace) -> Tensor:
    z = (p.loc - q.loc) / p.scale
    distance = (z.abs() + (-z.abs()).exp() if isinstance(p, Laplace)
                else z * torch.erf(z / math.sqrt(2)) + math.sqrt(2 / math.pi) * (z.square() / -2).exp())
    return (2 * q.scale).log() + distance * p.scale / q.scale - p.entropy()
