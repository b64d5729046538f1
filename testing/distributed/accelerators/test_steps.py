"""Training with the collectives inside the compiled step, against PyTorch's DDP on the CPU."""

import contextlib
import itertools
import os
import re

import pytest

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, normal, with_peers
from testing.oracle import agree_on, pytorch, submodule
from torchshim import distributed as dist, moe
from torchshim._engine.runtime import collectives, policy, recorder, verification
from torchshim.distributed._control.job import Job
from torchshim.distributed.fsdp import fully_shard
from torchshim.distributed.tensor import parallel

STEPS, WIDTH = 24, 12 * SIZE
SCATTER = "all-to-all" if SIZE > 2 and os.environ.get("TORCHSHIM_VIRTUAL_GPUS") != "0" else "reduce-scatter"


def network(torch, width=WIDTH, norm="LayerNorm"):
    nn = torch.nn
    return nn.Sequential(*(nn.Sequential(nn.Linear(width, width), getattr(nn, norm)(width), nn.Tanh())
                           for _ in range(3)))


def replicated(torch, model):
    return torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.001)


def sharded(torch, model):
    if torch is not torchshim:
        return replicated(torch, model)
    for block in model:
        fully_shard(block)
    return fully_shard(model)


def training(model, batch):
    """Steps on `batch(step)`. Each gives its loss, unread."""
    optimizer = (torchshim if isinstance(model, torchshim.nn.Module) else pytorch).optim.SGD(
        model.parameters(), 0.1, momentum=0.9)
    for step in itertools.count():
        optimizer.zero_grad()
        loss = (model(batch(step)) - 0.5).square().mean()
        loss.backward()
        optimizer.step()
        yield loss.detach()


def batches(torch, device, rows=lambda step: 8, width=WIDTH):
    return lambda step: normal(torch, rows(step), width, salt=step).float().to(device)


def weights(model):
    return [getattr(item, "full_tensor", item.detach)().detach() for item in model.parameters()]


def fused_programs():
    """For each, the products and the collectives that XLA's final text has."""
    texts = [fusion.wiring.programs[0].job.compiled.as_text() for fusion in collectives._fusions.values()
             if fusion.wiring]
    return [{"dot" if name in ("gemm", "matmul", "ynn") else name for name in re.findall(
        r"\b(dot|gemm|matmul|ynn|all-reduce|all-gather|all-to-all|reduce-scatter)[-(_]", text)} for text in texts]


@pytest.fixture(autouse=True)
def no_earlier_programs():
    collectives._fusions.clear()


@with_peers
@pytest.mark.parametrize("wrap, norm, fused, expected", [
    (replicated, "BatchNorm1d", 1, [{"dot", "all-reduce"}]),
    (sharded, "LayerNorm", 5, [{"dot", "all-gather"}, {"dot", "all-gather", SCATTER}])], ids=["ddp", "fsdp"])
def test_a_steady_step_has_its_collectives_in_its_programs(wrap, norm, fused, expected, monkeypatch):
    def program(torch, device):
        model = wrap(torch, network(torch, norm=norm).to(device))
        inputs = list(map(batches(torch, device), range(STEPS + 2)))
        steps = training(model, inputs.__getitem__)
        losses = list(itertools.islice(steps, STEPS))
        torchshim.report(reset=True)
        with monkeypatch.context() as patch:
            posts, post = [], Job._post
            patch.setattr(Job, "_post", lambda self, *message: posts.append(message[1]) or post(self, *message))
            losses += itertools.islice(steps, 2)
        if torch is torchshim:
            report = torch.report()
            assert (report.bytes_to_host, report.compiles, report.rejected) == (0, 0, 0), report
            assert report.bytes_to_device < 400 and report.fused_collectives >= 2 * fused, report
            assert set(posts) <= {"arrived", "waits"}  # which only a rank that is kept waiting sends
        return losses, weights(model)

    agree_on("cuda", program)
    assert all(any(item <= found for found in fused_programs()) for item in expected), fused_programs()


@pytest.mark.thorough
@pytest.mark.parametrize("wrap", [replicated, sharded])
def test_a_large_model_whose_shards_are_uneven(wrap):
    def program(torch, device):
        model = wrap(torch, network(torch, 1031).to(device))
        steps = training(model, batches(torch, device, lambda step: 256, 1031))
        return list(itertools.islice(steps, STEPS)), weights(model)

    agree_on("cuda", program)
    assert SIZE == 1 or torchshim.report().fused_collectives


def logs_now_and_then(model):
    kept, calls = [], itertools.count()

    def log(_, __, output):
        if (call := next(calls)) in (3, 19, 20) and RANK == 0:
            kept.append(output.sum().item() if call % 2 else output)

    model[1].register_forward_hook(log)


DIFFERENCES = {
    "batch shapes": {"rows": lambda step: 8 + RANK},
    "changing shapes": {"rows": lambda step: 4 + (step * (RANK + 2)) % 7},
    "a last batch": {"rows": lambda step: 3 if RANK == LAST and step == STEPS - 2 else 8},
    "logging": {"prepare": logs_now_and_then},
    "executors": {"executor": ("compile", "interpret", "auto")[RANK % 3]},
}


@with_peers
@pytest.mark.parametrize("wrap, name", [
    pytest.param(wrap, name, marks=[pytest.mark.thorough] * ((wrap, name) != (replicated, "logging")))
    for wrap in (replicated, sharded) for name in DIFFERENCES])
def test_ranks_may_differ(wrap, name):
    case = {"rows": lambda step: 8, "prepare": lambda model: None, "executor": "auto", **DIFFERENCES[name]}

    def program(torch, device):
        case["prepare"](model := network(torch).to(device))
        steps = training(model := wrap(torch, model), batches(torch, device, case["rows"]))
        return list(itertools.islice(steps, STEPS + 2)), weights(model)

    with policy.using_executor(case["executor"]):
        agree_on("cuda", program)


def trains_as_pytorch(width):
    def program(torch, device):
        model = replicated(torch, network(torch, width).to(device))
        return list(itertools.islice(training(model, batches(torch, device, width=width)), STEPS)), weights(model)

    torchshim.report(reset=True)
    agree_on("cuda", program)
    return torchshim.report()


@with_peers
@pytest.mark.thorough
def test_no_rank_keeps_the_sum_of_a_program_that_one_rejects(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHSHIM_CACHE_DIR", str(tmp_path))
    launch, check, spoilt = collectives._FusedRun._launch, verification.disagreement, []

    def wrongly(self, *arguments):
        results = launch(self, *arguments)
        spoilt.append(self)
        self.exchanged = [item * 0 for item in self.exchanged]
        return results

    monkeypatch.setattr(collectives._FusedRun, "_launch", wrongly)
    monkeypatch.setattr(verification, "disagreement", lambda *arguments: (
        "it differs" if RANK == LAST and len(spoilt) == 1 and spoilt.append(None) is None else check(*arguments)))
    with pytest.warns(match="is not used") if RANK == LAST else contextlib.nullcontext():
        report = trains_as_pytorch(7)
    assert spoilt and report.rejected == (RANK == LAST)


@with_peers
@pytest.mark.thorough
def test_a_graph_that_is_read_between_the_offer_and_the_launch(monkeypatch):
    offer = collectives.Collective.offer

    def and_read(self):
        if (number := offer(self)) and RANK == 0:
            recorder.flush("a signal's handler")
        return number

    monkeypatch.setattr(collectives.Collective, "offer", and_read)
    assert trains_as_pytorch(9).fused_collectives


@with_peers
def test_a_call_whose_check_fails_on_one_rank_does_not_count(executor):
    del executor
    table = torchshim.arange(4.0, device="cuda")

    def summed(shift):
        dist.all_reduce(total := table[(table + shift).long()])
        return total.tolist()

    for turn in range(4):
        if RANK == LAST and turn:
            with pytest.raises(IndexError):
                summed(9.0)
        assert summed(0.0) == [0, SIZE, 2 * SIZE, 3 * SIZE]


def stays_on_the_device(steps):
    """The losses. After the first steps, no more than a few counts come to the host."""
    losses = list(itertools.islice(steps, STEPS - 1))
    torchshim.report(reset=True)
    losses.append(next(steps))
    assert torchshim.report().bytes_to_host <= 64 * SIZE ** 2, torchshim.report()
    return losses


def joined_batches(torch, device):
    return lambda step: torch.cat([normal(torch, 8, WIDTH, rank=rank, salt=step) for rank in range(SIZE)]).float().to(
        device)


@pytest.mark.thorough
def test_sync_batch_norm():
    def program(torch, device):
        model = network(torch, norm="BatchNorm1d").to(device)
        if torch is torchshim:
            model = replicated(torch, torch.nn.SyncBatchNorm.convert_sync_batchnorm(model))
        stays_on_the_device(training(model, (batches if torch is torchshim else joined_batches)(torch, device)))
        return weights(model), list(model.buffers())

    agree_on("cuda", program)


@pytest.mark.thorough
def test_tensor_parallelism():
    def program(torch, device):
        nn = torch.nn
        model = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH), nn.Tanh(),
                              nn.Linear(WIDTH, 7)).to(device)
        if torch is torchshim:
            parallel.parallelize_module(model, dist.init_device_mesh("cuda", (SIZE,)), {
                "0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel(),
                "4": parallel.ColwiseParallel(output_layouts=dist.tensor.Replicate())})
        return stays_on_the_device(training(model, joined_batches(torch, device))), weights(model)

    agree_on("cuda", program)


@pytest.mark.thorough
def test_experts():
    def train(device):
        torchshim.manual_seed(0)
        model = moe.DistributedGroupedDataParallel(moe.FMoETransformerMLP(2, WIDTH, 5, world_size=SIZE).to(device))
        losses = stays_on_the_device(training(model, batches(torchshim, device, lambda step: 40)))
        return [item.cpu() for item in (*losses, *weights(model))]

    torchshim.testing.assert_close(train("cuda"), train("cpu"))


@pytest.mark.thorough
def test_a_compressing_hook_and_accumulation():
    def program(torch, device):
        model = replicated(torch, network(torch).to(device))
        model.register_comm_hook(None, submodule(
            torch, "distributed.algorithms.ddp_comm_hooks.default_hooks").allreduce_hook)
        batch, losses = batches(torch, device), []
        for step, loss in zip(range(STEPS), training(model, batch)):
            with model.no_sync():
                model(batch(step + 100)).mean().backward()
            losses.append(loss)
        return losses, weights(model)

    agree_on("cuda", program)
