"""KL divergences against PyTorch, for every pair of classes that it has a rule for."""

import pytest
import torch as pytorch

import torchshim
from testing.distributions.families import FAMILIES, build, library, with_gradients
from testing.oracle import agree, submodule

PAIRS = sorted((p.__name__, q.__name__) for p, q in submodule(pytorch, "distributions.kl")._KL_REGISTRY
               if p.__name__ in FAMILIES and p.__name__ != "TransformedDistribution")


@pytest.mark.parametrize("first, second", [*PAIRS, ("LogNormal", "LogNormal"), ("Chi2", "Gamma")])
def test_divergence_and_its_gradient_agree(first, second):
    def program(torch, stretch):
        (p, p_leaves), (q, q_leaves) = build(torch, first), build(torch, second, stretch)
        return with_gradients(torch, library(torch).kl_divergence(p, q), p_leaves + q_leaves)

    for stretch in (0.1, 0.9) if second == "Pareto" else (0.9,):
        agree(lambda torch, stretch=stretch: program(torch, stretch))


@pytest.mark.parametrize("make", [
    lambda torch, D: (D.Uniform(0.2, 0.5), D.Uniform(0.0, torch.tensor([0.4, 2.0]))),
    lambda torch, D: (D.Beta(2.0, 3.0), D.Uniform(-1.0, torch.tensor([0.4, 2.0]))),
    lambda torch, D: (D.ContinuousBernoulli(0.3), D.Uniform(-1.0, 2.0)),
    lambda torch, D: (D.Uniform(torch.tensor([-1.0, 1.0]), 2.0), D.Exponential(1.5)),
    lambda torch, D: (D.Bernoulli(torch.tensor([0.0, 1.0, 0.5])), D.Bernoulli(torch.tensor([0.0, 0.3, 1.0]))),
    lambda torch, D: (D.Categorical(torch.eye(2)), D.Categorical(torch.tensor([1.0, 0.0]))),
    lambda torch, D: (D.Binomial(4, 0.3), D.Binomial(torch.tensor([3, 4]), torch.tensor(0.5))),
])
def test_divergence_is_infinite_just_where_supports_disagree(make):
    agree(lambda torch: library(torch).kl_divergence(*make(torch, library(torch))))


def test_divergence_of_wisharts_is_the_mean_log_ratio_of_pytorchs_densities():
    pytorch.manual_seed(0)
    p, q = build(pytorch, "Wishart")[0], build(pytorch, "Wishart", 0.9)[0]
    draws = p.sample((20000,))
    found = library(torchshim).kl_divergence(build(torchshim, "Wishart")[0], build(torchshim, "Wishart", 0.9)[0])
    assert found.tolist() == pytest.approx((p.log_prob(draws) - q.log_prob(draws)).mean(0).tolist(), abs=0.015)


def test_the_most_specific_registered_rule_wins():
    def program(torch):
        D = library(torch)
        narrow = type("Narrow", (D.Normal,), {})
        before = D.kl_divergence(narrow(0, 1), D.Normal(1, 2))
        D.register_kl(narrow, D.Normal)(lambda p, q: p.scale + q.scale)
        return before, D.kl_divergence(narrow(0, 1), D.Normal(1, 2)), D.kl_divergence(D.Normal(1, 2), narrow(0, 1))

    agree(program)


def test_different_transforms_have_no_divergence():
    D = library(torchshim)
    with pytest.raises(NotImplementedError, match="transforms"):
        D.kl_divergence(D.LogNormal(0, 1), D.TransformedDistribution(D.Normal(0, 1), D.TanhTransform()))
