"""Counts of floating-point operations, and the selective checkpoints that they can tell apart."""

import functools

import pytest

import torchshim
from testing.oracle import agree, fail_alike, submodule
from torchshim._engine.runtime import recorder
from torchshim._tensor import calls
from torchshim.utils.flop_counter import FlopCounterMode


def counter(torch):
    return submodule(torch, "utils.flop_counter").FlopCounterMode(display=False)


def by_name(mode):
    return {module: dict(sorted((str(op), count) for op, count in counts.items()))
            for module, counts in sorted(mode.get_flop_counts().items())}


@pytest.mark.parametrize("call, shapes", [
    (lambda torch: torch.nn.functional.linear, [(2, 3, 5), (7, 5), (7,)]),
    (lambda torch: torch.matmul, [(2, 3, 5), (5, 7)]),
    (lambda torch: torch.matmul, [(4, 1, 3, 5), (2, 5, 7)]),
    (lambda torch: torch.matmul, [(3, 5), (5,)]),
    (lambda torch: torch.addmm, [(7,), (3, 5), (5, 7)]),
    (lambda torch: torch.baddbmm, [(7,), (2, 3, 5), (2, 5, 7)]),
    (lambda torch: functools.partial(torch.einsum, "bij,bjk->bik"), [(2, 3, 5), (2, 5, 7)]),
    (lambda torch: functools.partial(torch.conv2d, stride=2, groups=2), [(2, 4, 9, 9), (6, 2, 3, 3), (6,)]),
    (lambda torch: functools.partial(torch.conv1d, padding=2, dilation=2), [(4, 9), (6, 4, 3)]),
    (lambda torch: functools.partial(torch.conv_transpose2d, stride=2, groups=2), [(2, 4, 5, 5), (4, 3, 3, 3)]),
    (lambda torch: torch.vmap(torch.mm), [(2, 3, 5), (2, 5, 7)]),
])
@pytest.mark.parametrize("frozen", [None, 0, 1])
def test_counts_of_both_passes_are_pytorchs(call, shapes, frozen):
    def program(torch):
        inputs = [torch.ones(shape, requires_grad=place != frozen) for place, shape in enumerate(shapes)]
        with counter(torch) as forward:
            result = call(torch)(*inputs)
        with counter(torch) as backward:
            result.sum().backward()
        return forward.get_total_flops(), backward.get_total_flops()

    agree(program)


@pytest.mark.parametrize("length", [5, 2048])
def test_transformer_on_meta(length):
    def program(torch):
        with torch.device("meta"), counter(torch) as mode:
            layer = torch.nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True)
            layer(torch.ones(3, length, 16, requires_grad=True)).sum().backward()
        return mode.get_total_flops()

    agree(program)


def test_counts_by_module_and_operator():
    def program(torch):
        nn = torch.nn
        model = nn.Sequential(nn.Conv1d(2, 3, 3), nn.Sequential(nn.ReLU(), nn.Linear(4, 5)), nn.Linear(5, 2, False))
        with counter(torch) as mode:
            model(torch.ones(8, 2, 6, requires_grad=True)).sum().backward()
            _ = torch.ones(2, 3) @ torch.ones(3, 4)
        return by_name(mode), mode.get_flop_counts()["Global"][torch.ops.aten.addmm]

    agree(program)


def test_table_is_printed_and_nothing_stays_wrapped(capsys):
    plain, model = recorder.record, torchshim.nn.Sequential(torchshim.nn.Linear(100, 100))
    with FlopCounterMode(depth=1):
        model(torchshim.ones(10, 100))
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Sequential", "200.000K", "100.00%"] in rows and "Sequential.0" not in [row[0] for row in rows]
    assert calls.record is recorder.record is plain


POLICIES = {
    "list": lambda torch, _: [torch.ops.aten.addmm.default, torch.ops.aten.mm.default],
    "none": lambda torch, choices: lambda *_, **__: choices.PREFER_RECOMPUTE,
    "by shape": lambda torch, choices: lambda ctx, op, *args, **_: (
        choices.MUST_SAVE if op == torch.ops.aten.addmm.default and args[2].shape == (4, 6)
        else choices.MUST_RECOMPUTE)}


def selective(torch, policy, function, *args):
    tools = submodule(torch, "utils.checkpoint")
    contexts = functools.partial(tools.create_selective_checkpoint_contexts,
                                 POLICIES[policy](torch, tools.CheckpointPolicy))
    return tools.checkpoint(function, *args, use_reentrant=False, context_fn=contexts)


def block(torch):
    nn = torch.nn
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 6), nn.Tanh())


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.usefixtures("executor")
def test_selective_checkpoint_computes_only_the_rest_again(policy):
    def program(torch):
        model, data = block(torch), torch.randn(3, 4, requires_grad=True)
        with counter(torch) as mode:
            selective(torch, policy, model, data).square().sum().backward()
        return mode.get_total_flops(), data.grad, [item.grad for item in model.parameters()]

    agree(program)


def test_selective_checkpoint_survives_writes_and_a_second_backward_pass():
    model, data = block(torchshim), torchshim.randn(3, 4, requires_grad=True)

    def function(x):
        return model[2](model[0](x).mul_(3).tanh())

    expected = torchshim.autograd.grad(function(data).sum(), data)
    loss = selective(torchshim, "list", function, data).sum()
    for _ in range(2):
        torchshim.testing.assert_close(torchshim.autograd.grad(loss, data, retain_graph=True), expected)


@pytest.mark.parametrize("disorder", ["contexts shared by two checkpoints", "a gradient taken inside"])
def test_kept_results_are_never_mixed_up(disorder):
    tools, model, data = torchshim.utils.checkpoint, block(torchshim), torchshim.randn(3, 4, requires_grad=True)

    def loss(run):
        if disorder.startswith("contexts"):
            return run(model[2:4], run(model[:2], data)).sum()
        slope = functools.partial(torchshim.autograd.grad, create_graph=True)
        return run(lambda x: model[2:4](*slope(model[:2](x).sum(), x)), data).sum()

    contexts = tools.create_selective_checkpoint_contexts(lambda *_: True)
    saving = loss(lambda part, x: tools.checkpoint(part, x, use_reentrant=False, context_fn=lambda: contexts))
    torchshim.testing.assert_close(torchshim.autograd.grad(saving, data),
                                   torchshim.autograd.grad(loss(lambda part, x: part(x)), data))


def test_policy_sees_attention_and_its_result():
    tools, seen, data = torchshim.utils.checkpoint, [], torchshim.randn(1, 2, 3, 4, requires_grad=True)

    def policy(ctx, op, *args):
        seen.append((isinstance(ctx, tools.SelectiveCheckpointContext), str(op), ctx.op_output.shape, len(args)))
        return True

    def attend(x):
        return torchshim.nn.functional.scaled_dot_product_attention(x, x, x).sin().sum()

    loss = tools.checkpoint(attend, data, use_reentrant=False,
                            context_fn=lambda: tools.create_selective_checkpoint_contexts(policy))
    torchshim.testing.assert_close(torchshim.autograd.grad(loss, data), torchshim.autograd.grad(attend(data), data))
    assert seen == [(True, "aten._scaled_dot_product_flash_attention_for_cpu.default", data.shape, 3)]


@pytest.mark.parametrize("policy", [lambda torch: 3, lambda torch: [torch.ops.aten.mm]])
def test_bad_policy(policy):
    fail_alike(lambda torch: submodule(torch, "utils.checkpoint").create_selective_checkpoint_contexts(policy(torch)))
