"""Data-, tensor- and 2-D-parallel training with DTensors, against one process and against PyTorch's DTensor."""

import contextlib
import functools

import pytest

import torchshim
from testing.distributed.ranks.inputs import RANK, SIZE, normal
from testing.distributed.ranks.meshes import gathered, mesh_of, on_ranks, placed, tensors
from testing.oracle import agree, submodule
from torchshim.distributed.tensor import parallel as styles
from torchshim.testing import assert_close

WORDS, WIDTH, HEAD, BATCH, LENGTH = 24, 24, 2, 12, 12


def language_model(torch):
    nn, functional = torch.nn, torch.nn.functional

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding, self.norm = nn.Embedding(WORDS, WIDTH), nn.LayerNorm(WIDTH)
            self.attention = nn.ModuleDict({name: nn.Linear(WIDTH, WIDTH, bias=name != "k") for name in "qkvo"})
            self.up, self.down, self.head = nn.Linear(WIDTH, 36), nn.Linear(36, WIDTH), nn.Linear(WIDTH, WORDS)
            self.attention.forward = self.attend

        def attend(self, x):
            heads = (self.attention[name](x).unflatten(-1, (-1, HEAD)).transpose(1, 2) for name in "qkv")
            mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
            return self.attention["o"](mixed.transpose(1, 2).flatten(2))

        def forward(self, ids):
            x = self.embedding(ids)
            x = x + self.attention(self.norm(x))
            return self.head(x + self.down(functional.gelu(self.up(x))))

    torch.manual_seed(0)
    return Model()


def whole(tensor):
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def train(torch, strategy=None):
    """The losses of ten steps, and the weights after them."""
    model = language_model(torch)
    place, block = strategy(torch, model) if strategy else (lambda ids: ids, contextlib.nullcontext)
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr=1e-2, eps=1e-4, foreach=False), []
    torch.manual_seed(1)
    for ids in torch.randint(WORDS, (10, BATCH, LENGTH + 1)):
        optimizer.zero_grad()
        with block():
            scores = model(place(ids[:, :-1].contiguous()))
            loss = torch.nn.functional.cross_entropy(scores.flatten(0, 1), place(ids[:, 1:].flatten()))
            loss.backward()
        optimizer.step()
        losses.append(whole(loss).item())
    return losses, {name: whole(item.detach()) for name, item in model.named_parameters()}


@contextlib.contextmanager
def plain_attention(torch):
    """PyTorch's DTensor has no rule for its fused attention on the CPU, and the other kind makes a plain mask."""
    kernels = submodule(torch, "nn.attention")
    with kernels.sdpa_kernel(kernels.SDPBackend.MATH):
        with submodule(torch, "distributed.tensor.experimental").implicit_replication():
            yield


def by_data(torch, model):
    mesh = mesh_of(torch)
    tensors(torch).distribute_module(model, mesh)
    return lambda ids: tensors(torch).distribute_tensor(ids, mesh, placed(torch, "0")), lambda: plain_attention(torch)


def by_tensor(torch, model):
    parallel, (whole_input,) = submodule(torch, "distributed.tensor.parallel"), placed(torch, "R")
    parallel.parallelize_module(model, mesh_of(torch), {
        "embedding": parallel.RowwiseParallel(input_layouts=whole_input), "attention.[qkv]": parallel.ColwiseParallel(),
        "attention.o": parallel.RowwiseParallel(), "up": parallel.ColwiseParallel(), "down": parallel.RowwiseParallel(),
        "head": parallel.ColwiseParallel(use_local_output=False)})
    return lambda ids: ids, parallel.loss_parallel


def by_sequence(torch, model):
    parallel, (rows, whole_input) = submodule(torch, "distributed.tensor.parallel"), placed(torch, "1R")
    parallel.parallelize_module(model, mesh_of(torch), {
        "embedding": parallel.RowwiseParallel(input_layouts=whole_input, output_layouts=rows),
        "norm": parallel.SequenceParallel(),
        "attention": parallel.PrepareModuleInput(input_layouts=rows, desired_input_layouts=whole_input),
        "attention.[qkv]": parallel.ColwiseParallel(), "attention.o": parallel.RowwiseParallel(output_layouts=rows),
        "up": parallel.ColwiseParallel(input_layouts=rows), "down": parallel.RowwiseParallel(output_layouts=rows),
        "head": parallel.ColwiseParallel(input_layouts=rows, output_layouts=whole_input)})
    return lambda ids: ids, contextlib.nullcontext


def by_both(torch, model):
    mesh, cuts = mesh_of(torch, (2, 2)), {"attention.q": "0", "attention.k": "0", "attention.v": "0", "up": "0",
                                          "attention.o": "1", "down": "1"}

    def partition(path, module, _):
        for name, item in list(module.named_parameters()) if path in cuts else ():
            text = "RR" if name == "bias" and cuts[path] == "1" else "R" + cuts[path]
            setattr(module, name, torch.nn.Parameter(tensors(torch).distribute_tensor(item, mesh, placed(torch, text))))

    tensors(torch).distribute_module(model, mesh, partition)
    return lambda ids: tensors(torch).distribute_tensor(ids, mesh, placed(torch, "0R")), lambda: plain_attention(torch)


alone = functools.cache(lambda: train(torchshim))


def check(strategy):
    gathered()
    assert_close(train(torchshim, strategy), alone(), rtol=1e-4, atol=1e-5)
    assert not gathered()


@on_ranks(2, thorough=(3, 4))
@pytest.mark.parametrize("strategy", [by_data, by_tensor, pytest.param(by_sequence, marks=pytest.mark.thorough)])
def test_training_equals_one_process_and_gathers_nothing(strategy):
    check(strategy)


@on_ranks(4)
def test_training_on_two_dimensions_equals_one_process_and_gathers_nothing():
    check(by_both)


@on_ranks(thorough=(2, 4))
@pytest.mark.parametrize("strategy", [by_data, by_tensor, by_sequence, *[by_both] * (SIZE == 4)])
def test_the_same_programs_run_on_pytorchs_dtensor(strategy):
    agree(lambda torch: train(torch, strategy))


@on_ranks(thorough=(2, 3))
def test_layouts_of_inputs_and_outputs_are_pytorchs():
    def program(torch):
        parallel, (rows, columns, whole_input) = submodule(torch, "distributed.tensor.parallel"), placed(torch, "01R")

        class Pair(torch.nn.Module):
            def forward(self, first, count, *, second):
                return first * count, second + 1

        inputs = {"input_layouts": (rows, None), "desired_input_layouts": (columns, None),
                  "input_kwarg_layouts": {"second": rows}, "desired_input_kwarg_layouts": {"second": whole_input}}
        outputs = {"output_layouts": (columns, whole_input), "desired_output_layouts": (whole_input, rows)}
        plans = [[parallel.PrepareModuleInput(**inputs, use_local_output=True)],
                 [parallel.PrepareModuleInput(**inputs), parallel.PrepareModuleOutput(**outputs)],
                 [parallel.PrepareModuleInputOutput(**inputs, **outputs, use_local_input=True)]]
        found = []
        for plan in plans:
            module = Pair()
            for style in plan:
                assert isinstance(style, parallel.ParallelStyle)
                parallel.parallelize_module(module, mesh_of(torch), style)
            found.append(module(normal(torch, 2, 6), 3, second=normal(torch, 1, 2, salt=1)))
        return found

    agree(program)


@on_ranks(2, thorough=(3,))
def test_features_need_not_divide_evenly_and_weights_come_from_the_first_rank():
    def model(seed):
        torchshim.manual_seed(seed)
        nn = torchshim.nn
        return nn.Sequential(nn.Embedding(4, 5), nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 2))

    (whole_input,), ids = placed(torchshim, "R"), torchshim.tensor([3, 0, 3])
    sharded = styles.parallelize_module(model(RANK), mesh_of(torchshim), {
        "0": styles.ColwiseParallel(output_layouts=whole_input), "1": styles.ColwiseParallel(),
        "3": styles.RowwiseParallel()})
    assert_close(sharded(ids), model(0)(ids))


@on_ranks(1)
def test_bad_plans_are_refused():
    mesh, model = mesh_of(torchshim), torchshim.nn.Sequential(torchshim.nn.ReLU())
    with pytest.raises(ValueError, match=r"mesh\['tp'\]"):
        styles.parallelize_module(model, mesh_of(torchshim, (1, 1)), {})
    with pytest.raises(NotImplementedError, match="not a ReLU"):
        styles.parallelize_module(model, mesh, {"0": styles.ColwiseParallel()})
    with pytest.raises(TypeError, match="ParallelStyle"):
        styles.parallelize_module(model, mesh, {"0": styles.ColwiseParallel})
    with pytest.warns(UserWarning, match="matches no submodule"):
        styles.parallelize_module(model, mesh, {"0.missing": styles.ColwiseParallel()})
