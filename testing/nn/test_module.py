"""Module's members, conversions, state dicts and copies."""

# pylint: disable=missing-function-docstring

import copy
import io
import pickle

import pytest

import torchshim
from testing.oracle import agree, fail_alike, submodule
from testing.processes import run_script


def tree(torch):
    """A model with a shared child, a tied weight, and each kind of member."""
    nn = torch.nn
    model = nn.Module()
    model.first = nn.Linear(2, 3)
    model.add_module("inner", nn.Sequential(nn.Linear(2, 3, bias=False), model.first))
    model.inner[0].weight = model.first.weight
    model.register_module("absent", None)
    model.register_parameter("unused", None)
    model.scale = nn.Parameter(torch.rand(()), requires_grad=False)
    model.register_buffer("count", torch.tensor([3]))
    model.scratch = nn.Buffer(torch.rand(2), persistent=False)
    model.kept = nn.parameter.Buffer(torch.rand(1, 2, 2, 2))
    return model


def contents(model):
    """Every tensor under every name."""
    return (dict(model.named_parameters(remove_duplicate=False)), dict(model.named_buffers()), model.state_dict(),
            dict(model.state_dict()._metadata))


def test_listings_and_lookups():
    def program(torch):
        model, seen = tree(torch), []
        model.apply(lambda module: seen.append(type(module).__name__))
        names = [[name for name, _ in listing] for listing in (
            model.named_modules(), model.named_modules(prefix="p", remove_duplicate=False), model.named_children(),
            model.named_parameters("p"), model.named_parameters(recurse=False))]
        counts = [len([*items]) for items in (model.modules(), model.children(), model.parameters(), model.buffers())]
        return (contents(model), names, counts, seen, repr(model), repr(model.scale), model.get_buffer("count"),
                model.get_parameter("inner.1.bias"), model.get_submodule("inner.1") is model.first,
                {"first", "scale", "count", "train"} <= set(dir(model)), model.state_dict(prefix="a.", keep_vars=True),
                isinstance(model.kept, torch.nn.Buffer), isinstance(model.count, torch.nn.Parameter),
                sorted(vars(model)))

    agree(program)


def test_assignment_moves_a_name_between_tables():
    def program(torch):
        model = tree(torch)
        model.plain = 1
        model.plain = torch.nn.Parameter(torch.ones(1))
        model.count = torch.nn.Parameter(torch.ones(2))
        model.scratch = torch.zeros(3)
        model.kept = torch.nn.ReLU()
        model.scale = None
        model.set_submodule("inner.0", torch.nn.Tanh(), strict=True)
        model.set_submodule("inner.new", torch.nn.Tanh())
        del model.first, model.unused
        return contents(model), repr(model)

    agree(program)


@pytest.mark.parametrize("change", [
    lambda torch, m: m.double(), lambda torch, m: m.half().float(), lambda torch, m: m.bfloat16().cpu(),
    lambda torch, m: m.type(torch.float64), lambda torch, m: m.to(torch.zeros(1).double()),
    lambda torch, m: m.to("cpu", torch.float16, True), lambda torch, m: m.to(memory_format=torch.channels_last),
    lambda torch, m: m.requires_grad_(False), lambda torch, m: m.zero_grad(), lambda torch, m: m.zero_grad(False),
    lambda torch, m: m.eval(), lambda torch, m: m.eval().train(), lambda torch, m: m.share_memory()])
def test_changes_keep_parameters_and_ties(change):
    def program(torch):
        model = tree(torch)
        weight = model.first.weight
        model.first(torch.ones(2)).sum().backward()
        change(torch, model)
        return (contents(model), weight is model.first.weight is model.inner[0].weight, weight.grad,
                model.kept.stride()[1:], model.inner[0].training)

    agree(program)


def test_the_meta_device_and_back():
    def program(torch):
        model = tree(torch)
        saved, weight = copy.deepcopy(model.state_dict()), model.first.weight
        devices = [item.device for item in model.to("meta").state_dict().values()]
        assigned = copy.deepcopy(model)
        assigned.load_state_dict(saved, assign=True)
        model.to_empty(device="cpu").load_state_dict(saved)
        return devices, weight, model.state_dict(), dict(assigned.named_parameters())

    agree(program)


def test_loading_reports_keys_and_runs_hooks():
    def program(torch):
        class Noted(torch.nn.Linear):
            """Has extra state."""

            def get_extra_state(self):
                return {"note": self.in_features}

            def set_extra_state(self, state):
                log.append(state)

        log, model = [], tree(torch)
        model.noted = Noted(1, 1)
        model.register_state_dict_pre_hook(lambda module, *rest: log.append(rest))
        model.first.register_state_dict_post_hook(lambda module, state, *rest: log.append((list(state), rest)))
        model.register_load_state_dict_pre_hook(lambda module, state, *_: state.update(count=state.pop("old")))
        model.inner.register_load_state_dict_post_hook(lambda module, keys: log.append(list(keys.missing_keys)))
        state = model.state_dict()
        state.update({"old": state.pop("count") + 1, "scale": torch.ones(1), "first.odd": 1, "scratch": 2, "x.y": 3,
                      "first.weight.part": 4, "first._extra_state": 5})
        del state["first.bias"]
        result = model.load_state_dict(state, strict=False)
        return log, result, repr(result), list(state), model.count, model.scale

    agree(program)


def test_prefixes_are_stripped_from_keys_and_metadata():
    def program(torch):
        state = torch.nn.ModuleDict({"module": tree(torch)}).state_dict()
        submodule(torch, "nn.modules.utils").consume_prefix_in_state_dict_if_present(state, "module.")
        return state, dict(state._metadata), repr(tree(torch).load_state_dict(state))

    agree(program)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_keep_ties_and_are_independent(duplicate):
    def program(torch):
        model = tree(torch)
        model.scale.note = "kept by pickle"
        twin = duplicate(model)
        torch.nn.init.zeros_(model.first.weight)
        return (contents(twin), twin.first.weight is twin.inner[0].weight, type(twin.scale).__name__,
                getattr(twin.scale, "note", None))

    agree(program)


def test_a_model_that_pytorch_pickled_loads():
    def program(torch):
        import torch as pytorch  # pylint: disable=import-outside-toplevel
        pytorch.manual_seed(1)
        file = io.BytesIO()
        pytorch.save(tree(pytorch), file)
        model = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
        return contents(model), model.first(torch.ones(2))

    agree(program)


@pytest.mark.parametrize("misuse", [
    lambda torch, m: m(1), lambda torch, m: m.nothing, lambda torch, m: setattr(m, "scale", torch.ones(1)),
    lambda torch, m: setattr(m, "first", 1), lambda torch, m: setattr(m, "count", 1), lambda torch, m: m.train("no"),
    lambda torch, m: m.register_buffer("a.b", None), lambda torch, m: m.register_buffer("first", None),
    lambda torch, m: m.register_parameter("", None), lambda torch, m: m.add_module(1, None),
    lambda torch, m: m.add_module("x", 1), lambda torch, m: m.to(torch.int32),
    lambda torch, m: m.get_submodule("count"),
    lambda torch, m: m.get_parameter("count"), lambda torch, m: m.get_buffer("scale"),
    lambda torch, m: m.set_submodule("new", m.first, True), lambda torch, m: m.load_state_dict({}),
    lambda torch, m: m.load_state_dict([]), lambda torch, m: m.load_state_dict({"count": torch.ones(2)}, False),
    lambda torch, m: m.load_state_dict({"count": 3}, False), lambda torch, m: torch.nn.Module(1),
    lambda torch, m: setattr(object.__new__(torch.nn.Module), "x", m), lambda torch, m: m.to("meta").to("cpu"),
    lambda torch, m: torch.nn.Parameter(torch.ones(1, dtype=torch.int64)), lambda torch, m: m.get_extra_state()])
def test_misuse(misuse):
    fail_alike(lambda torch: misuse(torch, tree(torch)))


def test_compiling_in_place_keeps_results():
    def program(torch):
        layer = torch.nn.Linear(2, 2)
        return layer.compile(disable=True), layer(torch.ones(2)), layer.state_dict()

    agree(program)


def test_state_dict_still_takes_positional_arguments():
    with pytest.warns(FutureWarning):
        agree(lambda torch: tree(torch).state_dict({"own": 1}, "a."))


def test_cuda_without_an_accelerator_leaves_the_model_alone():
    model = tree(torchshim)
    with pytest.raises((RuntimeError, AssertionError)):
        model.cuda(99)
    assert all(parameter.is_cpu for parameter in model.parameters())


def lazy_layer(torch):
    """A lazy module as a user would write one."""
    class Scale(submodule(torch, "nn.modules.lazy").LazyModuleMixin, torch.nn.Module):
        """Multiplies by a weight."""

        def __init__(self):
            super().__init__()
            self.weight, self.shift = torch.nn.UninitializedParameter(), torch.nn.UninitializedBuffer()

        def initialize_parameters(self, input):
            for tensor in (self.weight, self.shift) if self.has_uninitialized_params() else ():
                tensor.materialize(input.shape[-1:])
                torch.nn.init.normal_(tensor)

        def forward(self, input):
            return input * self.weight + self.shift

    return Scale()


def test_lazy_modules_take_shapes_from_an_input_or_a_state_dict():
    def program(torch):
        first, second = lazy_layer(torch).double(), lazy_layer(torch)
        before = (repr(first.state_dict()), repr(copy.deepcopy(first.weight)),
                  torch.nn.parameter.is_lazy(first.weight),
                  isinstance(first.shift, torch.nn.parameter.UninitializedTensorMixin))
        result = first(input=torch.ones(2, 3))
        second.load_state_dict(first.state_dict())
        return before, result, second(torch.ones(3)), type(first.weight).__name__, len(first._forward_pre_hooks)

    agree(program)
    fail_alike(lambda torch: lazy_layer(torch).weight.shape)


@pytest.mark.parametrize("kind", ["UninitializedParameter", "UninitializedBuffer"])
@pytest.mark.parametrize("use", [
    lambda torch, x: x.sum(), lambda torch, x: 2 * x, lambda torch, x: torch.ones(1) + x, lambda torch, x: x[:1],
    lambda torch, x: torch.cat([torch.ones(1), x]), lambda torch, x: torch.zeros_like(input=x),
    lambda torch, x: torch.nn.functional.linear(torch.ones(2, 3), x), lambda torch, x: x.detach(),
    lambda torch, x: x.dim(), lambda torch, x: len(x), lambda torch, x: x.numel(), lambda torch, x: x.tolist(),
    lambda torch, x: torch.nn.init.zeros_(x), lambda torch, x: torch.nn.init.trunc_normal_(x)])
def test_an_uninitialized_tensor_is_not_taken_for_an_empty_one(use, kind):
    fail_alike(lambda torch: use(torch, getattr(torch.nn, kind)()), "uninitialized")


def test_an_uninitialized_tensor_has_a_dtype_and_a_device():
    def program(torch):
        x = torch.nn.UninitializedParameter()
        return x.double().dtype, x.to(torch.half).dtype, x.cpu().device, x.is_floating_point(), torch.is_tensor(x)

    agree(program)


def test_calls_are_not_watched_once_every_lazy_module_has_run(tmp_path):
    assert run_script(tmp_path, """
import torchshim as torch
from torchshim._tensor.interception import LAYERS
layer = torch.nn.LazyLinear(2)
print(len(LAYERS))
layer(torch.ones(3))
print(len(LAYERS))
""", aliased=False).stdout.split() == ["1", "0"]


def test_subclass_can_reach_a_later_base_and_describe_itself():
    def program(torch):
        class Named:  # pylint: disable=missing-class-docstring
            def __init__(self, label):
                self.label = label

        class Layer(torch.nn.Module, Named):  # pylint: disable=missing-class-docstring,abstract-method
            call_super_init = True

            def extra_repr(self):
                return self.label

        return repr(Layer("wide")), Layer.dump_patches

    agree(program)
