"""Sparse tensors in collectives, and sparse gradients under DistributedDataParallel."""

import pytest

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, normal, tensor, with_peers
from testing.oracle import agree, assert_same, fail_alike, pytorch
from torchshim import distributed as dist


@pytest.mark.parametrize("async_op", [False, True])
def test_all_reduce_sums_entries(async_op):
    def program(torch):
        rows = torch.tensor([[4, RANK, 4][:3 * (RANK != 1)]], dtype=torch.int64)
        total = torch.sparse_coo_tensor(rows, tensor(torch, (rows.numel(), 2)), (9, 2))
        work = torch.distributed.all_reduce(total, async_op=async_op)
        assert work is None or work.wait()
        return total.is_sparse, total.to_dense(), total.coalesce().indices()

    agree(program)
    fail_alike(lambda torch: torch.distributed.all_reduce(torch.eye(2).to_sparse(), torch.distributed.ReduceOp.MAX))


@with_peers
def test_every_rank_refuses_them_in_other_calls():
    item, dense = torchshim.eye(2).to_sparse(), torchshim.eye(2)
    for call in (lambda: dist.broadcast(item, 0), lambda: dist.all_gather([item] * SIZE, dense),
                 lambda: dist.reduce(item, 0), lambda: dist.send(item, (RANK + 1) % SIZE), lambda: dist.recv(item),
                 lambda: dist.all_reduce(dense.to_sparse_csr())):
        with pytest.raises(RuntimeError, match="needs a dense tensor"):
            call()
    with pytest.raises(dist.DistBackendError, match="ranks disagree"):
        dist.all_reduce(item if RANK else dense)


def trained(torch, model, ranks, steps=3):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(steps):
        optimizer.zero_grad()
        ids = torch.cat([(tensor(torch, (2, 3), "int64", rank, step) + 3) for rank in ranks])
        model(ids).square().mean().backward()
        optimizer.step()
    return [(item.detach(), item.grad.is_sparse, item.grad.to_dense()) for item in model.parameters()]


def network(torch, kind):
    torch.manual_seed(0)
    nn, rows = torch.nn, normal(torch, 9, 4, rank=0)
    if kind == "a table alone":
        return nn.EmbeddingBag.from_pretrained(rows, freeze=False, mode="sum", sparse=True)
    model = nn.Sequential(nn.Embedding.from_pretrained(rows, freeze=False, sparse=True), nn.Tanh(),
                          nn.Linear(4, 9).double())
    if kind == "tied":
        model[2].weight = model[0].weight
    return model


@pytest.mark.parametrize("kind", ["a table alone", "beside dense ones", "tied"])
def test_ddp_trains_as_one_process_on_the_joined_batch(kind):
    model = torchshim.nn.parallel.DistributedDataParallel(network(torchshim, kind))
    assert_same(trained(torchshim, model, [RANK]), trained(pytorch, network(pytorch, kind), range(SIZE)))


@with_peers
def test_a_table_that_one_rank_uses_and_one_that_none_does():
    tables = torchshim.nn.ModuleList(torchshim.nn.Embedding(3, 2, sparse=True) for _ in range(3))
    tables.forward = lambda ids: sum(table(ids).sum() for table in tables[:1 + (RANK == LAST)])
    model = torchshim.nn.parallel.DistributedDataParallel(tables, find_unused_parameters=True)
    model(torchshim.tensor([1])).backward()
    for table, share in zip(tables, (1, 1 / SIZE)):
        assert_same(table.weight.grad.to_dense(), pytorch.tensor([[0.0, 0], [share, share], [0, 0]]))
    assert tables[2].weight.grad is None


@with_peers
def test_a_rank_that_has_run_out_of_batches_sends_no_entries():
    model = torchshim.nn.parallel.DistributedDataParallel(torchshim.nn.Embedding(3, 2, sparse=True))
    with model.join():
        for _ in range(1 + (RANK == LAST)):
            model.zero_grad()
            model(torchshim.tensor([2])).sum().backward()
    assert model.module.weight.grad.to_dense()[2].tolist() == pytest.approx([1 / SIZE if RANK == LAST else 1] * 2)
