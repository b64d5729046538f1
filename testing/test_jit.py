"""Scripted and traced modules share their tensors with the original, and nothing else."""
# pylint: disable=missing-function-docstring

import copy
import typing

import pytest

import torchshim
from testing.oracle import agree, fail_alike


def network(torch):
    return torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.LeakyReLU(0.5))


def test_each_has_its_own_training_mode():
    def program(torch):
        model, data = network(torch), torch.randn(5, 3)
        scripted = torch.jit.script(model.eval())
        model.train()
        outputs = [scripted(data), model(data), scripted(data)]
        model.eval()
        scripted.train()
        return outputs, scripted(data), [item.training for item in (*model.modules(), *scripted.modules())]

    agree(program)


def test_tensors_are_shared_and_attributes_are_not():
    def program(torch):
        model, data = network(torch), torch.randn(5, 3)
        scripted = torch.jit.script(model)
        scripted(data).square().sum().backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
        model[2].negative_slope = 3.0
        model[0].bias = torch.nn.Parameter(torch.zeros(4))
        return scripted(data), model.state_dict(), scripted.state_dict(), torch.jit.script(scripted) is scripted

    agree(program)


def test_a_recurrent_layer_follows_the_originals_weights():
    layer, data = torchshim.nn.GRU(2, 3), torchshim.randn(4, 1, 2)
    scripted = torchshim.jit.script(layer)
    layer.weight_hh_l0.data.mul_(2)
    torchshim.testing.assert_close(scripted(data), layer(data))


def test_hooks_that_are_added_later_stay_with_the_original():
    model, calls = network(torchshim), []
    model.register_forward_hook(lambda module, *_: calls.append(module))
    scripted = torchshim.jit.script(model)
    model.register_forward_hook(lambda *_: calls.append("later"))
    scripted(torchshim.ones(2, 3))
    assert calls == [scripted]


@pytest.mark.parametrize("check_trace", [True, False])
@pytest.mark.filterwarnings("ignore::torchshim.jit.TracerWarning")
def test_trace_shares_tensors_and_keeps_the_mode_and_attributes_that_it_saw(check_trace):
    def program(torch):
        model, data = network(torch), torch.randn(7, 3)
        traced = torch.jit.trace(model, torch.randn(5, 3), check_trace=check_trace)
        model[2].negative_slope = 3.0
        model.eval()
        output = traced.eval()(data)
        output.square().sum().backward()
        return (output, model[0].weight.grad, traced.state_dict(), traced.training, repr(traced),
                isinstance(traced, torch.jit.ScriptModule), copy.deepcopy(traced).double()(data.double()).dtype)

    agree(program)


def test_traced_function_keeps_the_objects_that_it_named():
    def program(torch):
        model, scale, data = network(torch).eval().requires_grad_(False), 2, torch.randn(4, 3, requires_grad=True)
        traced = torch.jit.trace(lambda x, y: (model(x).view(x.size(0), -1) * scale, y.sin()), (data[:2], data))
        scale = 5
        model.train()
        outputs = traced(data, data)
        return outputs, torch.autograd.grad(outputs[0].sum(), data), isinstance(traced, torch.jit.ScriptFunction)

    agree(program)


def test_trace_module_gives_the_methods_that_were_named():
    def program(torch):
        class Coder(torch.nn.Linear):
            def decode(self, code):
                return code @ self.weight

        model, data = Coder(3, 2), torch.randn(4, 3)
        traced = torch.jit.trace_module(model, {"forward": data, "decode": torch.ones(1, 2)})
        return traced.decode(traced(data)), torch.jit.trace(model, example_kwarg_inputs={"input": data})(input=data)

    agree(program)


def test_trace_keeps_autocast():
    with torchshim.autocast("cpu"):
        traced = torchshim.jit.trace(torchshim.nn.Linear(2, 2), torchshim.ones(1, 2))
    assert traced(torchshim.ones(3, 2)).dtype is torchshim.bfloat16 and not torchshim.is_autocast_enabled("cpu")


def test_branch_on_a_value_warns_at_its_line_and_follows_each_input():
    with pytest.warns(torchshim.jit.TracerWarning, match="reads each new one") as caught:
        traced = torchshim.jit.trace(lambda x: x if x.sum() > 0 else -x, torchshim.ones(1))
    assert [item.filename for item in caught] == [__file__] and traced(torchshim.tensor([-2.0])).item() == 2


def test_random_result_warns():
    with pytest.warns(torchshim.jit.TracerWarning, match="differs between runs"):
        torchshim.jit.trace(torchshim.nn.Dropout(), torchshim.ones(100))


@pytest.mark.parametrize("program", [
    lambda torch: torch.jit.trace(abs),
    lambda torch: torch.jit.trace(lambda x, y: x + y, (torch.ones(1), 2)),
    lambda torch: torch.jit.trace(lambda x: 3, torch.ones(1)),
    lambda torch: torch.jit.trace(torch.nn.ReLU().extra_repr, torch.ones(1)),
    lambda torch: torch.jit.trace_module(abs, {}),
    lambda torch: torch.jit.isinstance([1], list),
    lambda torch: torch.jit.isinstance(1, [int]),
])
def test_bad_arguments(program):
    fail_alike(program)


def test_saving_raises_and_writes_nothing(tmp_path):
    for target in (torchshim.nn.ReLU(), torchshim.relu):
        with pytest.raises(NotImplementedError, match="no TorchScript"):
            torchshim.jit.trace(target, torchshim.ones(1)).save(tmp_path / "traced.pt")
    assert not list(tmp_path.iterdir())


def test_script_module_can_be_derived_from():
    def program(torch):
        class Scaled(torch.jit.ScriptModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(2, 2)

            @torch.jit.script_method
            def forward(self, x):
                return self.layer(x) * 2

        future = torch.jit.fork(Scaled(), torch.ones(2))
        return torch.jit.wait(future), torch.ScriptModule.__name__, torch.ScriptFunction.__name__

    agree(program)


def test_isinstance_looks_at_the_items():
    objects = [1, None, [], [1], [1.0], [[1]], (1, "a"), (1, 2), {"a": 1}, {"a": None}]
    kinds = [int, (str, int), list[int], list[list[int]], tuple[int, str], dict[str, int], int | None,
             typing.Optional[list[int]], dict[str, typing.Optional[int]]]
    agree(lambda torch: [[torch.jit.isinstance(item, kind) for kind in kinds] for item in objects])


def test_frozen_module_is_constant():
    def program(torch):
        model, data = network(torch), torch.randn(5, 3)
        frozen = [torch.jit.freeze(torch.jit.script(model.eval())),
                  torch.jit.optimize_for_inference(torch.jit.trace(model, data))]
        return [item(data) for item in frozen], model(data)

    agree(program)
    fail_alike(lambda torch: torch.jit.freeze(torch.jit.script(network(torch))), match=r"eval\(\)")


def test_attribute_is_its_value_once_scripted():
    def program(torch):
        class Scaled(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.factor = torch.jit.Attribute(0.5, float)

            def forward(self, x):
                return x * self.factor

        return torch.jit.script(Scaled())(torch.ones(2)), Scaled().factor.value

    agree(program)
