"""MaskedTensor."""

import pytest

import torchshim
from testing.oracle import agree, fail_alike

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def sample(torch, requires_grad=False):
    mask = torch.tensor([[True, False, True, True], [False] * 4, [True, True, False, False]])
    return torch.masked.masked_tensor(torch.randn(3, 4), mask, requires_grad)


def opened(torch, item):
    if isinstance(item, (list, tuple)):
        return [opened(torch, part) for part in item]
    if not torch.masked.is_masked_tensor(item):
        return item
    return item.get_data().detach().masked_fill(~item.get_mask(), 0), item.get_mask(), item.requires_grad


@pytest.mark.parametrize("expression", """
    m, m.to_tensor(9), m.shape, m.dtype, isinstance(m, torch.masked.MaskedTensor), torch.masked.is_masked_tensor(x)
    repr(m), repr(m[0, 0]), repr(m[1, 0]), repr(m > 0), repr(m.int()), repr(m[None] * 1e4), m[0, 0].item()
    m.exp(), torch.abs(m), m + 1, m * m, m - x, -m, m ** 2, m.clamp(min=0), m > 0, m.clone().add_(1), m.double()
    m.sum(), m.sum(1), torch.mean(m, 0), m.amax(1), m.amin(0, keepdim=True), m.argmax(1), m.prod()
    m.var(), (m > -9).all(), m[0], m[:, 1:], m.t(), m.view(2, 6), m.flatten(), m.split(2), torch.cat([m, m])
    torch.stack([m, m], 1), m.softmax(1), torch.where(x > 0, m, torch.masked.MaskedTensor(x, x < 1))
    """.strip().splitlines())
def test_they_agree(expression):
    agree(lambda torch: opened(torch, eval(  # pylint: disable=eval-used
        expression.strip(), {"torch": torch, "m": sample(torch), "x": torch.randn(3, 4)})))


def test_a_gradient_has_the_mask():
    def program(torch):
        leaf = sample(torch, True)
        (leaf * leaf).exp().mean().backward()
        return opened(torch, leaf.grad)

    agree(program)


def test_no_nan_comes_back_from_where_the_mask_is_false():
    def program(torch):
        data = torch.tensor([4.0, 0, -1, 9], requires_grad=True)
        torch.masked.as_masked_tensor(data, data > 0).sqrt().sum().backward()
        return data.grad if torch is torchshim else data.grad.to_tensor(0)

    agree(program)


@pytest.mark.parametrize("call", [
    lambda torch, m: m + torch.masked.masked_tensor(m.get_data(), ~m.get_mask()), lambda torch, m: m @ m.t(),
    lambda torch, m: m.cumsum(0), lambda torch, m: torch.masked.masked_tensor(m.get_data(), m.get_data()),
    lambda torch, m: torch.masked.masked_tensor(m.get_data(), m.get_mask()[0])])
def test_errors(call):
    fail_alike(lambda torch: call(torch, sample(torch)))
