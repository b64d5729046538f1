"""The wrapper that `torch.compile` puts around a module."""

import copy
import inspect
import io

import pytest

import torchshim
from testing.oracle import agree, submodule
from torchshim.distributed import checkpoint as dcp
from torchshim.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict

nn = torchshim.nn


def network(torch):
    layers = torch.nn
    return layers.Sequential(layers.Linear(3, 4), layers.BatchNorm1d(4), layers.Sequential(layers.Linear(4, 2)))


def compiled_inside():
    model = network(torchshim)
    model[1], model[2] = torchshim.compile(model[1]), torchshim.compile(model[2])
    return model


FORMS = {"plain": lambda: network(torchshim), "whole": lambda: torchshim.compile(network(torchshim)),
         "parts": compiled_inside, "both": lambda: torchshim.compile(compiled_inside())}
for_each_form = pytest.mark.parametrize("target", FORMS)


def trained(form):
    model = FORMS[form]()
    model(torchshim.randn(5, 3))
    return model


def assert_same_tensors(first, second):
    torchshim.testing.assert_close(*(list(item.state_dict().values()) for item in (first, second)), rtol=0, atol=0)


def test_wrapper_has_pytorchs_names_and_passes_everything_on():
    def program(torch):
        model = network(torch).eval()
        wrapper = torch.compile(model, backend="eager")
        seen = [wrapper.training, wrapper._orig_mod is model, len(wrapper), repr(wrapper), wrapper.state_dict(),
                isinstance(wrapper, submodule(torch, "_dynamo").OptimizedModule), list(dict(wrapper.named_modules())),
                torch.compile(model, disable=True) is model, torch.compile(disable=True)(model) is model]
        wrapper.note = 3
        seen += [model.note, wrapper.note, wrapper.train().training, model.training, model.eval() and wrapper.training]
        del wrapper.note
        return seen, hasattr(model, "note"), hasattr(wrapper, "note")

    agree(program)


def test_wrapper_trains_the_module_and_runs_the_hooks_of_both():
    model, data, calls = network(torchshim), torchshim.randn(5, 3), []
    twin, wrapper = copy.deepcopy(model), torchshim.compile(dynamic=True)(model)
    model.register_forward_hook(lambda *_: calls.append("inner"))
    wrapper.register_forward_hook(lambda *_: calls.append("outer"))
    for item in (wrapper, twin):
        item(input=data).square().sum().backward()
        torchshim.optim.SGD(item.parameters(), 0.1).step()
    assert calls == ["inner", "outer"]
    assert_same_tensors(model, twin)


def test_wrapper_serves_where_the_module_did():
    model = network(torchshim)
    wrapper = torchshim.compile(model)
    assert wrapper[0] is model[0] and list(wrapper) == list(model) and torchshim.compile(wrapper) is wrapper
    assert inspect.signature(wrapper.forward) == inspect.signature(model.forward)
    assert torchshim.compile(nn.ReLU()) and wrapper.dynamo_ctx(abs) is abs
    wrapper.forward = abs
    assert wrapper(-1) == 1 and "forward" not in vars(model)


def test_wrapper_is_copied_and_saved_whole():
    wrapper, file, data = trained("both").eval(), io.BytesIO(), torchshim.randn(2, 3)
    torchshim.save(wrapper, file)
    for twin in (copy.deepcopy(wrapper), torchshim.load(io.BytesIO(file.getvalue()), weights_only=False)):
        assert twin._orig_mod is not wrapper._orig_mod and list(twin.state_dict()) == list(wrapper.state_dict())
        torchshim.testing.assert_close(twin(data), wrapper(data))


@for_each_form
@pytest.mark.parametrize("source", FORMS)
def test_weights_load_however_they_were_saved(source, target):
    saved, model = trained(source), FORMS[target]()
    state = saved.state_dict()
    assert model.load_state_dict(state) == ([], []) and list(state) == list(saved.state_dict())
    assert_same_tensors(model, saved)


@pytest.mark.parametrize("compiled", [False, True])
def test_version_of_the_inner_module_goes_with_its_weights(compiled):
    layer, versions = nn.BatchNorm1d(2), []
    layer.register_load_state_dict_pre_hook(lambda module, state, prefix, notes, *_: versions.append(notes["version"]))
    saved, target = (torchshim.compile(layer), layer) if compiled else (layer, torchshim.compile(layer))
    target.load_state_dict(saved.state_dict())
    assert versions == [2]


@for_each_form
def test_keys_that_do_not_fit_are_still_reported(target):
    state = trained("whole").state_dict()
    del state["_orig_mod.1.num_batches_tracked"]
    state["0.bias"] = state["_orig_mod.0.bias"]
    missing, unexpected = FORMS[target]().load_state_dict(state, strict=False)
    assert [[key.replace("_orig_mod.", "") for key in keys] for keys in (missing, unexpected)] == [
        ["1.num_batches_tracked"], ["0.bias"]]


@pytest.mark.filterwarnings("ignore:.*single process")
@pytest.mark.parametrize("source, target", [("plain", "both"), ("whole", "plain")])
def test_distributed_checkpoints_load_however_they_were_saved(source, target, tmp_path):
    saved, model, other = trained(source), FORMS[target](), FORMS[target]()
    dcp.save({"model": saved}, checkpoint_id=tmp_path, no_dist=True)
    dcp.load({"model": model}, checkpoint_id=tmp_path, no_dist=True)
    assert list(get_model_state_dict(model)) == list(network(torchshim).state_dict())
    set_model_state_dict(other, get_model_state_dict(model))
    assert_same_tensors(other, saved)


def test_compiler_settings_can_be_read_and_set(monkeypatch):
    inductor, functorch = submodule(torchshim, "_inductor.config"), submodule(torchshim, "_functorch.config")
    for owner, name in ((inductor, "fx_graph_cache"), (inductor.triton, "unique_kernel_names"),
                        (functorch, "enable_autograd_cache")):
        monkeypatch.setattr(owner, name, False)
        assert getattr(owner, name) is False
    with inductor.patch({"max_autotune": True}):
        assert torchshim._dynamo.config.patch(verbose=True)(abs)(-1) == 1


def test_numpy_function_takes_and_gives_tensors():
    agree(lambda torch: torch.compiler.wrap_numpy(lambda x, y: (x @ y, {"rows": x.sum(1)}))(torch.randn(2, 3),
                                                                                          y=torch.randn(3)))


def test_the_variable_that_disables_it_leaves_the_keys_alone(monkeypatch):
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    agree(lambda torch: list(torch.compile(torch.nn.Linear(2, 2)).state_dict()))
