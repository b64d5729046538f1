"""Cutting a whole model into stages, in one process."""

import pytest

import torchshim
from testing.oracle import agree, submodule
from torchshim import nn
from torchshim.distributed.pipelining import Pipe, SplitPoint, pipe_split, pipeline


def branching_model(torch):
    """It has a long skip, sizes and an input that later stages use, and a block whose Python reads a shape."""

    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(4, 4)

        def forward(self, x):
            return self.linear(x).tanh() if x.size(-1) == 4 else x

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = torch.nn.Sequential(Block(), Block(), Block())
            self.gain = torch.nn.Parameter(torch.randn(4))
            self.register_buffer("shift", torch.randn(4))

        def forward(self, x, mask=None, unused=None):
            rows, _ = x.shape
            early = x + self.shift
            y = self.blocks(early if unused is None else x)
            submodule(torch, "distributed.pipelining").pipe_split()
            return (y * self.gain + early * mask).view(rows * 2, -1)

    return Model().double()


def test_the_stages_are_pytorchs():
    def program(torch):
        api, model = submodule(torch, "distributed.pipelining"), branching_model(torch)
        x, mask = torch.randn(2, 3, 4, dtype=torch.float64)
        pipe = api.pipeline(model, (x,), {"mask": mask}, {"blocks.0": api.SplitPoint.END,
                                                          "blocks.2": api.SplitPoint.BEGINNING})
        stages = [pipe.get_stage_module(index) for index in range(pipe.num_stages)]
        return [sorted(stage.state_dict()) for stage in stages], pipe.info().num_stages, model(x, mask)

    agree(program)


def test_a_pipe_gives_the_models_results_and_gradients_at_any_batch_size():
    model, (x, mask) = branching_model(torchshim), torchshim.randn(2, 5, 4, dtype=torchshim.float64)
    pipe = pipeline(model, (x[:1],), {"mask": mask[:1]}, {"blocks.1": SplitPoint.END})
    assert isinstance(pipe, Pipe) and pipe.num_stages == 3
    assert all(isinstance(item, torchshim.Tensor) for item in pipe.get_stage_module(0)(x, mask=mask))
    results = [(output, torchshim.autograd.grad(output.sin().sum(), list(model.parameters())))
               for output in (pipe(x, mask=mask), model(x, mask))]
    torchshim.testing.assert_close(*results)
    with pytest.raises(ValueError, match="no stage 3"):
        pipe.get_stage_module(3)


class Halved(torchshim.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x * 1

    @staticmethod
    def backward(_, grad):
        return grad / 2


@pytest.mark.parametrize("after, kind, message", [
    (lambda model, x: model.linear(x), NotImplementedError, "both train linear.weight"),
    (lambda _, x: torchshim.no_grad()(lambda: x * 2)(), NotImplementedError, "under no_grad"),
    (lambda _, x: Halved.apply(x), NotImplementedError, "autograd.Function"),
    (lambda _, x: x + torchshim.randn(2), NotImplementedError, "random numbers"),
    (lambda _, x: x if x.sum() > 0 else -x, torchshim.fx.proxy.TraceError, "by hand")])
def test_what_a_graph_would_lose_raises(after, kind, message):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(2, 2)

        def forward(self, x):
            x = self.linear(x)
            pipe_split()
            return after(self, x)

    with pytest.raises(kind, match=message):
        pipeline(Model(), (torchshim.ones(1, 2),))
