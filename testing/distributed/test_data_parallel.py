"""DataParallel on virtual GPUs gives what PyTorch gives for the module alone."""

import pytest

import torchshim
from testing.oracle import agree, assert_same, pytorch
from torchshim._ops.training import device_sums
from torchshim.nn import parallel


@pytest.fixture(name="gpus")
def three_gpus(monkeypatch):
    """Three virtual devices."""
    monkeypatch.setenv("TORCHSHIM_VIRTUAL_GPUS", "3")
    yield
    torchshim.cuda.synchronize()


def network(torch):
    """A model with tied weights, a recurrent layer, keyword arguments and a nested output."""

    class Network(torch.nn.Module):
        """Notes the device of each call."""

        def __init__(self):
            super().__init__()
            self.first, self.cell, self.last = torch.nn.Linear(3, 3), torch.nn.GRU(3, 3), torch.nn.Linear(3, 3)
            self.last.weight, self.calls = self.first.weight, []

        def forward(self, input, shift=None, scale=1):
            self.calls.append((str(input.device), len(input)))
            hidden = self.cell(self.first(input)[None])[0][0]
            return {"scores": self.last(hidden) * scale + shift, "more": (hidden, None)}

    return Network()


def step(torch, model, call):
    """The outputs and gradients of one call."""
    input = torch.randn(5, 3, requires_grad=True)
    output = call(input, shift=torch.randn(5, 3), scale=2)
    (output["scores"].square().sum() + output["more"][0].sum()).backward()
    return output, input.grad, [item.grad for item in model.parameters()]


@pytest.mark.usefixtures("gpus", "executor")
@pytest.mark.parametrize("ids, calls", [(None, [("cuda:0", 2), ("cuda:1", 2), ("cuda:2", 1)]),
                                        ([2, 0], [("cuda:2", 3), ("cuda:0", 2)]), ([1], [("cuda:1", 5)])])
def test_outputs_and_gradients(ids, calls):
    def program(torch):
        model = network(torch)
        if torch is pytorch:
            return step(torch, model, model)
        found = step(torch, model, torch.nn.DataParallel(model.to(calls[0][0]), ids))
        assert model.calls == calls and str(found[0]["scores"].device) == calls[0][0]
        return found

    agree(program)


@pytest.mark.usefixtures("gpus")
@pytest.mark.parametrize("ids, meshes", [([0, 1, 2], [3] * 4), ([0, 1, 0], [2] * 4)])
def test_psum_adds_the_gradients_of_any_dtype_and_order(ids, meshes, monkeypatch):
    sizes, original = [], device_sums._program
    monkeypatch.setattr(device_sums, "_program", lambda members: sizes.append(len(members)) or original(members))

    def program(torch):
        class Network(torch.nn.Module):
            """Two dtypes, a parameter that only some rows use, and one that none does."""

            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(3, 3).double()
                self.phase, self.rare, self.unused = (torch.nn.Parameter(torch.randn(3, dtype=dtype)) for dtype in (
                    torch.complex128, torch.float64, torch.float64))

            def forward(self, input, rare):
                output = (self.layer(input).tanh() * self.phase).real
                return output + self.rare * rare if rare.any() else output

        model = Network()
        call = model if torch is pytorch else torch.nn.DataParallel(model.cuda(), ids)
        loss = call(torch.randn(3, 3, dtype=torch.float64), torch.tensor([[0], [1], [0]])).square().sum()
        grads = torch.autograd.grad(loss, [model.layer.weight, model.phase], create_graph=True)
        sum(grad.abs().square().sum() for grad in grads).backward()
        return grads, [item.grad for item in model.parameters()]

    agree(program)
    assert sizes == meshes


@pytest.mark.usefixtures("gpus")
def test_only_the_first_device_updates_buffers():
    ours, theirs = torchshim.nn.BatchNorm1d(1).cuda(), pytorch.nn.BatchNorm1d(1)
    output = parallel.data_parallel(ours, torchshim.arange(6.0)[:, None], output_device=-1)
    theirs(pytorch.arange(2.0)[:, None])
    assert output.is_cpu
    assert_same(dict(ours.state_dict()), dict(theirs.state_dict()))


@pytest.mark.usefixtures("gpus")
def test_the_steps_one_by_one():
    model = torchshim.nn.Linear(2, 1).cuda()
    pieces = parallel.scatter(batch := torchshim.randn(2, 2), [0, 1, 2])
    outputs = parallel.parallel_apply(parallel.replicate(model, [0, 1]), pieces)
    assert [item.device.index for item in outputs] == [0, 1]
    assert parallel.gather(outputs, 0).allclose(model(batch.cuda()))
    with pytest.warns(UserWarning, match="scalars"):
        assert parallel.gather([item.sum() for item in outputs], 2).shape == (2,)
    with pytest.raises(RuntimeError, match="must be on the first of device_ids, cuda:1"):
        parallel.DataParallel(model, [1, 2])(batch)


def test_without_an_accelerator_the_module_is_simply_called():
    def program(torch):
        wrapper = torch.nn.DataParallel(network(torch))
        return step(torch, wrapper, wrapper), wrapper.device_ids, list(wrapper.state_dict())

    agree(program)
    with pytest.raises(AssertionError, match="--virtual-gpus"):
        torchshim.ones(1).cuda()
