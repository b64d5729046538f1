"""`cond`, `while_loop`, and choosing by an index that differs between the examples of `vmap`."""

import pytest

import torchshim
from testing.oracle import agree_with_gradients


@pytest.mark.parametrize("sign", [1, -1])
def test_cond_takes_one_branch(sign):
    def function(torch, x):
        choose = torch.cond if torch is torchshim else lambda pred, yes, no, operands: (yes if pred else no)(*operands)
        return choose(sign * x.square().sum() > 0, torch.sin, torch.exp, (x,))

    agree_with_gradients(function, (3,))


@pytest.mark.parametrize("steps", [0, 3])
def test_while_loop_runs_until_its_condition_fails(steps):
    x = torchshim.tensor(2.0, requires_grad=True)
    count, power = torchshim.while_loop(lambda count, _: count < steps, lambda count, item: (count + 1, item * x),
                                        (torchshim.tensor(0), x))
    assert (count.item(), power.item()) == (steps, 2 ** (steps + 1))
    assert torchshim.autograd.grad(power, x)[0].item() == (steps + 1) * 2 ** steps


@pytest.mark.parametrize("call", [
    lambda x: torchshim.cond(x > 0, abs, abs, (x,)), lambda x: torchshim.cond("yes", abs, abs, (x,)),
    lambda x: torchshim.cond(True, abs, abs, x), lambda x: torchshim.cond(True, abs, x, (x,)),
    lambda x: torchshim.while_loop(lambda item: item.sum() < 9, lambda item: item + 1, (x,))])
def test_misuse_is_refused(call):
    with pytest.raises(RuntimeError):
        call(torchshim.ones(2))


def test_a_mapped_index_needs_no_loop():
    def function(torch, table):
        calls = []

        def pick(row, column):
            calls.append(row)
            return table[row], table[1:, None, column], table[row, ..., -1 - column], table[0, row][column]

        results = torch.vmap(pick)(torch.tensor([2, 0, 2]), torch.tensor([1, -1, 0], dtype=torch.int32))
        assert len(calls) == 1
        return results

    agree_with_gradients(function, (3, 4, 5))
