"""`torch.distributed._functional_collectives`, against PyTorch's on gloo."""

import pytest

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, tensor
from testing.oracle import agree, fail_alike, submodule

SENT, EXPECTED = ([(a * RANK + b * other) % 3 for other in range(SIZE)] for a, b in ((1, 2), (2, 1)))
CALLS = {
    "sum": lambda calls, item, group: [calls.all_reduce(item, "sum", group)],
    "sums": lambda calls, item, group: calls.all_reduce_coalesced([item, item[0] * 2], "sum", group),
    "gather": lambda calls, item, group: [calls.all_gather_tensor(item, dim, group) for dim in (0, 1)],
    "gathers": lambda calls, item, group: calls.all_gather_into_tensor_coalesced([item, item[0] * 2], group),
    "scatter": lambda calls, item, group: [calls.reduce_scatter_tensor(item, "sum", dim, group) for dim in (0, 1)],
    "scatters": lambda calls, item, group: calls.reduce_scatter_tensor_coalesced([item, item], "sum", [1, 0], group),
    "exchange": lambda calls, item, group: [calls.all_to_all_single(item, None, None, group),
                                            calls.all_to_all_single_autograd(item[:sum(SENT)], EXPECTED, SENT, group)],
    "permute": lambda calls, item, group: [calls.permute_tensor(item.flatten(), [*range(1, SIZE), 0], group)],
}


def functional(torch):
    return submodule(torch, "distributed._functional_collectives")


def plain(results):
    """Without PyTorch's wrapper."""
    return [item.detach() * 1 for item in results]


@pytest.mark.parametrize("name", CALLS)
def test_results_and_gradients(name):
    def program(torch):
        item = tensor(torch, (2 * SIZE, SIZE)).requires_grad_()
        results = CALLS[name](functional(torch), item, torch.distributed.group.WORLD)
        for result in results:
            (functional(torch).wait_tensor(result) * tensor(torch, result.shape, salt=1)).sum().backward(
                retain_graph=True)
        return plain([*results, item, item.grad])

    agree(program)


def test_every_way_to_name_a_group():
    def program(torch):
        calls, item, world = functional(torch), tensor(torch, 3), torch.distributed.group.WORLD
        mesh = submodule(torch, "distributed.device_mesh").init_device_mesh("cpu", (SIZE,))
        return plain([*(calls.all_reduce(item, "MAX", group) for group in (mesh, (mesh, 0), world.group_name)),
                      calls.broadcast(item, LAST, world)])

    agree(program)
    calls = functional(torchshim)
    total = calls.all_reduce(torchshim.ones(()), "sum", [list(range(SIZE))])
    assert total.item() == SIZE and not isinstance(total, calls.AsyncCollectiveTensor)


@pytest.mark.parametrize("call", [
    lambda calls, item, group: calls.all_reduce(item, "sum", 1.5),
    lambda calls, item, group: calls.all_to_all_single(item, [1] * SIZE, None, group)])
def test_bad_arguments(call):
    fail_alike(lambda torch: call(functional(torch), torch.ones(SIZE), torch.distributed.group.WORLD))


def test_the_operators_take_a_groups_name():
    def program(torch):
        functional(torch)
        calls, name = torch.ops._c10d_functional, torch.distributed.group.WORLD.group_name
        item = tensor(torch, (3 * SIZE, 2))
        return [calls.wait_tensor(result) for result in (
            calls.all_reduce(item, "max", name), calls.all_gather_into_tensor(item, SIZE, name),
            calls.reduce_scatter_tensor.default(item, "sum", SIZE, name), calls.broadcast(item, LAST, name),
            calls.all_to_all_single(item[:sum(SENT)], EXPECTED, SENT, name))]

    agree(program)
