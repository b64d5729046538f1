"""The blocked layouts."""

import copy
import io

import pytest
import torch as pytorch

import torchshim
from testing.oracle import agree, agree_on, assert_same, fail_alike

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def matrix(torch):
    return torch.randn(6, 8) * (torch.rand(6, 8) < 0.2)


def opened(item):
    if isinstance(item, (list, tuple)):
        return list(map(opened, item))
    if "sparse_bs" not in str(getattr(item, "layout", "")):
        return item, getattr(item, "layout", None)
    indices = (item.crow_indices(), item.col_indices()) if "bsr" in str(item.layout) else (
        item.ccol_indices(), item.row_indices())
    return item.layout, tuple(item.shape), indices, item.values(), item.to_dense(), item._nnz()


@pytest.mark.parametrize("expression", """
    r, c, repr(r), repr(c), r.sparse_dim(), r.dense_dim(), r.is_sparse, x.to_sparse(layout=r.layout, blocksize=(3, 1))
    torch.sparse_bsr_tensor([0, 1, 1], [2], [[[1, 2]]]), torch.sparse_bsc_tensor([0, 0, 1], [1], [[[1.], [2]]], (6, 2))
    torch.sparse_compressed_tensor(r.crow_indices().int(), r.col_indices().int(), r.values(), layout=torch.sparse_bsr)
    torch.stack([x, -x]).to_sparse_bsr((2, 4)), torch.stack([x, -x], 2).to_sparse_bsc((3, 2), 1)
    x.to_sparse().to_sparse_bsr((2, 4)), x.to_sparse_csr().to_sparse_bsr((3, 2)), x.to_sparse_csc().to_sparse_bsc(2)
    r.to_sparse(), r.to_sparse().coalesce().values(), r.to_sparse_bsc((2, 2)), c.to_sparse_bsr((2, 2))
    r.to_sparse_bsr(2) is r, r.t(), c.transpose(0, 1), r.clone(), r.double(), r.abs(), -c, r * 2, r + r, r.sum()
    r.clone().mul_(3), r.clone().zero_().to_dense()
    r @ x.T, x.T @ c, r @ x[0], torch.addmm(x[:, :6], r, x.T, beta=2), torch.nn.functional.linear(x, r)
    torch.crow_indices_copy(r), torch.col_indices_copy(r), torch.ccol_indices_copy(c), torch.row_indices_copy(c)
    torch.values_copy(r), torch.values_copy(x.to_sparse_csr())
    """.strip().splitlines())
def test_they_agree(expression):
    def program(torch):
        x = matrix(torch)
        names = {"torch": torch, "x": x, "r": x.to_sparse_bsr((2, 2)), "c": x.to_sparse_bsc(2)}
        return opened(eval(expression.strip(), names))  # pylint: disable=eval-used

    agree(program)


def test_copies_of_the_parts_of_a_coo_tensor():
    """PyTorch has no kernel for them, so its side clones the parts."""

    def program(torch):
        sparse = matrix(torch).to_sparse()
        parts = [sparse.indices().clone(), sparse.values().clone()] if torch is pytorch else [
            torch.indices_copy(sparse), torch.values_copy(sparse)]
        return [part.add_(1) for part in parts], sparse

    agree(program)


def test_values_share_memory_and_copies_do_not():
    def program(torch):
        values = torch.ones(1, 2, 2)
        blocked = torch.sparse_bsr_tensor(torch.tensor([0, 1]), torch.tensor([1]), values)
        values.mul_(2)
        blocked.values()[0, 0] = 5
        torch.values_copy(blocked).zero_()
        torch.col_indices_copy(blocked).zero_()
        return opened(blocked), values

    agree(program)


@pytest.mark.parametrize("layout", ["sparse_bsr", "sparse_bsc"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.thorough)], indirect=True)
def test_gradients_are_those_of_the_dense_matrix(device, layout):
    def program(torch, device):
        x, other = matrix(torch).to(device).requires_grad_(), torch.randn(8, 3).to(device).requires_grad_()
        stored = (x.detach().view(3, 2, 2, 4) != 0).any(3, True).any(1, True).expand(3, 2, 2, 4).reshape(6, 8)
        weight = x * stored if torch is pytorch else x.to_sparse(layout=getattr(torch, layout), blocksize=(2, 4))
        ((weight @ other).square().sum() + (weight * 2 + weight).t().to_dense().sin().sum()).backward()
        return x.grad, other.grad

    agree_on(device, program)


def test_a_blocked_parameter_is_trained():
    def program(torch):
        x, inputs = matrix(torch), torch.randn(8, 3)
        stored = x.to_sparse_bsr((2, 2))
        stored.values().fill_(1)
        weight = torch.nn.Parameter(x if torch is pytorch else x.to_sparse_bsr((2, 2)))
        optimizer = torch.optim.SGD([weight], 0.05)
        for _ in range(4):
            ((weight * stored.to_dense() if torch is pytorch else weight) @ inputs).square().sum().backward()
            optimizer.step()
        return weight.detach().to_dense()

    agree(program)


def test_a_blocked_buffer_is_loaded():
    module, saved = torchshim.nn.Module(), matrix(torchshim).to_sparse_bsr(2)
    module.register_buffer("blocks", saved * 2)
    with pytest.raises(AssertionError):
        torchshim.testing.assert_close(module.blocks, saved)
    module.load_state_dict({"blocks": saved})
    torchshim.testing.assert_close(module.blocks, saved)


def test_a_large_matrix_takes_the_memory_of_its_blocks():
    def program(torch):
        count = 50_000
        blocked = torch.sparse_bsr_tensor(torch.arange(count + 1), torch.randperm(count), torch.randn(count, 2, 2))
        dense = torch.randn(2 * count, 2)
        coarser = blocked if torch is pytorch else blocked.to_sparse().to_sparse_bsc(4)  # PyTorch takes minutes
        return blocked @ dense, coarser @ dense

    agree(program)


@pytest.mark.parametrize("writer, reader", [(pytorch, torchshim), (torchshim, pytorch)])
def test_files_go_both_ways(writer, reader):
    def contents(torch):
        torch.manual_seed(0)
        return [matrix(torch).to_sparse_bsr((2, 4)), matrix(torch).to_sparse_bsc(2)]

    file = io.BytesIO()
    writer.save(contents(writer), file)
    loaded = reader.load(io.BytesIO(file.getvalue()))
    sides = [copy.deepcopy(loaded), contents(pytorch)] if reader is torchshim else [contents(torchshim), loaded]
    assert_same(*map(opened, sides))


@pytest.mark.parametrize("call", [
    lambda torch, x: x.to_sparse_bsr((4, 4)), lambda torch, x: x.to_sparse(layout=torch.sparse_bsr),
    lambda torch, x: x.to_sparse(layout=torch.sparse_csr, blocksize=(2, 2)), lambda torch, x: x.to_sparse_bsr(2).exp(),
    lambda torch, x: x.to_sparse_bsr(2).ccol_indices(), lambda torch, x: x.to_sparse_bsr(2) * x,
    lambda torch, x: torch.sparse_bsr_tensor([0, 1], [3], torch.ones(1, 2, 2), (2, 4), check_invariants=True)])
def test_errors(call):
    fail_alike(lambda torch: call(torch, matrix(torch)))
