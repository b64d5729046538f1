"""The names that exist so that libraries import, and the small private ones that work."""

import functools
import importlib
import inspect

import pytest
import torch as pytorch

import torchshim
from testing.oracle import agree, fail_alike, submodule
from torchshim import _inert
from torchshim._catalog.records import constraints_of
from torchshim._catalog.survey import other_inert_names, survey
from torchshim.utils import model_zoo

NAMES = {f"{module}.{name}": getattr(importlib.import_module("torchshim" + module[5:]), name)
         for module, entries in _inert.TABLE.items() for name in entries}


def described(words):
    found = {name: item for name, item in NAMES.items()
             if (record := constraints_of(item)) and record.inert.startswith(words)}
    assert found
    return found


@pytest.mark.parametrize("module", _inert.TABLE)
def test_entry_is_reached_both_ways_and_stands_for_something_of_pytorchs(module):
    ours = importlib.import_module("torchshim" + module[5:])
    assert functools.reduce(getattr, module.split(".")[1:], torchshim) is ours
    assert _inert.TABLE[module] or not hasattr(ours, "__file__"), "the module has a file now"
    theirs = importlib.import_module(module)
    for name in _inert.TABLE[module]:
        assert getattr(ours, name) is _inert.member(module, name), f"{name} has a definition now"
        assert not inspect.isclass(getattr(theirs, name)) or inspect.isclass(getattr(ours, name)), name


def test_catalog_lists_each_name_as_inert():
    listed = {*dict(other_inert_names()), *(f"{space.name}.{name}" for space in survey() for name in space.inert)}
    for name in NAMES.keys() - listed:  # only other paths to names that work are left out
        module, _, member = name.rpartition(".")
        record = constraints_of(NAMES[name])
        assert isinstance(_inert.TABLE[module][member], str) and not (record and record.inert), name


def test_real_work_raises_and_gives_the_reason():
    for item in described(("Calling it raises", "It serves annotations")).values():
        with pytest.raises(NotImplementedError, match=rf"{item.__name__} exists here only so that imports work\. \S"):
            item(torchshim.nn.ReLU(), option=1)


def test_class_can_be_derived_from_but_never_has_an_instance():
    derived = type("Derived", (torchshim.cuda.CUDAGraph,), {"__init__": lambda self: None})
    assert not isinstance(torchshim.ones(1), (torchshim.cuda.CUDAGraph, derived))
    with pytest.raises(NotImplementedError, match="There are no CUDA graphs"):
        derived()


def test_markers_return_their_target_in_every_form():
    layer = torchshim.nn.ReLU()
    for mark in described("It returns what").values():
        assert mark(abs) is mark()(abs) is mark(fn=abs) is mark(recursive=False)(abs) is mark(True)(abs) is abs
        assert mark(layer, example_inputs=[1]) is layer
    assert torchshim.onnx.symbolic_helper.parse_args("v", "f")(abs) is abs


def test_fixed_answers_are_those_of_eager_pytorch_on_a_cpu():
    agree(lambda torch: (
        torch._C._get_tracing_state(), torch._C._log_api_usage_once("x"), torch.onnx.is_in_onnx_export(),
        torch.xpu.is_available(), torch.xpu.device_count(), torch.mps.is_available(), torch._C._get_accelerator(),
        submodule(torch, "_dynamo").is_compiling(),
        submodule(torch, "utils._python_dispatch").is_traceable_wrapper_subclass(torch.ones(1))))


def test_inert_module_makes_up_no_names():
    with pytest.raises(AttributeError, match="torch.xpu exists here only so that imports work, and has no 'Stream"):
        _ = torchshim.xpu.Stream
    with pytest.raises(ImportError, match="exists in PyTorch 2.13, but torchshim does not provide it"):
        importlib.import_module("torchshim.xpu.streams")


@pytest.mark.parametrize("check", [
    lambda torch, holds: torch._assert(holds, "told"),
    lambda torch, holds: torch._assert_async(torch.tensor(holds), "told"),
    lambda torch, holds: torch._check(holds, lambda: "told"),
    lambda torch, holds: torch._check_with(KeyError, holds, lambda: "told"),
    lambda torch, holds: torch._check_is_size(holds - 1, lambda: "told"),
    lambda torch, holds: torch._check_is_size(3 - holds, lambda: "told", max=2),
    lambda torch, holds: torch._check_tensor_all(torch.tensor([True, holds]), lambda: "told"),
    lambda torch, holds: torch._check_tensor_all_with(ValueError, torch.tensor([holds]), lambda: "told"),
])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_assertions_raise_only_when_they_fail(check):
    assert check(torchshim, True) is check(pytorch, True) is None
    fail_alike(lambda torch: check(torch, False), match="told")


def test_hooks_of_a_tensor_can_be_read_and_replaced():
    def program(torch):
        x = torch.ones(1, requires_grad=True)
        seen = [x._backward_hooks]
        with x.register_hook(abs):
            seen.append(list(x._backward_hooks.values()))
        for hooks in ({0: lambda grad: grad * 5}, None):
            x._backward_hooks = hooks
            (x * 2).backward()
            seen.append(x.grad.clone())
        return seen

    agree(program)


def test_progress_is_shown_without_tqdm(capsys):
    with model_zoo._Counter(total=8, unit="B") as progress:
        progress.update(2)
    assert capsys.readouterr().err == "\r25.0%\n"
