"""`nn.Graph` on global tensors, against PyTorch in one process."""

import warnings

import pytest

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE
from testing.distributed.ranks.meshes import shared
from testing.oracle import assert_same, pytorch
from torchshim import nn, sbp

B, S0, S1 = sbp.broadcast, sbp.split(0), sbp.split(1)
# For each stage: its ranks, and the sbp of its input and of its weight.
LAYOUTS = {
    "pipeline": [([rank], B, B) for rank in range(SIZE)],
    "data": [(list(range(SIZE)), S0, B)] * 2,
    "hybrid": [([0, 1], S0, B), ([2, 3], B, S1)],
    "data and pipeline": [([0, 1], S0, B), ([2, 3], S0, B)],
    "tensor and pipeline": [([0, 1], B, S1), ([2, 3], S1, S0)],
    "data and tensor": [([[0, 1], [2, 3]], (S0, B), (B, S1)), ([[0, 1], [2, 3]], (S0, S1), (B, S0))],
    "all three": [([[0, 1], [2, 3]], (S0, B), (B, S1)), ([[4, 5], [6, 7]], (S0, S1), (B, S0))],
}


def spread(tensor, ranks, layout):
    """A tensor that every rank has, as a global one."""
    placement = torchshim.placement("cpu", ranks)
    return tensor.to_global(placement, (B,) * placement.ranks.ndim).to_global(sbp=layout)


def model_of(torch, layout):
    """One layer for each stage. Ours takes its input to its own ranks."""

    class Layer(torch.nn.Module):
        """tanh(input @ weight)"""

        def __init__(self, number, ranks, input_sbp, weight_sbp):
            super().__init__()
            weight, self.place = shared(torch, 5, 5, salt=100 + number) / 2, None
            if torch is torchshim:
                weight, self.place = spread(weight, ranks, weight_sbp), (torch.placement("cpu", ranks), input_sbp)
            self.weight = torch.nn.Parameter(weight)

        def forward(self, input):
            return ((input.to_global(*self.place) if self.place else input) @ self.weight).tanh()

    return torch.nn.Sequential(*(Layer(number, *stage) for number, stage in enumerate(layout)))


def optimizer_of(torch, model, **group):
    """AdamW, and its scheduler."""
    optimizer = torch.optim.AdamW([{"params": model.parameters(), **group}], 0.05, eps=0.1)
    return optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 4, 0.5)


class Training(nn.Graph):
    """A step of a staged model. `before_backward` may change the loss."""

    def __init__(self, layout, count=2, before_backward=lambda loss: loss, **group):
        super().__init__()
        self.model, self.layout, self.before_backward = model_of(torchshim, layout), layout, before_backward
        self.optimizer, scheduler = optimizer_of(torchshim, self.model, **group)
        self.add_optimizer(self.optimizer, lr_sch=scheduler)
        self.config.set_gradient_accumulation_steps(count)
        if layout[0][0] != layout[-1][0]:
            for number, layer in enumerate(self.model):
                layer.to(nn.graph.GraphModule).set_stage(stage_id=number, placement=layer.place[0])

    def build(self, input, target):
        output = self.model(input)
        loss = self.before_backward((output - target).square().mean())
        loss.backward()
        return loss, output

    def on_batch(self, step):
        """The results for a numbered batch."""
        return self(*(spread(shared(torchshim, 8, 5, salt=2 * step + place), *stage[:2])
                      for place, stage in enumerate([self.layout[0], self.layout[-1]])))


def alone(layout, steps, clip=None):
    """The losses, the last output and the weights, from PyTorch."""
    model, losses, output = model_of(pytorch, layout), [], None
    optimizer, scheduler = optimizer_of(pytorch, model)
    for step in range(steps):
        optimizer.zero_grad()
        output = model(shared(pytorch, 8, 5, salt=2 * step))
        losses.append((output - shared(pytorch, 8, 5, salt=2 * step + 1)).square().mean())
        losses[-1].backward()
        if clip:
            assert pytorch.nn.utils.clip_grad_norm_(model.parameters(), *clip) > clip[0]
        optimizer.step()
        scheduler.step()
    return [loss.item() for loss in losses], [item.detach().numpy() for item in (output, *model.parameters())]


def check(graph, steps=10, clip=None):
    """A graph trains as one process does."""
    results = [graph.on_batch(step) for step in range(steps)]
    assert_same(([loss.mean().item() for loss, _ in results],
                 [item.numpy() for item in (results[-1][1], *graph.model.parameters())]),
                alone(graph.layout, steps, clip), (1e-7, 1e-9))


def passes_of(graph):
    """A list that gets an F or a B for each pass through the graph's first layer."""
    events = []
    graph.model[0].register_forward_hook(lambda *_: events.append("F"))
    graph.model[0].weight.register_hook(lambda _: events.append("B"))
    return events


@pytest.mark.ranks(2, 3)
@(pytest.mark.thorough if SIZE == 3 else lambda test: test)
def test_a_pipeline_overlaps_its_stages_after_the_first_call():
    graph = Training(LAYOUTS["pipeline"], 4)
    events = passes_of(graph)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check(graph)
    ahead = LAST - RANK
    assert "".join(events) == "FB" * 4 + ("F" * ahead + "FB" * (4 - ahead) + "B" * ahead) * 9


@pytest.mark.ranks(4)
@pytest.mark.parametrize("name", ["hybrid", *(pytest.param(name, marks=pytest.mark.thorough) for name in (
    "data and pipeline", "tensor and pipeline", "data and tensor"))])
def test_combined_strategies(name):
    graph = Training(LAYOUTS[name])
    check(graph)
    assert name == "data and tensor" or graph._plan.overlaps


@pytest.mark.thorough
@pytest.mark.ranks(4, 8)
@pytest.mark.usefixtures("executor")
def test_everything_at_once():
    graph = Training(LAYOUTS["all three" if SIZE == 8 else "hybrid"], clip_grad_max_norm=0.05)
    graph.config.enable_zero(stage=3, shard_min_size=1)
    graph.set_grad_scaler(torchshim.amp.GradScaler("cpu", growth_interval=3))
    graph.model[1].config.activation_checkpointing = True
    check(graph, clip=(0.05,))
    assert graph._plan.overlaps


@pytest.mark.ranks(2)
@pytest.mark.parametrize("stage, options", [(1, {}), (2, {}), (3, {}),
                                            pytest.param(3, {"shard_restore_level": 0}, marks=pytest.mark.thorough)])
def test_zero_divides_what_its_stage_says(stage, options):
    graph, seen = Training(LAYOUTS["data"]), []
    weight = graph.model[1].weight
    graph.config.enable_zero(True, stage=stage, shard_min_size=12, **options)
    graph.model[1].to(nn.graph.GraphModule).activation_checkpointing = stage == 3
    graph.model.register_forward_pre_hook(lambda *_: seen.append(getattr(weight.grad, "sbp", None)))
    check(graph, 3)
    assert graph.optimizer.state[weight]["exp_avg"].to_local().shape == (3 - RANK, 5)
    assert seen[:2] == [None, {1: (B,), 2: None, 3: (S0,)}[stage]]
    assert weight.sbp == (S0 if stage == 3 else B,) and weight.grad is None


@pytest.mark.ranks(2)
def test_zero_leaves_small_parameters_whole_and_divides_state_that_was_whole():
    graph = Training(LAYOUTS["data"], 1)
    for step, (least, expected) in enumerate([(13, B), (12, S0)]):
        graph.config.enable_zero(shard_min_size=least)
        graph.on_batch(step)
        assert graph.optimizer.state[graph.model[0].weight]["exp_avg"].sbp == (expected,)
    assert_same(graph.model[1].weight.numpy(), alone(graph.layout, 2)[1][2])


@pytest.mark.ranks(2)
@pytest.mark.parametrize("order", [2, pytest.param(float("inf"), marks=pytest.mark.thorough)])
def test_clipping_takes_the_norm_over_all_stages(order):
    graph = Training(LAYOUTS["pipeline"], clip_grad_max_norm=0.02, clip_grad_norm_type=order)
    check(graph, 3, (0.02, order))


@pytest.mark.ranks(2)
def test_recomputing_does_not_repeat_a_move():
    graph = Training(LAYOUTS["pipeline"])
    for module in graph.model.modules():
        module.config.activation_checkpointing = True
    check(graph, 3)
    assert graph._plan.overlaps


@pytest.mark.ranks(2)
def test_amp_gives_the_same_dtypes_on_the_ranks_outside_a_stage():
    graph, model = Training(LAYOUTS["pipeline"], 1), model_of(pytorch, LAYOUTS["pipeline"]).float()
    graph.model.float()
    graph.config.enable_amp(dtype=torchshim.bfloat16)
    input = shared(torchshim, 8, 5).float()
    output = graph(spread(input, [0], B), 0)[1]
    with pytorch.autocast("cpu"), pytorch.no_grad():
        assert_same(output.to_global(torchshim.placement.all("cpu")).to_local(), model(shared(pytorch, 8, 5).float()))


@pytest.mark.ranks(2)
def test_an_overflow_in_one_stage_stops_the_update_in_all():
    graph, scaler = Training(LAYOUTS["pipeline"]), torchshim.amp.GradScaler("cpu", 1024)
    graph.set_grad_scaler(scaler)
    with graph.model[0].weight.register_hook(lambda grad: grad * float("inf")):
        graph.on_batch(0)
    assert scaler.get_scale() == 512
    check(graph, 5)


@pytest.mark.ranks(2)
def test_stages_take_turns_where_a_gradient_flows_to_a_later_one():
    everybody = torchshim.placement.all("cpu")
    graph = Training(LAYOUTS["pipeline"], before_backward=lambda loss: loss.to_global(everybody, B))
    events = passes_of(graph)
    with pytest.warns(UserWarning, match="take turns"):
        check(graph, 3)
    assert "".join(events) == "FB" * 6


@pytest.mark.ranks(2)
def test_an_evaluating_graph_takes_its_stages_from_the_parameters():
    class Evaluation(nn.Graph):
        """The model alone."""

        def __init__(self):
            super().__init__()
            self.model = model_of(torchshim, LAYOUTS["pipeline"])
            self.model[0].config.set_stage(stage_id=0)
            self.model[1].config.stage_id = 1
            self.config.set_gradient_accumulation_steps(3)

        def build(self, input):
            return self.model(input)

    graph = Evaluation()
    for rows in (4, 7):
        assert_same(graph(spread(shared(torchshim, rows, 5), [0], B)).numpy(),
                    model_of(pytorch, LAYOUTS["pipeline"])(shared(pytorch, rows, 5)).detach().numpy())
    assert graph._plan.overlaps


@pytest.mark.ranks(2)
@pytest.mark.parametrize("step", [0, 2], ids=["in lockstep", "overlapping"])
@pytest.mark.parametrize("fault, messages", [
    (lambda loss: loss * (1 / RANK), ["division by zero"] * 2),
    (lambda loss: loss * (1 / (1 - RANK)), ["division by zero"] * 2),
    (lambda loss: loss + 0 * (loss.item() if RANK else 1), ["ranks disagree within build", "does not communicate as"]),
    (lambda loss: loss.to_global(torchshim.placement("cpu", [0] if RANK else [0, 1])),
     ["ranks disagree within build", "does not communicate as"])], ids=["first", "last", "read", "move"])
def test_a_fault_raises_on_every_rank_and_changes_nothing(step, fault, messages):
    graph = Training(LAYOUTS["pipeline"])
    sound = graph.before_backward
    for number in range(3):
        if number == step:
            graph.before_backward = fault
            with pytest.raises((RuntimeError, ZeroDivisionError), match=messages[bool(step)]):
                graph.on_batch(number)
            graph.before_backward = sound
        graph.on_batch(number)
    assert_same([item.numpy() for item in graph.model.parameters()], alone(graph.layout, 3)[1][1:])


@pytest.mark.ranks(2)
def test_ranks_must_agree_on_the_settings():
    with pytest.raises(RuntimeError, match="ranks disagree.*of 2 micro-batches.*of 4 micro-batches"):
        Training(LAYOUTS["pipeline"], 2 + 2 * RANK).on_batch(0)
