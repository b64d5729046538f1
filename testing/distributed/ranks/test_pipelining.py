"""`distributed.pipelining`, against PyTorch's and against one process that holds the whole model."""

import pytest

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, normal
from testing.distributed.ranks.meshes import mesh_of, tensors
from testing.oracle import agree, assert_same, pytorch, submodule
from torchshim.distributed import pipelining

SCHEDULES = {"GPipe": 1, "1F1B": 1, "Interleaved1F1B": 2, "LoopedBFS": 2}  # with the stages on each rank


def layers(torch, count):
    """The stages of one model, the same on every rank."""
    torch.manual_seed(0)
    return [torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh()).double() for _ in range(count)]


def batch(torch, step):
    """Inputs and targets, the same on every rank."""
    return normal(torch, 8, 4, rank=0, salt=step), normal(torch, 8, 4, rank=1, salt=step)


def train(torch, modules, run, steps=10):
    """The losses that `run(inputs, targets)` gives, and the final weights."""
    optimizer = torch.optim.SGD([item for module in modules for item in module.parameters()], 0.3, momentum=0.9)
    losses = []
    for step in range(steps):
        optimizer.zero_grad()
        losses.append(run(*batch(torch, step)))
        optimizer.step()
    return losses, [[item.detach() for item in module.parameters()] for module in modules]


def alone(modules, steps=10):
    """`train` on PyTorch, in one process."""
    def run(inputs, targets):
        loss = pytorch.nn.functional.mse_loss(pytorch.nn.Sequential(*modules)(inputs), targets)
        loss.backward()
        return loss.item()

    return train(pytorch, modules, run, steps)


def schedule_of(torch, modules, name="1F1B", count=4, group=None, stage_options=None, **options):
    """A schedule on either side for this rank's modules."""
    api = submodule(torch, "distributed.pipelining")
    rank, size = torch.distributed.get_rank(group), torch.distributed.get_world_size(group)
    stages = [api.PipelineStage(module, rank + size * place, size * len(modules), torch.device("cpu"), group=group,
                                **stage_options or {}) for place, module in enumerate(modules)]
    options.setdefault("loss_fn", torch.nn.functional.mse_loss)
    return api.schedules.get_schedule_class(name)(stages if SCHEDULES[name] > 1 else stages[0], count, **options)


def stepper(schedule, first=RANK == 0, last=RANK == LAST):
    """The `run` of `train` for a schedule. Only the last stage has a loss."""
    def run(inputs, targets):
        losses = []
        schedule.step(*[inputs] * first, **{"target": targets, "losses": losses} if last else {})
        return sum(item.item() for item in losses) / len(losses) if last else None

    return run


def check_training(name, sides, steps=10):
    """A schedule trains as one process does."""
    count = SIZE * SCHEDULES[name]
    losses, weights = alone(layers(pytorch, count), steps)
    for torch in sides:
        modules = layers(torch, count)[RANK::SIZE]
        found = train(torch, modules, stepper(schedule_of(torch, modules, name)), steps)
        pytorch.testing.assert_close([[item.numpy() for item in part] for part in found[1]],
                                     [[item.numpy() for item in part] for part in weights[RANK::SIZE]])
        assert found[0] == (pytest.approx(losses, rel=1e-7) if RANK == LAST else [None] * steps)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("name", ["GPipe", "1F1B"])
def test_training_equals_one_process_here_and_on_pytorch(name):
    check_training(name, [torchshim, pytorch])


@pytest.mark.ranks(2)
@pytest.mark.parametrize("name", ["Interleaved1F1B", "LoopedBFS"])
def test_several_stages_on_each_rank(name):
    check_training(name, [torchshim], 2)


@pytest.mark.ranks(1, 3)
def test_training_with_one_rank_or_a_middle_one():
    check_training("1F1B" if SIZE > 1 else "Interleaved1F1B", [torchshim], 2)


@pytest.mark.thorough
@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("name", SCHEDULES)
def test_training_under_each_executor(name):
    check_training(name, [torchshim, pytorch][:SIZE])


def stage_of(torch, function):
    """A module with one parameter, whose forward pass is `function(weight, ...)`."""
    module = torch.nn.Module()
    module.weight = torch.nn.Parameter(normal(torch, 4))
    module.forward = lambda *args, **kwargs: function(module.weight, *args, **kwargs)
    return module


@pytest.mark.ranks(2)
@pytest.mark.parametrize("scale_grads", [True, False])
def test_keywords_several_outputs_and_evaluation(scale_grads):
    def program(torch):
        def first(weight, input, shift, power):
            return (input * weight + shift) ** power, (input > 0).long(), input * 2

        def second(weight, hidden, mask, skipped, shift, power):
            return hidden * mask * weight + skipped + shift * power, mask

        module = stage_of(torch, (first, second)[RANK])
        schedule = schedule_of(torch, [module], count=2, scale_grads=scale_grads,
                               loss_fn=lambda output, target, factor: factor * (output[0] - target).square().sum())
        (inputs, targets), found, grads = batch(torch, 0), [], []
        for method, options in (("step", {}), ("step", {"return_outputs": False}), ("eval", {})):
            losses = ["stale"]
            output = getattr(schedule, method)(*[inputs.requires_grad_()][RANK:], target=targets, losses=losses,
                                               shift=targets / 2, power=2, loss_kwargs={"factor": 3}, **options)
            found.append((output, losses))
            grads.append(module.weight.grad.clone())
        assert torch is pytorch or grads[2].equal(grads[1])  # PyTorch's eval() divides them once more
        return found, grads[:2], inputs.grad

    agree(program)


@pytest.mark.ranks(2)
def test_inference_with_chunk_specs():
    def program(torch):
        spec = submodule(torch, "distributed.pipelining.microbatch").TensorChunkSpec
        module = stage_of(torch, lambda weight, input, scale: input * weight[:, None] * scale)
        schedule = schedule_of(torch, [module], "GPipe", 2, loss_fn=None, args_chunk_spec=None if RANK else (spec(1),),
                               kwargs_chunk_spec={"scale": spec(1)}, output_merge_spec=(spec(1),))
        with torch.no_grad():
            return schedule.step(*[normal(torch, 4, 6)][RANK:], scale=normal(torch, 1, 6))

    agree(program)


@pytest.mark.ranks(2)
def test_shapes_may_change_and_the_module_runs_once_for_each_microbatch():
    seen = []
    module = stage_of(torchshim, lambda weight, input: seen.append(len(input)) or (input * weight).bfloat16())
    schedule = schedule_of(torchshim, [module], count=2)
    outputs = [schedule.eval(torchshim.ones(rows, 4)) for rows in (2, 5)]
    assert seen == [1, 1, 3, 2]
    expected = (normal(pytorch, 4, rank=0).bfloat16() * normal(pytorch, 4, rank=1)).bfloat16().requires_grad_()
    assert_same(outputs, [expected.expand(2, 4), expected.expand(5, 4)] if RANK else [None, None])


@pytest.mark.ranks(2)
def test_1f1b_holds_fewer_microbatches_than_gpipe():
    for name, expected in (("GPipe", "FFFFBBBB"), ("1F1B", ("FFBFBFBB", "FBFBFBFB")[RANK])):
        events, (module,) = [], layers(torchshim, 1)
        module.register_forward_hook(lambda *_, events=events: events.append("F"))
        module[0].weight.register_hook(lambda _, events=events: events.append("B"))
        stepper(schedule_of(torchshim, [module], name))(*batch(torchshim, 0))
        assert "".join(events) == expected


def check_on_a_grid(torch, strategy, name):
    """Two stages, each on two ranks that share it by a strategy, train as one process."""
    mesh, stage = mesh_of(torch, (2, 2)), RANK // 2
    module, api, options = layers(torch, 2)[stage], tensors(torch), {}
    if strategy == "tensor":  # a DTensor crosses to the next stage, and its gradient comes back
        for key, parameter in list(module[0].named_parameters()):
            setattr(module[0], key, torch.nn.Parameter(api.distribute_tensor(parameter.detach(), mesh["tp"],
                                                                             [api.Shard(0)])))
        options["get_mesh"] = lambda names, _: mesh[names]
    elif strategy == "ddp":
        module = torch.nn.parallel.DistributedDataParallel(module, process_group=mesh.get_group("tp"))
        rows = torch.zeros(2, 4, dtype=torch.float64)  # PyTorch's DDP fails after its run to infer shapes
        options = {"input_args": rows.clone().requires_grad_(stage == 1), "output_args": rows.requires_grad_()}
    else:
        submodule(torch, "distributed.fsdp").fully_shard(module, mesh=mesh["tp"])

    def own(rows):
        if strategy == "tensor":
            return api.distribute_tensor(rows, mesh["tp"], [api.Shard(0)])
        return rows.chunk(2)[RANK % 2]

    run = stepper(schedule_of(torch, [module], name, 2, mesh.get_group("dp"), options), stage == 0, stage == 1)
    losses, (weights,) = train(torch, [module], lambda *pair: run(*map(own, pair)))
    expected = alone(layers(pytorch, 2))
    assert_same([(item if strategy == "ddp" else item.full_tensor()).numpy() for item in weights],
                [item.numpy() for item in expected[1][stage]], (1e-7, 1e-9))
    if stage == 1:
        torch.distributed.all_reduce(total := torch.tensor(losses), group=mesh.get_group("tp"))
        assert (total / 2).tolist() == pytest.approx(expected[0], rel=1e-6)


@pytest.mark.ranks(4)
@pytest.mark.parametrize("strategy", ["ddp", "tensor", pytest.param("fully_shard", marks=pytest.mark.thorough)])
def test_stages_that_are_parallel_within(strategy):
    check_on_a_grid(torchshim, strategy, "1F1B")


@pytest.mark.thorough
@pytest.mark.ranks(4)
@pytest.mark.parametrize("strategy", ["ddp", "fully_shard"])
def test_stages_that_are_parallel_within_on_both_sides(strategy):
    for torch in (torchshim, pytorch):
        check_on_a_grid(torch, strategy, "GPipe")


@pytest.mark.ranks(2)
def test_a_dtensor_needs_a_mesh_on_the_next_stage():
    api, mesh = tensors(), mesh_of(torchshim, (2, 1))
    rows = api.distribute_tensor(batch(torchshim, 0)[0], mesh["tp"], [api.Shard(1)])

    def run(**options):
        return schedule_of(torchshim, [torchshim.nn.Identity()], count=1, stage_options=options).eval(rows)

    with pytest.raises(RuntimeError, match="needs a mesh for it"):
        run()
    with pytest.raises(RuntimeError, match=r"shape \(1,\), but this rank is at coordinate \(1,\)"):
        run(get_mesh=lambda *_: mesh["dp"])
    output = run(input_args=rows)
    assert output is None if RANK == 0 else output.placements == rows.placements and output.equal(rows)


def broken(fault):
    """One step with a fault, mostly on one rank."""
    (inputs, targets), options, module = batch(torchshim, 0), {}, layers(torchshim, 1)[0]
    if RANK == LAST:
        module = torchshim.nn.Linear(3, 4).double() if fault == "width" else module
        targets = targets[:6] if fault == "target" else targets
        options = {"count": {"count": 2}, "schedule": {"name": "GPipe"}, "no loss": {"loss_fn": None},
                   "declared": {"stage_options": {"input_args": inputs}},
                   "late label": {"loss_fn": lambda output, _: torchshim.nn.functional.nll_loss(
                       output, output.argmax(1) + 4)}}.get(fault, {})
    elif RANK == 0:
        inputs = inputs[:3] if fault == "few rows" else inputs
        module = stage_of(torchshim, lambda weight, input: {"hidden": input}) if fault == "dict" else module
        if fault == "last backward":
            counts = iter([1, 1, 1, 0])
            module[0].weight.register_hook(lambda grad: grad * (1 / next(counts)))
    schedule = schedule_of(torchshim, [module], **options)
    if fault == "index":
        schedule = pipelining.Schedule1F1B(pipelining.PipelineStage(module, 0, SIZE, "cpu"), 4, torchshim.dist)
    stepper(schedule)(inputs, targets)


@pytest.mark.ranks(2, 3)
@(pytest.mark.thorough if SIZE == 3 else lambda test: test)
@pytest.mark.parametrize("fault, message", [
    ("count", "ranks disagree.*of 4 micro-batches.*of 2 micro-batches"), ("schedule", "Schedule1F1B.*ScheduleGPipe"),
    ("no loss", "with backward.*without backward"), ("index", r"must hold \[\d\], but its schedule has \[0\]"),
    ("width", "cannot multiply"), ("target", "batch of 6 does not divide"), ("few rows", "3 is too small"),
    ("declared", r"input_args \['float64\[8, 4\]'\], but a micro-batch has \['float64\[2, 4\]'\]"),
    ("dict", "can pass on only tensors, alone or in a tuple"), ("late label", "out of bounds"),
    ("last backward", "division by zero")])
def test_a_fault_raises_on_every_rank_and_the_next_step_works(fault, message):
    with pytest.raises((RuntimeError, ValueError, IndexError, ZeroDivisionError), match=message):
        broken(fault)
    modules = layers(torchshim, SIZE)
    inputs = batch(torchshim, 1)[0]
    output = schedule_of(torchshim, [modules[RANK]]).eval(inputs)
    assert output.allclose(torchshim.nn.Sequential(*modules)(inputs)) if RANK == LAST else output is None


@pytest.mark.ranks(1)
def test_bad_arguments():
    module = layers(torchshim, 1)[0]
    with pytest.raises(ValueError, match="between 0 and 1, but is 2"):
        pipelining.PipelineStage(module, 2, 2, "cpu")
    stage = pipelining.PipelineStage(module, 0, 1, "cpu")
    assert stage.is_first and stage.is_last and stage.submod is module
    with pytest.raises(ValueError, match="at least 1"):
        pipelining.ScheduleGPipe(stage, 0)
    with pytest.raises(TypeError, match="PipelineStage"):
        pipelining.ScheduleLoopedBFS([module], 1)
    with pytest.raises(RuntimeError, match="must have a loss_fn"):
        pipelining.ScheduleInterleaved1F1B([stage], 1).step(torchshim.ones(1, 4), losses=[])
    with torchshim.no_grad(), pytest.raises(RuntimeError, match="Call eval"):
        stepper(schedule_of(torchshim, [module]))(*batch(torchshim, 0))


@pytest.mark.ranks(2, 3)
@pytest.mark.parametrize("backend", ["mpi"], indirect=True)
def test_a_traced_model_trains_as_one_process_does():
    def model_of(torch):
        class Skipping(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.parts = torch.nn.Sequential(*layers(torch, SIZE + 1))

            def forward(self, x):
                early = self.parts[0](x)
                y = early.cos()
                for index in range(1, SIZE + 1):
                    y = self.parts[index](y)
                return (y + early).view(x.size(0), -1)

        return Skipping()

    losses, _ = alone([expected := model_of(pytorch)], 3)
    pipe = pipelining.pipeline(model_of(torchshim), batch(torchshim, 0)[:1], split_spec={
        f"parts.{index}": pipelining.SplitPoint.END for index in range(1, SIZE)})
    own = pipe.get_stage_module(RANK)
    stage = pipelining.build_stage(own, RANK, pipe.info(), "cpu") if RANK else pipe.build_stage(0, "cpu")
    found, _ = train(torchshim, [own], stepper(pipelining.Schedule1F1B(stage, 4, torchshim.nn.functional.mse_loss)), 3)
    assert found == (pytest.approx(losses, rel=1e-7) if RANK == LAST else [None] * 3)
    assert_same(dict(own.state_dict()), {name: expected.state_dict()[name] for name in own.state_dict()})
