"""Checkpoints that one number of ranks writes and another reads, here and in PyTorch."""

import functools
import os
import warnings

import pytest

import torchshim
from testing.checkpoint.sides import BOTH_WAYS, dcp_of, way
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, normal
from testing.oracle import submodule
from torchshim import distributed as dist, moe, nn
from torchshim._engine.runtime import policy
from torchshim.distributed import checkpoint as dcp
from torchshim.distributed.checkpoint import CheckpointException
from torchshim.distributed.checkpoint._consolidate_hf_safetensors import consolidate_safetensors_files_on_every_rank
from torchshim.distributed.checkpoint.format_utils import BroadcastingTorchSaveReader, DynamicMetaLoadPlanner
from torchshim.distributed.checkpoint.staging import BlockingAsyncStager
from torchshim.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torchshim.distributed.optim import ZeroRedundancyOptimizer
from torchshim.distributed.tensor import DeviceMesh, DTensor, Partial, Shard, distribute_tensor

pytestmark = [pytest.mark.thorough] * (SIZE != 2)
assert_close = torchshim.testing.assert_close


@pytest.fixture(name="folder")
def shared_folder(tmp_path):
    """One folder for all ranks."""
    dist.broadcast_object_list(paths := [tmp_path])
    return paths[0]


def spread(torch, dim, scale=1, grid=(SIZE,)):
    """Tensors that are sharded unevenly along `dim`, of which one leaves a rank nothing, and some that are not."""
    tensor = submodule(torch, "distributed.tensor")
    mesh, whole = tensor.init_device_mesh("cpu", grid), torch.arange(35.0).reshape(7, 5) * scale
    shards = [tensor.Shard((dim + axis) % 2) for axis in range(len(grid))]
    return {"uneven": tensor.distribute_tensor(whole, mesh, shards),
            "tiny": tensor.distribute_tensor(whole[:1, :1] + scale, mesh, shards),
            "copied": tensor.distribute_tensor(whole, mesh, [tensor.Replicate()] * (len(grid) - 1) + shards[:1]),
            "plain": whole + scale, f"of rank {RANK}": RANK * scale}


def contents(state):
    """Either side's state as plain values."""
    return {name: getattr(getattr(item, "full_tensor", lambda item=item: item)(), "tolist", lambda item=item: item)()
            for name, item in state.items()}


@pytest.mark.ranks(2, 3, 4)
@pytest.mark.parametrize("writer, reader", BOTH_WAYS, ids=way)
def test_dtensors_go_both_ways_with_other_placements(writer, reader, folder):
    grid = (2, 2) if SIZE == 4 else (SIZE,)
    dcp_of(writer).save(spread(writer, 0, grid=grid), checkpoint_id=folder)
    dcp_of(reader).load(state := spread(reader, 1, 0), checkpoint_id=folder)
    assert contents(state) == contents(spread(torchshim, 0))


@pytest.mark.ranks(4)
def test_strided_partial_and_absent_shards(folder):
    strided = submodule(torchshim, "distributed.tensor.placement_types")._StridedShard(0, split_factor=3)
    mesh, pair, whole = DeviceMesh("cpu", range(4)), DeviceMesh("cpu", [1, 3]), torchshim.arange(48.0).reshape(24, 2)
    dcp.save({"strided": distribute_tensor(whole, mesh, [strided]), "sum": DTensor.from_local(whole, mesh, [Partial()]),
              "pair": distribute_tensor(whole, pair, [Shard(1)])}, checkpoint_id=folder)
    state = {"strided": torchshim.zeros(24, 2), "sum": DTensor.from_local(whole, mesh, [Partial()]),
             "pair": distribute_tensor(0 * whole, mesh, [strided])}
    dcp.load(state, checkpoint_id=folder)
    assert contents(state) == contents({"strided": whole, "sum": 4 * whole, "pair": whole})


def build(strategy, group, seed):
    """A model and its optimizer on the ranks of `group`, or with None on this rank alone. There are 12 experts."""
    torchshim.manual_seed(seed)
    size, make = group.size() if group else 1, functools.partial(torchshim.optim.AdamW, lr=0.01, weight_decay=0.1)
    spread_over = {"num_expert": 12 // size, "d_model": 5, "world_size": size, "moe_group": group}
    middle = (moe.FMoETransformerMLP(d_hidden=3, **spread_over) if strategy == "stacked experts" else
              moe.FMoE(expert=lambda width: nn.Linear(width, width), **spread_over) if strategy == "listed experts" else
              nn.Tanh())
    model = nn.Sequential(nn.Linear(4, 5), middle, nn.Linear(5, 1)).double()
    if group is None:
        return model, make(model.parameters())
    if "experts" in strategy:
        model = moe.DistributedGroupedDataParallel(model, dp_group=group, gate_group=group)
    elif strategy == "fully_shard":
        for part in (model[0], model):
            dist.fsdp.fully_shard(part, mesh=DeviceMesh.from_group(group, "cpu"))
    elif strategy == "wrapper":
        model = dist.fsdp.FullyShardedDataParallel(model, group, auto_wrap_policy=dist.fsdp.wrap.always_wrap_policy)
    else:
        model = nn.parallel.DistributedDataParallel(model, process_group=group)
    return model, (ZeroRedundancyOptimizer(model.parameters(), make, group) if strategy == "zero"
                   else make(model.parameters()))


def train(model, optimizer, group, steps):
    """Steps on this rank's share of a batch of 12. Returns the whole state."""
    for step in steps:
        inputs = normal(torchshim, 12, 4, rank=0, salt=step)
        with policy.using_executor("interpret"):  # compiling would take most of the time
            model(inputs.chunk(group.size())[group.rank()] if group else inputs).square().mean().backward()
            optimizer.step()
        optimizer.zero_grad()
    return whole_state(model, optimizer)


def whole_state(model, optimizer):
    """The full state, in a form that `assert_close` takes, and the order of its names."""
    weights, state = get_state_dict(model, optimizer, options=StateDictOptions(full_state_dict=True))
    assert list(weights) == state["param_groups"][0]["params"]
    return {"model": dict(weights), "optimizer": state["state"], "lr": state["param_groups"][0]["lr"]}


class Run:
    """A `Stateful` for a model and its optimizer."""

    def __init__(self, model, optimizer):
        self.pair = model, optimizer

    def state_dict(self):
        return dict(zip(("model_state_dict", "optim_state_dict"), get_state_dict(*self.pair)))

    def load_state_dict(self, state):
        set_state_dict(*self.pair, **state)


STRATEGIES = ["fully_shard", *(pytest.param(name, marks=pytest.mark.thorough)
                               for name in ("ddp", "zero", "wrapper", "stacked experts", "listed experts"))]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("sizes", [pytest.param((2, 0, 2), marks=pytest.mark.ranks(2)),
                                   pytest.param((4, 3, 1, 2), marks=pytest.mark.ranks(4))], ids=str)
def test_training_goes_on_at_other_world_sizes(strategy, sizes, folder):
    """Each size resumes from the one before, and saves over the same folder. Size 0 has no process group."""
    alone = build(strategy, None, 0)
    for turn, size in enumerate(sizes):
        group, steps = dist.new_group(range(size)) if size else None, (2 * turn, 2 * turn + 1)
        expected = train(*alone, None, steps)
        if RANK < max(size, 1):
            pair, where = build(strategy, group, turn), {"checkpoint_id": folder, "process_group": group}
            with warnings.catch_warnings(action="error"):
                if turn:
                    dcp.load({"run": Run(*pair)}, no_dist=not size, **where)
                assert_close(train(*pair, group, steps), expected)
                dcp.save({"run": Run(*pair)}, no_dist=not size, **where)
        dist.barrier()


@pytest.mark.ranks(2)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_full_state_dict_on_rank_0_is_broadcast(strategy):
    alone, pair = build(strategy, None, 0), build(strategy, dist.group.WORLD, 1)
    alone[1].param_groups[0]["lr"] = 0.03
    expected = train(*alone, None, [0])
    options = StateDictOptions(full_state_dict=True, cpu_offload=True, broadcast_from_rank0=True)
    weights, state = get_state_dict(*alone, options=options)
    assert bool(weights) == bool(state) == (RANK == 0)
    set_state_dict(*pair, model_state_dict=weights, optim_state_dict=state, options=options)
    assert_close(whole_state(*pair), expected)
    weights, state = get_state_dict(*pair, options=options)
    assert_close([dict(weights), state.get("state")],
                 [{}, None] if RANK else [expected["model"], expected["optimizer"]])


@pytest.mark.ranks(2)
@pytest.mark.parametrize("writer, reader", BOTH_WAYS, ids=way)
@pytest.mark.thorough
def test_a_sharded_run_goes_on_on_the_other_side(writer, reader, folder):
    def run(torch, seed, steps, pair=None):
        if pair is None:
            torch.manual_seed(seed)
            mesh = submodule(torch, "distributed.tensor").init_device_mesh("cpu", (SIZE,))
            model = submodule(torch, "distributed.fsdp").fully_shard(torch.nn.Linear(4, 3).double(), mesh=mesh)
            pair = model, torch.optim.Adam(model.parameters(), 0.1)
        for step in steps:
            pair[0](normal(torch, 2, 4, salt=step)).square().mean().backward()
            pair[1].step()
            pair[1].zero_grad()
        return pair, dict(zip(("model_state_dict", "optim_state_dict"),
                              dcp_of(torch, "state_dict").get_state_dict(*pair)))

    first, state = run(writer, 0, [0, 1])
    dcp_of(writer).save(state, checkpoint_id=folder)
    second, state = run(reader, 1, [])
    dcp_of(reader).load(state, checkpoint_id=folder)
    dcp_of(reader, "state_dict").set_state_dict(*second, **state)
    assert_close(*(contents(run(torch, 0, [2], pair)[1]["model_state_dict"])
                   for torch, pair in ((writer, first), (reader, second))))


@pytest.mark.ranks(2)
def test_a_sharded_model_on_meta_is_filled_from_a_single_file(folder):
    torchshim.manual_seed(0)
    whole, model = nn.Linear(4, 3).state_dict(), dist.fsdp.fully_shard(nn.Linear(4, 3, device="meta"))
    if RANK == LAST:
        torchshim.save({"model": whole, "step": 3}, folder / "run.pt")
    state = {"model": dist.checkpoint.state_dict.get_model_state_dict(model), "step": 0}
    dcp.load(state, storage_reader=BroadcastingTorchSaveReader(coordinator_rank=LAST), planner=DynamicMetaLoadPlanner(),
             checkpoint_id=folder / "run.pt")
    dist.checkpoint.state_dict.set_model_state_dict(model, state["model"])
    assert_close([model(torchshim.ones(4)), state["step"]], [whole["weight"].sum(1) + whole["bias"], 3])


@pytest.mark.ranks(2)
def test_async_saves_run_beside_the_collectives_of_training(folder):
    state = spread(torchshim, 0)
    for _ in range(2):
        future = dcp.async_save(state, checkpoint_id=folder)
        expected = contents(state)
        for _ in range(20):
            dist.all_reduce(state["uneven"].to_local()[0])
    future.result()
    dcp.load(state, checkpoint_id=folder)
    assert contents(state) == expected


@pytest.mark.ranks(2, 3)
@pytest.mark.parametrize("damage, message", [
    (os.unlink, "is missing"), (lambda path: os.truncate(path, 100), "has 100 bytes"),
    (lambda path: path.write_bytes(bytes(path.stat().st_size)), "not a PyTorch checkpoint"), (None, "Size mismatch")])
def test_a_fault_on_one_rank_is_an_error_on_all(damage, message, folder):
    dcp.save(spread(torchshim, 0), checkpoint_id=folder)
    state = spread(torchshim, 0, 0)
    if RANK == LAST and damage:
        damage(*folder.glob(f"__{LAST}_*"))
    elif RANK == LAST:
        state["plain"] = torchshim.zeros(2)
    dist.barrier()
    with pytest.raises(CheckpointException, match=message):
        dcp.load(state, checkpoint_id=folder)
    assert not state["uneven"].full_tensor().any()


@pytest.mark.ranks(2)
def test_saves_that_would_lose_something_fail_or_warn_on_every_rank(folder):
    dcp.save(spread(torchshim, 0), checkpoint_id=folder)
    for state, where, message in [
            ({"f": (lambda: 0) if RANK else 0}, folder, "rank 1: .*ickle"),
            ({"w": torchshim.ones(RANK + 1)}, folder, r"'w' is float32\[1\] on rank 0, but float32\[2\] on rank 1"),
            (dict(list(spread(torchshim, 0).items())[:RANK]), folder, "do not make up its shape"),
            ({"model": build("listed experts", dist.group.WORLD, 0)[0]}, folder, "Use get_state_dict"),
            (spread(torchshim, 0), folder / str(RANK), "No such file|same folder")]:
        with pytest.raises(CheckpointException, match=message):
            dcp.save(state, checkpoint_id=where)
    dcp.load(state := spread(torchshim, 0, 0), checkpoint_id=folder)
    assert contents(state) == contents(spread(torchshim, 0))
    with pytest.warns(UserWarning, match="different values for w, n, and only the first rank's"):
        dcp.save({"w": torchshim.tensor(RANK), "same": 1, "n": RANK}, checkpoint_id=folder)
    dcp.load(state := {"w": torchshim.tensor(5), "n": 5}, checkpoint_id=folder)
    assert contents(state) == {"w": 0, "n": 0}


def tensors_only(*args, **kwargs):
    return {name: item for name, item in spread(torchshim, *args, **kwargs).items() if not name.startswith("of rank")}


@pytest.mark.ranks(2, 3, 4)
@pytest.mark.parametrize("backend", ["mpi"], indirect=True)
@pytest.mark.parametrize("distributed, joined", [(False, False), (True, False), (True, True)])
def test_dtensors_go_through_safetensors_files(distributed, joined, folder):
    state = tensors_only(0, grid=(2, 2) if SIZE == 4 else (SIZE,))
    dcp.async_save(state, storage_writer=dcp.HuggingFaceStorageWriter(
        folder, save_distributed=distributed, enable_consolidation=joined), async_stager=BlockingAsyncStager()).result()
    assert (folder / "model-00001-of-00001.safetensors").exists() == (joined or not distributed)
    consolidate_safetensors_files_on_every_rank(folder, folder / "again", dict(zip(state, (1, 2, 3, 1))))
    for place in [folder, folder / "again", *[folder / "sharded"] * joined]:
        dcp.load(loaded := tensors_only(1, 0), storage_reader=dcp.HuggingFaceStorageReader(place))
        assert contents(loaded) == contents(state)


@pytest.mark.parametrize("backend", ["mpi"], indirect=True)
def test_an_optimizers_state_loads_before_it_has_any(folder):
    def state(dim):
        model = tensors_only(dim)
        return {"model": model, "adam": {"state": {name: {"step": torchshim.tensor(2.0), "mean": item.double() * 2}
                                                   for name, item in model.items()}, "param_groups": [{"lr": 0.5}]}}

    dcp.save(state(0), checkpoint_id=folder)
    expected = state(1)
    found = dcp.load_sharded_optimizer_state_dict(expected["model"], "adam", dcp.FileSystemReader(folder))
    assert list(found) == ["adam"] and found["adam"]["param_groups"] == [{"lr": 0.5}]
    for name, own in expected["adam"]["state"].items():
        assert contents(found["adam"]["state"][name]) == contents(own)
    mean = found["adam"]["state"]["uneven"]["mean"]
    assert (mean.placements, mean.dtype) == ((Shard(1),), torchshim.float64)
    with pytest.raises(CheckpointException, match="no entries under"):
        dcp.load_sharded_optimizer_state_dict({}, "sgd", dcp.FileSystemReader(folder))
