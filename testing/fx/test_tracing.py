"""Traces have PyTorch's nodes, and compute what the traced code does."""

import builtins
import collections
import copy
import dataclasses
import enum
import inspect
import io
import math
import operator
import threading
import traceback

import numpy as np
import pytest
import torch as pytorch

import torchshim
from testing.fx.common import fx_of, names, network, outline
from testing.oracle import agree, fail_alike, submodule
from torchshim import fx, nn
from torchshim._tensor import interception

Pair = collections.namedtuple("Pair", "first second")
Mode = enum.Enum("Mode", "FAST")


@dataclasses.dataclass
class Result:
    value: object
    count: int = 1


@fx.wrap
@pytorch.fx.wrap
def flipped_if_negative(x):
    return -x if x.sum() < 0 else x


def halved_if_large(x):
    return x / 2 if x.numel() > 3 else x


fx.wrap("len")
pytorch.fx.wrap("len")

FUNCTIONS = {
    "operators": lambda torch: lambda x: (-x ** 2 // 3, 1 - abs(x), 2 / x % 5, ~(x > 0) & (x != 1) | (x <= 2), x @ x.T),
    "indexing": lambda torch: lambda x: (x[..., None, 1:x.size(1):2], x[x > 0], x[[0, 1]], x.shape[-1]),
    "constants": lambda torch: lambda x: (x.clamp(-math.inf, math.inf).to(torch.float64), x * math.nan, x.view((-1,)),
                                          x.to(device=torch.device("cpu")),
                                          x.clone(memory_format=torch.preserve_format)),
    "math": lambda torch: lambda x: x / math.sqrt(x.size(0)) + math.sqrt(2),
    "wrapped": lambda torch: lambda x: flipped_if_negative(x) * len(x) + len("ab"),
    "tensor on the left": lambda torch: lambda x: (torch.ones(3) + x, torch.ones(3) / x, torch.ones(3) > x,
                                                   torch.ones(3).mul(x), torch.ones(3) // x,
                                                   torch.ones(3)[x.argmax(1)]),
    "factories": lambda torch: lambda x: (torch.zeros(x.size(0)), torch.arange(x.shape[1], device=x.device),
                                          torch.ones_like(x), torch.cat([x, x], dim=1)),
    "namespaces": lambda torch: lambda x: (torch.linalg.norm(x), torch.special.expit(x), torch.fft.rfft(x),
                                           torch.ops.aten.add.Tensor(x, x), torch.einsum("ij->j", x)),
    "functional": lambda torch: lambda x: (
        (F := torch.nn.functional).softmax(x, 1), F.dropout(x, 0.1, False), F.gelu(x), F.pad(x, (1, 1), value=1),
        F.layer_norm(x, (3,), x[0]), F.max_pool1d(x, 2), F.threshold(x, 0, 2), F.logsigmoid(x), F.linear(x, x),
        F.interpolate(x[None], 5)),
    "containers": lambda torch: lambda x: {"list": [x, (x + 1,)], "none": None, "empty": (), "text": "it's"},
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name):
    def program(torch):
        traced = fx_of(torch).symbolic_trace(FUNCTIONS[name](torch))
        data = torch.randn(2, 3, requires_grad=True)
        again = fx_of(torch).symbolic_trace(traced)
        return outline(traced.graph), traced(data), names(again.graph), fx_of(torch).Interpreter(traced).run(data)

    agree(program)


@pytest.mark.usefixtures("executor")
def test_module_has_pytorchs_graph_members_and_gradients():
    def program(torch):
        model = network(torch)
        traced = fx_of(torch).symbolic_trace(model)
        output = traced(torch.randn(5, 4), scale=3.0)
        output.square().sum().backward()
        stacks = [list(node.meta.get("nn_module_stack", ())) for node in traced.graph.nodes]
        return (outline(traced.graph), stacks, output, traced.state_dict(), repr(traced),
                [item.grad for item in model.parameters()], str(inspect.signature(traced.forward)).count("Tensor"))

    agree(program)


def test_text_of_a_graph_and_of_its_code():
    def program(torch):
        traced = fx_of(torch).symbolic_trace(network(torch))
        return str(traced.graph).splitlines(), traced.code.replace("'", '"').strip().splitlines()

    agree(program)


def test_any_argument_comes_out_as_it_went_in():
    def function(x, slice, device, X=None, *, scale):
        return ((-1) ** x, x[::2] * slice, np.float64(2) * x, x * complex(0, math.inf), Pair(x, X), Result(scale),
                Mode.FAST, range(2), x.to(torchshim.device("cpu")), device)

    traced, data = fx.symbolic_trace(function), torchshim.tensor([1.0, 2.0])
    assert repr(traced(data, 2, "d", 7, scale=3)) == repr(function(data, 2, "d", 7, scale=3))


def test_starred_parameters_and_decorators():
    def starred(x, *rest, scale=2, **named):
        return (x + rest[1] + named["extra"]) * scale

    assert fx.symbolic_trace(starred)(1, 0, 10, extra=100) == 222
    assert fx.symbolic_trace(torchshim.no_grad()(lambda x, *, by=2, **_: x * by))(3, by=4) == 12


@pytest.mark.parametrize("fixed, other", [(True, False), (None, 1), ("sum", "mean")])
def test_concrete_argument_picks_the_branch_and_is_checked(fixed, other):
    def traced(torch):
        return fx_of(torch).symbolic_trace(lambda x, flag: x + 1 if flag else x - 1, concrete_args={"flag": fixed})

    agree(lambda torch: traced(torch)(torch.ones(1), fixed))
    fail_alike(lambda torch: traced(torch)(torch.ones(1), other), match="was traced for flag=")


def test_parts_of_a_concrete_argument_can_be_traced():
    def program(torch):
        traced = fx_of(torch).symbolic_trace(lambda parts: sum(parts.values()),
                                             concrete_args={"parts": {"a": fx_of(torch).PH, "b": 1}})
        return traced({"a": torch.ones(2), "b": 1})

    agree(program)
    with pytest.raises(RuntimeError, match=r"concrete_args has \['y'\]"):
        fx.symbolic_trace(lambda x: x, concrete_args={"y": 1})


@pytest.mark.parametrize("function", [
    lambda torch, x: x if x.sum() > 0 else -x, lambda torch, x: list(iter(x)), lambda torch, x: x.view(*x.shape),
    lambda torch, x: int(x), lambda torch, x: range(x), lambda torch, x: builtins.len(x), lambda torch, x: {x: 1},
    lambda torch, x: x * np.ones(2), lambda torch, x: torch.nn.ReLU()(x), lambda torch, x: operator.setitem(x, 0, 1),
    lambda torch, x: x * torch.nn.Parameter(torch.ones(1)), lambda torch, x: fx_of(torch).wrap("abs"),
])
def test_what_cannot_be_traced_raises_and_leaves_nothing_behind(function):
    before = nn.Module.__call__, nn.Module.__getattr__, math.sqrt, list(interception.LAYERS)
    fail_alike(lambda torch: fx_of(torch).symbolic_trace(lambda x: function(torch, x)))
    assert (nn.Module.__call__, nn.Module.__getattr__, math.sqrt, interception.LAYERS) == before
    assert "len" not in globals() and not fx._symbolic_trace.is_fx_tracing()


def test_proxy_that_a_module_kept_is_refused_in_the_next_trace():
    kept = []
    fx.symbolic_trace(lambda x: kept.append(x) or x)
    with pytest.raises(fx.proxy.TraceError, match="left over"):
        fx.symbolic_trace(lambda x: x + kept[0])


def test_other_threads_run_their_modules_meanwhile():
    layer, results = nn.Linear(2, 2), []

    def function(x):
        worker = threading.Thread(target=lambda: results.append(layer(torchshim.ones(2)).shape))
        worker.start()
        worker.join()
        return x

    assert names(fx.symbolic_trace(function).graph) == ["x", "output"] and results == [(2,)]


@pytest.mark.parametrize("buffers", [False, True])
def test_tracer_options_and_overrides(buffers):
    def program(torch):
        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.inner, self.weight = network(torch), torch.nn.Parameter(torch.randn(2))

            def forward(self, x):
                return halved_if_large(self.inner(x)) * (self.weight if buffers or self.weight.shape[0] > 1 else 0)

        class Opening(fx_of(torch).Tracer):
            proxy_buffer_attributes, record_stack_traces = buffers, True

            def is_leaf_module(self, m, module_qualified_name):
                return not isinstance(m, torch.nn.Linear) and super().is_leaf_module(m, module_qualified_name)

        model = Model()
        graph = Opening(autowrap_functions=[halved_if_large], param_shapes_constant=not buffers).trace(model)
        return (outline(graph), fx_of(torch).GraphModule(model, graph)(torch.randn(3, 4)),
                "halved_if_large(self.inner(x))" in graph.output_node().prev.stack_trace)

    agree(program)


def test_hooks_of_modules_that_are_traced_through_become_nodes():
    def program(torch):
        model = network(torch)
        model.Body.register_forward_hook(lambda module, args, output: output * 3)
        model.lastLayer.register_forward_hook(lambda module, args, output: output + 1)
        traced = fx_of(torch).symbolic_trace(model)
        return names(traced.graph), traced(torch.randn(3, 4))

    agree(program)


def reloaded(module):
    file = io.BytesIO()
    torchshim.save(module, file)
    return torchshim.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, reloaded])
def test_copy_is_independent(duplicate):
    traced, data = fx.symbolic_trace(network(torchshim).eval()), torchshim.randn(3, 4)
    twin, expected = duplicate(traced), traced(data)
    assert twin.code == traced.code and not twin.training and twin.graph.owning_module is twin
    torchshim.testing.assert_close(twin(data), expected)
    twin.lastLayer.weight.data.zero_()
    twin.graph.output_node().args = (7,)
    twin.recompile()
    assert twin(data) == 7 and torchshim.equal(traced(data), expected)
    assert copy.copy(traced).lastLayer is traced.lastLayer


@pytest.mark.parametrize("duplicate", [copy.deepcopy, reloaded])
def test_long_graph_with_wrapped_functions_and_operators_is_copied(duplicate):
    def function(x):
        for _ in range(1500):
            x = x + 1
        return torchshim.ops.aten.neg.default(flipped_if_negative(x))

    twin = duplicate(fx.symbolic_trace(function))
    assert fx.symbolic_trace(twin)(torchshim.tensor(-1502)).item() == -2


def test_traceback_shows_the_generated_line():
    with pytest.raises(RuntimeError) as caught:
        fx.symbolic_trace(lambda x: x.view(7))(torchshim.ones(2))
    assert "view = x.view(7)" in "".join(traceback.format_exception(caught.value))


def test_profiler_regions_can_be_nodes():
    graph = fx.Graph()
    handle = graph.call_function(torchshim.ops.profiler._record_function_enter, ("region",))
    result = graph.call_function(torchshim.ones, (2,))
    graph.call_function(torchshim.ops.profiler._record_function_exit, (handle,))
    graph.output(result)
    assert not graph.eliminate_dead_code()
    with submodule(torchshim, "profiler").profile() as profile:
        fx.GraphModule({}, graph)()
    assert [event.cpu_parent.name for event in profile.events() if event.name == "call::ones"] == ["region"]
