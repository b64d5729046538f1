"""`nn.Graph` in one process, against the loop that it stands for on PyTorch."""

import pytest

import torchshim
from testing.oracle import agree
from torchshim import nn
from torchshim.nn.graph import GraphModule


def graph_of(model, build, *optimizers, count=2):
    """A graph whose `build` is `build(model, ...)`. Each optimizer comes with its scheduler."""

    class Step(nn.Graph):
        """Holds the model."""

        def __init__(self):
            super().__init__()
            self.model = model
            self.config.set_gradient_accumulation_steps(count)
            for optimizer, scheduler in optimizers:
                self.add_optimizer(optimizer, lr_sch=scheduler)

        def build(self, *args, **kwargs):
            return build(self.model, *args, **kwargs)

    return Step()


def loss_of(model, input, target, weight=1):
    """A step's loss, after its backward pass."""
    loss = (model(input).float() - target).square().mean() * weight
    loss.backward()
    return loss


@pytest.mark.parametrize("extra", ["nothing", "checkpointing", "scaler", "clipping"])
def test_ten_steps_with_two_optimizers(extra):
    def program(torch):
        model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 2)).double()
        clip = {"clip_grad_max_norm": 0.1} if extra == "clipping" else {}
        first = torch.optim.SGD([{"params": model[:2].parameters(), **clip}], 0.1, momentum=0.9)
        second = torch.optim.Adam(model[2].parameters(), 0.01)
        scheduler, losses = torch.optim.lr_scheduler.ExponentialLR(first, 0.8), []

        def loop(input, target, weight):
            model.zero_grad()
            found = [loss_of(model, *pair, weight / 2).detach() * 2 for pair in zip(input.chunk(2), target.chunk(2))]
            if clip:
                torch.nn.utils.clip_grad_norm_(model[:2].parameters(), 0.1)
            for item in (first, second, scheduler):
                item.step()
            return torch.stack(found)

        step = loop
        if torch is torchshim:
            step = graph_of(model, loss_of, (first, scheduler), (second, None))
            step.model.to(GraphModule).activation_checkpointing = extra == "checkpointing"
            step.set_grad_scaler(torch.amp.GradScaler("cpu", growth_interval=2) if extra == "scaler" else None)
        for _ in range(10):
            losses.append(step(torch.randn(8, 3).double(), target=torch.randn(8, 2), weight=torch.tensor(3.0)))
        return losses, dict(model.state_dict())

    agree(program, (1e-4, 1e-5))


def test_amp_casts_and_checkpointing_runs_a_module_twice():
    model, seen = nn.Sequential(nn.Linear(2, 2), nn.Tanh()), []
    model[0].register_forward_hook(lambda module, inputs, output: seen.append(output.dtype))
    graph = graph_of(model, loss_of, (torchshim.optim.SGD(model.parameters()), None), count=1)
    graph.config.enable_amp(True, dtype=torchshim.bfloat16)
    graph.model.config.activation_checkpointing = True
    assert graph(torchshim.ones(2, 2), 0).shape == () and graph.training
    model(torchshim.ones(2)).sum().backward()
    assert seen == [torchshim.bfloat16] * 2 + [torchshim.float32] and "forward" not in vars(model)


def test_without_an_optimizer_it_evaluates():
    model, input = nn.Linear(2, 3), torchshim.randn(5, 2)
    found = graph_of(model, lambda model, input: {"scores": model(input), "taped": torchshim.is_grad_enabled()})(input)
    assert found["scores"].allclose(model(input)) and found["taped"] is False


def test_handles_reach_every_module():
    model = nn.Sequential(nn.Linear(2, 2), nn.ModuleDict({"inner": nn.ReLU()}))
    model[0].config = "its own"
    graph = graph_of(model, None)
    assert isinstance(graph.model, nn.Sequential) and graph.model.to(nn.Module) is model and len(graph.model) == 2
    assert [item.origin for item in graph.model.modules()] == list(model.modules())
    assert graph.model[0].config == "its own" and graph.model[0].weight is model[0].weight
    assert graph.model[1].inner.config is dict(graph.model.named_modules())["1.inner"].config
    assert graph.model[1]["inner"].config is model[1].inner.to(GraphModule) and not hasattr(model, "config")
    graph.model.training = False
    assert not model.training


@pytest.mark.parametrize("after, message", [
    (lambda model, optimizer, scaler: optimizer.step(), "no gradients yet"),
    (lambda model, optimizer, scaler: nn.utils.clip_grad_norm_(model.parameters(), 1), "no gradients yet"),
    (lambda model, optimizer, scaler: scaler.scale(model.weight), "scales the loss itself")])
def test_build_may_not_do_the_graphs_work(after, message):
    model, scaler = nn.Linear(2, 2), torchshim.amp.GradScaler("cpu")
    optimizer, weight = torchshim.optim.SGD(model.parameters()), model.weight.clone()
    graph = graph_of(model, lambda *args: (loss_of(*args), after(model, optimizer, scaler)), (optimizer, None))
    graph.set_grad_scaler(scaler)
    with pytest.raises(RuntimeError, match=message):
        graph(torchshim.ones(2, 2), 0)
    assert model.weight.equal(weight) and model.weight.grad is None


@pytest.mark.parametrize("misuse, message", [
    (lambda graph, model, pair: graph(torchshim.ones(3, 2), 0), "3 rows cannot be cut into 2"),
    (lambda graph, model, pair: graph_of(model, loss_of)(torchshim.ones(2, 2), 0), "has no optimizer"),
    (lambda graph, model, pair: graph_of(model, lambda _: None, pair)(), "must call loss.backward"),
    (lambda graph, model, pair: graph.add_optimizer(pair[0]), "already been added"),
    (lambda graph, model, pair: graph_of(model, None, (pair[0], model)), "a scheduler of the optimizer"),
    (lambda graph, model, pair: graph.set_grad_scaler(2.0), "takes an amp.GradScaler"),
    (lambda graph, model, pair: graph.config.set_gradient_accumulation_steps(0), "at least 1"),
    (lambda graph, model, pair: graph.config.enable_zero(stage=4), "stage from 1 to 3"),
    (lambda graph, model, pair: graph.config.enable_amp(dtype=torchshim.int8), "float16 or bfloat16"),
    (lambda graph, model, pair: graph.model.config.set_stage(0, [0, 1]), "must be a torchshim.placement"),
    (lambda graph, model, pair: setattr(graph.model.config, "checkpointing", True), "no attribute"),
    (lambda graph, model, pair: setattr(object.__new__(nn.Graph), "model", model), r"super\(\).__init__"),
    (lambda graph, model, pair: nn.Graph()(), "must define build")])
def test_misuse_is_explained(misuse, message):
    model = nn.Linear(2, 2)
    pair = torchshim.optim.SGD(model.parameters()), None
    with pytest.raises((AttributeError, RuntimeError, TypeError, ValueError), match=message):
        misuse(graph_of(model, loss_of, pair), model, pair)
