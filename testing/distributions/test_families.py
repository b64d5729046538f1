"""Every distribution against PyTorch: densities, moments, gradients, shapes and the law of its samples."""

import copy
import inspect
import pickle

import numpy as np
import pytest
import torch as pytorch
from scipy import stats

import torchshim
from testing.distributions.families import FAMILIES, build, library, with_gradients
from testing.oracle import agree, assert_same, fail_alike, to_numpy

ATTRIBUTES = ("mean mode variance stddev probs logits loc scale rate concentration df covariance_matrix "
              "precision_matrix scale_tril temperature entropy perplexity enumerate_support").split()
# PyTorch evaluates Bessel functions by polynomials that are exact to about 1e-7.
TOLERANCES = {"VonMises": (1e-5, 1e-6)}


def readings(torch, name, values):
    """How to compute each thing that a distribution may offer."""
    distribution, leaves = build(torch, name)
    value = torch.tensor(values)
    found = {key: lambda key=key: getattr(distribution, key) for key in ATTRIBUTES}
    for key in ("log_prob", "cdf", "log_cdf", "log_survival_function"):
        found[key] = lambda key=key: getattr(distribution, key)(value)
    found["icdf"] = lambda: distribution.icdf(torch.tensor([[0.1], [0.75]], dtype=torch.float64))
    found["expanded"] = lambda: distribution.expand((5, 2, *distribution.batch_shape)).log_prob(value)
    return found, leaves


@pytest.fixture
def float64_by_default():
    """Some of PyTorch's distributions work only in the default dtype."""
    pytorch.set_default_dtype(pytorch.float64)
    yield
    pytorch.set_default_dtype(pytorch.float32)


@pytest.mark.usefixtures("float64_by_default")
@pytest.mark.parametrize("name", FAMILIES)
def test_densities_moments_and_gradients_agree(name):
    pytorch.manual_seed(0)
    values = build(pytorch, name)[0].sample((2,)).numpy()
    (ours, our_leaves), (theirs, their_leaves) = (readings(torch, name, values) for torch in (torchshim, pytorch))
    for key, reading in theirs.items():
        try:
            result = reading()
            result = result() if callable(result) else result
        except (NotImplementedError, AttributeError):
            assert key not in ("log_prob", "expanded")
            continue
        actual = ours[key]()
        actual = actual() if callable(actual) else actual
        if (name, key) == ("Kumaraswamy", "mode"):  # PyTorch's is NaN, so ask its density for the peak
            grid = pytorch.linspace(0.001, 0.999, 2000)
            peaks = grid[build(pytorch, name)[0].log_prob(grid[:, None]).argmax(0)]
            assert actual.tolist() == pytest.approx(peaks.tolist(), abs=5e-4)
            continue
        if key == "cdf" and name in ("Gamma", "Chi2", "InverseGamma"):  # PyTorch has no gradient for the shape
            actual, result = actual.detach(), result.detach()
        assert_same(with_gradients(torchshim, actual, our_leaves), with_gradients(pytorch, result, their_leaves),
                    TOLERANCES.get(name), key)


@pytest.mark.parametrize("name", FAMILIES)
def test_shapes_flags_and_signatures_agree(name):
    def program(torch):
        distribution = build(torch, name, dtype="float32")[0]
        larger = distribution.expand((2, *distribution.batch_shape))
        draws = [item.sample(shape) for item in (distribution, larger) for shape in ((), (4, 1))]
        parameters = inspect.signature(type(distribution).__init__).parameters.values()
        return ([(tuple(item.shape), item.dtype, item.requires_grad) for item in draws], tuple(larger.batch_shape),
                tuple(distribution.event_shape), distribution.has_rsample, distribution.has_enumerate_support,
                sorted(distribution.arg_constraints), distribution.support.event_dim, type(larger).__name__,
                distribution.support.check(draws[1]), [(item.name, repr(item.default)) for item in parameters],
                isinstance(distribution, library(torch).ExponentialFamily), tuple(distribution.sample_n(2).shape))

    agree(program)


def test_every_lkj_correlation_has_its_beta_law():
    torchshim.manual_seed(0)
    factors = library(torchshim).LKJCholesky(4, 1.5).sample((3000,))
    correlations = to_numpy(factors @ factors.mT)[:, *np.tril_indices(4, -1)]
    assert stats.ks_1samp(correlations, stats.beta(2.5, 2.5, -1, 2).cdf).pvalue.min() > 1e-4


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "LKJCholesky"])  # see its constraints
def test_samples_follow_pytorchs_law(name):
    draws = []
    for seed, torch in enumerate((torchshim, pytorch)):
        torch.manual_seed(seed)
        columns = to_numpy(build(torch, name)[0].sample((3000,))).reshape(3000, -1).astype(float)
        draws.append(np.column_stack([columns, columns @ np.cos(np.arange(columns.shape[1]))]).round(9))
    assert stats.ks_2samp(draws[0], draws[1], method="asymp").pvalue.min() > 1e-4


@pytest.mark.parametrize("name", ["Normal", "Uniform", "MultivariateNormal", "Bernoulli", "Categorical"])
def test_one_seed_gives_pytorchs_samples(name):
    agree(lambda torch: [build(torch, name, dtype="float32")[0].sample(shape) for shape in ((), (20,))])


@pytest.mark.parametrize("name", ["Normal", "Laplace", "Gumbel", "Uniform", "Exponential", "Gamma", "Beta", "Dirichlet",
                                  "Weibull", "Kumaraswamy", "MultivariateNormal", "LowRankMultivariateNormal",
                                  "Wishart", "Chi2", "HalfNormal", "OneHotCategoricalStraightThrough"])
def test_rsample_has_the_gradient_of_the_mean(name):
    torchshim.manual_seed(0)
    (ours, our_leaves), (theirs, their_leaves) = (build(torch, name) for torch in (torchshim, pytorch))
    (mean, grads), expected = (with_gradients(torchshim, ours.rsample((20000,)).mean(0), our_leaves),
                               with_gradients(pytorch, theirs.mean, their_leaves))
    for actual, exact in zip([mean, *grads], [expected[0], *expected[1]]):
        assert_same(actual, exact, (0, 0.04 * max(1, exact.abs().max().item())))  # the sampling error


def test_policy_gradient_step_agrees(executor):  # pylint: disable=unused-argument
    def program(torch):
        logits, loc = torch.randn(4, 5, requires_grad=True), torch.randn(4, 2, requires_grad=True)
        choice, move = library(torch).Categorical(logits=logits), library(torch).Normal(loc, loc.exp())
        loss = (choice.log_prob(choice.sample()) + choice.entropy() + move.log_prob(move.rsample()).sum(-1)).sum()
        loss.backward()
        return loss, logits.grad, loc.grad

    agree(program)


@pytest.mark.parametrize("make", [
    lambda torch, D: D.Categorical(logits=torch.tensor([0.0, -float("inf"), 1.0])).entropy(),
    lambda torch, D: D.Categorical(torch.tensor([0.0, 1.0])).log_prob(torch.tensor([0, 1])),
    lambda torch, D: D.Categorical(torch.ones(2, 3)).enumerate_support(False),
    lambda torch, D: D.Bernoulli(torch.tensor([0.0, 1.0])).log_prob(torch.ones(2)),
    lambda torch, D: D.Geometric(1.0).log_prob(torch.tensor(0.0)),
    lambda torch, D: D.Poisson(0.0).log_prob(torch.tensor([0.0, 1.0])),
    lambda torch, D: D.NegativeBinomial(0, 0.3).log_prob(torch.tensor(0.0)),
    lambda torch, D: D.Uniform(0, 1, validate_args=False).log_prob(torch.tensor([-1.0, 0.0, 1.0])),
    lambda torch, D: D.HalfNormal(1.0, validate_args=False).log_prob(torch.tensor(-1.0)),
    lambda torch, D: [D.StudentT(torch.tensor([0.5, 1.5])).mean, D.StudentT(torch.tensor([0.5, 1.5])).variance],
    lambda torch, D: [D.Pareto(1.0, torch.tensor([0.5, 1.5])).mean, D.Pareto(1.0, torch.tensor([0.5, 1.5])).variance],
    lambda torch, D: D.GeneralizedPareto(0.0, 2.0, 0.0).log_prob(torch.tensor(1.0)),
    lambda torch, D: D.Beta(1e-3, 1e-3).log_prob(D.Beta(1e-3, 1e-3).sample((50,))).isfinite(),
    lambda torch, D: [repr(D.Normal(0, 1)), repr(D.Independent(D.Bernoulli(torch.ones(3)), 1))],
    lambda torch, D: [pickle.loads(pickle.dumps(D.LogNormal(0, 1))).mean, copy.deepcopy(D.Gumbel(0, 1)).mean],
    lambda torch, D: D.utils.vec_to_tril_matrix(D.utils.tril_matrix_to_vec(torch.randn(2, 4, 4), -1), -1),
    lambda torch, D: D.utils.vec_to_tril_matrix(torch.randn(6)),
])
def test_edge_cases_agree(make):
    agree(lambda torch: make(torch, library(torch)))


@pytest.mark.parametrize("make", [
    lambda torch, D: D.Normal(0, -1), lambda torch, D: D.Normal(float("nan"), 1), lambda torch, D: D.Normal("0", 1),
    lambda torch, D: D.Uniform(1, 0), lambda torch, D: D.Bernoulli(), lambda torch, D: D.Bernoulli(0.5, 0.5),
    lambda torch, D: D.Bernoulli(1.5), lambda torch, D: D.Geometric(0.0), lambda torch, D: D.Beta(1, -1.0),
    lambda torch, D: D.LogNormal(0, 0), lambda torch, D: D.Categorical(torch.tensor(1.0)),
    lambda torch, D: D.Categorical(torch.tensor([-1.0, 2.0])),
    lambda torch, D: D.OneHotCategorical(logits=torch.tensor([float("nan"), 2.0])),
    lambda torch, D: D.Categorical(torch.ones(3)).log_prob(torch.tensor(3)),
    lambda torch, D: D.Poisson(1.0).log_prob(torch.tensor(0.5)),
    lambda torch, D: D.Normal(torch.zeros(3), 1).log_prob(torch.zeros(2)),
    lambda torch, D: D.Normal(0, 1).log_prob(0.5),
    lambda torch, D: D.Normal(torch.zeros(3), 1).expand((2,)),
    lambda torch, D: D.Dirichlet(torch.ones(3)).log_prob(torch.ones(3)),
    lambda torch, D: D.MultivariateNormal(torch.zeros(2), -torch.eye(2)),
    lambda torch, D: D.MultivariateNormal(torch.zeros(2)),
    lambda torch, D: D.Independent(D.Normal(0, 1), 1),
    lambda torch, D: D.Poisson(1.0).rsample(),
    lambda torch, D: D.kl_divergence(D.Normal(0, 1), D.Poisson(1.0)),
])
def test_bad_input_fails_alike(make):
    def program(torch):
        make(torch, library(torch))
        return torch.zeros(1)

    fail_alike(program)


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("make", [
    lambda D, bad: D.Normal(0, bad), lambda D, bad: D.Geometric(bad * 0), lambda D, bad: D.LogNormal(0, bad),
    lambda D, bad: D.Categorical(logits=bad.log()), lambda D, bad: D.MultivariateNormal(bad, bad.diag()),
    lambda D, bad: D.Exponential(-bad).log_prob(bad), lambda D, bad: D.Uniform(0, -bad).cdf(bad),
])
def test_a_bad_argument_that_is_not_computed_yet_is_refused_at_the_call(make):
    def program(torch):
        weight = torch.ones(3, requires_grad=True)
        bad = -weight.exp()
        with pytest.raises(ValueError):
            make(library(torch), bad)
        library(torch).Normal(bad, -bad).log_prob(weight).sum().backward()
        return bad, weight.grad

    agree(program)


def test_arguments_are_checked_under_vmap_in_one_pass():
    calls = []

    def entropy(scale):
        calls.append(scale)
        return library(torchshim).Normal(0, scale).entropy()

    assert torchshim.vmap(entropy)(torchshim.ones(3)).shape == (3,) and len(calls) == 1
    with pytest.raises(ValueError, match="parameter scale of Normal"):
        torchshim.vmap(entropy)(torchshim.tensor([1.0, -1.0], requires_grad=True) * 2)


def test_validation_can_be_turned_off_by_default():
    def program(torch):
        library(torch).Distribution.set_default_validate_args(False)
        try:
            return library(torch).Normal(0, -1).entropy()
        finally:
            library(torch).Distribution.set_default_validate_args(True)

    agree(program)


def test_a_users_exponential_family_gets_entropy_and_divergence():
    def program(torch):
        D = library(torch)

        class Waiting(D.ExponentialFamily):
            """An exponential distribution, known only by its normaliser."""

            arg_constraints, _mean_carrier_measure = {"rate": D.constraints.positive}, 0
            _natural_params = property(lambda self: (-self.rate,))

            def __init__(self, rate):
                self.rate = rate
                super().__init__(rate.shape)

            def _log_normalizer(self, x):
                return -torch.log(-x)

        p, q = Waiting(torch.rand(3) + 1), Waiting(torch.rand(3) + 1)
        with pytest.raises(NotImplementedError):
            p.expand((2, 3))
        return p.entropy().detach(), D.kl_divergence(p, q).detach()

    agree(program)


def test_subclass_with_parameters_of_its_own_expands_the_inherited_ones_too():
    def program(torch):
        distributions = library(torch)

        class Tempered(distributions.Categorical):  # pylint: disable=abstract-method
            arg_constraints = {"scores": distributions.constraints.real_vector}

            def __init__(self, scores):
                self.scores = scores
                super().__init__(scores.softmax(-1))

            def expand(self, batch_shape, _instance=None):
                new = self._get_checked_instance(Tempered, _instance)
                new.scores = self.scores.expand(*batch_shape, -1)
                return super().expand(batch_shape, new)

        wide = Tempered(torch.randn(3)).expand((2,))
        return wide.probs, wide.logits, wide.scores, wide.log_prob(torch.tensor([0, 2]))

    agree(program)
