"""Seeded streams equal PyTorch's, and the samplers that have their own numbers follow their distributions."""
# pylint: disable=missing-function-docstring

import copy
import pickle

import numpy as np
import pytest
import torch as pytorch
from scipy import stats

import torchshim
from testing.oracle import agree, assert_same, fail_alike, to_numpy

SHAPES = [(), (0,), (3,), (15,), (16,), (17,), (5, 10)]
FILLS = {"uniform_": (-2, 3), "normal_": (1, 2), "random_": (-3, 90), "exponential_": (2,), "cauchy_": (1, 2),
         "geometric_": (0.3,), "log_normal_": (0, 0.5), "bernoulli_": (0.3,)}


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "complex64", "complex128"])
@pytest.mark.parametrize("name", ["rand", "randn"])
def test_factories(name, dtype):
    agree(lambda torch: [(getattr(torch, name)(shape, dtype=getattr(torch, dtype)),
                          getattr(torch, f"{name}_like")(torch.ones(shape, dtype=getattr(torch, dtype)).t()))
                         for shape in SHAPES])


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize("name", FILLS)
def test_fills_in_every_layout(name, dtype):
    def program(torch):
        def zeros(*shape):
            return torch.zeros(shape, dtype=getattr(torch, dtype))

        return [getattr(item, name)(*FILLS[name]) for item in (
            *(zeros(*shape) for shape in SHAPES), zeros(5, 6).t(), zeros(40)[::2], zeros(6, 8).t()[:5], zeros(3))]

    agree(program)


@pytest.mark.parametrize("dtype",
                         ["int64", "int32", "int16", "int8", "uint8", "bool", "float32", "float64", "bfloat16"])
def test_integers(dtype):
    def program(torch):
        like = torch.zeros(20, dtype=getattr(torch, dtype))
        return (torch.randint(2, (20,), dtype=like.dtype), torch.randint_like(like, 0, 2), like.clone().random_(),
                like.clone().random_(2), like.clone().random_(1, None), like.clone().bernoulli_())

    agree(program)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_integers_that_a_float_would_round_out_of_their_range(dtype):
    ranges = [(0, 1000), (0, 4100), (257, 1024), (-1027, 0), (-4099, 4), (-60001, 60001)]
    ranges += [(2 ** 24 + 1, 2 ** 24 + 8)] * (dtype == "float32")
    agree(lambda torch: [torch.randint(*bounds, (3000,), dtype=getattr(torch, dtype)).long() for bounds in ranges])


def test_wide_ranges_and_permutations():
    agree(lambda torch: ([torch.randint(-5, high, (4,)) for high in (2 ** 27, 2 ** 28, 2 ** 32, 2 ** 62)],
                         torch.zeros(3).long().random_(-2 ** 63, None),
                         [torch.randperm(n) for n in (0, 1, 2, 10, 40000)],
                         torch.randperm(5, dtype=torch.int16), torch.rand(300000)[-3:]))


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_draws_with_tensor_parameters(dtype, executor):  # pylint: disable=unused-argument
    def program(torch):
        chances = torch.rand(4, 5).to(getattr(torch, dtype))
        return (torch.bernoulli(chances), chances.t().bernoulli(), torch.bernoulli(chances, 0.2),
                torch.zeros(3, 5, dtype=torch.bool).bernoulli_(chances[0]), torch.normal(chances, 2.0),
                torch.normal(1.0, chances), torch.normal(chances[0], chances), torch.normal(chances),
                torch.normal(2, 3, size=(2, 2)), torch.rand(1))

    agree(program)


def test_multinomial():
    def program(torch):
        weights = torch.rand(4, 9) * (torch.arange(9) % 3 > 0)
        return [(torch.multinomial(item, count, replacement), item.double().multinomial(count, replacement))
                for item in (weights, weights[0]) for count in (1, 5) for replacement in (False, True)]

    agree(program)


def test_draws_pass_on_a_zero_gradient():
    def program(torch):
        leaf = torch.full((3,), 0.5, requires_grad=True)
        (torch.normal(leaf, leaf) + torch.bernoulli(leaf) + torch.poisson(leaf)).sum().backward()
        return leaf.grad

    agree(program)


@pytest.mark.parametrize("program", [
    lambda torch: torch.bernoulli(torch.tensor([1.5])), lambda torch: torch.ones(1).bernoulli_(-1),
    lambda torch: torch.multinomial(torch.zeros(3), 1), lambda torch: torch.multinomial(torch.tensor([1.0, -1]), 1),
    lambda torch: torch.multinomial(torch.ones(3), 4), lambda torch: torch.normal(0.0, torch.tensor([-1.0])),
    lambda torch: torch.poisson(torch.tensor([-1.0])), lambda torch: torch.rand(2, dtype=torch.long),
    lambda torch: torch.randint(3, 3, (1,)), lambda torch: torch.randint(300, (1,), dtype=torch.uint8),
    lambda torch: torch.randperm(300, dtype=torch.uint8), lambda torch: torch.ones(1, requires_grad=True).normal_(),
    lambda torch: torch.ones(1).expand(2).uniform_(), lambda torch: torch.set_rng_state(torch.zeros(3).byte()),
    lambda torch: torch.ones(1).uniform_(-3e38, 3e38), lambda torch: torch.randint(70000, (1,), dtype=torch.half),
    lambda torch: torch.randint(1001, 1002, (1,), dtype=torch.bfloat16), lambda torch: torch.Generator().get_offset(),
    lambda torch: torch.binomial(torch.ones(1).long(), torch.ones(1))])
def test_bad_arguments(program):
    fail_alike(program)


@pytest.mark.parametrize("before", [0, 1, 3, 624, 700])
@pytest.mark.parametrize("giver, taker", [(pytorch, torchshim), (torchshim, pytorch)])
def test_the_state_moves_both_ways(giver, taker, before):
    giver.manual_seed(2 ** 40 + 1)
    giver.rand(before)
    giver.randn(before % 2)
    taker.set_rng_state(taker.tensor(giver.get_rng_state().tolist(), dtype=taker.uint8))
    assert_same(*((torch.randn(3), torch.rand(700), torch.initial_seed()) for torch in (torchshim, pytorch)))


def test_generators_and_forks():
    def program(torch):
        own = torch.Generator().manual_seed(-5)
        first = torch.randn(3, generator=own)
        twins = [own.clone_state(), copy.deepcopy(own), pickle.loads(pickle.dumps(own)),
                 torch.Generator().set_state(own.get_state())]
        with torch.random.fork_rng():
            torch.random.manual_seed(4)
            inside = torch.rand(2)
        with torch.random.fork_rng(enabled=False):
            torch.rand(2)
        torch.random.set_rng_state(torch.random.get_rng_state())
        return (first, [torch.randn(2, generator=item) for item in (own, *twins)], own.initial_seed(), own.device,
                inside,
                torch.rand(2, generator=torch.default_generator), torch.random.seed() == torch.random.initial_seed(),
                torch.seed() != torch.seed())

    agree(program)


@pytest.mark.parametrize("draw, law", [
    *((lambda full, rate=rate: torchshim.poisson(full(rate)), stats.poisson(rate)) for rate in (0.3, 40)),
    *((lambda full, n=n: torchshim.binomial(full(n), full(0.3)), stats.binom(n, 0.3)) for n in (5, 500)),
    *((lambda full, a=a: torchshim._standard_gamma(full(a)), stats.gamma(a)) for a in (0.2, 7)),
    (lambda full: torchshim._sample_dirichlet(torchshim.stack([full(0.5), full(1), full(2)], 1))[:, 0],
     stats.beta(0.5, 3))])
def test_samplers_with_their_own_numbers(draw, law):
    runs = []
    for _ in range(2):
        torchshim.manual_seed(0)
        runs.append(to_numpy(draw(lambda value: torchshim.full((20000,), float(value)))))
    points = law.ppf(np.linspace(0.02, 0.98, 25))
    # Kolmogorov's bound at the level 0.001.
    assert np.max(np.abs(np.mean(runs[0][:, None] <= points, 0) - law.cdf(points))) < 1.95 / 20000 ** 0.5
    assert runs[0].dtype == np.float32 and np.array_equal(runs[0], runs[1])


def test_the_gradient_of_a_gamma_draw_keeps_its_quantile():
    torchshim.manual_seed(0)
    shapes = np.repeat([0.05, 0.5, 1, 3, 40, 2000], 20)
    leaf = torchshim.tensor(shapes, requires_grad=True)
    draws = torchshim._standard_gamma(leaf)
    draws.sum().backward()
    quantiles, step = stats.gamma.cdf(to_numpy(draws), shapes), 1e-6 * shapes
    exact = (stats.gamma.ppf(quantiles, shapes + step) - stats.gamma.ppf(quantiles, shapes - step)) / (2 * step)
    np.testing.assert_allclose(to_numpy(leaf.grad), exact, rtol=1e-5)
    # PyTorch's is a fitted approximation.
    np.testing.assert_allclose(pytorch._standard_gamma_grad(pytorch.tensor(shapes), pytorch.tensor(to_numpy(draws))),
                               to_numpy(torchshim._standard_gamma_grad(leaf, draws)), rtol=5e-3)
