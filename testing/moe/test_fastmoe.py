"""FastMoE's programs and files, and those of our own release."""

import functools
import importlib

import pytest

import torchshim as torch
import torchshim.distributed.checkpoint as dcp
from testing.moe.sample import SAMPLE
from torchshim import moe, nn
from torchshim.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict
from torchshim.moe.layers import mark_module_parallel_comm
from torchshim.moe.transformer import _Expert

close = functools.partial(torch.testing.assert_close, rtol=1e-4, atol=1e-5)


@pytest.fixture(name="theirs")
def fastmoes_results():
    return torch.load(SAMPLE / "fastmoe.pt")


@pytest.mark.parametrize("load", [nn.Module.load_state_dict, moe.load_full_state_dict])
@pytest.mark.parametrize("name", ["plain", "no gate bias", "masked"])
def test_fastmoes_state_gives_fastmoes_output(theirs, name, load):
    case = theirs["layers"][name]
    options = {"gate_bias": False, "activation": nn.PReLU()} if name == "no gate bias" else {}
    model = nn.Sequential(moe.FMoETransformerMLP(3, 6, 5, mask=case.get("mask"), mask_dict=case.get("mask_dict"),
                                                 expert_rank=1, **options))
    load(model, state := {f"0.{key}": item for key, item in case["state"].items()})
    close(model(theirs["tokens"]), case["output"])
    assert len(state) == len(case["state"]) and "0.experts.htoh4.weight" in model.state_dict()


def test_a_list_of_fastmoes_experts_has_its_keys(theirs):
    layer = moe.FMoE(3, 6, expert=lambda width: _Expert(1, width, 5, nn.GELU()))
    layer.load_state_dict(theirs["layers"]["plain"]["state"])
    close(layer(theirs["tokens"]), theirs["layers"]["plain"]["output"])


def test_states_that_do_not_fit(theirs):
    state = theirs["layers"]["no gate bias"]["state"]
    make = functools.partial(moe.FMoETransformerMLP, d_model=6, d_hidden=5, activation=nn.PReLU(), gate_bias=False)
    for count, changed, message in [
            (2, state, "size mismatch for experts.htoh4.weight"),
            (3, {key: item for key, item in state.items() if key != "experts.1.h4toh.bias"}, "experts.2.h4toh.bias"),
            (3, {**state, "experts.1.activation.weight": torch.ones(1)}, "share one activation")]:
        with pytest.raises(RuntimeError, match=message):
            make(count).load_state_dict(changed)


@pytest.mark.parametrize("name", ["training", "all experts", "one choice"])
def test_the_noisy_gate_agrees_with_fastmoes(theirs, name):
    case = theirs["noisy gates"][name]
    gate = moe.NoisyGate(6, case["experts"], 1, case["top_k"])
    gate.load_state_dict(case["state"])
    torch.manual_seed(1)
    indices, scores = gate(theirs["tokens"])
    (loss := gate.get_loss()).backward()
    close([indices.flatten(), scores[:, None], loss, gate.w_gate.grad, gate.w_noise.grad],
          [case["indices"], case["scores"], case["loss"], *case["grads"]])


def test_without_noise_the_noisy_gate_chooses_as_the_naive_one():
    noisy, naive = (moe.FMoETransformerMLP(4, 6, 5, gate=gate, gate_bias=False).eval()
                    for gate in (moe.NoisyGate, moe.NaiveGate))
    naive.experts, naive.gate.gate.weight.data, tokens = noisy.experts, noisy.gate.w_gate.data.T, torch.randn(20, 6)
    close(noisy(tokens), naive(tokens))
    assert 0 < noisy.gate.get_loss() < 8 and naive.gate.get_loss() == 0 and not naive.gate.has_loss


def test_the_zero_gate():
    layer, tokens = moe.FMoE(3, 6, gate=moe.ZeroGate, expert=lambda width: nn.Linear(width, 2)), torch.randn(5, 6)
    close(layer(tokens), layer.experts[0](tokens))


def test_the_hook_sees_the_gates_results_and_expert_fn_the_true_tokens():
    seen, tokens = [], torch.randn(9, 6)

    class Doubled(moe.FMoE):
        def expert_fn(self, inp, fwd_expert_count):
            seen.append((len(inp), fwd_expert_count.sum().item()))
            return 2 * super().expert_fn(inp, fwd_expert_count)

    options = {"expert": lambda width: nn.Linear(width, 2), "mask": torch.arange(9) > 6, "mask_dict": {}}
    layer, plain = Doubled(3, 6, gate_hook=lambda *found: seen.append(found), **options), moe.FMoE(3, 6, **options)
    plain.load_state_dict(layer.state_dict())
    close(layer(tokens), 2 * plain(tokens))
    indices, scores, logits = layer.gate(tokens, return_all_scores=True)
    close([seen, logits], [[(indices, scores, None), (14, 14)], layer.gate.gate(tokens)])


def test_masked_tokens_pass_gradients_to_their_stand_in_and_none_to_the_experts():
    stand_in, tokens = nn.Parameter(torch.randn(6)), torch.randn(4, 6)
    layer = moe.FMoETransformerMLP(3, 6, 5)
    layer.mask, layer.mask_dict = torch.tensor([1, 1, 2, 1]), {1: stand_in}
    layer(tokens).sum().backward()
    close(stand_in.grad, torch.full((6,), 3.0))
    assert not any(item.grad.any() for item in layer.experts.parameters())


@pytest.mark.parametrize("gate, options, biased", [
    (moe.GShardGate, {"gate_bias": False}, False), (moe.SwitchGate, {"gate_bias": False, "top_k": 1}, False),
    (functools.partial(moe.GShardGate, gate_bias=False), {}, False), (moe.GShardGate, {}, True),
    (functools.partial(moe.GShardGate, capacity=(2, 2)), {"gate_bias": False}, False)])
def test_gate_bias(gate, options, biased):
    assert ("gate.gate.bias" in moe.FMoETransformerMLP(3, 6, 5, gate=gate, **options).state_dict()) == biased


@pytest.mark.parametrize("call, kind, message", [
    (lambda: moe.FMoE(3, 6, mask=torch.ones(2)), ValueError, "without mask_dict"),
    (lambda: moe.FMoETransformerMLP(3, 6, 5, mask=torch.ones(2), mask_dict={})(torch.ones(3, 6)), ValueError, "has 2"),
    (lambda: moe.FMoE(3, 6, gate=lambda *sizes: moe.NaiveGate(*sizes[:3]), gate_bias=False), TypeError, "has a bias"),
    (lambda: moe.FMoETransformerMLP(3, 6, 5).experts[1], TypeError, r"htoh4.weight\[1\]")])
def test_mistakes(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_fastmoes_paths():
    paths = {"layers": "FMoE", "linear": "FMoELinear", "transformer": "FMoETransformerMLP", "gates": "NoisyGate",
             "distributed": "DistributedGroupedDataParallel",
             **{f"gates.{kind.lower()}_gate": f"{kind}Gate" for kind in "Base GShard Naive Noisy Switch Zero".split()}}
    for path, name in paths.items():
        assert getattr(importlib.import_module(f"torchshim.moe.{path}"), name) is getattr(moe, name)
    mark_module_parallel_comm(linear := nn.Linear(2, 2), "world")
    assert [item.dp_comm for item in linear.parameters()] == ["world"] * 2


RELEASED = {
    "stacked": lambda: moe.FMoETransformerMLP(3, 6, 5, nn.PReLU()),
    "gshard": lambda: moe.FMoETransformerMLP(3, 6, 5, gate=functools.partial(moe.GShardGate, random_routing=False)),
    "listed": lambda: moe.FMoE(3, 6, top_k=1, gate=moe.SwitchGate, expert=lambda width: nn.Linear(width, 4))}


@pytest.mark.parametrize("name", RELEASED)
def test_what_version_0_1_saved_gives_its_outputs(name):
    stored = torch.load(SAMPLE / "released.pt", weights_only=False)
    case, layers = stored["layers"][name], [RELEASED[name]().eval() for _ in range(2)]
    assert list(layers[0].state_dict()) == list(case["state"])
    layers[0].load_state_dict(case["state"])
    moe.load_full_state_dict(layers[1], case["full"])
    if name == "stacked":
        layers.append(RELEASED[name]())
        dcp.load(state := {"model": get_model_state_dict(layers[2])}, checkpoint_id=SAMPLE / "released_checkpoint",
                 no_dist=True)
        set_model_state_dict(layers[2], state["model"])
    for layer in (case["module"], *layers):
        close(layer(stored["tokens"]), case["output"])
