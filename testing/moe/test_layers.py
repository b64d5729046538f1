"""The layers and gates in one process, against a dense mixture in PyTorch."""

import copy
import functools

import pytest

import torchshim as torch
from testing.moe import dense
from testing.oracle import assert_same, pytorch, to_numpy
from torchshim import moe, nn
from torchshim._engine.runtime import policy


def perceptrons(**options):
    """A layer whose biases are not zero."""
    torch.manual_seed(0)
    layer = moe.FMoETransformerMLP(4, 6, 5, **options)
    for linear in (layer.experts.htoh4, layer.experts.h4toh):
        nn.init.normal_(linear.bias)
    return layer


def listed(expert=lambda width: nn.Linear(width, 3), **options):
    """A layer with a list of experts."""
    torch.manual_seed(0)
    return moe.FMoE(4, 6, expert=expert, **options)


def compare(layer, count=37, **options):
    """Output, balance loss and gradients agree with the dense mixture. Returns the share of choices that it kept."""
    tokens, state = torch.randn(count, 6, requires_grad=True), dense.copied(layer.state_dict())
    theirs = pytorch.tensor(to_numpy(tokens), requires_grad=True)
    torch.manual_seed(1)
    output, balanced = layer(tokens), layer.gate.has_loss
    expected, balance, kept = dense.mixture(state, theirs, **options)
    assert_same(output, expected)
    if balanced:
        assert_same(layer.gate.get_loss(clear=False), balance)
    (output.sin().sum() + (layer.gate.get_loss() if balanced else 0)).backward()
    (expected.sin().sum() + balance * balanced).backward()
    assert not layer.gate.has_loss
    assert_same([tokens.grad, {name: item.grad for name, item in layer.named_parameters()}],
                [theirs.grad, {name: item.grad for name, item in state.items()}])
    return kept


@pytest.mark.parametrize("name", ["interpret", pytest.param("compile", marks=pytest.mark.thorough)])
def test_stacked_experts_agree_with_a_dense_mixture(name):
    with policy.using_executor(name):
        assert compare(perceptrons()) == 1


@pytest.mark.parametrize("count, top_k", [(0, 2), (1, 1), (200, 4)])
@pytest.mark.thorough
def test_any_number_of_tokens_and_choices(count, top_k):
    compare(perceptrons(top_k=top_k), count, top_k=top_k)


def test_listed_experts_agree_with_a_dense_mixture_also_when_one_gets_no_token():
    layer = listed()
    layer.gate.gate.bias.data[2] = -50
    compare(layer, experts=dense.linears)
    assert not layer.experts[2].weight.grad.any()


@pytest.mark.parametrize("training", [True, False])
def test_gshard_drops_at_random_and_at_capacity(training):
    layer = perceptrons(gate=functools.partial(moe.GShardGate, capacity=(0.5, 0.9))).train(training)
    pytorch.manual_seed(1)
    assert 0.3 < compare(layer, capacity=0.5 if training else 0.9, draws=pytorch.rand(37)) < 0.9


def test_switch_scores_by_probability_and_drops_at_capacity():
    layer = listed(gate=functools.partial(moe.SwitchGate, capacity=(9, 0.7)), top_k=1).eval()
    assert compare(layer, experts=dense.linears, top_k=1, switch=True, capacity=0.7) < 0.8


def test_switch_adds_noise_in_training_only():
    gate, tokens = moe.SwitchGate(6, 2, 2, switch_eps=0.5, capacity=(4, 4)), torch.zeros(400, 6)
    nn.init.zeros_(gate.gate.bias)
    indices, scores = gate(tokens)
    assert indices.unique().tolist() == [0, 1, 2, 3] and 0.25 <= scores.min() <= scores.max() < torch.e / (torch.e + 3)
    assert gate.eval()(tokens)[1].unique().tolist() == [0.25]


@pytest.mark.parametrize("counts", [[0, 9, 0], [20, 1, 33], [0, 0, 0]])
def test_stacked_linear_layers_and_their_second_derivatives(counts):
    layer = moe.FMoELinear(3, 4, 2, bias=False)
    tokens = torch.randn(sum(counts), 4, requires_grad=True)
    weight, theirs = dense.copied({"weight": layer.weight, "tokens": tokens}).values()

    def derivatives(side, output, inputs):
        first = side.autograd.grad(output.square().sum(), inputs, create_graph=True)
        return output, side.autograd.grad(sum(item.square().sum() for item in first), inputs)

    expected = pytorch.cat([rows @ matrix.T for rows, matrix in zip(theirs.split(counts), weight)])
    assert layer.weight.shape == (3, 2, 4)
    assert_same(derivatives(torch, layer(tokens, torch.tensor(counts)), [tokens, layer.weight]),
                derivatives(pytorch, expected, [theirs, weight]))


class Counted(nn.Module):
    """An expert in FastMoE's older style, which gives NaN for a token of zeros."""

    def __init__(self, width):
        super().__init__()
        self.linear = moe.FMoELinear(1, width, 3)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, tokens, count):
        self.calls.add_(1)
        return self.linear(tokens / tokens.norm(dim=1, keepdim=True), count)


class Centred(nn.Linear):
    """An expert whose output for a token depends on the other tokens."""

    def forward(self, input):
        return super().forward(input - input.mean(0))


@pytest.mark.parametrize("expert", [
    Counted, lambda width: Centred(width, 3), lambda width: nn.Sequential(nn.Linear(width, 3), nn.BatchNorm1d(3)),
    [Counted, lambda width: nn.Linear(width, 3)] * 2], ids=["counted", "centred", "batch norm", "mixed"])
def test_padding_changes_no_experts_result(expert):
    layer, tokens = listed(expert), torch.randn(21, 6)
    twin = copy.deepcopy(layer)
    indices, scores = twin.gate(tokens)
    expected = torch.zeros(21, 3)
    for number, item in enumerate(twin.experts):
        rows, columns = (indices == number).nonzero(as_tuple=True)
        output = item(tokens[rows], [len(rows)]) if isinstance(item, Counted) else item(tokens[rows])
        expected = expected.index_add(0, rows, output * scores[rows, columns, None])
    results = []
    for model, output in ((layer, layer(tokens)), (twin, expected)):
        output.sin().sum().backward()
        results.append([output, *model.buffers(), *(item.grad for item in model.parameters())])
    torch.testing.assert_close(*results)


def test_mixing_behind_a_layer_of_zeros_is_found():
    def expert(width):
        made = nn.Sequential(nn.Softmax(0), nn.Linear(width, 3))
        nn.init.zeros_(made[1].weight)
        return made

    layer, tokens = listed(expert, top_k=1), torch.randn(21, 6)
    layer(tokens).sum().backward()
    used = [item[1].weight for item in layer.experts if item[1].bias.grad.any()]
    assert used and not any(weight.any() for weight in used)
    torch.testing.assert_close([weight.grad for weight in used], [torch.ones(3, 6)] * len(used))


def test_dropped_tokens_do_not_reach_an_activation_that_mixes_tokens():
    seen = []
    layer = perceptrons(activation=nn.BatchNorm1d(5), gate=functools.partial(moe.GShardGate, capacity=(0.2, 1)))
    layer.experts.activation.register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
    layer.gate.register_forward_hook(lambda _, __, output: seen.append(int((output[0] >= 0).sum())))
    assert layer(torch.randn(2, 20, 6)).shape == (2, 20, 6) and 0 < seen[0] == seen[1] <= 16


@pytest.mark.parametrize("make, most", [(perceptrons, 0), pytest.param(listed, 8, marks=pytest.mark.thorough)])
def test_changing_routing_does_not_recompile(make, most):
    layer, routings = make(), set()
    optimizer = torch.optim.SGD(layer.parameters(), 0.01)
    layer.gate.register_forward_hook(lambda _, __, output: seen.append(output[0]))
    for step in range(33):
        if step == 3:
            torch.report(reset=True)
        tokens, seen = torch.randn(48, 6) + torch.randn(6), []
        with policy.using_executor("compile" if step else "interpret"):
            optimizer.zero_grad()
            layer(tokens).square().mean().backward()
            optimizer.step()
        routings.add(tuple(to_numpy(seen[0]).ravel().tolist().count(expert) for expert in range(4)))
    report = torch.report()
    assert len(routings) > 25 and report.compiles <= most and report.compiled_runs >= 30, str(report)


def test_autocast_and_recomputation():
    layer, tokens = perceptrons(top_k=4), torch.randn(9, 6, requires_grad=True)
    with torch.autocast("cpu"):
        narrow = layer(tokens)
    assert narrow.dtype is torch.bfloat16
    torch.testing.assert_close(narrow.float(), layer(tokens), rtol=0.03, atol=0.03)
    for layer in (layer, listed()):
        outputs = layer(tokens), torch.utils.checkpoint.checkpoint(layer, tokens, use_reentrant=False)
        torch.testing.assert_close(*(torch.autograd.grad(item.sum(), [tokens, *layer.parameters()])
                                     for item in outputs))


class Fixed(moe.BaseGate):
    """Sends every token to one expert."""

    choice = 4

    def __init__(self, _, num_expert, world_size, __):
        super().__init__(num_expert, world_size)

    def forward(self, inp):
        return torch.full((len(inp), 2), self.choice), torch.ones(len(inp), 2)


@pytest.mark.parametrize("call, kind, message", [
    (lambda: moe.FMoE(2, 6, world_size=2), ValueError, "init_process_group"),
    (lambda: moe.FMoE(2, 6, top_k=3), ValueError, "top_k must be between 1 and the 2"),
    (lambda: moe.FMoE(2, 6, gate=moe.SwitchGate), ValueError, "top_k=1"),
    (lambda: moe.FMoE(2, 6, gate=moe.NaiveGate(6, 2, 1)), TypeError, "not modules themselves"),
    (lambda: moe.FMoE(2, 6, expert=[Counted]), ValueError, "lists 1 factories"),
    (lambda: moe.FMoE(2, 6)(torch.ones(1, 6)), RuntimeError, "no experts"),
    (lambda: moe.GShardGate(6, 2, 1, capacity=1.2), ValueError, "two positive factors"),
    (lambda: listed()(torch.ones(1, 2, 6)), ValueError, r"takes \[tokens, 6\]"),
    (lambda: listed(lambda _: nn.Flatten(0))(torch.ones(2, 6)), ValueError, "must return"),
    (lambda: perceptrons(gate=Fixed)(torch.ones(2, 6)).tolist(), IndexError, "chose expert 4"),
    (lambda: perceptrons(gate=Fixed, top_k=1)(torch.ones(2, 6)), ValueError, r"of the shape \[2, 1\]"),
    (lambda: moe.FMoELinear(2, 3, 3)(torch.ones(4, 3), [1, 2]).tolist(), ValueError, "add up to 3, but there are 4"),
])
def test_bad_input_gets_a_clear_error(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
