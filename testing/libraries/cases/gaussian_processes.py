"""gpytorch's quick-start jobs: regression with an exact and with a variational process."""

import math

import gpytorch
import torch
from gpytorch import kernels, variational


def observations(count):
    inputs = torch.linspace(0, 1, count, dtype=torch.float64)
    return inputs, torch.sin(inputs * 2 * math.pi) + 0.2 * torch.randn(count, dtype=torch.float64)


class Exact(gpytorch.models.ExactGP):
    def __init__(self, inputs, targets, kernel):
        super().__init__(inputs, targets, gpytorch.likelihoods.GaussianLikelihood())
        self.mean, self.kernel = gpytorch.means.ConstantMean(), kernels.ScaleKernel(kernel)

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


class Approximate(gpytorch.models.ApproximateGP):
    def __init__(self, inducing):
        posterior = variational.CholeskyVariationalDistribution(len(inducing))
        super().__init__(variational.VariationalStrategy(self, inducing, posterior, learn_inducing_locations=True))
        self.mean, self.kernel = gpytorch.means.ConstantMean(), kernels.ScaleKernel(kernels.RBFKernel())
        self.likelihood = gpytorch.likelihoods.GaussianLikelihood()

    forward = Exact.forward


def fit_and_predict(model, objective, batches, method="Adam"):
    optimizer, losses = getattr(torch.optim, method)(model.train().parameters(), 0.1), []
    for inputs, targets in batches:
        optimizer.zero_grad()
        losses.append(-objective(model(inputs), targets))
        losses[-1].backward()
        optimizer.step()
    with torch.no_grad(), gpytorch.settings.fast_pred_var():
        predicted = model.eval().likelihood(model(torch.linspace(0.05, 0.95, 7, dtype=losses[0].dtype)))
        return losses, predicted.mean, predicted.confidence_region(), predicted.sample(), dict(model.named_parameters())


def exact(steps, dtype="float32", count=50, interpolated=False):
    """`interpolated` takes a kernel on a grid, whose products are sparse."""
    inputs, targets = (item.to(getattr(torch, dtype)) for item in observations(count))
    kernel = kernels.GridInterpolationKernel(kernels.RBFKernel(), 20, 1) if interpolated else kernels.RBFKernel()
    model = Exact(inputs, targets, kernel).to(inputs.dtype)
    return fit_and_predict(model, gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model),
                           [(inputs, targets)] * steps)


def approximate(epochs, dtype, method):
    inputs, targets = (item.to(getattr(torch, dtype)) for item in observations(96))
    model = Approximate(inputs[::24].clone()).to(inputs.dtype)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs, targets), 32, shuffle=True)
    return fit_and_predict(model, gpytorch.mlls.VariationalELBO(model.likelihood, model, len(targets)),
                           [batch for _ in range(epochs) for batch in loader], method)
