"""The steps of batch normalisation. PyTorch's CPU lacks most, so they must add up to its whole layer."""

import pytest
import torch as pytorch

from testing.oracle import agree


def in_steps(torch, parts, grads, weight, bias, running):
    means, inverses = map(torch.stack, zip(*(torch.batch_norm_stats(part, 1e-3) for part in parts)))
    counts = torch.tensor([part[:, 0].numel() for part in parts])
    if len(parts[0]) == len(parts[1]):
        stats = torch.batch_norm_gather_stats(parts[0], means, inverses, *running, 0.3, 1e-3, int(counts[0]))
    else:
        stats = torch.batch_norm_gather_stats_with_counts(parts[0], means, inverses, *running, 0.3, 1e-3, counts * 1.)
    output = torch.cat([torch.batch_norm_elemt(part, weight, bias, *stats, 1e-3) for part in parts])
    sums = [sum(items) for items in zip(*(torch.batch_norm_backward_reduce(grad, part, *stats, weight, True, True, True)
                                          for grad, part in zip(grads, parts)))]
    assert torch.batch_norm_backward_reduce(grads[0], parts[0], *stats, None, False, False, False) == (None,) * 4
    of_input = torch.cat([torch.batch_norm_backward_elemt(grad, part, *stats, weight, *sums[:2], counts.int())
                          for grad, part in zip(grads, parts)])
    return output, *stats, of_input, *sums[2:]


@pytest.mark.parametrize("sizes", [(3, 3), (1, 5)])
def test_the_steps_make_up_the_layer(sizes):
    def program(torch):
        x, grad = torch.randn(2, 6, 4, 5, 2) * 3 + 1
        weight, bias, *running = (torch.rand(4) for _ in range(4))
        if torch is not pytorch:
            return in_steps(torch, x.split(sizes), grad.split(sizes), weight, bias, running), running
        leaves = [item.clone().requires_grad_() for item in (x, weight, bias)]
        results = torch.native_batch_norm(*leaves, *running, True, 0.3, 1e-3)
        return [item.detach() for item in (*results, *torch.autograd.grad(results[0], leaves, grad))], running

    agree(program)


def test_updating_the_statistics():
    def program(torch):
        x, running = torch.randn(5, 3, 4), [torch.rand(3), torch.rand(3)]
        return (torch.batch_norm_update_stats(x, *running, 0.2), running,
                torch.batch_norm_update_stats(torch.rand(5, 3, dtype=torch.float64), None, None, 0.2))

    agree(program)
