"""What an accelerator draws follows its distribution, and stays in its range in every dtype."""

import math

import numpy as np
import pytest
from scipy import stats

import torchshim as torch
from testing.oracle import to_numpy
from torchshim.nn import init

pytestmark = pytest.mark.usefixtures("seeded")

COUNT = 100_000
# Kolmogorov's bound at the level 0.0001, and as many standard errors of a mean.
DISTANCE, ERROR = 2.23 / COUNT ** 0.5, 3.9 / COUNT ** 0.5


@pytest.fixture(name="seeded")
def seeded_fixture(gpu):  # pylint: disable=unused-argument
    torch.manual_seed(0)


def full(value=0.0, dtype="float32"):
    return torch.full((COUNT,), value, dtype=getattr(torch, dtype), device="cuda")


def assert_follows(draws, law):
    assert draws.is_cuda
    draws, points = np.sort(to_numpy(draws).astype(float)), law.ppf(np.linspace(0.005, 0.995, 100))
    assert np.abs(draws.searchsorted(points, "right") / COUNT - law.cdf(points)).max() < DISTANCE
    assert law.support()[0] <= draws[0] and draws[-1] <= law.support()[1]
    if math.isfinite(law.var()):
        assert abs(draws.mean() - law.mean()) < ERROR * law.std()
        assert abs(((draws - law.mean()) ** 2).mean() / law.var() - 1) < ERROR * (law.stats("k") + 2) ** 0.5


FILLS = {"uniform_": ((-2, 3), stats.uniform(-2, 5)), "normal_": ((1, 2), stats.norm(1, 2)),
         "exponential_": ((2,), stats.expon(0, 0.5)), "cauchy_": ((1, 2), stats.cauchy(1, 2)),
         "geometric_": ((0.3,), stats.geom(0.3)), "log_normal_": ((0.2, 0.5), stats.lognorm(0.5, 0, math.exp(0.2))),
         "bernoulli_": ((0.3,), stats.bernoulli(0.3)), "random_": ((-3, 90), stats.randint(-3, 90))}


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize("name", FILLS)
def test_fills(name, dtype):
    arguments, law = FILLS[name]
    draws = getattr(full(dtype=dtype), name)(*arguments)
    assert draws.dtype is getattr(torch, dtype)
    assert_follows(draws, law)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name, parameters, law", [
    *(("poisson", [rate], stats.poisson(rate)) for rate in (0.01, 3, 9.9, 10, 14.6, 300.5, 1e7)),
    *(("binomial", [n, p], stats.binom(n, p)) for n, p in (
        (5, 0.3), (20, 0.5), (40, 0.9), (45, 0.7), (500, 0.3), (1e7, 3e-7), (1e7, 0.25))),
    *(("_standard_gamma", [shape], stats.gamma(shape)) for shape in (0.2, 1, 7, 1e6)),
    ("bernoulli", [0.8], stats.bernoulli(0.8)), ("normal", [2, 3], stats.norm(2, 3))])
def test_tensors_for_parameters(name, parameters, law, dtype):
    assert_follows(getattr(torch, name)(*(full(item, dtype) for item in parameters)), law)


def test_parameters_at_the_ends_of_their_ranges():
    def given(*items):
        return torch.tensor(items, device="cuda")

    counts = torch.binomial(given(0, 7, 7, 7, 900, 900, -1, math.nan), given(0.5, 0, -0.0, 1, 0, 1, 0.5, 0.5))
    np.testing.assert_array_equal(to_numpy(counts), [0, 0, 0, 7, 0, 900, 0, math.nan])
    np.testing.assert_array_equal(to_numpy(torch._standard_gamma(given(0, -1, math.nan, math.inf))),
                                  [torch.finfo().tiny, math.nan, math.nan, math.inf])
    assert not any(item.any() for item in (torch.poisson(full()), full().bernoulli_(0), full().exponential_(math.inf)))
    assert full().bernoulli_(1).all() and (full().uniform_(2, 2) == 2).all() and (full().normal_(2, 0) == 2).all()


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float8_e4m3fn"])
def test_rounding_does_not_reach_an_open_bound(dtype):
    like = full(dtype=dtype)
    for low, high in ((0, 1), (-1, 0), (64, 80), (-3, -2)):
        draws = to_numpy(like.uniform_(low, high).float())
        assert low <= draws.min() < draws.max() < high
    assert 300 < like.random_(448).float().max() < 448 and like.exponential_(1e4).float().min() > 0


@pytest.mark.parametrize("dtype, low, high", [
    ("bool", 0, 2), ("uint8", 0, 256), ("int8", -128, 128), ("int16", -5, 6), ("int32", -2 ** 31, 2 ** 31),
    ("int32", -2 ** 31, 2 ** 30), ("uint32", 1, 2 ** 32), ("int64", 0, 7), ("int64", -1, 2 ** 32),
    ("int64", -2 ** 63, 2 ** 62), ("int64", -2 ** 63, 2 ** 63), ("uint64", 0, 3 * 2 ** 62), ("float64", 5, 2 ** 40)])
def test_integers_are_even_over_their_range(dtype, low, high):
    draws = list(map(int, torch.randint(low, high, (COUNT,), dtype=getattr(torch, dtype), device="cuda").tolist()))
    assert low <= min(draws) and max(draws) < high
    bins = min(high - low, 256)
    for cells in ([(item - low) * bins // (high - low) for item in draws], [item % bins for item in draws]):
        assert stats.chisquare(np.bincount(cells, minlength=bins)).pvalue > 1e-4


@pytest.mark.parametrize("dtype, most", [("bool", 1), ("int8", 127), ("bfloat16", 256), ("int64", 2 ** 63 - 1)])
def test_integers_without_bounds(dtype, most):
    draws = full(0, dtype).random_().tolist()
    assert 0 <= min(draws) <= most * 0.001 and most * 0.999 <= max(draws) <= most


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_the_parts_of_a_complex_number_are_drawn_apart(dtype):
    for make, law in ((torch.randn, stats.norm(0, 0.5 ** 0.5)), (torch.rand, stats.uniform())):
        draws = make(COUNT, dtype=dtype, device="cuda")
        assert_follows(draws.real, law)
        assert_follows(draws.imag, law)
        assert abs(np.corrcoef(to_numpy(draws.real), to_numpy(draws.imag))[0, 1]) < ERROR


def test_float64_draws_have_all_their_digits():
    draws = torch.rand(COUNT, dtype=torch.float64, device="cuda")
    assert_follows(draws * 2 ** 40 % 1, stats.uniform())


def test_permutations():
    assert all(sorted(torch.randperm(n, dtype=dtype, device="cuda").tolist()) == list(range(n))
               for n, dtype in ((0, None), (1, None), (256, torch.uint8), (2000, torch.half), (COUNT, None)))
    orders = to_numpy(torch.stack([torch.randperm(3, device="cuda") for _ in range(300)]))
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 6 and stats.chisquare(counts).pvalue > 1e-4


@pytest.mark.parametrize("dtype, scale", [("float32", 1), ("float32", 8e37), ("float64", 1e-200), ("bfloat16", 1)])
def test_multinomial(dtype, scale):
    shares = np.array([0, 1, 0, 4, 3, 0]) / 8
    weights = torch.tensor(shares * 8 * scale, dtype=getattr(torch, dtype), device="cuda")
    rows = weights.expand(COUNT, -1)
    distinct = rows.multinomial(3)
    for draws in (weights.multinomial(COUNT, True), rows.multinomial(2, True)[:, 1], rows.multinomial(1)[:, 0],
                  distinct[:, 0]):
        found = np.bincount(to_numpy(draws), minlength=6) / COUNT
        assert draws.dtype is torch.int64 and (np.abs(found - shares) <= ERROR * shares ** 0.5).all()
    distinct = to_numpy(distinct)
    assert (np.sort(distinct) == [1, 3, 4]).all() and abs((distinct[:, 2] == 1).mean() - 0.675) < ERROR


def test_dirichlet():
    draws = torch._sample_dirichlet(torch.stack([full(0.5), full(1), full(2)], 1))
    assert_follows(draws[:, 0], stats.beta(0.5, 3))
    sparse = torch._sample_dirichlet(torch.stack([full(1e-4)] * 3, 1))
    assert sparse.min() > 0 and (sparse.sum(1) - 1).abs().max() < 1e-6


@pytest.mark.parametrize("dtype, tolerance", [(torch.float64, 1e-5), (torch.float32, 1e-4)])
def test_the_gradient_of_a_gamma_draw_keeps_its_quantile(dtype, tolerance):
    shapes = np.repeat([0.125, 0.5, 1, 3, 40, 580, 600, 2000, 1e5, 4e6], 20)
    leaf = torch.tensor(shapes, dtype=dtype, device="cuda", requires_grad=True)
    draws = torch._standard_gamma(leaf)
    draws.sum().backward()
    quantiles, step = stats.gamma.cdf(to_numpy(draws).astype(float), shapes), 1e-6 * shapes
    exact = (stats.gamma.ppf(quantiles, shapes + step) - stats.gamma.ppf(quantiles, shapes - step)) / (2 * step)
    np.testing.assert_allclose(to_numpy(leaf.grad), exact, rtol=tolerance)


@pytest.mark.parametrize("mean, std, low, high", [
    (0, 1, -2, 2), (0, 0.02, -2, 2), (0, 1, -0.38, 0.38), (0, 1, -0.8, 0.01), (1, 2, 4, 7), (0, 1, -math.inf, -20),
    (0, 30, 1, 2)])
@pytest.mark.filterwarnings("ignore:trunc_normal_")
def test_truncated_normals(mean, std, low, high):
    assert_follows(init.trunc_normal_(full(), mean, std, low, high),
                   stats.truncnorm((low - mean) / std, (high - mean) / std, mean, std))


def test_orthogonal_and_sparse_matrices():
    for shape in ((3, 2, 4), (8, 3)):
        matrix = to_numpy(init.orthogonal_(torch.empty(shape, device="cuda"), 2).flatten(1))
        np.testing.assert_allclose(np.linalg.svd(matrix)[1], [2, 2, 2], rtol=1e-5)
    zeros = to_numpy(init.sparse_(torch.empty(10, 2000, device="cuda"), 0.25)) == 0
    assert (zeros.sum(0) == 3).all() and stats.chisquare(zeros.sum(1)).pvalue > 1e-4


def test_draws_are_independent(monkeypatch):
    monkeypatch.setenv("TORCHSHIM_VIRTUAL_GPUS", "2")
    torch.cuda.manual_seed_all(1)
    torch.cuda.manual_seed(0)
    far = torch.Generator("cuda").manual_seed(2 ** 32)
    rows = [*(torch.rand(COUNT, device=name) for name in ("cpu", "cuda:0", "cuda:0", "cuda:1")),
            torch.rand(COUNT, device="cuda", generator=far), full().normal_(), torch.dropout(full(1), 0.5, True),
            torch.dropout(full(1), 0.5, True)]
    rows = np.array([np.roll(to_numpy(item), shift) for item in rows for shift in (0, 1, 4)])
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 4.8 / COUNT ** 0.5  # for 276 pairs
