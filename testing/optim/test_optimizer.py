"""What all optimizers share: groups, hooks, state dicts, and how a step meets the engine."""

# pylint: disable=missing-function-docstring

import copy

import pytest

import torchshim
from testing.oracle import agree, assert_same, fail_alike, submodule, to_numpy
from torchshim._engine.runtime import recorder


def one_step(optimizer):
    """A step on the sum of cubes."""
    optimizer.zero_grad(set_to_none=False)
    sum((param ** 3).sum() for group in optimizer.param_groups for param in group["params"]).backward()
    optimizer.step()


def test_named_groups_and_copies():
    def program(torch):
        optimizer = torch.optim.AdamW(torch.nn.Linear(2, 2).named_parameters(), 0.1)
        one_step(optimizer)
        optimizer.add_param_group({"params": [("late", torch.ones(2, requires_grad=True))], "amsgrad": True})
        twin = copy.deepcopy(optimizer)
        one_step(twin)
        return optimizer.state_dict(), twin.state_dict(), repr(twin), twin.param_groups

    agree(program)


def test_hooks():
    def program(torch):
        optimizer, log = torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1, 0.9), []
        everywhere = submodule(torch, "optim.optimizer")
        optimizer.register_step_pre_hook(lambda _, args, kwargs: (args, {"closure": lambda: log.append("closure")}))
        optimizer.register_step_post_hook(lambda _, args, kwargs: log.append(list(kwargs)))
        optimizer.register_state_dict_pre_hook(lambda _: log.append("saving"))
        optimizer.register_state_dict_post_hook(lambda _, state: {"wrapped": state})
        optimizer.register_load_state_dict_pre_hook(lambda _, state: state["wrapped"])
        optimizer.register_load_state_dict_post_hook(lambda _: log.append("second"))
        optimizer.register_load_state_dict_post_hook(lambda _: log.append("first"), prepend=True)
        with (everywhere.register_optimizer_step_pre_hook(lambda *_: log.append("before")),
              everywhere.register_optimizer_step_post_hook(lambda *_: log.append("after"))):
            one_step(optimizer)
        optimizer.load_state_dict(optimizer.state_dict())
        return log, optimizer.state_dict()

    agree(program)


def test_old_checkpoints_and_other_dtypes_load():
    def program(torch):
        optimizer = torch.optim.Adam([torch.ones(2, dtype=torch.float64, requires_grad=True)])
        optimizer.load_state_dict({
            "state": {140: {"step": 3, "exp_avg": torch.ones(2), "exp_avg_sq": torch.ones(2)}},
            "param_groups": [{"lr": 0.1, "betas": (0.5, 0.9), "eps": 1e-8, "weight_decay": 0, "params": [140]}]})
        one_step(optimizer)
        return optimizer.state_dict()["state"], dict(sorted(optimizer.param_groups[0].items()))

    agree(program)


def test_parameters_on_one_storage_get_both_updates():
    def program(torch):
        first = torch.nn.Parameter(torch.ones(2))
        one_step(torch.optim.SGD([first, torch.nn.Parameter(first.data)], 0.1))
        return first

    agree(program)


@pytest.mark.parametrize("name", ["SGD", "Adam", "RMSprop"])
def test_differentiable_steps(name):
    def program(torch):
        start, rate = torch.rand(3, requires_grad=True), torch.tensor(0.1, requires_grad=True)
        param = start.clone()
        param.grad = start * start + 1
        getattr(torch.optim, name)([param], 0.1 if name == "RMSprop" else rate, differentiable=True).step()
        param.square().sum().backward()
        return param, start.grad, rate.grad

    agree(program)


@pytest.mark.parametrize("name, options", [
    ("ASGD", {"t0": 2}), ("Muon", {"adjust_lr_fn": "match_rms_adamw", "nesterov": False, "ns_steps": 1}),
    ("Adam", {"decoupled_weight_decay": True, "weight_decay": 0.1, "fused": True}), ("Adagrad", {"foreach": True})])
def test_options_that_the_database_lacks(name, options):
    def program(torch):
        optimizer = getattr(torch.optim, name)([torch.randn(2, 3, requires_grad=True)], **options)
        for _ in range(6):
            one_step(optimizer)
        return optimizer.param_groups, optimizer.state_dict()["state"]

    agree(program)


@pytest.mark.parametrize("misuse", [
    lambda optim, x: optim.SGD([]), lambda optim, x: optim.SGD([x * 2]), lambda optim, x: optim.SGD([1]),
    lambda optim, x: optim.SGD([{"params": {x}}]), lambda optim, x: optim.SGD([x], nesterov=True),
    lambda optim, x: optim.SGD([x], -1), lambda optim, x: optim.Adam([x], fused=True, foreach=True),
    lambda optim, x: optim.SGD([x]).load_state_dict({"state": {}, "param_groups": []}),
    lambda optim, x: optim.Optimizer([x], {}).step(), lambda optim, x: optim.LBFGS([{"params": x}, {"params": []}])])
def test_misuse(misuse):
    fail_alike(lambda torch: misuse(torch.optim, torch.ones(1, requires_grad=True)))


class Counting(torchshim.optim.Optimizer):
    """A user's optimizer, with state that is no tensor."""

    def __init__(self, params):
        super().__init__(params, {})

    @torchshim.no_grad()
    def step(self, closure=None):
        if closure:
            torchshim.enable_grad()(closure)()
        for param in self.param_groups[0]["params"]:
            self.state[param]["step"] = self.state[param].get("step", 0) + 1
            param.sub_(param.grad)


@pytest.mark.parametrize("by_closure", [False, True])
@pytest.mark.parametrize("kind", [torchshim.optim.Adam, Counting])
def test_a_bad_computed_label_raises_before_anything_changes(kind, by_closure):
    layer = torchshim.nn.Linear(2, 3)
    optimizer = kind(layer.parameters())

    def backward(shift):
        optimizer.zero_grad()
        scores = layer(torchshim.ones(1, 2))
        torchshim.nn.functional.cross_entropy(scores, scores.argmax(1) + shift).backward()

    def snapshot():
        states = [(float(state["step"]), *(to_numpy(state[key]) for key in state.keys() - {"step"}))
                  for state in optimizer.state.values()]
        return to_numpy(layer.weight), states

    optimizer.step(lambda: backward(0))
    before = snapshot()
    with pytest.raises(IndexError):
        optimizer.step((lambda: backward(7)) if by_closure else backward(7))
    assert_same(snapshot(), before, (0, 0))
    optimizer.step(lambda: backward(0))
    assert optimizer.state[layer.weight]["step"] == 2


def test_state_of_the_wrong_shape_raises_before_anything_changes():
    params = [torchshim.ones(2, requires_grad=True), torchshim.ones(1, requires_grad=True)]
    optimizer = torchshim.optim.Adam(params)
    one_step(optimizer)
    optimizer.state[params[1]]["exp_avg"], before = torchshim.zeros(3), params[0].tolist()
    with pytest.raises(RuntimeError, match="cannot be written"):
        one_step(optimizer)
    assert params[0].tolist() == before and optimizer.state[params[0]]["step"] == 1


@pytest.mark.parametrize("name", ["SGD", "AdamW", "RMSprop", "Rprop", "NAdam", "RAdam", "ASGD", "Adafactor"])
def test_a_step_is_two_graphs_that_never_change(name, monkeypatch):
    layer, inputs, graphs = torchshim.nn.Linear(3, 3), torchshim.randn(4, 3), []
    optimizer = getattr(torchshim.optim, name)(layer.parameters())
    scheduler, execute = torchshim.optim.lr_scheduler.CosineAnnealingLR(optimizer, 9), recorder.execute

    def watched(graph, reason):
        graphs.append((reason, tuple(node[:2] for node in graph.nodes)))
        execute(graph, reason)

    for step in range(9):
        if step == 2:
            monkeypatch.setattr(recorder, "execute", watched)
        optimizer.zero_grad()
        layer(inputs).square().mean().backward()
        torchshim.nn.utils.clip_grad_norm_(layer.parameters(), 0.1)
        optimizer.step()
        scheduler.step()
    assert graphs == [("the start of optimizer.step()", graphs[0][1]), ("optimizer.step()", graphs[1][1])] * 7


@pytest.mark.filterwarnings("ignore:.*(duplicate|twice|more than once)")
@pytest.mark.parametrize("name, options", [
    ("SGD", {"momentum": 0.9, "dampening": 0.5, "weight_decay": 0.1}), ("SGD", {"momentum": 0.9, "nesterov": True}),
    *((name, {}) for name in "SGD Adam AdamW Adamax NAdam RAdam Adagrad Adadelta RMSprop Rprop ASGD Adafactor".split()),
    ("Muon", {})])
def test_a_parameter_that_is_listed_twice_is_updated_twice(name, options):
    def program(torch):
        weight = torch.nn.Parameter(torch.randn(3, 1 if name == "Muon" else 2))
        optimizer = getattr(torch.optim, name)([weight, weight], 0.1, **options)
        for _ in range(3):
            weight.grad = torch.randn_like(weight)
            optimizer.step()
        return weight, dict(sorted(optimizer.state[weight].items()))

    agree(program)
