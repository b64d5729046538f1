"""OneFlow's spelling of global tensors."""

import itertools

import pytest

import torchshim as flow
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, normal
from testing.distributed.ranks.meshes import gathered, on_ranks, shared
from torchshim.testing import assert_close
from torchshim.utils.data import DataLoader, DistributedSampler, TensorDataset

S0, S1, B, P = flow.sbp.split(0), flow.sbp.split(1), flow.sbp.broadcast, flow.sbp.partial_sum


def on(*ranks):
    return flow.placement("cpu", ranks=list(ranks))


def whole(tensor):
    return flow.from_numpy(tensor.numpy())


@on_ranks(2, thorough=(3, 4))
def test_modules_on_two_placements_train_as_one_process_does():
    def train(first, second):
        flow.manual_seed(0)
        stages = [flow.nn.Linear(5, 8), flow.nn.Linear(8, 3)]
        parameters = [item for stage in stages for item in stage.parameters()]
        optimizer, losses = flow.optim.Adam(parameters, lr=0.1), []
        for stage, place in zip(stages, (first, second)):
            if place:
                stage.to_global(place, B)
        for _ in range(3):
            optimizer.zero_grad()
            hidden = stages[0](flow.randn(4, 5, **({"placement": first, "sbp": S0} if first else {}))).tanh()
            loss = stages[1](hidden.to_global(second, S1) if second else hidden).square().mean()
            loss.backward()
            losses += [loss.item(), flow.nn.utils.clip_grad_norm_(parameters, 0.1).item()]
            optimizer.step()
        return losses, [whole(item.detach()) for item in parameters]

    ranks = list(range(SIZE))
    assert_close(train(on(*ranks[:(SIZE + 1) // 2]), on(*ranks[SIZE // 2:])), train(None, None), rtol=1e-4, atol=1e-5)


@on_ranks(3)
def test_splits_are_balanced_and_ranks_outside_hold_nothing():
    everybody, values = flow.placement.all("cpu"), flow.arange(4)
    made = flow.arange(4, placement=everybody, sbp=S0)
    assert made.to_local().tolist() == [[0, 1], [2], [3]][RANK]
    assert (made.is_global, made.is_local, made.placement, made.sbp) == (True, False, on(0, 1, 2), (S0,))
    assert (values.is_global, values.is_local, values.to_local() is values) == (False, True, True)
    moved = made.to_global(placement=on(2, 0)) * 2
    assert moved.to_local().tolist() == [[4, 6], [], [0, 2]][RANK]
    assert (moved.shape, moved.sbp, moved.numpy().tolist()) == ((4,), (S0,), [0, 2, 4, 6])
    assert (flow.env.get_rank(), flow.env.get_local_rank(), flow.env.get_world_size()) == (RANK, RANK, 3)
    assert (B() is B, P() is P, everybody.type, everybody.ranks.tolist()) == (True, True, "cpu", [0, 1, 2])


@on_ranks(2, thorough=(3,))
def test_local_tensors_become_pieces_and_get_their_gradients():
    everybody, pieces = flow.placement.all("cpu"), [normal(flow, 2, 3, rank=rank) for rank in range(SIZE)]
    for sbp, expected in ((S0, flow.cat(pieces)), (S1, flow.cat(pieces, 1)), (B, pieces[0]), (P, sum(pieces))):
        piece = pieces[RANK].clone().requires_grad_()
        made = piece.to_global(placement=everybody, sbp=sbp)
        assert_close(whole(made), expected)
        (made.square().sum() / 2).backward()
        assert_close(piece.grad, pieces[RANK] if sbp in (S0, S1) else expected)
    assert_close(whole((pieces[LAST] if RANK == LAST else flow.tensor([])).to_global(on(LAST), B)), pieces[LAST])


@on_ranks(2)
def test_the_sbp_of_a_product_is_inferred():
    everybody = flow.placement.all("cpu")
    gathered()
    for left, right, result in ((S0, B, S0), (B, S1, S1), (S1, S0, P), (P, B, P), (B, B, B)):
        x, w = flow.randn(4, 5, placement=everybody, sbp=left), flow.randn(5, 3, placement=everybody, sbp=right)
        assert (x @ w).sbp == (result,)
        assert_close(whole(x @ w), whole(x) @ whole(w))
    assert not gathered()


@on_ranks(thorough=(3, 4))
def test_data_and_gradients_move_between_any_placements():
    values, weights = shared(flow, 5, 2), shared(flow, 5, 2, salt=1)
    lies = [(place, sbp) for place in (on(0, 1), on(LAST), on(2, 0, 1)) for sbp in (S0, S1, B, P)]
    if SIZE == 4:
        lies = [*lies[::3], *((on([0, 1], [2, 3]), sbp) for sbp in ((S0, S0), (S0, S1), (B, S1), (P, S0)))]
    for source, target in itertools.product(lies, repeat=2):
        start = flow.tensor(values, placement=source[0], sbp=source[1], requires_grad=True)
        end = start.to_global(*target, grad_sbp=target[1])
        (end * flow.tensor(weights, placement=target[0], sbp=target[1])).sum().backward()
        assert_close((whole(end), whole(start.grad)), (values, weights))


@on_ranks(2, thorough=(3,))
def test_factories_give_what_one_process_makes_wherever_they_lie():
    def make(**where):
        return [flow.randn(4, 5, **where), flow.rand(3, **where), flow.randint(9, (5,), **where), flow.ones(3, **where),
                flow.full((3,), 2, **where), flow.eye(3, **where), flow.tensor([1, 2, 3], **where)]

    flow.manual_seed(0)
    expected = make()
    for place, sbp in ((flow.placement.all("cpu"), S0), (flow.placement.all("cpu"), P), (on(LAST), B)):
        flow.manual_seed(RANK)
        assert_close(list(map(whole, make(placement=place, sbp=sbp))), expected)


@on_ranks(2, thorough=(4,))
def test_a_loader_feeds_each_data_parallel_rank_its_shard():
    grid = flow.arange(SIZE).reshape(2, -1).tolist()
    data = TensorDataset(flow.arange(8))
    sampler = DistributedSampler(data, num_replicas=2, rank=RANK // (SIZE // 2), shuffle=False)
    batches = [batch.to_global(on(*grid), (S0, B)) for (batch,) in DataLoader(data, 2, sampler=sampler)]
    assert [batch.tolist() for batch in batches] == [[0, 2, 1, 3], [4, 6, 5, 7]]


@on_ranks(2, thorough=(3,))
def test_one_rank_saves_and_loads_for_all(tmp_path):
    def model(seed, place, sbp):
        flow.manual_seed(seed)
        return flow.nn.Linear(2, 5).to_global(place, B).to_global(sbp=sbp)

    first, path = model(0, flow.placement.all("cpu"), S0), tmp_path / f"on rank {RANK}"
    flow.save({"model": first.state_dict(), "step": 3}, path, global_dst_rank=LAST)
    assert path.exists() == (RANK == LAST)
    if RANK == LAST:
        flow.manual_seed(0)
        assert_close(flow.load(path)["model"], flow.nn.Linear(2, 5).state_dict())
    state, second = flow.load(path, global_src_rank=LAST), model(1, on(0), B)
    assert (state["step"], state["model"]["bias"].placement) == (3, on(LAST))
    second.load_state_dict(state["model"])
    assert_close(whole(second.weight), whole(first.weight))
    with pytest.raises((FileNotFoundError, RuntimeError), match="No such file"):
        flow.load(path, global_src_rank=0)
    with pytest.raises((OSError, RuntimeError), match="absent"):
        flow.save(first.state_dict(), tmp_path / "absent" / "file", global_dst_rank=0)


@on_ranks(2, thorough=(3,))
def test_mismatches_raise_on_every_rank():
    everybody, odd = flow.placement.all("cpu"), RANK == LAST
    made = flow.ones(4, 3, placement=everybody, sbp=S0)
    for call, kind, message in (
            (lambda: on(0, SIZE), RuntimeError, "does not fit a job"),
            (lambda: flow.ones(2).to_global(everybody, B if odd else S0), RuntimeError, "ranks disagree"),
            (lambda: flow.ones(2).to_global(on(RANK), B), RuntimeError, "ranks disagree"),
            (lambda: flow.ones(2 + odd).to_global(everybody, S0), RuntimeError, "not the pieces of one tensor"),
            (lambda: flow.ones(2 + odd).to_global(everybody, B), RuntimeError, "not the pieces of one tensor"),
            (lambda: flow.ones(2, requires_grad=odd).to_global(everybody, B), RuntimeError, "requires_grad"),
            (lambda: flow.ones(2, placement=everybody, sbp=B if odd else S0), RuntimeError, "ranks disagree"),
            (lambda: made.to_global(on(int(odd)), B), RuntimeError, "ranks disagree"),
            (lambda: made + made.to_global(on(0)), RuntimeError, "share a placement"),
            (lambda: made.to_global(sbp=(B, B)), ValueError, "one sbp for each"),
            (lambda: made.to_global(sbp=flow.sbp.split(2)), IndexError, "does not have"),
            (lambda: flow.ones(2, placement=everybody), ValueError, "both"),
            (lambda: flow.ones(2).placement, AttributeError, "local tensor")):
        with pytest.raises(kind, match=message):
            call()
    assert made.sum().item() == 12
