"""Padding never shows in what a graph computes, forward or backward."""

import numpy as np
import pytest

from testing.engine.padding_cases import GROUPS
from testing.padding import agree_when_padded

# After the first, each is padded to 16. They grow, shrink, fill the capacity and coincide.
ROUNDS = ((11, 9), (14, 13), (10, 10), (16, 15), (13, 16))


def put(view, tensor):
    copy = tensor * 1
    view(copy).copy_(view(tensor).square())
    return copy


def program_of(expressions, dtype="float32", edge=None):
    """A program that gives the value of each expression, and the gradients of all of them together."""

    def program(torch, device, n, m):
        rng, leaves = np.random.default_rng(n), []

        def drawn(*shape):
            return torch.tensor(rng.standard_normal(shape), dtype=getattr(torch, dtype)).to(device)

        def leaf(*shape, last=None):
            tensor = torch.tensor(np.append(rng.standard_normal(shape).ravel()[1:], last or 0.5).reshape(shape))
            leaves.append(tensor.to(device, getattr(torch, dtype)).requires_grad_())
            return leaves[-1]

        names = {"torch": torch, "F": torch.nn.functional, "n": n, "m": m, "w": leaf, "put": put,
                 "x": leaf(3, n, 4, last=edge), "y": leaf(3, n, 4), "z": leaf(m, n, last=edge),
                 "i": torch.tensor(rng.integers(0, n, n)).to(device)}
        results = {item: eval(item, names) for item in expressions}  # pylint: disable=eval-used
        taped = [item for item in results.values() if item.requires_grad]
        if taped:
            torch.autograd.backward(taped, [drawn(*item.shape) for item in taped])
        return results, [item.grad for item in leaves]

    return program


@pytest.mark.parametrize("group", GROUPS)
def test_rules(group, device):
    agree_when_padded(device, program_of(GROUPS[group]), ROUNDS)
