"""An example of every distribution, which either side can build from the same numbers."""

from testing.oracle import submodule

REAL, POSITIVE, SHAPES = [-0.7, 0.2, 1.5], [0.6, 1.3, 2.4], [2.5, 4.2, 7.0]
CHANCES, WEIGHTS = [0.15, 0.5, 0.8], [[0.2, 0.5, 0.3, 0.4], [1.0, 2.0, 0.5, 3.0], [0.3, 0.2, 0.9, 0.1]]
POINTS, DEFINITE = [[0.3, -1.0], [1.2, 0.4], [0.0, 2.0]], [[2.0, 0.6], [0.6, 1.1]]
LOCATED = {"loc": REAL, "scale": POSITIVE}

# By class name, with a variant after a space. A list becomes a leaf tensor, and a function makes an argument.
FAMILIES = {
    **dict.fromkeys(("Normal", "Cauchy", "Laplace", "Gumbel", "LogNormal"), LOCATED),
    **dict.fromkeys(("HalfNormal", "HalfCauchy"), {"scale": POSITIVE}),
    **dict.fromkeys(("Exponential", "Poisson"), {"rate": POSITIVE}),
    **dict.fromkeys(("Gamma", "InverseGamma"), {"concentration": SHAPES, "rate": POSITIVE}),
    **dict.fromkeys(("Beta", "Kumaraswamy"), {"concentration1": [1.6, 1.3, 2.4], "concentration0": SHAPES}),
    **dict.fromkeys(("Bernoulli", "Geometric", "ContinuousBernoulli"), {"probs": CHANCES}),
    **dict.fromkeys(("Bernoulli logits", "Geometric logits", "ContinuousBernoulli logits"), {"logits": REAL}),
    **dict.fromkeys(("Categorical", "OneHotCategorical", "OneHotCategoricalStraightThrough"), {"probs": WEIGHTS}),
    **dict.fromkeys(("Categorical logits", "OneHotCategorical logits"), {"logits": WEIGHTS}),
    **dict.fromkeys(("Binomial", "NegativeBinomial"), {"total_count": 6, "probs": CHANCES}),
    **dict.fromkeys(("Binomial logits", "NegativeBinomial logits"), {"total_count": 40, "logits": REAL}),
    "Multinomial": {"total_count": 5, "probs": WEIGHTS},
    "Uniform": {"low": [0.1, 0.2, 0.3], "high": [0.7, 0.9, 0.8]},
    "Chi2": {"df": SHAPES},
    "Dirichlet": {"concentration": [[0.6, 0.8, 0.7], SHAPES, POSITIVE]},
    "StudentT": {"df": SHAPES, **LOCATED},
    "FisherSnedecor": {"df1": SHAPES, "df2": [4.5, 9.0, 6.0]},
    "Weibull": {"scale": POSITIVE, "concentration": SHAPES},
    "Pareto": {"scale": POSITIVE, "alpha": SHAPES},
    "GeneralizedPareto": {**LOCATED, "concentration": [-0.4, 0.1, 0.3]},
    "VonMises": {"loc": REAL, "concentration": [0.01, 1.3, 30.0]},
    "LogisticNormal": {"loc": POINTS, "scale": [0.5, 1.2]},
    "RelaxedBernoulli": {"temperature": [0.9], "probs": CHANCES},
    "RelaxedOneHotCategorical": {"temperature": [0.9], "logits": WEIGHTS},
    "MultivariateNormal": {"loc": POINTS, "covariance_matrix": DEFINITE},
    "MultivariateNormal precision": {"loc": POINTS, "precision_matrix": DEFINITE},
    "MultivariateNormal factor": {"loc": [0.1, 0.2], "scale_tril": lambda torch, new: new(
        [[[1.0, 0.0], [shear, 0.7]] for shear in REAL]).tril()},
    "LowRankMultivariateNormal": {"loc": POINTS, "cov_factor": [[0.5], [-1.1]], "cov_diag": [0.7, 1.4]},
    "Wishart": {"df": [3.5, 4.2, 7.0], "covariance_matrix": DEFINITE},
    "LKJCholesky": {"dim": 4, "concentration": POSITIVE},
    "Independent": {"reinterpreted_batch_ndims": 1,
                    "base_distribution": lambda torch, new: library(torch).Normal(new(POINTS), new([0.5, 1.2]))},
    "TransformedDistribution": {
        "base_distribution": lambda torch, new: library(torch).Normal(new([0.1]), new([0.5])),
        "transforms": lambda torch, new: [library(torch).TanhTransform(),
                                          library(torch).AffineTransform(new(REAL), -new(POSITIVE))]},
    "MixtureSameFamily": {
        "mixture_distribution": lambda torch, new: library(torch).Categorical(new(POINTS).exp()),
        "component_distribution": lambda torch, new: library(torch).Normal(new(POINTS), new([0.5, 1.2]))},
    "MixtureSameFamily vectors": {
        "mixture_distribution": lambda torch, new: library(torch).Categorical(new(CHANCES)),
        "component_distribution": lambda torch, new: library(torch).MultivariateNormal(new(POINTS), new(DEFINITE))},
}


def library(torch):
    """Either side's `torch.distributions`."""
    return submodule(torch, "distributions")


def build(torch, name, stretch=1.0, dtype="float64"):
    """A distribution whose numbers are multiplied by `stretch`, and the leaves that it was made from."""
    leaves = []

    def new(numbers):
        leaves.append((torch.tensor(numbers, dtype=getattr(torch, dtype)) * stretch).requires_grad_())
        return leaves[-1]

    arguments = {key: new(item) if isinstance(item, list) else item(torch, new) if callable(item) else item
                 for key, item in FAMILIES[name].items()}
    return getattr(library(torch), name.split()[0])(**arguments), leaves


def with_gradients(torch, result, leaves):
    """A result, and the gradients of a weighted sum of it. Those for matrices that must be symmetric are made so."""
    for leaf in leaves:
        leaf.grad = None
    if result.requires_grad and result.isfinite().all():
        weights = torch.arange(result.numel(), dtype=torch.float64).cos().reshape(result.shape)
        result.backward(weights.to(result.dtype), retain_graph=True)
    grads = [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
    return result.detach(), [grad + grad.mT if grad.shape == (2, 2) else grad for grad in grads]
