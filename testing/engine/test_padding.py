"""Padding never shows in what a graph computes, forward or backward."""

import re

import numpy as np
import pytest

import testing.padding
import torchshim
from testing.engine.compiled import latest_programs
from testing.engine.padding_cases import GROUPS
from testing.oracle import TOLERANCES, assert_same, to_numpy
from testing.padding import agree_when_padded, padding, trace_beforehand
from testing.programs.program import edged
from torchshim._engine.runtime import policy, recorder
from torchshim._engine.transforms.padding import rules

# After the first, each is padded to 16. The largest come early, so that their program serves the others.
ROUNDS = ((11, 9), (16, 15), (15, 12), (13, 13), (10, 9))
thorough = pytest.mark.thorough
gpu_is_thorough = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=thorough)], indirect=True)


def program_of(expressions, dtype="float32", edge=None):
    """A program that gives the value of each expression, and the gradients of all of them together."""

    def program(torch, device, n, m):
        rng, leaves = np.random.default_rng(n), []

        def drawn(*shape, last=None):
            array = rng.standard_normal(shape)
            return torch.tensor(edged(array, last) if last else array, dtype=getattr(torch, dtype), device=device)

        def leaf(*shape, last=None):
            leaves.append(drawn(*shape, last=last).requires_grad_())
            return leaves[-1]

        def put(view, tensor):
            copy = tensor * 1
            view(copy).copy_(leaf(*view(copy).shape))
            return copy

        names = {"torch": torch, "F": torch.nn.functional, "n": n, "m": m, "w": leaf, "put": put,
                 "x": leaf(3, n, 4, last=edge), "y": leaf(3, n, 4), "z": leaf(m, n, last=edge),
                 "i": torch.tensor(rng.integers(0, n, n)).to(device)}
        results = {item: eval(item, names) for item in expressions}  # pylint: disable=eval-used
        taped = [item for item in results.values() if item.requires_grad]
        if taped:
            torch.autograd.backward(taped, [drawn(*item.shape) for item in taped])
        return results, [item.grad for item in leaves]

    return program


def same_as_unpadded(device, program, rounds, tolerance=(0, 0)):
    """For what PyTorch cannot judge: the padded results are those of the cold path."""

    def outcome(lengths):
        torchshim.manual_seed(0)
        results, gradients = program(torchshim, device, *lengths)
        recorder.flush("a test")
        with policy.using_executor("interpret"):
            return {name: to_numpy(item.cpu()) for name, item in (*results.items(), *enumerate(gradients))
                    if item is not None}

    trace_beforehand(device, program, rounds[0])
    with padding() as watch:
        outcome(rounds[0])
        for lengths in rounds[1:]:
            with policy.using_executor("interpret"):
                expected = outcome(lengths)
            watch.forget()
            assert_same(outcome(lengths), expected, tolerance)
            assert watch.padded and not watch.unpadded and not watch.cold, f"at {lengths}: {watch}"


@pytest.mark.parametrize("group", GROUPS)
def test_rules(group):
    agree_when_padded("cpu", program_of(GROUPS[group]), ROUNDS)


@pytest.mark.parametrize("group", [pytest.param(name, marks=() if name == "layers" else thorough) for name in GROUPS])
def test_rules_on_a_gpu(group, gpu):
    agree_when_padded(gpu, program_of(GROUPS[group]), ROUNDS)


@thorough
@pytest.mark.parametrize("group", GROUPS)
def test_rules_at_sizes_where_xla_vectorises_and_calls_libraries(group):
    rounds = ((301, 67), (512, 128), (421, 101), (257, 65))
    agree_when_padded("cpu", program_of(GROUPS[group], "float64"), rounds)


@thorough
@pytest.mark.parametrize("edge", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("group", GROUPS)
def test_a_non_finite_last_element_reaches_what_it_does_without_padding(group, edge):
    """The gradients are kept apart, since one NaN in a sum would hide all others."""

    def program(torch, device, n, m):
        outcomes = {item: program_of([item], edge=edge)(torch, device, n, m) for item in GROUPS[group]}
        return ({item: results[item] for item, (results, _) in outcomes.items()},
                [item for _, gradients in outcomes.values() for item in gradients])

    same_as_unpadded("cpu", program, ROUNDS[::2], (1e-4, 1e-5))


def test_an_infinity_at_the_end_of_an_image_reaches_only_the_taps_that_met_it():
    convolutions = ["F.conv1d(x.mT, w(5, 4, 3))", "F.conv2d(z[None, None], w(2, 1, 3, 2), stride=(1, 2))"]
    agree_when_padded("cpu", program_of(convolutions, edge=np.inf), ROUNDS)


@pytest.mark.parametrize("dtype", ["bfloat16", pytest.param("float16", marks=thorough)])
@gpu_is_thorough
def test_16_bit_floats(dtype, device):
    expressions = ["x.mean(1)", "z.softmax(1)", "z.amax(1)", "x.topk(2, 1).values.detach()", "(x.mT @ y).detach()",
                   "torch.cat([x, y], 1).detach()", "y[:, :1].expand(3, n, 4).clone()"]
    same_as_unpadded(device, program_of(expressions, dtype), ROUNDS, TOLERANCES[dtype])


@gpu_is_thorough
def test_dropout_draws_the_mask_that_it_does_without_padding(device):
    expressions = ["F.dropout(x, 0.3)", "F.dropout(z)", "F.dropout1d(y.transpose(0, 1))",
                   "F.scaled_dot_product_attention(x, y, y, dropout_p=0.4)"]
    same_as_unpadded(device, program_of(expressions), ROUNDS, (1e-4, 1e-5))


@pytest.mark.parametrize("expressions", [
    ["torch.rand_like(z) * 2", "torch.randn_like(x) * 2"],
    pytest.param(["z * 2 * torch.randperm(n, device=z.device)", "z.detach().abs().multinomial(2) + z[:, :1]",
                  "torch.poisson(z.detach().abs() * 9)", "torch._standard_gamma(z.detach().abs() + 0.1)",
                  "torch.randint(7, (m, n), device=z.device) * z"], marks=thorough),
], ids=["plain", "searching"])
def test_a_gpu_draws_what_it_does_without_padding(expressions, gpu):
    same_as_unpadded(gpu, program_of(expressions), ROUNDS[::2], (1e-4, 1e-5))


@pytest.mark.parametrize("kind, options", [
    ("LSTM", {"bidirectional": True}), pytest.param("GRU", {"num_layers": 2, "batch_first": True}, marks=thorough),
    pytest.param("RNN", {"nonlinearity": "relu"}, marks=thorough)])
@gpu_is_thorough
def test_a_recurrent_layer_takes_only_the_true_steps(kind, options, device):
    def program(torch, where, n, m):
        layer = getattr(torch.nn, kind)(4, 5, **options).to(where)
        sequence = torch.randn(n, m, 4).to(where).requires_grad_()
        output, state = layer(sequence)
        (output.square().sum() + state[0].sum()).backward()
        return output, state, sequence.grad, [item.grad for item in layer.parameters()]

    # No batch size comes twice: the graph of the first state would run as it was compiled in the first round.
    agree_when_padded(device, program, (*ROUNDS[:-1], (10, 11)))


@thorough
@pytest.mark.parametrize("rounds", [((2, 37, 41), (2, 63, 64), (2, 50, 33)),
                                    ((19, 20, 20), (32, 20, 20), (23, 20, 20))], ids=["images", "batches"])
def test_a_convolutional_network(rounds):
    def program(torch, _, batch, height, width):
        nn = torch.nn
        model = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.Tanh(), nn.MaxPool2d(3, 2, 1),
                              nn.Conv2d(16, 16, 3, groups=16), nn.Conv2d(16, 24, 3, 2), nn.AvgPool2d(2),
                              nn.ConvTranspose2d(24, 8, 2, 2), nn.AdaptiveAvgPool2d(1))
        with policy.using_executor("interpret"):  # no size of this graph changes
            recorder.flush("a test")
        output = model(torch.randn(batch, 3, height, width))
        output.square().sum().backward()
        return output, model[1].running_var, [item.grad for item in model.parameters()]

    agree_when_padded("cpu", program, rounds)


@thorough
@pytest.mark.parametrize("causal", [False, True])
def test_attention_in_blocks(causal, device):
    def program(torch, where, n):
        operands = [torch.randn(1, 2, n, 8).to(where).requires_grad_() for _ in range(3)]
        output = torch.nn.functional.scaled_dot_product_attention(*operands, is_causal=causal)
        output.square().sum().backward()
        return output, [item.grad for item in operands]

    agree_when_padded(device, program, [(2100,), (2500,), (2304,), (2049,)])


def test_the_weights_of_a_softmax_are_zeroed_by_the_loop_that_makes_them(monkeypatch):
    def program(torch, _, n):
        return torch.nn.functional.scaled_dot_product_attention(*torch.randn(3, 2, 4, n, 8))

    monkeypatch.setattr(testing.padding, "_poison", lambda _: None)
    agree_when_padded("cpu", program, [(100,), (120,), (110,)])
    (text,) = (item.job.compiled.as_text() for item in latest_programs())
    # The scores before and after their mask, their exponentials, and the weights.
    assert len(re.findall(r"= f32\[2,4,128,128]\S* fusion\(.*kLoop", text)) <= 4


def test_a_series_does_not_wait_for_the_padding_to_converge(monkeypatch):
    monkeypatch.setattr(testing.padding, "POISONS", (1e300,) * 4)
    agree_when_padded("cpu", program_of(["torch.igamma(x.detach().abs(), y.detach().abs())"], "float64"), ROUNDS)


def test_a_rule_that_fails_leaves_its_kernel_to_the_cold_path(monkeypatch):
    monkeypatch.setitem(rules.RULES, "cumsum", rules.RULES["cumsum"]._replace(apply=lambda *_: 1 // 0))
    with pytest.raises(AssertionError, match="a rule has failed"):
        agree_when_padded("cpu", program_of(["z.detach().cumsum(1) + 1"]), ROUNDS, cold=["cumsum"])
