"""Parametrizations, weight and spectral normalization, and pruning."""

# pylint: disable=missing-function-docstring

import copy
import pickle

import pytest

from testing.oracle import agree, fail_alike, submodule

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def trained(torch, layer, *shape):
    """The outputs of two training steps and of eval mode, and the state after them."""
    optimizer, outputs = torch.optim.SGD(layer.parameters(), 0.1), []
    for _ in range(2):
        optimizer.zero_grad()
        outputs.append(layer(torch.randn(shape)) + layer(torch.randn(shape)))
        outputs[-1].sin().sum().backward()
        optimizer.step()
    outputs.append(layer.eval()(torch.randn(shape)))
    return outputs, copy.deepcopy(layer.state_dict()), dict(layer.state_dict()._metadata), repr(layer)


@pytest.mark.parametrize("name, options", [
    ("weight_norm", {}), ("weight_norm", {"dim": None}), ("weight_norm", {"dim": 1}), ("weight_norm", {"name": "bias"}),
    ("spectral_norm", {}), ("spectral_norm", {"dim": 2, "n_power_iterations": 2})])
@pytest.mark.parametrize("as_hook", [True, False])
def test_normalized_weights(name, options, as_hook):
    def program(torch):
        utils, target = torch.nn.utils, options.get("name", "weight")
        normalize = getattr(utils if as_hook else utils.parametrizations, name)
        layer = normalize(torch.nn.ConvTranspose1d(2, 3, 2), **options)
        results = trained(torch, layer, 2, 4)
        remove = {"weight_norm": utils.remove_weight_norm, "spectral_norm": utils.remove_spectral_norm}[name]
        (remove if as_hook else utils.parametrize.remove_parametrizations)(layer, target)
        return results, dict(layer.named_parameters()), repr(layer)

    agree(program)


def test_weight_norm_loads_the_state_of_its_hook_form():
    def program(torch):
        layer = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(2, 3))
        layer.load_state_dict(torch.nn.utils.weight_norm(torch.nn.Linear(2, 3)).state_dict())
        return layer.weight

    agree(program)


@pytest.mark.parametrize("inputs, outputs, kind, trivialization", [
    (3, 3, None, True), (3, 2, None, True), (2, 3, "cayley", True), (3, 3, "householder", False),
    (3, 2, "matrix_exp", False)])
def test_orthogonal(inputs, outputs, kind, trivialization):
    def program(torch):
        layer = torch.nn.utils.parametrizations.orthogonal(torch.nn.Linear(inputs, outputs), orthogonal_map=kind,
                                                           use_trivialization=trivialization)
        return trained(torch, layer, inputs), layer.weight

    agree(program)


def links(torch):
    """A parametrization with an inverse, and one from two tensors."""
    class Double(torch.nn.Module):
        """Counts its calls."""
        calls = 0

        def forward(self, value):
            self.calls += 1
            return value * 2

        def right_inverse(self, value):
            return value / 2

    class Sum(torch.nn.Module):
        """Adds two tensors."""

        def forward(self, first, second):
            return first + second

        def right_inverse(self, value):
            return value - 1, torch.ones_like(value)

    return Double(), Sum()


@pytest.mark.parametrize("leave", [True, False])
def test_chains_assignment_caching_and_removal(leave):
    def program(torch):
        tools, layer, (double, total) = torch.nn.utils.parametrize, torch.nn.Linear(2, 2), links(torch)
        bias = layer.bias
        for name, link in (("weight", total), ("weight", double), ("bias", double)):
            tools.register_parametrization(layer, name, link)
        layer.weight = torch.eye(2)
        with tools.cached():
            log = [layer.bias, layer.bias, double.calls]
        other = tools.transfer_parametrizations_and_params(layer, torch.nn.Linear(2, 2))
        log += [trained(torch, layer, 2), copy.deepcopy(layer).weight, other.weight, tools.is_parametrized(layer, "x"),
                tools.type_before_parametrizations(layer).__name__,
                isinstance(layer.parametrizations.bias, tools.ParametrizationList)]
        tools.remove_parametrizations(layer, "bias", leave)
        tools.remove_parametrizations(layer, "weight")
        return log, layer.bias is bias, dict(layer.named_parameters()), tools.is_parametrized(layer), repr(layer)

    agree(program)


@pytest.mark.parametrize("misuse", [
    lambda nn, m: nn.utils.parametrize.register_parametrization(m, "other", nn.ReLU()),
    lambda nn, m: nn.utils.parametrize.register_parametrization(m, "weight", nn.Flatten(0)),
    lambda nn, m: setattr(nn.utils.parametrize.register_parametrization(m, "bias", nn.ReLU()), "bias", m.bias + 1),
    lambda nn, m: nn.utils.parametrize.remove_parametrizations(m, "weight"),
    lambda nn, m: pickle.dumps(nn.utils.parametrizations.weight_norm(m)),
    lambda nn, m: nn.utils.parametrizations.orthogonal(m, "bias"), lambda nn, m: nn.utils.remove_weight_norm(m),
    lambda nn, m: nn.utils.parametrizations.spectral_norm(m, n_power_iterations=0),
    lambda nn, m: nn.utils.spectral_norm(nn.utils.spectral_norm(m))])
def test_misuse(misuse):
    fail_alike(lambda torch: misuse(torch.nn, torch.nn.Linear(2, 2)))


PRUNINGS = [
    lambda torch, prune, m: prune.identity(m, "weight"),
    lambda torch, prune, m: prune.random_unstructured(m, "weight", 0.25),
    lambda torch, prune, m: prune.l1_unstructured(m, "weight", 3, torch.randn(4, 5)),
    lambda torch, prune, m: prune.random_structured(m, "weight", 1, 0),
    lambda torch, prune, m: prune.ln_structured(m, "weight", 0.3, 1, -1),
    lambda torch, prune, m: prune.custom_from_mask(m, "weight", torch.rand(4, 5) > 0.2),
    lambda torch, prune, m: prune.global_unstructured([(m, "weight"), (m, "bias")], prune.L1Unstructured, amount=0.2),
]


@pytest.mark.parametrize("first", range(len(PRUNINGS)))
def test_pruning_twice_training_and_removal(first):
    def program(torch):
        prune, layer = submodule(torch, "nn.utils.prune"), torch.nn.Linear(5, 4)
        for method in (PRUNINGS[first], PRUNINGS[first - 2]):
            method(torch, prune, layer)
        hook = next(item for item in layer._forward_pre_hooks.values() if isinstance(item, prune.PruningContainer))
        results = trained(torch, layer, 5), prune.is_pruned(layer), len(hook), type(hook[0]).__name__
        return results, dict(prune.remove(layer, "weight").named_parameters()), prune.is_pruned(layer)

    agree(program)


def test_pruning_methods_on_plain_tensors():
    def program(torch):
        prune = submodule(torch, "nn.utils.prune")
        methods = [prune.Identity(), prune.RandomUnstructured(2), prune.L1Unstructured(0), prune.RandomStructured(0.5),
                   prune.LnStructured(1, "fro", 0), prune.CustomFromMask(torch.eye(4))]
        return [(method.prune(torch.randn(4, 4)), isinstance(method, prune.BasePruningMethod)) for method in methods]

    agree(program)


@pytest.mark.parametrize("misuse", [
    lambda prune, m: prune.l1_unstructured(m, "weight", 1.5), lambda prune, m: prune.l1_unstructured(m, "weight", 5),
    lambda prune, m: prune.l1_unstructured(m, "weight", "1"), lambda prune, m: prune.ln_structured(m, "bias", 1, 2, 0),
    lambda prune, m: prune.remove(m, "weight")])
def test_pruning_misuse(misuse):
    fail_alike(lambda torch: misuse(submodule(torch, "nn.utils.prune"), torch.nn.Linear(2, 2)))
