"""Sparse work at real sizes, interpreted and compiled, and in shapes whose dense form no memory could hold."""

import pytest

import torchshim
from testing.oracle import agree_on
from torchshim._ops.sparse import kernels

HUGE = 1_000_000


def graph_step(torch, device, nodes, edges, width):
    """Two rounds of message passing with learnt weights on the edges, and their gradients."""
    indices = torch.randint(nodes, (2, edges)).to(device)
    weights, features = (item.to(device).requires_grad_() for item in (torch.rand(edges), torch.randn(nodes, width)))
    matrix = torch.sparse_coo_tensor(indices, weights, (nodes, nodes))
    hidden = torch.sparse.mm(matrix.coalesce().to_sparse_csr(), torch.sparse.mm(matrix, features).tanh(), "mean")
    (hidden * torch.randn(nodes, width).to(device)).sum().backward()
    return hidden, weights.grad, features.grad


@pytest.mark.usefixtures("executor")
def test_products_in_several_blocks(monkeypatch):
    monkeypatch.setattr(kernels, "_BLOCK", 1000)
    assert kernels.block_count(1003, 8, 50) > 2
    agree_on("cpu", lambda torch, device: graph_step(torch, device, 50, 1003, 8))


@pytest.mark.thorough
@pytest.mark.usefixtures("executor")
def test_a_graph_of_real_size(device):
    agree_on(device, lambda torch, place: graph_step(torch, place, 8_000, 200_003, 64))


def test_nothing_is_made_dense():
    torchshim.manual_seed(0)
    indices, weights = torchshim.randint(HUGE, (2, 500)), torchshim.rand(500, requires_grad=True)
    scales, ones = torchshim.ones(HUGE, requires_grad=True), torchshim.ones(HUGE, 1)
    matrix = torchshim.sparse_coo_tensor(indices, weights, (HUGE, HUGE))
    doubled = ((matrix + matrix.t()) * scales).coalesce()
    terms = [doubled @ ones, ones.t() @ matrix.to_sparse_csc(), matrix.sum(), matrix.sum(0), matrix @ matrix.t(),
             torchshim.stack([matrix, matrix])[1], torchshim.sparse.softmax(matrix, 1)]
    sum(item.sum() for item in terms).backward()
    assert len(indices[1].unique()) == 500 and "nnz=500" in repr(matrix)
    torchshim.testing.assert_close(weights.grad, 6 + 2 * weights.detach())
    assert scales.grad.sum().item() == pytest.approx(2 * weights.sum().item())


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["SparseAdam", "Adagrad", "SGD"])
def test_a_large_table_trains_until_its_steps_are_compiled(name, device):
    def program(torch, place):
        model = torch.nn.Sequential(torch.nn.EmbeddingBag(50_000, 32, sparse=True), torch.nn.Linear(32, 64),
                                    torch.nn.ReLU(), torch.nn.Linear(64, 4)).to(place)
        optimizers = [getattr(torch.optim, name)(model[0].parameters(), 0.01, **(
            {} if name == "SGD" else {"eps": 1e-4})), torch.optim.SGD(model[1:].parameters(), 0.1)]
        for _ in range(120):
            ids = torch.randint(50_000, (128, 10)).to(place)
            model.zero_grad()
            torch.nn.functional.cross_entropy(model(ids), ids[:, 0] % 4).backward()
            for optimizer in optimizers:
                optimizer.step()
        return list(model.parameters())

    agree_on(device, program)
