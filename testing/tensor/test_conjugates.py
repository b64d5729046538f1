"""Conjugated and negated views: they share memory with their base, for reads, writes and gradients."""

import copy
import io

import pytest
import torch as pytorch

import torchshim
from testing.oracle import agree, agree_with_gradients, assert_same, fail_alike

VIEWS = [lambda z: z.conj(), lambda z: z.mH, lambda z: z.H[1:], lambda z: z.adjoint().conj(), lambda z: z.conj().imag,
         lambda z: z.conj().real, lambda z: z.conj().view(-1)[::2], lambda z: z[:, 1].conj().imag.unsqueeze(0),
         lambda z: z.conj().as_strided((2, 2), (1, 3), 1), lambda z: z.conj().diagonal()]


def matrix(torch):
    return torch.randn(3, 4, dtype=torch.complex64)


@pytest.mark.parametrize("view", VIEWS)
def test_writes_pass_both_ways(view):
    def program(torch):
        base = matrix(torch)
        seen = view(base)
        seen[0] = 5 + 6j if seen.is_complex() else 5
        seen += torch.randn(seen.shape, dtype=seen.dtype)
        seen[[-1]] *= 2
        base.mul_(1j)
        resolved = seen.resolve_conj().resolve_neg()
        return (base, seen, seen.tolist(), seen.is_conj(), seen.is_neg(), resolved is seen, seen.clone().is_conj(),
                seen.stride(), seen.numpy(force=True), copy.deepcopy(seen), str(seen), torch.zeros_like(seen).is_conj())

    agree(program)


@pytest.mark.parametrize("view", VIEWS)
def test_gradients_pass_through_reads_and_writes(view):
    def function(_, base, other):
        base = base * 1
        seen = view(base)
        seen[0] = view(other)[-1] * 2
        return seen * seen, base, view(other)

    agree_with_gradients(function, (3, 4), (3, 4), dtype="complex64")


def test_both_executors_apply_the_sign(executor):  # pylint: disable=unused-argument
    def function(_, base):
        base = base * 1
        base.mH.imag[0] *= 2
        return base.conj() * base[:1]

    agree_with_gradients(function, (3, 4), dtype="complex64")


def test_a_conjugated_leaf_gets_its_gradient_and_an_optimizer_takes_a_conjugated_one():
    def program(torch):
        leaf, weight = matrix(torch).conj().requires_grad_(), matrix(torch).requires_grad_()
        (leaf * leaf).imag.sum().backward()
        weight.grad = leaf.grad.conj()
        torch.optim.SGD([weight, leaf], 0.1, 0.9).step()
        return leaf.grad, weight, leaf

    agree(program)


@pytest.mark.parametrize("use", [lambda torch, z: z.numpy(), lambda torch, z: z.imag.numpy(),
                                 lambda torch, z: torch.view_as_real(z), lambda torch, z: z.view(torch.float32),
                                 lambda torch, z: z.__dlpack__()])
def test_its_memory_is_not_shown_as_it_lies(use):
    fail_alike(lambda torch: use(torch, matrix(torch).conj()), "view")


@pytest.mark.parametrize("writer, reader", [(torchshim, pytorch), (pytorch, torchshim)])
def test_saved_views_keep_their_sign_and_their_base(writer, reader):
    base, file = matrix(writer), io.BytesIO()
    saved = [base, base.mH, matrix(writer).conj().imag]
    writer.save(saved, file)
    loaded = reader.load(io.BytesIO(file.getvalue()))
    for tensors in (saved, loaded):
        tensors[0].add_(1j)
    assert_same(*((saved, loaded) if writer is torchshim else (loaded, saved)))
