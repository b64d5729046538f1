"""`fully_shard`, against one process on the joined batch and against PyTorch's."""

import contextlib
import copy
import dataclasses
import functools
import weakref

import pytest

import torchshim
from testing.distributed.ranks.inputs import RANK, SIZE, normal
from testing.distributed.ranks.sharded_models import (adamw, classes, fsdp, gradients, language_model, loss_of, mesh_of,
                                                      one_process, shard, train, whole)
from testing.oracle import agree, assert_same, fail_alike, pytorch, submodule
from torchshim._engine.runtime import report
from torchshim._engine.runtime.policy import using_executor
from torchshim.distributed.fsdp import (CPUOffloadPolicy, FSDPModule, OffloadPolicy, UnshardHandle, _movement,
                                        fully_shard)
from torchshim.distributed.tensor import DTensor

pytestmark = pytest.mark.filterwarnings("ignore:FSDP2-wrapped module")
thorough = functools.partial(pytest.param, marks=pytest.mark.thorough)
EVERYBODY = range(SIZE)
BFLOAT16 = (1.6e-2, 1e-2)


def trains_as_one_process(program, **reference):
    """Both sides' sharded training equals PyTorch's unsharded one."""
    ours = program(torchshim)
    assert_same(ours, one_process(**reference))
    assert_same(ours, program(pytorch))


def plain_gradients(change=lambda model: model, steps=(0,)):
    """PyTorch's unsharded gradients, added over some steps."""
    model = change(language_model(pytorch))
    for step in steps:
        loss_of(pytorch, model, step, EVERYBODY).backward()
    return gradients(model)


def recomputing(torch, model, kind):
    """Each block under a checkpoint."""
    library = submodule(torch, "distributed.algorithms._checkpoint.checkpoint_wrapper")
    library.apply_activation_checkpointing(
        model, functools.partial(library.checkpoint_wrapper, checkpoint_impl=library.CheckpointImpl[kind]),
        lambda module: isinstance(module, classes(torch)[0]))
    return model


@pytest.mark.ranks(1, 2)
@pytest.mark.parametrize("choice", [None, thorough(True), thorough(False)])
def test_ten_steps_equal_one_process(choice):
    trains_as_one_process(lambda torch: train(torch, shard(torch, language_model(torch), reshard_after_forward=choice)))


@pytest.mark.ranks(4)
@pytest.mark.thorough
@pytest.mark.parametrize("options", [
    lambda torch: {"mesh": mesh_of(torch, 2, 2)}, lambda torch: {"reshard_after_forward": 2},
    lambda torch: {}], ids=["replicas", "neighbours", "all"])
def test_four_ranks_equal_one_process(options):
    trains_as_one_process(lambda torch: train(torch, shard(torch, language_model(torch), **options(torch))))


@pytest.mark.ranks(2)
@pytest.mark.parametrize("kind, inside", [("NO_REENTRANT", True), thorough("NO_REENTRANT", False),
                                          thorough("REENTRANT", True), thorough("REENTRANT", False)])
def test_recompute_within_and_around_units(kind, inside):
    def program(torch):
        model = language_model(torch)
        return train(torch, shard(torch, recomputing(torch, model, kind)) if inside
                     else recomputing(torch, shard(torch, model), kind))

    trains_as_one_process(program)


@pytest.mark.ranks(2)
@pytest.mark.thorough
@pytest.mark.parametrize("reentrant", [False, True])
def test_recompute_across_several_units(reentrant):
    model = shard(torchshim, language_model(torchshim))
    model.blocks.forward = functools.partial(submodule(torchshim, "utils.checkpoint").checkpoint, model.blocks.forward,
                                             use_reentrant=reentrant)
    assert_same(train(torchshim, model), one_process())


@pytest.mark.ranks(1, 2)
@pytest.mark.thorough
def test_compiled_blocks_share_their_programs():
    def compilations(blocks):
        model = language_model(torchshim)
        model.blocks = torchshim.nn.Sequential(*(classes(torchshim)[0]() for _ in range(blocks)))
        shard(torchshim, model)
        before = report.current.compiles
        loss_of(torchshim, model).backward()
        return report.current.compiles - before

    with using_executor("compile"):
        recomputed = recomputing(torchshim, language_model(torchshim), "NO_REENTRANT")
        assert_same(train(torchshim, shard(torchshim, recomputed)), one_process())
        compilations(3)
        assert compilations(6) == 0


@pytest.mark.ranks(4)
@pytest.mark.thorough
def test_over_tensor_parallel_weights():
    def program(torch):
        mesh, model = mesh_of(torch, 2, 2, names=("dp", "tp")), language_model(torch)
        styles = submodule(torch, "distributed.tensor.parallel")
        for block in model.blocks:
            styles.parallelize_module(block, mesh["tp"], {"up": styles.ColwiseParallel(),
                                                          "down": styles.RowwiseParallel()})
        model.blocks[0].up.bias.requires_grad_(False)
        shard(torch, model, mesh=mesh["dp"])
        if torch is pytorch:  # it cannot take one norm over two meshes
            model.clip_grad_norm_ = lambda limit: clip_by_hand(model, limit)
        return train(torch, model, ranks=[RANK // 2]), [repr(item.placements) for item in model.parameters()]

    def clip_by_hand(model, limit):
        grads = [item.grad for item in model.parameters() if item.grad is not None]
        total = pytorch.nn.utils.get_total_norm(list(map(whole, grads)))
        for grad in grads:
            grad.mul_(min(1.0, limit / (total.item() + 1e-6)))
        return total

    ours = program(torchshim)
    assert_same(ours[0], one_process(replicas=2))
    assert_same(ours, program(pytorch))


@pytest.mark.ranks(2, 4)
@pytest.mark.thorough
@pytest.mark.parametrize("switches", [
    [], ["set_requires_gradient_sync"], ["set_requires_all_reduce"],
    ["set_requires_gradient_sync", "set_reshard_after_backward", "set_is_last_backward"]], ids=str)
def test_gradient_accumulation(switches):
    def program(torch):
        @contextlib.contextmanager
        def holding_back():
            for name in switches:
                getattr(model, name)(False)
            yield
            seen.append((bias.grad is None, model.head.bias is bias))
            for name in switches:
                getattr(model, name)(True)

        model = shard(torch, language_model(torch), mesh=mesh_of(torch, *[2] * (SIZE // 2)))
        bias, seen = model.head.bias, []
        return train(torch, model, holding_back=holding_back), seen

    ours = program(torchshim)
    assert_same(ours[0], one_process(accumulating=True))
    assert_same(ours, program(pytorch))


@pytest.mark.ranks(2)
@pytest.mark.parametrize("reduce_dtype", ["float32", thorough("bfloat16")])
def test_mixed_precision_with_recompute_and_accumulation(reduce_dtype):
    def program(torch):
        policy = fsdp(torch).MixedPrecisionPolicy(torch.bfloat16, getattr(torch, reduce_dtype))
        model, seen = shard(torch, recomputing(torch, language_model(torch), "NO_REENTRANT"), mp_policy=policy), []
        model.head.register_forward_hook(lambda module, _, output: seen.append((module.weight.dtype, output.dtype)))
        for step in range(2):
            model.set_requires_gradient_sync(bool(step))
            loss_of(torch, model, step).backward()
        return seen, gradients(model), train(torch, model, 3)[0]

    agree(program, BFLOAT16)


@pytest.mark.ranks(2)
@pytest.mark.thorough
def test_autocast():
    agree(lambda torch: train(torch, shard(torch, language_model(torch)), 3, autocast=True)[:2], BFLOAT16)


@pytest.mark.ranks(1, 2)
def test_inputs_and_outputs_are_cast():
    def program(torch):
        layer = torch.nn.Bilinear(3, 3, 4)
        fsdp(torch).fully_shard(layer, mp_policy=fsdp(torch).MixedPrecisionPolicy(torch.float64, None, torch.float16))
        left = torch.randn(2, 3, requires_grad=True)
        (output := layer(left, input2=left.exp())).sum().backward()
        return output, left.grad, gradients(layer)

    agree(program)


@pytest.mark.ranks(1, 2)
def test_what_a_module_shows_at_each_stage():
    def program(torch):
        def note():
            seen.append([type(item).__name__ for item in (model.head.bias, *(each.up.weight for each in model.blocks))])

        model, seen = shard(torch, language_model(torch)), []
        model.blocks[0].down.register_full_backward_pre_hook(lambda *_: note())
        model.blocks[1].up.register_forward_hook(lambda *_: note())
        model.head.bias.register_post_accumulate_grad_hook(lambda item: seen.append(item.grad.to_local().clone()))
        loss = loss_of(torch, model)
        note()
        loss.backward()
        note()
        model.blocks[0].unshard(async_op=True).wait()
        note()
        model.blocks[0].reshard()
        note()
        return (seen, type(model).__name__, type(model.blocks[0]).__name__, model.head.weight is model.embedding.weight,
                [(repr(item.placements), item.to_local(), item.requires_grad) for item in model.parameters()])

    agree(program)
    model = shard(torchshim, language_model(torchshim), offload_policy=OffloadPolicy())
    assert isinstance(model, FSDPModule) and isinstance(model.unshard(True), UnshardHandle)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("kind", [None, thorough("REENTRANT"), thorough("NO_REENTRANT")])
def test_whole_parameters_and_gradients_are_freed_as_the_passes_go(kind):
    model, wholes, seen = shard(torchshim, language_model(torchshim)), [], []

    def remember(module, *_):
        wholes.append(weakref.ref(module.weight._storage.value))

    def note(*_):
        seen.append((any(item() for item in wholes), model.blocks[1].up.weight.grad is not None))

    model.blocks[1].up.register_forward_hook(remember)
    model.blocks[1].up.register_full_backward_pre_hook(remember)
    model.blocks[0].down.register_full_backward_pre_hook(note)
    loss = loss_of(torchshim, recomputing(torchshim, model, kind) if kind else model)
    note()
    loss.backward()
    assert len(wholes) > 1 and seen == [(False, False), (False, True)]


@pytest.mark.ranks(2, 4)
def test_large_tensors_travel_alone_and_any_dimension_is_cut(monkeypatch):
    monkeypatch.setattr(_movement, "_ALONE_BYTES", 200)
    monkeypatch.setattr(_movement, "_ROUND_BYTES", 64)
    model = shard(torchshim, language_model(torchshim), offload_policy=CPUOffloadPolicy(),
                  shard_placement_fn=lambda item: torchshim.distributed.tensor.Shard(-(item.shape[0] != 10)))
    loss_of(torchshim, model).backward()
    assert_same(gradients(model), plain_gradients())


@pytest.mark.ranks(2, 4)
@pytest.mark.thorough
def test_no_rank_holds_a_model_that_starts_on_meta():
    with torchshim.device("meta"):
        model = shard(torchshim, language_model(torchshim))
    with pytest.raises(RuntimeError, match="still on the meta device"):
        loss_of(torchshim, model)
    model.to_empty(device="cpu")
    assert model.head.weight is model.embedding.weight and model.head.weight.to_local().shape[0] <= 8 // SIZE
    expected = language_model(pytorch)
    for torch, root in ((torchshim, model), (pytorch, expected)):
        torch.manual_seed(1)
        for module in root.modules():
            getattr(module, "reset_parameters", int)()
    assert_same(train(torchshim, model, 3), train(pytorch, expected, 3, EVERYBODY))


@pytest.mark.ranks(2)
@pytest.mark.parametrize("assign", [True, thorough(False)])
def test_loads_sharded_and_whole_state(assign):
    for source in (language_model(torchshim), shard(torchshim, language_model(torchshim))):
        with torchshim.device("meta" if assign else "cpu"):
            model = shard(torchshim, language_model(torchshim, 1))
        model.load_state_dict(source.state_dict(), assign=assign)
        loss_of(torchshim, model).backward()
        assert_same(gradients(model), plain_gradients())


@pytest.mark.ranks(2)
@pytest.mark.parametrize("units", [
    lambda model: [model.embedding, model.head, model], thorough(lambda model: [[model.embedding, model.head], model]),
    thorough(lambda model: [list(model.blocks), model]), thorough(lambda model: [model.embedding, model]),
    thorough(lambda model: [*model.blocks, model.blocks, model]),
    thorough(lambda model: [model.embedding, *model.blocks, model.head])],
    ids=["tied across", "tied in a list", "list", "tied to the root", "nested", "no root"])
def test_other_choices_of_units(units):
    model = language_model(torchshim)
    model.shortcut = model.blocks[0].norm
    for unit in units(model):
        fully_shard(unit)
    del model.shortcut
    assert_same(train(torchshim, model.double().float(), 2), one_process(2))


@pytest.mark.ranks(2)
def test_several_calls_before_their_backward_passes_and_frozen_units():
    def change(model):
        model.embedding.requires_grad_(False)
        model.blocks[0].requires_grad_(False)
        model.blocks.append(model.blocks[1]).append(model.blocks[0])
        return model

    model = change(shard(torchshim, language_model(torchshim)))
    first, second, third = (loss_of(torchshim, model, step) for step in range(3))
    first.backward(retain_graph=True)
    (second + third).backward()
    first.backward()
    assert_same(gradients(model), plain_gradients(change, (0, 0, 1, 2)))


@dataclasses.dataclass
class Output:
    """An output that is neither a tuple nor a dict."""

    parts: dict


@pytest.mark.ranks(2)
def test_outputs_that_are_nested_written_to_or_views_of_parameters():
    def program(torch, wrap, ranks):
        torch.manual_seed(0)
        layer = torch.nn.Linear(4, 3).double()
        layer.scale = torch.nn.Parameter(torch.tensor(2.0).double())
        layer.forward = lambda item: Output({"main": (item @ layer.weight.T * layer.scale).T, "bias": [layer.bias[:1]]})
        wrap(layer)
        parts = layer(torch.cat([normal(torch, 2, 4, rank=rank) for rank in ranks])).parts
        (parts["main"].mul_(2) * parts["bias"][0]).square().mean().backward()
        return gradients(layer)

    assert_same(program(torchshim, functools.partial(fully_shard, reshard_after_forward=True), [RANK]),
                program(pytorch, id, EVERYBODY))


@pytest.mark.ranks(2)
@pytest.mark.thorough
def test_gradient_penalty():
    def program(torch, wrap, ranks):
        blocks = wrap(torch, language_model(torch)).blocks
        given = torch.cat([normal(torch, 2, 6, rank=rank) for rank in ranks]).float().requires_grad_()
        (slope,) = torch.autograd.grad(blocks(given).sum(), given, create_graph=True)
        slope.square().mean().backward()
        return gradients(blocks)

    assert_same(program(torchshim, shard, [RANK]), program(pytorch, lambda _, model: model, EVERYBODY))


@pytest.mark.ranks(2)
def test_parameters_that_stay_gathered_follow_updates():
    model = shard(torchshim, language_model(torchshim), reshard_after_forward=False)
    optimizer = adamw(torchshim, model)
    optimizer.register_step_pre_hook(lambda *_: [loss_of(torchshim, model)].clear())
    assert_same(train(torchshim, model, 2, optimizer=optimizer), one_process(2))
    model.set_reshard_after_forward(True)
    with torchshim.no_grad():
        loss_of(torchshim, model)
    assert all(isinstance(item, DTensor) for item in model.parameters())


@pytest.mark.ranks(2)
def test_ignored_parameters_other_methods_divisors_and_hooks():
    def program(torch):
        layer, library = torch.nn.Sequential(torch.nn.Embedding(4, 4), torch.nn.Linear(4, 4)), fsdp(torch)
        layer.twice = lambda item: layer[1](layer.forward(item))
        library.fully_shard(layer[0])
        library.fully_shard(layer, ignored_params={layer[1].bias})
        library.register_fsdp_forward_method(layer, "twice")
        layer.set_force_sum_reduction_for_comms(True)
        layer.set_gradient_divide_factor(8.0)
        layer.set_modules_to_forward_prefetch([layer[0]])
        layer.set_modules_to_backward_prefetch([layer[0]])
        layer[0].set_unshard_in_backward(False)
        if torch is torchshim:  # PyTorch's needs a stream
            layer[0].set_all_reduce_hook(lambda flat: flat.mul_(3))
            layer[0].set_reduce_scatter_divide_factor(3 * SIZE)
        layer.twice(torch.tensor([RANK, 3])).square().sum().backward()
        return gradients(layer)

    agree(program)


@pytest.mark.ranks(2)
def test_ranks_that_use_different_parameters():
    def program(torch, as_zeros=True):
        pair = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))
        pair.forward = pair[RANK].forward
        fsdp(torch).fully_shard(pair).set_reduce_scatter_unused_params(as_zeros)
        pair(normal(torch, 2, 4).float()).sum().backward()
        return gradients(pair)

    agree(program)
    with pytest.raises(RuntimeError, match="ranks disagree.*without 1.weight, 1.bias.*without 0.weight, 0.bias"):
        program(torchshim, False)


@pytest.mark.ranks(2)
def test_ranks_in_different_blocks_get_an_error():
    with pytest.raises(RuntimeError, match="ranks disagree.*gathering sharded module"):
        shard(torchshim, language_model(torchshim)).blocks[RANK](torchshim.ones(6))


@pytest.mark.ranks(1, 2)
def test_failed_passes_leave_nothing_behind():
    model = shard(torchshim, language_model(torchshim))
    for register in (model.blocks[0].up.register_full_backward_hook, model.blocks[1].up.register_forward_hook):
        with register(lambda *_: 1 / 0), pytest.raises(ZeroDivisionError):
            loss_of(torchshim, model).backward()
    model.zero_grad()
    loss_of(torchshim, model).backward()
    assert_same(gradients(model), plain_gradients())
    model.reset_iter_state()
    with pytest.raises(RuntimeError, match="outermost"):
        model.blocks[0].reset_iter_state()


@pytest.mark.ranks(1, 2)
def test_a_result_that_bypasses_the_output_gets_an_error():
    layer, hidden = torchshim.nn.Linear(2, 2), []
    layer.register_forward_hook(lambda module, args, _: hidden.append(args[0] @ module.weight))
    fully_shard(layer, reshard_after_forward=True)(torchshim.ones(2, requires_grad=True))
    with pytest.raises(RuntimeError, match="'weight' was read while it was not gathered"):
        hidden[0].sum().backward()


@pytest.mark.ranks(2)
def test_misuse():
    for program in (lambda torch, apply: apply(torch.nn.ModuleList([torch.nn.Linear(2, 2)])),
                    lambda torch, apply: apply(apply(torch.nn.Linear(2, 2))),
                    lambda torch, apply: apply(torch.nn.Linear(2, 2), reshard_after_forward=3),
                    lambda torch, apply: apply(torch.nn.Linear(2, 2), mesh=mesh_of(torch, 1, 1, 2, names="abc")),
                    lambda torch, apply: fsdp(torch).register_fsdp_forward_method(apply(torch.nn.Linear(2, 2)), "no")):
        fail_alike(lambda torch, program=program: program(torch, fsdp(torch).fully_shard))
    model = shard(torchshim, language_model(torchshim))
    with pytest.raises(TypeError, match="save its state dict"):
        copy.deepcopy(model)
    with pytest.raises(AssertionError, match="inner ones first"):
        fully_shard(model.head)
    model.head.bias = torchshim.nn.Parameter(torchshim.zeros(7))
    with pytest.raises(RuntimeError, match="'head.bias' was replaced"):
        loss_of(torchshim, model)
