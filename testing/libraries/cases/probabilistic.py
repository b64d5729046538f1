"""pyro."""

import pyro
import torch
from pyro import distributions, infer
from pyro.distributions import constraints, transforms


def regression(inputs, targets):
    weight = pyro.sample("weight", distributions.Normal(torch.zeros(2), 1).to_event(1))
    spread = pyro.sample("spread", distributions.HalfNormal(1.0))
    with pyro.plate("data", len(inputs)):
        pyro.sample("observed", distributions.Normal(inputs @ weight, spread), obs=targets)


def observations(dtype=torch.float32):
    pyro.clear_param_store()
    inputs = torch.randn(20, 2, dtype=dtype)
    return inputs, inputs.sum(1) + 0.3 * torch.randn(20, dtype=dtype)


def variational(guide, loss):
    data, guide = observations(), getattr(infer.autoguide, guide)(regression)
    svi = infer.SVI(regression, guide, pyro.optim.Adam({"lr": 0.05}), getattr(infer, loss)())
    return ([svi.step(*data) for _ in range(6)], dict(sorted(pyro.get_param_store().items())),
            dict(sorted(infer.Predictive(regression, guide=guide, num_samples=3)(data[0], None).items())))


def markov_chain():
    """In float64, since a chain magnifies rounding."""
    torch.set_default_dtype(torch.float64)
    try:
        chain = infer.MCMC(infer.NUTS(regression, max_tree_depth=3), 4, warmup_steps=4, disable_progbar=True)
        chain.run(*observations(torch.float64))
        return dict(sorted(chain.get_samples().items()))
    finally:
        torch.set_default_dtype(torch.float32)


def enumerated():
    """A mixture whose assignments are summed out."""

    @infer.config_enumerate
    def model(data):
        weights = pyro.param("weights", torch.tensor([0.3, 0.7]), constraint=constraints.simplex)
        places = pyro.param("places", torch.tensor([-1.0, 1.0]))
        with pyro.plate("data", len(data)):
            pyro.sample("observed", distributions.Normal(
                places[pyro.sample("which", distributions.Categorical(weights))], 1), obs=data)

    data = observations()[1]
    svi = infer.SVI(model, lambda data: None, pyro.optim.SGD({"lr": 0.01}), infer.TraceEnum_ELBO(max_plate_nesting=1))
    return [svi.step(data) for _ in range(4)], pyro.param("weights"), pyro.param("places")


def flow():
    layers = [transforms.spline(2), transforms.affine_coupling(2, [4]), transforms.affine_autoregressive(2, [4])]
    density = distributions.TransformedDistribution(distributions.Normal(torch.zeros(2), 1).to_event(1), layers)
    drawn = density.rsample((3,))
    cached = density.log_prob(drawn)
    density.clear_cache()
    return drawn, cached, density.log_prob(drawn)


def _families():
    loc, scale, share = torch.randn(3), torch.rand(3) + 0.5, torch.rand(3) * 0.8 + 0.1
    counts, matrix = torch.tensor([0.0, 2, 1]), torch.eye(3) + 0.2
    return {
        "OrderedLogistic": ((loc[0], loc.sort()[0]), torch.tensor(2)),
        "AsymmetricLaplace": ((loc, scale, scale), share),
        "BetaBinomial": ((scale, scale, 4), counts), "DirichletMultinomial": ((scale, 3), counts),
        "GammaPoisson": ((scale, share), counts), "InverseGamma": ((scale, share), scale),
        "ExtendedBinomial": ((4, share), counts), "Logistic": ((loc, scale), share),
        "MultivariateStudentT": ((4.0, loc, matrix.tril()), share), "SoftLaplace": ((loc, scale), share),
        "MultivariateNormal": ((loc, matrix), share), "LogNormal": ((loc, scale), scale),
        "FoldedDistribution": ((distributions.Normal(loc, scale),), scale), "HalfCauchy": ((scale,), share),
        "RelaxedBernoulliStraightThrough": ((scale[0], share), share), "Uniform": ((loc - 9, loc + 9), share),
        "RelaxedOneHotCategoricalStraightThrough": ((scale[0], share), share / share.sum()),
        "Poisson": ((scale,), counts), "Binomial": ((4, share), counts), "Geometric": ((share,), counts),
        "Multinomial": ((3, share), counts), "OneHotCategorical": ((share,), torch.eye(3)[1]),
        "LowRankMultivariateNormal": ((loc, matrix[:, :2], scale), share), "Delta": ((loc,), loc),
        "ProjectedNormal": ((loc,), share / share.norm()), "SineSkewed": (
            (distributions.VonMises(loc, scale).to_event(1), share / 4), share),
        "MaskedMixture": (
            (share > 0.5, distributions.Normal(loc, scale), distributions.Laplace(loc, scale)), share)}


def densities():
    """Of pyro's own subclasses of PyTorch's distributions: as made, and expanded."""
    found = {}
    for name, (arguments, value) in _families().items():
        made = getattr(distributions, name)(*arguments)
        wide = made.expand((2, *made.batch_shape))
        found[name] = made.log_prob(value), wide.log_prob(value), wide.sample().shape
    return found
