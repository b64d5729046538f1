"""Tensors of `complex32`."""

import copy
import io
import pickle

import pytest
import torch as pytorch

import torchshim
from testing.oracle import TOLERANCES, agree, agree_on, assert_same, fail_alike

HALF = TOLERANCES["float16"]


def sample(torch, device="cpu"):
    return torch.randn(3, 4, dtype=torch.cfloat).to(device).chalf()


def opened(item):
    """A result in a form that NumPy has."""
    if isinstance(item, (list, tuple)):
        return list(map(opened, item))
    return (item.dtype, item.stride(), item.cfloat()) if "complex32" in str(getattr(item, "dtype", "")) else item


def test_it_describes_itself_and_promotes():
    def program(torch):
        kind = torch.complex32
        others = [torch.bool, torch.int64, torch.half, torch.bfloat16, torch.float, torch.double, kind, torch.cfloat]
        return (repr(kind), kind is torch.chalf, isinstance(kind, torch.dtype), kind.itemsize, kind.is_complex,
                kind.is_floating_point, kind.is_signed, repr(kind.to_real()), repr(torch.half.to_complex()),
                torch.finfo(kind).eps, [repr(torch.promote_types(kind, other)) for other in others],
                [torch.can_cast(kind, other) for other in others], pickle.loads(pickle.dumps(kind)) is kind,
                torch.result_type(torch.ones(1).half(), 1j))

    agree(program)


@pytest.mark.parametrize("expression", """
    torch.zeros(2, dtype=torch.chalf), torch.ones(2, dtype=torch.chalf), torch.full((2,), 1 - 2j, dtype=torch.chalf)
    torch.tensor([1j, 0.1], dtype=torch.chalf), torch.as_tensor([2], dtype=torch.chalf)
    torch.ones_like(z), z.new_ones(2), h.t().chalf(memory_format=torch.contiguous_format)
    torch.randn(3, dtype=torch.chalf), torch.randn(40, dtype=torch.chalf), torch.rand_like(z), torch.randn_like(z)
    h.chalf(), h.long().to(torch.chalf), h.type_as(z), h.type(torch.chalf), z.to(torch.cdouble), z.float(), z.bool()
    z.chalf() is z, z.to("cpu") is z, z.to(copy=True) is z, z.contiguous() is z, z.type(), z.nbytes, z.is_complex()
    torch.complex(h, h[0]), torch.view_as_complex(h.view(3, 2, 2)), torch.view_as_real(z.t()), z.real, z.T.imag
    z.view(torch.int32), z.view(torch.half), h.view(torch.chalf), z[1, 2].item(), z.tolist(), complex(z[0, 0])
    z.t(), z[1:, ::2], z[[2, 0]], z[h > 0], z.t().reshape(-1), z.t().contiguous(), z.chunk(2, 1), list(z)
    z.conj(), z.conj().is_conj(), z.mH, z.conj()[1].imag, z.conj().clone(), z.conj()[[0]], z.conj().resolve_conj()
    z + z, z - 1, 2 * z, z * z.conj(), -z, z.abs(), z.sgn(), z * h, z * h.float(), z * h[0, 0].double()
    z * h.bfloat16(), z.expand(2, 3, 4)
    h * 1j, h + torch.tensor(1j), torch.sub(h, 2j), h == 1j, torch.where(h > 0, z, h), z == z[0], z.isfinite()
    torch.cat([z, h]), torch.stack([z, z]), z.roll(1), z.tril(), z.masked_fill(h > 0, 1j), z.nonzero()
    repr(z), repr(z[0, 0]), f"{z[0, 0]}", repr(z[:0]), repr(z.conj()), repr(z.to("meta")), repr(z.requires_grad_())
    """.strip().splitlines())
def test_it_agrees(expression):
    agree(lambda torch: opened(eval(  # pylint: disable=eval-used
        expression.strip(), {"torch": torch, "z": sample(torch), "h": torch.randn(3, 4).half()})), HALF)


def test_what_only_pytorchs_gpus_have_is_complex64_rounded():
    def program(torch):
        z = sample(torch)
        z = z.cfloat() if torch is pytorch else z
        return [item.chalf().cfloat() for item in (z / z[0], z @ z.mH, z.sum(1), z.exp(), torch.fft.fft(z))]

    agree(program, HALF)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.thorough)], indirect=True)
def test_views_share_memory(device):
    def program(torch, device):
        halves = torch.randn(3, 4, 2).half().to(device)
        z = torch.view_as_complex(halves)
        z[0] = 1 + 2j
        z[1].mul_(2)
        z.imag[2] = 7
        z.conj()[2, :2].copy_(z[0, :2])
        halves[0, 0] = -3
        kept = z.clone()
        z[:, 3] += z[:, 0]
        return halves, opened([z, kept]), z.data_ptr() == halves.data_ptr(), torch.zeros(3, 4).to(z).cfloat().copy_(z)

    agree_on(device, program)


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("executor", ["interpret", pytest.param("compile", marks=pytest.mark.thorough)], indirect=True)
def test_gradients():
    def program(torch):
        leaf, halves = sample(torch).requires_grad_(), torch.randn(3, 4, 2).half().requires_grad_()
        wide = torch.randn(3, 4, dtype=torch.cfloat, requires_grad=True)
        for _ in range(2):
            result = (leaf * torch.view_as_complex(halves) + leaf.conj() - wide.chalf()).t()[1:]
            (result.real.float().square().sum() + result.cfloat().imag.sum() + result.conj().imag[0, 0]).backward()
        (leaf * 2).backward(sample(torch))
        return opened(leaf.grad), halves.grad, wide.grad

    agree(program, (4e-3, 4e-3))


def test_a_parameter_is_trained():
    def program(torch):
        weight = torch.nn.Parameter(sample(torch))
        optimizer = torch.optim.SGD([weight], 0.25)
        for _ in range(2):
            optimizer.zero_grad()
            weight.cfloat().abs().square().sum().backward()
            optimizer.step()
        return opened(weight)

    agree(program, HALF)


@pytest.mark.parametrize("writer, reader", [(pytorch, torchshim), (torchshim, pytorch), (torchshim, torchshim)])
def test_files_go_both_ways(writer, reader):
    def contents(torch):
        torch.manual_seed(0)
        z = sample(torch)
        return [z, z[1:].t(), z.conj(), torch.nn.Parameter(z.clone())]

    file = io.BytesIO()
    writer.save(contents(writer), file)
    loaded = reader.load(io.BytesIO(file.getvalue()))
    sides = [loaded, contents(pytorch)] if reader is torchshim else [contents(torchshim), loaded]
    for side in sides:
        side[0][2] = 5
    assert_same(*map(opened, sides))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_a_copy_shares_nothing(duplicate):
    def program(torch):
        original = sample(torch)[1:]
        clone = torch.clone if torch is pytorch else duplicate  # PyTorch's plain pickles of this dtype do not load
        return opened([clone(original), clone(original).zero_(), original])

    agree(program)


def written_later(z):
    halves = z.real.clone().requires_grad_()[:, :2] * 1
    view = torchshim.view_as_complex(halves)
    halves.mul_(2)
    view.cfloat().real.sum().backward()


def test_a_view_that_is_older_than_its_bases_history_gives_no_wrong_gradient():
    z = sample(torchshim)
    parts = z.real
    z.requires_grad_()
    with pytest.raises(NotImplementedError, match="complex32"):
        parts.sum().backward()


def test_they_can_be_compared():
    z = sample(torchshim)
    torchshim.testing.assert_close(z, z.clone())
    with pytest.raises(AssertionError):
        torchshim.testing.assert_close(z, z.conj())


@pytest.mark.parametrize("call", [
    lambda z: z.sort(), torchshim.linalg.svd, lambda z: torchshim.arange(2, dtype=z.dtype) * 1,
    lambda z: z.real.cumprod(0, dtype=z.dtype), lambda z: torchshim.add(z, z, out=z), lambda z: z.to_sparse(),
    lambda z: z.requires_grad_().clone().mul_(2), lambda z: z.copy_(torchshim.ones(4, requires_grad=True)),
    written_later])
def test_the_rest_is_refused(call):
    with pytest.raises(NotImplementedError, match="complex32"):
        call(sample(torchshim))


@pytest.mark.parametrize("call", [
    lambda z: z.numpy(), lambda z: z.real.mul_(1j), lambda z: z.real[z], lambda z: z[:1].expand(3, 4).add_(1)])
def test_errors(call):
    fail_alike(lambda torch: call(sample(torch)))
