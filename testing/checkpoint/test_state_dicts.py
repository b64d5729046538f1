"""`get_state_dict` and its kin in one process, against PyTorch."""

import copy
import typing

import pytest

import torchshim
from testing.checkpoint.sides import BOTH_WAYS, dcp_of, quietly, way
from testing.oracle import agree, assert_same, fail_alike, pytorch, submodule
from torchshim.distributed.checkpoint import state_dict as ours


def helpers(torch):
    """The module under test."""
    return dcp_of(torch, "state_dict")


def setup(torch, seed=0, steps=0):
    """A model with tied, frozen and wrapped parts, and its optimizer with two groups."""
    torch.manual_seed(seed)
    nn, wrappers = torch.nn, submodule(torch, "distributed.algorithms._checkpoint.checkpoint_wrapper")
    model = nn.Sequential(nn.Linear(2, 2), nn.Sequential(wrappers.checkpoint_wrapper(nn.Linear(2, 2)), nn.Tanh(),
                                                         nn.BatchNorm1d(2)), nn.Linear(2, 2, bias=False))
    model[2].weight = model[0].weight
    model[0].bias.requires_grad_(False)
    optimizer = torch.optim.AdamW([{"params": model[0].parameters()}, {"params": model[1].parameters(), "lr": 0.02}])
    train(torch, model, optimizer, steps)
    return model, optimizer


def train(torch, model, optimizer, steps):
    """Some steps on one batch. Returns the parameters."""
    for _ in range(steps):
        model(torch.arange(10.0).reshape(5, 2).sin()).cos().sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    return list(model.parameters())


def ordered(item):
    """Nested dicts with their keys in one order."""
    if isinstance(item, dict):
        return {key: ordered(item[key]) for key in sorted(item)}
    return list(map(ordered, item)) if isinstance(item, (list, tuple)) else item


@pytest.mark.parametrize("steps, options", [
    (0, {}), (2, {}), (2, {"ignore_frozen_params": True}), (2, {"flatten_optimizer_state_dict": True}),
    (2, {"full_state_dict": True, "cpu_offload": True})], ids=str)
def test_getting(steps, options):
    agree(lambda torch: ordered(helpers(torch).get_state_dict(*setup(torch, steps=steps),
                                                              options=helpers(torch).StateDictOptions(**options))))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("keep", [True, False])
def test_submodules_and_several_optimizers(keep):
    def program(torch):
        model, module = setup(torch)[0], helpers(torch)
        optimizers = [torch.optim.SGD(model[0].parameters(), 0.1, 0.9), torch.optim.SGD(model[1].parameters(), 0.1)]
        options = module.StateDictOptions(keep_submodule_prefixes=keep, strict=False)
        state = module.get_optimizer_state_dict(model, optimizers)
        module.set_optimizer_state_dict(model, optimizers, state, options=options)
        return ordered([module.get_model_state_dict(model, submodules={model[1][2]}, options=options), state,
                        module.set_model_state_dict(model, {model[0]: model[0].state_dict()}, options=options)[1]])

    agree(program)


@pytest.mark.parametrize("writer, reader", BOTH_WAYS, ids=way)
@pytest.mark.parametrize("flat", [False, True])
def test_training_goes_on_from_the_other_sides_checkpoint(writer, reader, flat, tmp_path):
    def state_of(torch, model, optimizer):
        options = helpers(torch).StateDictOptions(flatten_optimizer_state_dict=flat)
        pair = helpers(torch).get_state_dict(model, optimizer, options=options)
        return dict(zip(("model_state_dict", "optim_state_dict"), pair)), options

    first, second = setup(writer, steps=3), setup(reader, seed=1)
    first[1].param_groups[1]["lr"] = 0.05
    quietly(writer, "save", state_of(writer, *first)[0], checkpoint_id=tmp_path)
    state, options = state_of(reader, *second)
    quietly(reader, "load", state, checkpoint_id=tmp_path)
    assert helpers(reader).set_state_dict(*second, **state, options=options) == ([], [])
    results = {torch: train(torch, *pair, 3) for torch, pair in ((writer, first), (reader, second))}
    assert_same(results[torchshim], results[pytorch])


@pytest.mark.parametrize("strict", [True, False])
def test_missing_entries(strict):
    def program(torch, part):
        model, optimizer = setup(torch, steps=1)
        options, state = helpers(torch).StateDictOptions(strict=strict), copy.deepcopy(
            helpers(torch).get_state_dict(model, optimizer))
        del (state[0], state[1]["state"])[part]["1.2.weight"]
        return tuple(helpers(torch).set_state_dict(model, optimizer, model_state_dict=state[0],
                                                   optim_state_dict=state[1], options=options))

    for part in (0, 1):
        if strict:
            fail_alike(lambda torch, part=part: program(torch, part), "1.2.weight")
        else:
            agree(lambda torch, part=part: program(torch, part))


def test_mistakes():
    fail_alike(lambda torch: helpers(torch).get_model_state_dict(
        setup(torch)[0], options=helpers(torch).StateDictOptions(broadcast_from_rank0=True)), "full_state_dict")
    fail_alike(lambda torch: helpers(torch).get_state_dict(setup(torch)[0], setup(torch)[1]), "not the model's")
    model, optimizer = setup(torchshim)
    with pytest.raises(ValueError, match="numbers its parameters"):
        ours.set_optimizer_state_dict(model, optimizer, optimizer.state_dict())


def test_frozen_parameters_can_be_left_out_and_meta_ones_are_replaced():
    options = ours.StateDictOptions(ignore_frozen_params=True)
    source, target = setup(torchshim)[0], setup(torchshim, 1)[0]
    ours.set_model_state_dict(target, ours.get_model_state_dict(source, options=options), options=options)
    assert torchshim.equal(target[0].weight, source[0].weight) and not torchshim.equal(target[0].bias, source[0].bias)
    ours.set_model_state_dict(target.to("meta"), ours.get_model_state_dict(source))
    torchshim.testing.assert_close(target.state_dict(), source.state_dict())


def test_the_names_for_annotations():
    assert ours.FQNS_T == helpers(pytorch).FQNS_T and isinstance(1.5, ours.PrimitiveType)
    assert ours.ListDictValueType == list[ours.DictValueType] == list[dict[str, ours.ValueType]]
    assert typing.get_origin(ours.OptimizerStateType) is typing.get_origin(helpers(pytorch).OptimizerStateType)
