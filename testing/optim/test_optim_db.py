"""Every dense optimizer against PyTorch, on the options and the error cases of PyTorch's own database."""

import copy
import warnings

import pytest
import torch as pytorch
from torch.testing._internal.common_optimizers import optim_db

import torchshim
from testing.oracle import agree, fail_alike

STEPS = 20
INFOS = {info.optim_cls.__name__: info for info in optim_db if not info.only_supports_sparse_grads}
# Muon iterates in bfloat16, so one differently rounded sum moves a step by a percent of the rate, which is up to 0.01.
TOLERANCES = {"Muon": (1e-4, 2e-3)}


def converted(torch, item, seen):
    """A sample of the database for either side. A tensor that it names twice stays one tensor."""
    if isinstance(item, pytorch.Tensor):
        return seen.setdefault(id(item), torch.tensor(item.detach().numpy(), requires_grad=item.requires_grad))
    if isinstance(item, dict):
        return {key: converted(torch, entry, seen) for key, entry in item.items()}
    return type(item)(converted(torch, entry, seen) for entry in item) if isinstance(item, (list, tuple)) else item


def samples(name):
    """The options in the database."""
    return [sample.kwargs for sample in INFOS[name].optim_inputs_func(device="cpu", dtype=pytorch.float32)]


def train(torch, name, options, dtype="float32", steps=STEPS):
    """Minimize a quartic, with the optimizer replaced halfway by one that loads its state."""
    dtype = getattr(torch, dtype)
    params = [torch.randn(shape, dtype=dtype, requires_grad=True)
              for shape in [(3, 4), (4, 2) if name == "Muon" else (5,), (2, 2)]]
    targets = [torch.randn(param.shape, dtype=dtype) for param in params[:2]]  # the third gets no gradient

    def build():
        return getattr(torch.optim, name)(params, **converted(torch, options, {}))

    def closure():
        optimizer.zero_grad()
        loss = sum(((param - target).abs() ** 2 + 0.1 * param.abs() ** 4).sum()
                   for param, target in zip(params, targets))
        loss.backward()
        return loss

    optimizer, losses = build(), []
    for step in range(steps):
        if step == steps // 2:
            saved, optimizer = copy.deepcopy(optimizer.state_dict()), build()
            optimizer.load_state_dict(saved)
        losses.append(optimizer.step(closure).detach())
    return params, losses, optimizer.state_dict()


@pytest.mark.parametrize("name", sorted(INFOS.keys() - {"LBFGS"}))
def test_parameters_and_state_follow_pytorch(name):
    for options in samples(name):
        agree(lambda torch, options=options: train(torch, name, options), TOLERANCES.get(name))


@pytest.mark.parametrize("name", sorted(INFOS.keys() - {"LBFGS"}))
def test_compiled_updates_follow_pytorch(name):
    with torchshim._engine.runtime.policy.using_executor("compile"):
        agree(lambda torch: train(torch, name, samples(name)[-1], steps=7), TOLERANCES.get(name))


@pytest.mark.parametrize("name", sorted({name for name, info in INFOS.items() if info.supports_complex} - {"LBFGS"}))
def test_complex_parameters_are_updated_as_pairs(name):
    agree(lambda torch: train(torch, name, samples(name)[-1], "complex64", 6))


@pytest.mark.parametrize("name", sorted(INFOS))
def test_bad_arguments_raise_as_in_pytorch(name):
    for case in INFOS[name].optim_error_inputs_func(device="cpu", dtype=pytorch.float32):
        sample = case.optimizer_error_input

        def program(torch, sample=sample):
            params = [torch.ones(2, 2)] if sample.params is None else converted(torch, sample.params, {})
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                optimizer = getattr(torch.optim, name)(params, **converted(torch, sample.kwargs, {}))
            for param in optimizer.param_groups[0]["params"]:
                param.grad = torch.ones_like(param)
            optimizer.step()

        if "sparse" not in case.error_regex:  # testing/sparse has those
            fail_alike(program)


@pytest.mark.parametrize("options", [*samples("LBFGS"), {"line_search_fn": "strong_wolfe", "history_size": 2}])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_lbfgs_follows_pytorch(options, dtype):
    def program(torch):
        params, losses, saved = train(torch, "LBFGS", {**options, "max_iter": 4, "max_eval": 8}, dtype, 2)
        return params, losses, saved["param_groups"], [saved["state"][0][key] for key in ("func_evals", "n_iter", "d")]

    agree(program)


@pytest.mark.parametrize("options", samples("LBFGS"))
@pytest.mark.parametrize("iterations", [1, pytest.param(20, marks=pytest.mark.thorough)])
def test_lbfgs_follows_pytorch_over_twenty_steps(options, iterations):
    agree(lambda torch: train(torch, "LBFGS", {**options, "max_iter": iterations}, "float64")[:2])


@pytest.mark.parametrize("options", [{}, {"lr": 0.01}, {"lr": 50}, {"lr": 1e-4, "max_eval": 3},
                                     {"lr": 9, "max_eval": 2}])
def test_lbfgs_line_search_tries_the_same_points(options):
    def program(torch):
        point, visited = torch.tensor([-1.2, 1.0], dtype=torch.float64, requires_grad=True), []
        optimizer = torch.optim.LBFGS([point], line_search_fn="strong_wolfe", **options)

        def rosenbrock():
            optimizer.zero_grad()
            visited.append(point.detach().clone())
            loss = (1 - point[0]) ** 2 + 100 * (point[1] - point[0] ** 2) ** 2
            loss.backward()
            return loss

        for _ in range(3):
            optimizer.step(rosenbrock)
        return torch.stack(visited), point

    agree(program)
