"""Meshes: their coordinates, groups and slices."""

import time

import pytest

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE
from testing.distributed.ranks.meshes import on_ranks
from testing.oracle import agree, submodule
from torchshim import distributed as dist
from torchshim.distributed.device_mesh import DeviceMesh, init_device_mesh
from torchshim.distributed.tensor import Replicate, Shard, _random, distribute_tensor, randn


@on_ranks(thorough=(4,))
def test_slices_and_groups_are_pytorchs():
    def program(torch):
        module, collectives = submodule(torch, "distributed.device_mesh"), torch.distributed
        mesh = module.init_device_mesh("cpu", (2, 1, 2), mesh_dim_names=("pp", "dp", "tp"))
        mesh["pp", "dp"]._flatten("outer")
        crossed = module.DeviceMesh("cpu", [[0, 2], [1, 3]], mesh_dim_names=("a", "b"))
        parts = [mesh, mesh["tp"], mesh["pp", "tp"], mesh["pp", "tp"]["pp"], mesh["outer"], mesh["outer", "tp"],
                 crossed, crossed["b"], module.DeviceMesh.from_group(mesh.get_group("pp"), "cpu")]
        return mesh["tp"] == mesh["dp", "tp"]["tp"], mesh["tp"] == mesh["pp"], [
            (part.mesh, part.mesh_dim_names, part.ndim, part.shape, part.size(), part.size(0), part.device_type,
             part.get_rank(), tuple(part.get_coordinate()), part.get_local_rank(0),
             [collectives.get_process_group_ranks(group) for group in part.get_all_groups()]) for part in parts]

    agree(program)


@on_ranks(2, thorough=(3,))
def test_a_mesh_that_does_not_fit_raises_on_every_rank():
    for call, kind, message in (
            (lambda: init_device_mesh("cpu", (SIZE, 2)), RuntimeError, f"does not fit a job of {SIZE} ranks"),
            (lambda: DeviceMesh("cpu", [0, 0]), RuntimeError, "distinct"),
            (lambda: init_device_mesh("cpu", (1, SIZE) if RANK else (SIZE, 1)), dist.DistBackendError, "disagree"),
            (lambda: init_device_mesh("cpu", (SIZE,), mesh_dim_names=("a", "b")), RuntimeError, "names"),
            (lambda: init_device_mesh("cpu:0", (SIZE,)), RuntimeError, "without an index"),
            (lambda: init_device_mesh("cpu", (SIZE,), mesh_dim_names=("a",))["b"], KeyError, "no dimension 'b'"),
            (lambda: init_device_mesh("cpu", (1, SIZE)).get_group(), RuntimeError, "mesh_dim")):
        with pytest.raises(kind, match=message):
            call()
    mesh = init_device_mesh("cpu", (SIZE,), mesh_dim_names=("a",), backend_override={"a": "xla"})
    assert dist.get_backend(mesh.get_group("a")) == "xla"


@on_ranks(thorough=(3,))
def test_a_rank_outside_follows_the_shapes_and_holds_nothing():
    mesh, whole = DeviceMesh("cpu", [LAST, 0]), torchshim.arange(6.0).reshape(3, 2)
    result = distribute_tensor(whole, mesh, [Shard(0)]).square().sum(1)
    assert (result.shape, result.to_local().tolist()) == ((3,), [[41], [], [1, 13]][RANK])
    assert mesh.get_coordinate() == [(1,), None, (0,)][RANK]
    if RANK == 1:
        with pytest.raises(RuntimeError, match="not in the mesh"):
            result.tolist()


@on_ranks(4)
def test_placements_that_send_the_ranks_into_different_groups_raise_on_every_rank():
    groups = [dist.new_group(ranks) for ranks in ([RANK % 2, RANK % 2 + 2], [RANK // 2 * 2, RANK // 2 * 2 + 1])]
    mesh = DeviceMesh.from_group(groups, "cpu", [[0, 1], [2, 3]])
    made = distribute_tensor(torchshim.ones(2, 2), mesh, [Shard(0), Shard(1)])
    with pytest.raises(dist.DistBackendError, match="wait for each other in different groups.*rank 3 is in"):
        made.redistribute(mesh, [Replicate(), Shard(1)] if RANK in (0, 3) else [Shard(0), Replicate()])
    dist.barrier()


@on_ranks(thorough=(3,))
def test_ranks_that_wait_in_a_row_for_a_slow_one_go_on():
    first, second = dist.new_group([0, 1]), dist.new_group([1, 2])
    if RANK == 2:
        time.sleep(3)
    total = torchshim.ones(())
    for group in [[first], [second, first], [second]][RANK]:
        dist.all_reduce(total, group=group)
    assert total.item() == [3, 3, 2][RANK]


@on_ranks(2, thorough=(4,))
def test_an_unflattened_mesh_is_pytorchs():
    def program(torch):
        world = submodule(torch, "distributed.device_mesh").init_device_mesh("cpu", (SIZE,), mesh_dim_names=("world",))
        mesh = world._unflatten(0, (1, SIZE), ("pp", "rest"))._unflatten("rest", (SIZE // 2, 2), ("dp", "tp"))
        parts = [mesh, mesh["tp"], mesh["dp"], mesh["pp", "tp"], mesh["pp", "dp"]._flatten("outer")]
        return [(part.mesh, part.mesh_dim_names, tuple(part.get_coordinate()),
                 list(map(torch.distributed.get_process_group_ranks, part.get_all_groups()))) for part in parts]

    agree(program)
    world = init_device_mesh("cpu", (SIZE,), mesh_dim_names=("world",))
    spare = world._unflatten(0, (1, SIZE), ("a", "b"), backend_override={"a": "fake", "b": "fake"})
    dist.all_reduce(count := torchshim.ones(1), group=spare.get_group("b"))
    assert count == SIZE
    with pytest.raises(RuntimeError, match="cannot be divided"):
        world._unflatten(0, (SIZE, 2), ("a", "b"))


@on_ranks(2)
def test_seeding_a_mesh_repeats_its_draws():
    mesh, draws = init_device_mesh("cpu", (SIZE,)), []
    for seed in (5, 6, 5):
        _random.manual_seed(seed, mesh)
        draws.append(randn(4, device_mesh=mesh, placements=[Shard(0)]).full_tensor().tolist())
    assert draws[0] == draws[2] != draws[1]
