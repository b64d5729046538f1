"""DTensors as objects: making them, moving them, and their side of autograd."""

import copy
import functools
import io
import itertools
import pickle

import pytest
import torch as pytorch

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, normal
from testing.distributed.ranks.meshes import SHAPES, every, mesh_of, on_ranks, placed, shared, spread, tensors
from testing.oracle import agree, assert_same
from torchshim import distributed as dist
from torchshim.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, experimental
from torchshim.distributed.tensor._utils import compute_local_shape_and_global_offset
from torchshim.distributed.tensor.placement_types import _StridedShard
from torchshim.testing import assert_close
from torchshim.utils.checkpoint import checkpoint

for_each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


@on_ranks(thorough=(3, 4))
@for_each_shape
def test_pieces_are_pytorchs_chunks_of_the_source_ranks_tensor(shape):
    def program(torch):
        mesh, found = mesh_of(torch, shape), []
        for text in every("01R", mesh):
            made = tensors(torch).distribute_tensor(normal(torch, 5, 2).requires_grad_(), mesh, placed(torch, text))
            found.append((made.shape, made.is_leaf, repr(made.placements), made.to_local(), made.full_tensor()))
        return found

    agree(program)


@on_ranks(2, thorough=(3, 4))
@for_each_shape
def test_every_move_keeps_values_and_gradients(shape):
    mesh, whole = mesh_of(torchshim, shape), shared(torchshim, 5, 2).requires_grad_()
    weights = shared(torchshim, 5, 2, salt=1)
    for source, target in itertools.product(every("01RP", mesh), repeat=2):
        start = spread(whole, mesh, source)
        end = start.redistribute(mesh, placed(torchshim, target))
        if "P" not in target:
            assert_close(end.to_local(), spread(whole, mesh, target).to_local())
        full = end.full_tensor()
        (full * weights).sum().backward()
        assert_close((full, start.grad.full_tensor()), (whole, weights), msg=f"{source} to {target}")
        assert start.grad.placements == placed(torchshim, source.replace("P", "R"))


@on_ranks(2, thorough=(3,))
@pytest.mark.parametrize("optimizer", ["SGD", "AdamW", "Adafactor"])
def test_parameters_train_with_clipping_as_plain_ones_do(optimizer):
    mesh = mesh_of(torchshim)

    def train(convert):
        weights = [torchshim.nn.Parameter(convert(shared(torchshim, 4, 3, salt=i), text))
                   for i, text in enumerate("0P1")]
        stepper, norms = getattr(torchshim.optim, optimizer)(weights, lr=0.1, weight_decay=0.1), []
        for _ in range(3):
            stepper.zero_grad()
            ((weights[0] * weights[1]).tanh() + weights[2].square()).sum().backward()
            norms.append(torchshim.nn.utils.clip_grad_norm_(weights, 0.5).item())
            stepper.step()
        return norms, [item.tolist() for item in weights]

    assert_close(train(lambda whole, text: spread(whole, mesh, text)), train(lambda whole, _: whole))


@on_ranks(2)
def test_copies_are_independent_and_keep_their_placements():
    whole = shared(torchshim, 5, 2)
    parameter = torchshim.nn.Parameter(spread(whole, mesh_of(torchshim), "0"))
    copies = [copy.deepcopy(parameter), pickle.loads(pickle.dumps(parameter)), parameter.clone(),
              torchshim.zeros_like(parameter).copy_(parameter)]
    parameter.data.zero_()
    assert isinstance(copies[0], torchshim.nn.Parameter) and not parameter.full_tensor().any()
    for item in copies:
        assert item.placements == parameter.placements and item.requires_grad
        assert_close(item.full_tensor(), whole)


@on_ranks(2)
def test_a_saved_piece_loads_on_its_own_rank_only():
    whole, file = shared(torchshim, 5, 2), io.BytesIO()
    torchshim.save({"weight": spread(whole, mesh_of(torchshim), "0")}, file)
    files = [None] * SIZE
    dist.all_gather_object(files, file.getvalue())
    assert_close(torchshim.load(io.BytesIO(files[RANK]))["weight"].full_tensor(), whole)
    with pytest.raises(RuntimeError, match="Load each rank's own file"):
        torchshim.load(io.BytesIO(files[RANK - 1]))


@on_ranks(thorough=(2, 3))
def test_local_pieces_and_their_gradients_are_pytorchs():
    def program(torch):
        module, mesh, found = tensors(torch), mesh_of(torch), []
        for placement in (*placed(torch, "01RP"), module.Partial("avg")):
            piece = normal(torch, 2, 3).requires_grad_()
            made = module.DTensor.from_local(piece, mesh, [placement], run_check=placement.is_replicate())
            full = made.full_tensor()
            (full * shared(torch, *full.shape)).sum().backward()
            found.append((isinstance(placement, module.Placement), placement.is_shard(1), placement.is_partial(),
                          str(placement), made.shape, made.stride(), full, piece.grad))
        leaf = module.distribute_tensor(shared(torch, 4, 3), mesh, placed(torch, "0")).requires_grad_()
        (leaf.full_tensor(grad_placements=placed(torch, "P")) * normal(torch, 4, 3)).sum().backward()
        moved = leaf.redistribute(mesh, placed(torch, "R"), forward_dtype=torch.float32)
        with mesh:
            made = [module.zeros(5, 2, placements=placed(torch, "0")), module.ones((5, 2), requires_grad=True),
                    module.full((2, 5), 7, dtype=torch.int32, placements=placed(torch, "1"))]
            shape = module.empty(5, 2, placements=placed(torch, "0")).to_local().shape
        extremes = [module.DTensor.from_local(normal(torch, 3), mesh, [module.Partial(name)]).full_tensor()
                    for name in ("max", "min", "product")]
        return found, leaf.grad.full_tensor(), moved.to_local(), [item.to_local() for item in made], shape, extremes

    agree(program)


@on_ranks(4)
@pytest.mark.parametrize("rows", [8, 5])
def test_a_strided_shard_is_a_shard_of_a_shard(rows):
    mesh, whole = mesh_of(torchshim, (2, 2)), shared(torchshim, rows, 2).requires_grad_()
    placements, (outer, inner) = [_StridedShard(0, split_factor=2), Shard(0)], mesh.get_coordinate()
    made = distribute_tensor(whole, mesh, placements, src_data_rank=None)
    expected = whole.chunk(2)[inner].chunk(2)[outer]
    assert_close(made.to_local(), expected)
    assert compute_local_shape_and_global_offset(whole.shape, mesh, placements) == (
        expected.shape, (expected.storage_offset() // 2, 0))
    back = made.redistribute(placements=[Replicate(), Shard(0)])
    assert_close(back.to_local(), whole.chunk(2)[inner])
    back.square().sum().backward()
    assert_close(made.grad.to_local(), 2 * expected)


@on_ranks(2, thorough=(3, 4))
@pytest.mark.parametrize("seeded", [False, True])
@pytest.mark.parametrize("name, shape, arguments", [
    ("trunc_normal_", (5, 4), (0, 1, -1, 1)), ("orthogonal_", (5, 2, 2), ()), ("sparse_", (5, 4), (0.5,)),
    ("eye_", (5, 4), ()), ("dirac_", (4, 3, 3), ())])
def test_initializers_that_look_at_the_whole_tensor(name, shape, arguments, seeded):
    def initialized(torch, tensor, seed):
        torch.manual_seed(seed)
        draws = name not in ("eye_", "dirac_")
        own = {"generator": torch.Generator().manual_seed(seed + 9)} if seeded and draws else {}
        weight = torch.nn.Parameter(tensor)
        assert getattr(torch.nn.init, name)(weight, *arguments, **own) is weight and weight.is_leaf
        return weight.detach()

    expected, mesh = initialized(pytorch, pytorch.empty(shape), 0), mesh_of(torchshim, SHAPES[-1])
    for text in every("01R", mesh):
        empty = tensors().empty(shape, device_mesh=mesh, placements=placed(torchshim, text))
        made = initialized(torchshim, empty, RANK)
        assert list(made.placements) == list(placed(torchshim, text))
        assert_same(made.full_tensor(), expected)


@on_ranks(2, thorough=(3, 4))
def test_random_tensors_are_those_of_one_process_with_the_first_ranks_seed():
    def draws(rand, randn):
        normal_draws = randn(5, 4)
        return [rand(5, 4), normal_draws, torchshim.nn.init.kaiming_uniform_(torchshim.empty_like(normal_draws)),
                torchshim.randn_like(normal_draws), torchshim.nn.functional.dropout(normal_draws),
                torchshim.bernoulli(normal_draws.sigmoid())]

    torchshim.manual_seed(0)
    expected, mesh = draws(torchshim.rand, torchshim.randn), mesh_of(torchshim, SHAPES[-1])
    for text in every("1R", mesh):
        torchshim.manual_seed(RANK)
        own = torchshim.get_rng_state()
        found = draws(*(functools.partial(make, device_mesh=mesh, placements=placed(torchshim, text))
                        for make in (tensors().rand, tensors().randn)))
        assert_close([item.full_tensor() for item in found], expected)
        assert torchshim.equal(own, torchshim.get_rng_state()) == (RANK > 0)


class Cube(torchshim.autograd.Function):  # pylint: disable=abstract-method
    @staticmethod
    def forward(ctx, input):  # pylint: disable=arguments-differ
        ctx.save_for_backward(input)
        return input ** 3, input

    @staticmethod
    def backward(ctx, grad, passed):  # pylint: disable=arguments-differ
        return 3 * ctx.saved_tensors[0] ** 2 * grad + passed


@on_ranks(2, thorough=(3,))
def test_functions_hooks_recomputation_and_second_derivatives_see_global_gradients():
    def run(convert):
        x, w = (convert(shared(torchshim, *shape).requires_grad_(), text)
                for shape, text in (((5, 3), "0"), ((3, 3), "R")))
        seen = []
        hidden = sum(Cube.apply(x @ w))
        hidden.retain_grad()
        hidden.register_hook(lambda grad: seen.append(grad.sum().item()) or grad.flip(0))
        w.register_post_accumulate_grad_hook(lambda leaf: seen.append(leaf.grad.tolist()))
        for reentrant in (True, False):
            hidden = checkpoint(lambda item: (item @ w).sin(), hidden, use_reentrant=reentrant)
        hidden.backward(torchshim.ones_like(hidden))
        (slope,) = torchshim.autograd.grad((x @ w).softmax(0).square().mean(), w, create_graph=True)
        slope.square().sum().backward(inputs=[x])
        return seen, slope.tolist(), x.grad.tolist(), w.grad.tolist()

    mesh = mesh_of(torchshim)
    assert_close(run(lambda whole, text: spread(whole, mesh, text)), run(lambda whole, _: whole))


@on_ranks(2)
def test_every_rank_skips_a_step_that_overflows_on_one():
    weight = torchshim.nn.Parameter(spread(torchshim.ones(SIZE), mesh_of(torchshim), "0"))
    optimizer, scaler = torchshim.optim.SGD([weight], lr=1), torchshim.amp.GradScaler("cpu", 4.0)
    for factor, expected in ((float("inf"), 1.0), (1.0, 0.0)):
        optimizer.zero_grad()
        scaler.scale(weight.to_local().sum() * (factor if RANK == LAST else 1)).backward()
        scaler.step(optimizer)
        scaler.update()
        assert (weight.tolist(), scaler.get_scale()) == ([expected] * SIZE, 2.0)


@on_ranks(2)
def test_a_dtensor_is_never_taken_for_its_piece():
    mesh, whole = mesh_of(torchshim), shared(torchshim, 4, 3)
    made = spread(whole, mesh, "0")
    for call in (lambda: made + whole[:2], lambda: whole.copy_(made), lambda: torchshim.cat([whole, made]),
                 lambda: torchshim.add(made, 1, out=whole)):
        with pytest.raises(RuntimeError, match="mixed torch.Tensor and DTensor|`out` must be one too"):
            call()
    for call in (made.data_ptr, made.untyped_storage, lambda: dist.all_reduce(made),
                 lambda: torchshim.Tensor(made) + 1):
        with pytest.raises(RuntimeError, match=r"to_local\(\)"):
            call()
    assert made.tolist() == made.numpy().tolist() == whole.tolist() and len(made) == 4
    assert f"{made.sum():.6f}" == f"{whole.sum():.6f}" and "placements=(Shard(dim=0),)" in repr(made)
    with experimental.implicit_replication():
        assert_close((made + whole).full_tensor(), 2 * whole)


@on_ranks(2, thorough=(3,))
def test_mismatches_raise_on_every_rank_and_leave_the_job_usable():
    mesh, whole, odd = mesh_of(torchshim), shared(torchshim, 4, 3), RANK == LAST
    made = spread(whole, mesh, "0")
    for call in (lambda: distribute_tensor(whole, mesh, [Shard(int(odd))]),
                 lambda: distribute_tensor(whole[:3 + odd], mesh, [Replicate()]),
                 lambda: DTensor.from_local(whole[:3 + odd], mesh, [Shard(0)], run_check=True),
                 lambda: DTensor.from_local(whole[:3 + odd], mesh, [Shard(0)]).full_tensor(),
                 lambda: DTensor.from_local(whole, mesh, [Partial("max" if odd else "sum")]).full_tensor(),
                 lambda: made.redistribute(mesh, [Shard(1) if odd else Replicate()])):
        with pytest.raises(dist.DistBackendError, match="ranks disagree"):
            call()
    for call, kind, message in (
            (lambda: distribute_tensor(whole, mesh, [Shard(0), Shard(1)]), ValueError, "one placement for each"),
            (lambda: distribute_tensor(whole, mesh, [Shard(2)]), AssertionError, "does not have"),
            (lambda: DTensor.from_local(whole, mesh, [Shard(0)], shape=(4, 3)), RuntimeError, "holds a piece of shape"),
            (lambda: made + spread(whole[:3], mesh, "0"), RuntimeError, "do not broadcast"),
            (lambda: made.t() @ spread(whole[:3], mesh, "0"), RuntimeError, "cannot multiply"),
            (lambda: made + spread(whole, mesh_of(torchshim, (1, SIZE)), "R0"), RuntimeError, "on one mesh")):
        with pytest.raises(kind, match=message):
            call()
    assert_close(made.full_tensor(), whole)


@on_ranks(2)
def test_a_gradient_passes_through_complex32():
    whole = shared(torchshim, 5, 3).requires_grad_()
    split = spread(whole, mesh_of(torchshim, SHAPES[0]), "0")
    for result in (whole.chalf(), split.chalf().full_tensor()):
        (result * torchshim.arange(3.0)).real.sum().backward()
    assert split.grad.full_tensor().tolist() == whole.grad.tolist() == [[0, 1, 2]] * 5
