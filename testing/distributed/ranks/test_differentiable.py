"""The collectives that pass gradients back."""

import functools

import pytest

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, normal
from testing.oracle import agree, submodule
from torchshim import distributed as dist
from torchshim.distributed.nn import functional

SENT, EXPECTED = [1 + (RANK + 2 * i) % 3 for i in range(SIZE)], [1 + (i + 2 * RANK) % 3 for i in range(SIZE)]
CALLS = {
    "broadcast": lambda call, x: call(x, LAST),
    "all_reduce": lambda call, x: call(x),
    "reduce": lambda call, x: call(x, LAST) * (RANK == LAST),
    "gather": lambda call, x: call(x, LAST),
    "scatter": lambda call, x: call([x * (i + 1) for i in range(SIZE)], LAST),
    "all_gather": lambda call, x: call(x),
    "reduce_scatter": lambda call, x: call(x.new_zeros(x.shape), [x * (i + 1) for i in range(SIZE)]),
    "all_to_all": lambda call, x: call([x.new_zeros(x.shape) for _ in range(SIZE)], [x * i for i in range(SIZE)]),
    "all_to_all_single": lambda call, x: call(x.new_zeros(sum(EXPECTED), 2), x[:sum(SENT)], EXPECTED, SENT),
}


def results(torch, name, input):
    """The outputs of a call, as a tuple."""
    # PyTorch's default for `group` is the one that existed when it was imported.
    function = getattr(submodule(torch, "distributed.nn.functional"), name)
    found = CALLS[name](functools.partial(function, group=torch.distributed.group.WORLD), input)
    return found if isinstance(found, tuple) else (found,)


@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients(name):
    def program(torch):
        input = normal(torch, 3 * SIZE, 2).requires_grad_()
        outputs = results(torch, name, input)
        sum((item * normal(torch, *item.shape, salt=i)).sum() for i, item in enumerate(outputs, 1)).backward()
        return outputs, input.grad

    agree(program)


def test_second_derivative_and_average():
    input = torchshim.tensor(RANK + 1.0, requires_grad=True)
    (slope,) = torchshim.autograd.grad(functional.all_reduce(input, dist.ReduceOp.AVG) ** 2, input, create_graph=True)
    assert slope.item() == pytest.approx(SIZE + 1)
    assert torchshim.autograd.grad(slope, input)[0].item() == pytest.approx(2)


def test_a_maximum_has_no_gradient():
    with pytest.raises(RuntimeError, match="SUM and AVG can"):
        functional.all_reduce(torchshim.ones((), requires_grad=True), dist.ReduceOp.MAX).backward()
