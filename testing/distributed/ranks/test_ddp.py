"""DistributedDataParallel and SyncBatchNorm, against PyTorch's DDP and against one process on the joined batch."""

import contextlib
import copy

import pytest

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, normal, with_peers
from testing.oracle import agree, assert_same, fail_alike, pytorch, submodule
from torchshim import distributed as dist
from torchshim._engine.runtime import policy, recorder, report
from torchshim.nn.parallel import DistributedDataParallel


def network(torch, seed=RANK, norm=None):
    """A small model whose parameters and buffers depend on the seed."""
    torch.manual_seed(seed)
    nn = torch.nn
    model = nn.Sequential(nn.Linear(4, 4), (norm or nn.Identity)(4), nn.Tanh(), nn.Linear(4, 4), nn.Linear(4, 2))
    model.register_buffer("marks", torch.randint(100, (3,)))
    return model.double()


def wrap(torch, model, **options):
    """DDP on either side."""
    return torch.nn.parallel.DistributedDataParallel(model, **options)


def train(torch, model, steps=3, ranks=(RANK,)):
    """Some steps on the batches of `ranks`, joined. Returns the state."""
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for step in range(steps):
        optimizer.zero_grad()
        model(torch.cat([normal(torch, 3, 4, rank=rank, salt=step) for rank in ranks])).square().mean().backward()
        optimizer.step()
    return dict(getattr(model, "module", model).state_dict())


def gradients(model):
    """Each parameter's gradient."""
    return [item.grad for item in model.parameters()]


@pytest.mark.usefixtures("executor")
def test_ranks_from_different_seeds_train_as_one_process_on_the_joined_batch():
    assert_same(train(torchshim, wrap(torchshim, network(torchshim))),
                train(pytorch, network(pytorch, 0), ranks=range(SIZE)))


@pytest.mark.parametrize("options", [
    {}, {"bucket_cap_mb": 1e-4}, {"bucket_cap_mb_list": [1, 2]}, {"broadcast_buffers": False},
    {"forward_sync_buffers": False}, {"init_sync": False}, {"static_graph": True}, {"gradient_as_bucket_view": True},
    {"find_unused_parameters": True}], ids=str)
def test_options_with_buffers(options):
    agree(lambda torch: train(torch, wrap(torch, network(torch, norm=torch.nn.BatchNorm1d), **options)))


def test_tied_frozen_ignored_and_mixed_parameters():
    def program(torch):
        model = network(torch)
        model[3].weight = model[0].weight
        model[0].bias.requires_grad_(False)
        model.extra = torch.nn.Parameter(torch.rand(2))
        model.register_forward_hook(lambda module, _, output: output * module.extra)
        torch.nn.parallel.DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(
            model, ["4.bias", "marks"])
        return train(torch, wrap(torch, model))

    agree(program)


def test_no_sync_accumulates_locally():
    def program(torch):
        model = wrap(torch, network(torch))
        with model.no_sync():
            assert not model.require_backward_grad_sync
            model(normal(torch, 3, 4)).sum().backward()
        local = [item.clone() for item in gradients(model)]
        syncs = model.will_sync_module_buffers()
        for salt in (1, 2):
            model(normal(torch, 3, 4, salt=salt)).sum().backward()
        return local, gradients(model), syncs, model.will_sync_module_buffers(), list(model.state_dict())

    agree(program)


def branches(torch):
    """A model that only uses the layer that it is told to."""

    class Branches(torch.nn.ModuleList):
        """Five layers."""

        def forward(self, input, index):
            return self[index](input)

    return Branches(torch.nn.Linear(2, 2) for _ in range(5)).double()


def test_parameters_that_only_some_ranks_use():
    def program(torch):
        model, found = wrap(torch, branches(torch), find_unused_parameters=True), []
        for index in (RANK, 0):
            model.zero_grad()
            with model.no_sync() if index == 0 and found else contextlib.nullcontext():
                model(normal(torch, 3, 2), index=4 if found else index).sum().backward()
            model(normal(torch, 3, 2), index).sum().backward()
            found.append(gradients(model))
        return found

    agree(program)


def test_unused_parameters_are_named():
    def program(torch):
        model = wrap(torch, branches(torch))
        for _ in range(2):
            model(normal(torch, 3, 2), 0).sum().backward()

    fail_alike(program, match="got no gradient.*: 1.weight, 1.bias, 2.weight")


def test_a_subgroup():
    def program(torch):
        group = torch.distributed.new_group(sorted({SIZE // 2, LAST}))
        return train(torch, wrap(torch, network(torch), process_group=group)) if RANK in (SIZE // 2, LAST) else None

    agree(program)


def test_a_copy_trains_on_its_own():
    def program(torch):
        model = wrap(torch, network(torch))
        return train(torch, copy.deepcopy(model)), gradients(model)

    agree(program)


@pytest.mark.parametrize("name, tolerance", [("allreduce_hook", None), ("fp16_compress_hook", (2e-3, 1e-3)),
                                             ("fp16_compress_wrapper", (2e-3, 1e-3))])
def test_standard_hooks(name, tolerance):
    def program(torch):
        hooks = submodule(torch, "distributed.algorithms.ddp_comm_hooks.default_hooks")
        model, hook = wrap(torch, network(torch)), getattr(hooks, name)
        model.register_comm_hook(None, hook(hooks.allreduce_hook) if "wrapper" in name else hook)
        return train(torch, model)

    agree(program, tolerance)


@pytest.mark.parametrize("name, tolerance", [("ALLREDUCE", None), ("FP16_COMPRESS", (2e-3, 1e-3))])
def test_hooks_by_their_kind(name, tolerance):
    def program(torch):
        model = wrap(torch, network(torch))
        model._register_builtin_comm_hook(getattr(torch.distributed.BuiltinCommHookType, name))
        return train(torch, model)

    agree(program, tolerance)


def test_bfloat16_hooks_round_the_average():
    hooks = submodule(torchshim, "distributed.algorithms.ddp_comm_hooks.default_hooks")
    reference = network(pytorch, 0)
    train(pytorch, reference, 1, range(SIZE))
    for hook in (hooks.bf16_compress_hook, hooks.bf16_compress_wrapper(hooks.allreduce_hook)):
        model = wrap(torchshim, network(torchshim))
        model.register_comm_hook(None, hook)
        train(torchshim, model, 1)
        assert all(item.equal(item.bfloat16().double()) for item in gradients(model))
        assert_same(gradients(model), gradients(reference), (1.6e-2, 1e-2))


def test_a_hook_of_the_users_sees_every_gradient_once():
    def program(torch):
        def hook(seen, bucket):
            assert isinstance(bucket, torch.distributed.GradBucket) and bucket.is_last() and bucket.index() == 0
            seen.update((names[item], grad.clone()) for item, grad in zip(bucket.parameters(), bucket.gradients()))
            bucket.set_buffer(bucket.buffer().sign())
            work = torch.distributed.all_reduce(bucket.buffer(), async_op=True)
            return work.get_future().then(lambda future: future.value()[0])

        model, local = wrap(torch, network(torch)), {}
        names = {item: name for name, item in model.named_parameters()}
        model.register_comm_hook(local, hook)
        return train(torch, model, 1), sorted(local.items())

    agree(program)


@pytest.mark.parametrize("by_initial_size", [True, False])
def test_uneven_inputs(by_initial_size):
    def program(torch):
        model = wrap(torch, network(torch, norm=torch.nn.BatchNorm1d))
        with model.join(divide_by_initial_world_size=by_initial_size):
            train(torch, model, 1 + (RANK + 1) % 3)
        return dict(model.state_dict())

    agree(program)


def test_a_joinable_of_the_users():
    def program(torch):
        join = submodule(torch, "distributed.algorithms.join")

        class Counter(join.Joinable, join.JoinHook):
            """Counts the inputs of all ranks."""

            join_device, join_process_group, total, last = torch.device("cpu"), torch.distributed.group.WORLD, 0, None

            def count(self, own):
                """One iteration's collective."""
                torch.distributed.all_reduce(found := torch.tensor(own))
                self.total += found.item()

            def join_hook(self, **_):
                """It is its own hook."""
                return self

            def main_hook(self):
                """Add nothing."""
                self.count(0)

            def post_hook(self, is_last_joiner):
                """Note who was last."""
                self.last = is_last_joiner

            def __init__(self):  # pylint: disable=useless-parent-delegation  # abstract in PyTorch
                super().__init__()

        with join.Join([counter := Counter()]):
            for _ in range(RANK + 1):
                join.Join.notify_join_context(counter)
                counter.count(1)
        return counter.total, counter.last

    agree(program)


@with_peers
def test_uneven_inputs_can_raise_on_every_rank():
    def program(torch):
        model = wrap(torch, network(torch))
        with model.join(throw_on_early_termination=True):
            train(torch, model, 1 + bool(RANK))

    fail_alike(program, match="exhausted their inputs")


@with_peers
def test_different_models_are_refused():
    with pytest.raises(dist.DistError, match=r"rank 0 has weight float32\[2, 3\].*rank 1 has weight float32\[3, 2\]"):
        DistributedDataParallel(torchshim.nn.Linear(*(2, 3) if RANK == 1 else (3, 2)))


@with_peers
def test_the_replica_check_names_the_first_parameter_that_differs(monkeypatch):
    monkeypatch.setenv("TORCHSHIM_CHECK_REPLICAS", "2")
    model = wrap(torchshim, network(torchshim))
    train(torchshim, model, 3)
    if RANK == LAST:
        for item in (model.module[3].bias, model.module[4].weight):
            item.data += 1e-9
    with pytest.raises(dist.DistError, match=f"after 4 steps the parameter '3.bias' differs .* rank 0 and rank {LAST}"):
        train(torchshim, model, 2)


def test_a_steady_loop_is_two_compiled_graphs():
    model = wrap(torchshim, network(torchshim))
    optimizer, batch = torchshim.optim.Adam(model.parameters()), normal(torchshim, 3, 4)
    counts = []
    with policy.using_executor("compile"):
        for _ in range(6):
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()
            counts.append((report.current.compiles, report.current.compiled_runs))
    assert counts[-1][0] == counts[2][0] and counts[-1][1] - counts[-2][1] <= 3


def test_a_bad_label_on_every_rank_leaves_the_wrapper_usable():
    model = wrap(torchshim, network(torchshim))
    with pytest.raises(IndexError):
        scores = model(normal(torchshim, 3, 4))
        torchshim.nn.functional.cross_entropy(scores, scores.argmax(1) + 2).backward()
        scores.tolist()
        recorder.synchronize("a test")
    assert_same(train(torchshim, model), train(pytorch, network(pytorch, 0), ranks=range(SIZE)))


@pytest.mark.parametrize("options", [{}, {"momentum": None}, {"affine": False, "track_running_stats": False}], ids=str)
def test_sync_batch_norm_matches_one_process(options):
    def model(torch, seed):
        return network(torch, seed, lambda width: torch.nn.BatchNorm1d(width, **options))

    ours = torchshim.nn.SyncBatchNorm.convert_sync_batchnorm(model(torchshim, RANK))
    assert isinstance(ours[1], torchshim.nn.SyncBatchNorm)
    assert_same(train(torchshim, wrap(torchshim, ours)), train(pytorch, model(pytorch, 0), ranks=range(SIZE)))


def test_sync_batch_norm_on_uneven_and_empty_batches():
    rows = [2 * ((rank + 1) % 3) for rank in range(SIZE)]
    ours, theirs = torchshim.nn.SyncBatchNorm(3).double(), pytorch.nn.BatchNorm2d(3).double()
    input = (normal(torchshim, rows[RANK], 3, 2, 2) + 1e3).requires_grad_()
    whole = pytorch.cat([normal(pytorch, count, 3, 2, 2, rank=rank) + 1e3 for rank, count in enumerate(rows)])
    output, expected = ours(input), theirs(whole.requires_grad_())
    output.sin().sum().backward()
    expected.sin().sum().backward()
    assert_same([output, input.grad, ours.running_var, ours.eval()(input)],
                [expected.split(rows)[RANK], whole.grad.split(rows)[RANK], theirs.running_var,
                 theirs.eval()(whole).split(rows)[RANK]])
