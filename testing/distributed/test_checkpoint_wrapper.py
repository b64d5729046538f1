"""The wrappers that recompute or offload a module's activations."""

import copy
import functools

import pytest

from testing.oracle import agree, submodule


def wrappers(torch):
    """The module under test, on either side."""
    return submodule(torch, "distributed.algorithms._checkpoint.checkpoint_wrapper")


def network(torch):
    """Two blocks and a head."""
    nn = torch.nn
    return nn.Sequential(*(nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.LayerNorm(3)) for _ in "ab"), nn.Linear(3, 1))


@pytest.mark.parametrize("kind", ["REENTRANT", "NO_REENTRANT", "offload"])
def test_wrapped_module_takes_keywords_and_runs_again_in_backward(kind):
    def program(torch):
        module, calls, library = torch.nn.Bilinear(3, 3, 2), [], wrappers(torch)
        module.register_forward_pre_hook(lambda *_: calls.append(1))
        wrapped = (library.offload_wrapper(module) if kind == "offload"
                   else library.checkpoint_wrapper(module, library.CheckpointImpl[kind], preserve_rng_state=False))
        left, right = (torch.randn(4, 3, requires_grad=True) for _ in "lr")
        wrapped(left, input2=right).square().sum().backward()
        return len(calls), left.grad, right.grad, wrapped.weight.grad, dict(wrapped.named_parameters())

    agree(program)


@pytest.mark.parametrize("choice", [
    lambda torch: {}, lambda torch: {"check_fn": lambda module: isinstance(module, torch.nn.Sequential)},
    lambda torch: {"auto_wrap_policy": lambda module, recurse, nonwrapped_numel: recurse or nonwrapped_numel > 10},
    lambda torch: {"checkpoint_wrapper_fn": functools.partial(
        wrappers(torch).checkpoint_wrapper, checkpoint_fn=lambda module, item, scale: module(item) * scale, scale=2)}])
def test_applying_leaves_the_keys_of_the_state_dict(choice):
    def program(torch):
        model, other = network(torch), network(torch)
        wrappers(torch).apply_activation_checkpointing(model, **choice(torch))
        model.load_state_dict(other.state_dict())
        model(torch.randn(2, 3)).sum().backward()
        return (dict(copy.deepcopy(model).state_dict()), {name: item.grad for name, item in model.named_parameters()},
                model[0][0].in_features)

    agree(program)
