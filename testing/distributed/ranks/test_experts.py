"""Experts on several ranks, against all of them on one rank with the joined batch."""

import copy
import functools
import warnings

import pytest

import torchshim as torch
from testing.distributed.ranks.inputs import RANK, SIZE, normal
from testing.moe import dense
from testing.moe.sample import SAMPLE
from testing.moe.vit import ViT, batch
from testing.oracle import assert_same, pytorch, to_numpy
from torchshim import distributed as dist, moe, nn
from torchshim._engine.runtime import collectives, policy

pytestmark = [pytest.mark.thorough] * (SIZE != 2)
GATES = {"naive": moe.NaiveGate, "gshard": functools.partial(moe.GShardGate, capacity=(9, 9), random_routing=False)}


def close(actual, expected):
    """Within 1e-4."""
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)


def train(model, ranks, steps=10):
    """The losses of some steps on the joined batches of `ranks`. GShard's balance loss depends on their number."""
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, weight_decay=0.01), []
    for step in range(steps):
        images, labels = batch(ranks, step)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels) + 0.1 * sum(
            item.get_loss() for item in model.modules() if isinstance(item, moe.SwitchGate))
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("gate", GATES)
def test_a_vit_trains_as_one_rank_with_all_experts_and_is_served_from_one_process(gate, tmp_path):
    torch.manual_seed(0)
    whole = ViT(2 * SIZE, 1, GATES[gate])
    torch.manual_seed(0)
    model = moe.DistributedGroupedDataParallel(ViT(2, SIZE, GATES[gate]))
    start = copy.deepcopy(whole.state_dict())
    with policy.using_executor("interpret"):
        losses = train(model, [RANK])
        dist.all_reduce(losses)
        close(losses / SIZE, train(whole, range(SIZE)))
    torch.save(moe.full_state_dict(model), tmp_path / "vit.pt")
    state, served = torch.load(tmp_path / "vit.pt"), ViT(2 * SIZE, 1, GATES[gate]).eval()
    assert list(state) == list(start) and not any(torch.equal(state[name], start[name]) for name in start)
    close(state, whole.state_dict())
    moe.load_full_state_dict(served, state)
    images = batch([RANK], 10)[0]
    close(served(images), model.eval()(images))


def layer_of(kind, count=2, size=SIZE, seed=0, **options):
    """A layer of `size` ranks, in float64."""
    torch.manual_seed(seed)
    if kind == "stacked":
        return moe.FMoETransformerMLP(count, 6, 5, world_size=size, **options).double()
    return moe.FMoE(count, 6, size, expert=lambda width: nn.Linear(width, width), **options).double()


def whole_gradients(model):
    """The gradients in the form of a full state dict."""
    saved = [(item, item.data) for item in model.parameters()]
    for item, _ in saved:
        item.data = item.grad
    state = copy.deepcopy(moe.full_state_dict(model))
    for item, data in saved:
        item.data = data
    return dict(state)


@pytest.mark.parametrize("kind, experts", [("stacked", dense.perceptrons), ("listed", dense.linears)])
@pytest.mark.parametrize("crowded", [pytest.param(False, marks=pytest.mark.thorough), True])
def test_uneven_batches_agree_with_a_dense_mixture(kind, experts, crowded):
    """Rank 1 has no tokens. When `crowded`, only rank 0's experts get any."""
    model = moe.DistributedGroupedDataParallel(layer_of(kind, gate=GATES["gshard"]))
    model.module.gate.gate.bias.data[:2] += 9 * crowded
    counts, state = [7, 0, 20, 3][:SIZE], dense.copied(moe.full_state_dict(model))
    tokens = normal(torch, counts[RANK], 6).requires_grad_()
    output = model(tokens)
    (output.sin().sum() + (balance := model.module.gate.get_loss())).backward()
    theirs = [normal(pytorch, count, 6, rank=rank).requires_grad_() for rank, count in enumerate(counts)]
    expected = dense.mixture(state, pytorch.cat(theirs), experts=experts)[0]
    # FastMoE's loss is that of the rank's own tokens, and grows with the square of the experts on one rank.
    balances = [dense.mixture(state, item, experts=experts)[1] / SIZE ** 2 if len(item) else item.sum()
                for item in theirs]
    ((expected.sin().sum() + sum(balances)) / SIZE).backward()
    assert_same([output, balance, tokens.grad / SIZE, whole_gradients(model)],
                [expected.split(counts)[RANK], balances[RANK], theirs[RANK].grad,
                 {name: item.grad for name, item in state.items()}])


@pytest.mark.ranks(2)
def test_an_overflow_in_one_ranks_experts_skips_the_step_on_all():
    model = moe.DistributedGroupedDataParallel(layer_of("listed").float())
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.amp.GradScaler("cpu", 8.0)
    before = copy.deepcopy(list(model.parameters()))
    scaler.scale(model(normal(torch, 5, 6).float()).sum()).backward()
    if RANK:
        model.module.experts[0].weight.grad[0, 0] = float("inf")
    scaler.step(optimizer)
    scaler.update()
    assert scaler.get_scale() == 4 and all(map(torch.equal, model.parameters(), before))


@pytest.mark.ranks(2)
@pytest.mark.thorough
def test_tokens_over_capacity_stay_behind():
    layer = layer_of("stacked", top_k=1, gate=functools.partial(moe.SwitchGate, capacity=(1, 0.6))).eval()
    expected, _, kept = dense.mixture(dense.copied(moe.full_state_dict(layer)), normal(pytorch, 21, 6), top_k=1,
                                      switch=True, capacity=0.6)
    assert kept < 0.8
    assert_same(layer(normal(torch, 21, 6)), expected)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("kind", ["stacked", "listed"])
def test_wrapping_syncs_all_that_is_shared_and_leaves_the_experts(kind):
    model = nn.Sequential(layer_of(kind, seed=RANK), nn.Linear(6, 2).requires_grad_(False))
    model.register_buffer("marks", torch.rand(3))
    model[0].mark_parallel_comm()
    assert {item.dp_comm for item in model[0].experts.parameters()} == {"none"}
    assert {item.dp_comm for item in model[0].gate.parameters()} == {"gate"}
    model = copy.deepcopy(model)  # which loses the tags
    before = [None] * SIZE
    dist.all_gather_object(before, model.state_dict())
    moe.DistributedGroupedDataParallel(model)
    close(model.state_dict(), {name: before[RANK if "experts" in name else 0][name] for name in before[0]})


@pytest.mark.ranks(2)
@pytest.mark.thorough
def test_accumulation_repeated_reduction_clipping_and_a_shared_activation():
    model = moe.DistributedGroupedDataParallel(layer_of("stacked", activation=nn.PReLU()))
    whole = layer_of("stacked", 2 * SIZE, 1, activation=nn.PReLU())
    with model.no_sync():
        model(normal(torch, 5, 6)).square().mean().backward()
    for salt in (1, 2):
        model(normal(torch, 5, 6, salt=salt)).square().mean().backward()
        model.allreduce_params()
    with model.no_sync():
        model(normal(torch, 5, 6, salt=3)).square().mean().backward()
    model.allreduce_gradients()
    for salt in range(4):
        whole(torch.cat([normal(torch, 5, 6, rank=rank, salt=salt) for rank in range(SIZE)])).square().mean().backward()
    close(whole_gradients(model), whole_gradients(whole))
    for order in (2, torch.inf):
        close(model.clip_grad_norm_(1e-3 / min(order, 100), order),
              nn.utils.clip_grad_norm_(whole.parameters(), 1e-3 / min(order, 100), order))
    with pytest.warns(UserWarning, match="DistributedGroupedDataParallel.clip_grad_norm_"):
        nn.utils.clip_grad_norm_(model.parameters(), 1)


@pytest.mark.ranks(4)
@pytest.mark.parametrize("sliced", [False, True])
def test_two_copies_of_each_expert_and_slices_of_a_shared_batch(sliced):
    pair, across = (dist.new_subgroups_by_enumeration(lists)[0] for lists in ([[0, 1], [2, 3]], [[0, 2], [1, 3]]))

    def network(**options):
        layer = layer_of("stacked", **options)
        return nn.Sequential(nn.Linear(6, 6).double(), layer, nn.Linear(6, 1).double())

    model = moe.DistributedGroupedDataParallel(
        network(size=2, moe_group=pair, slice_group=pair if sliced else None, expert_dp_comm="moe"), moe_group=across)
    whole, batches = network(count=4, size=1), [rank // 2 if sliced else rank for rank in range(4)]
    model(normal(torch, 5, 6, rank=batches[RANK])).square().mean().backward()
    whole(torch.cat([normal(torch, 5, 6, rank=rank) for rank in batches])).square().mean().backward()
    close(whole_gradients(model), whole_gradients(whole))


def exchange_programs():
    """How many collectives the accelerators' transport has compiled."""
    return collectives._alone.cache_info().misses  # pylint: disable=no-value-for-parameter


@pytest.mark.ranks(2)
@pytest.mark.thorough
def test_changing_routing_does_not_recompile():
    torch.manual_seed(0)
    model = moe.DistributedGroupedDataParallel(moe.FMoETransformerMLP(2, 512, 2, world_size=SIZE))
    optimizer, routings, programs = torch.optim.SGD(model.parameters(), 0.01), set(), 0
    model.module.gate.register_forward_hook(lambda _, __, output: seen.append(output[0]))
    for step in range(24):
        if step == 4:
            torch.report(reset=True)
            programs = exchange_programs()
        tokens, seen = normal(torch, 80, 512, salt=step).float(), []
        with policy.using_executor("compile"):
            optimizer.zero_grad()
            model(tokens).square().mean().backward()
            optimizer.step()
        routings.add(int((to_numpy(seen[0]) < 2).sum()))
    report = torch.report()
    assert len(routings) >= 8 and report.compiles <= 2 and not report.interpreted_runs, str(report)
    assert exchange_programs() - programs <= 2


@pytest.mark.ranks(2)
def test_mistakes_that_would_mix_up_experts_are_refused():
    layer = layer_of("listed")
    states = [None] * SIZE
    dist.all_gather_object(states, layer.state_dict())
    with pytest.raises(RuntimeError, match="another rank's experts"):
        layer.load_state_dict(states[1 - RANK])
    with pytest.raises(ValueError, match="DistributedGroupedDataParallel"):
        nn.parallel.DistributedDataParallel(layer)
    with pytest.raises(ValueError, match="cannot be sharded as well"):
        dist.fsdp.fully_shard(layer)
    with pytest.raises(TypeError, match="experts that are spread over ranks"):
        dist.optim.ZeroRedundancyOptimizer(layer.parameters(), torch.optim.SGD)
    with pytest.raises(ValueError, match="hold different experts"):
        moe.DistributedGroupedDataParallel(layer_of("stacked", expert_dp_comm="dp"))
    with pytest.raises(RuntimeError, match="holds 3 experts, and the model has 2 on each of 2"):
        moe.load_full_state_dict(layer_of("stacked"), layer_of("stacked", 3, 1).state_dict())
    with pytest.raises(ValueError, match="world_size is 3, but the experts' process group has 2"):
        layer_of("stacked", size=3)
    with pytest.raises(TypeError, match="only process groups"):
        moe.DistributedGroupedDataParallel(layer, device_ids=[0])
    layer.gate.gate.bias.dp_comm = "typo"
    with pytest.raises(ValueError, match="gate.gate.bias has the unknown tag dp_comm='typo'"):
        moe.DistributedGroupedDataParallel(layer)
    with pytest.warns(UserWarning, match="copies are not averaged"):
        moe.DistributedGroupedDataParallel(layer_of("stacked", size=1))
    with warnings.catch_warnings(action="error"):
        moe.DistributedGroupedDataParallel(layer_of("stacked", size=1, expert_dp_comm="dp"))


@pytest.mark.ranks(2)
def test_fastmoes_keys_load_at_another_world_size_and_a_mask_is_sliced():
    options = {"mask": torch.tensor([0, 1, 0, 0, 2]), "mask_dict": {1: 3.0}}
    whole = layer_of("stacked", 2 * SIZE, 1, **options)
    state = {name: item for name, item in whole.state_dict().items() if name.startswith("gate.")}
    state |= {f"experts.{number}.{name}": item[number:][:1] for name, item in whole.experts.state_dict().items()
              for number in range(2 * SIZE)}
    model = moe.DistributedGroupedDataParallel(layer_of("stacked", seed=1, mp_group=dist.group.WORLD, **options))
    moe.load_full_state_dict(model, state)
    tokens = normal(torch, 5, 6, rank=0)
    close(model(tokens), whole(tokens))


@pytest.mark.ranks(2)
def test_fastmoes_options_of_the_wrapper():
    layer = layer_of("stacked", seed=RANK)
    before, model = layer.gate.gate.weight.clone(), moe.DistributedGroupedDataParallel(layer, need_sync=False)
    assert torch.equal(layer.gate.gate.weight, before)
    model(normal(torch, 5, 6)).sum().backward()
    before = layer.gate.gate.weight.grad.clone()
    model.allreduce_params(reduce_after=True, fp32_allreduce=True)
    assert torch.equal(layer.gate.gate.weight.grad, before)
    with pytest.raises(NotImplementedError, match="no_scale"):
        model.allreduce_params(no_scale=True)


@pytest.mark.ranks(1)
def test_a_wrapper_that_version_0_1_pickled_trains():
    model, stored = (torch.load(SAMPLE / name, weights_only=False) for name in ("released_wrapper.pt", "released.pt"))
    (output := model(stored["tokens"])).sum().backward()
    close(output, stored["layers"]["stacked"]["output"])
    assert all(item.grad.any() for item in model.parameters())
