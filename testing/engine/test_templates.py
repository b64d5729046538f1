"""Ops that are traced once on symbolic sizes."""

import itertools

import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients
from torchshim._engine.ir import assumptions, kernels
from torchshim._engine.transforms import vjp
from torchshim._tensor import definitions


def ids(torch, high, *shape):
    return torch.arange(torch.Size(shape).numel()).reshape(shape) % high


CASES = {
    "linear": lambda a, b, c: (lambda torch, *args: torch.nn.functional.linear(*args), (a, b, c), (a, c), (a,)),
    "matmul": lambda a, b, c: (lambda torch, x, y: x @ y, (a, 1, b, c), (b, c, a)),
    "layer_norm": lambda a, b, c: (lambda torch, x, w: torch.layer_norm(x, (5,), w), (a, b, c, 5), (5,)),
    "attention": lambda a, b, c: (lambda torch, *args: torch.nn.functional.scaled_dot_product_attention(*args),
                                  (2, a, c), (2, b, c), (2, b, a), (a, b)),
    "causal": lambda a, b, c: (lambda torch, x: torch.nn.functional.scaled_dot_product_attention(
        x, x, x, is_causal=True), (a, b, c)),
    "softmax": lambda a, b, c: (lambda torch, x: x.softmax(1) + x.log_softmax(-1), (a, b, c)),
    "reductions": lambda a, b, c: (lambda torch, x: x.sum(0) + x.mean(0) + x.flip(1).max(0).values, (a, b, c)),
    "cat": lambda a, b, c: (lambda torch, x, y: torch.cat([x, y], 1), (a, b), (a, c)),
    "cross_entropy": lambda a, b, c: (lambda torch, x: torch.nn.functional.cross_entropy(
        x, ids(torch, b, a, c), label_smoothing=0.1), (a, b, c)),
    "nll_loss": lambda a, b, c: (lambda torch, x: torch.nn.functional.nll_loss(x, ids(torch, b, a)), (a, b)),
    "embedding": lambda a, b, c: (lambda torch, w: torch.nn.functional.embedding(ids(torch, a, c), w, 0), (a, b)),
}


@pytest.fixture(name="traces")
def traces_fixture(monkeypatch):
    """Templates from the first shape on, and a list that grows with each trace."""
    monkeypatch.setattr(definitions, "_SHAPES_BEFORE_TEMPLATE", 0)
    made, trace = [], kernels.trace
    for module in (kernels, vjp):
        monkeypatch.setattr(module, "trace", lambda *args: made.append(args) or trace(*args))
    return made


@pytest.mark.usefixtures("traces")
@pytest.mark.parametrize("name", CASES)
def test_sizes_that_are_equal_or_one_or_neither(name):
    for sizes in [(3, 4, 7), (7, 3, 2), (5, 5, 3), (1, 6, 6), (6, 1, 3)]:
        agree_with_gradients(*CASES[name](*sizes))


@pytest.mark.parametrize("name", ["causal", "cross_entropy"])
@pytest.mark.usefixtures("traces", "executor")
def test_either_executor_runs_a_template(name):
    agree_with_gradients(*CASES[name](9, 11, 13))


@pytest.mark.parametrize("name", CASES)
def test_a_new_shape_is_not_traced(name, traces):
    for sizes in [(14, 15, 16), (19, 17, 18)]:
        traces.clear()
        function, *shapes = CASES[name](*sizes)
        output = function(torchshim, *(torchshim.ones(shape, requires_grad=True) for shape in shapes))
        output.backward(output.detach())
    assert not [specs for _, specs in traces if any(spec.shape for spec in specs)]


@pytest.mark.usefixtures("traces")
def test_second_derivatives():
    def program(torch):
        x, weight = torch.randn(3, 21, 5, requires_grad=True), torch.randn(22, 5, requires_grad=True)
        scores = torch.nn.functional.linear(torch.layer_norm(x, (5,)), weight).transpose(1, 2)
        (grad,) = torch.autograd.grad(torch.nn.functional.cross_entropy(scores, ids(torch, 22, 3, 21)), x,
                                      create_graph=True)
        return torch.autograd.grad(grad.square().sum(), (x, weight))

    agree(program)


@pytest.mark.usefixtures("traces")
def test_errors_give_the_real_sizes():
    for classes in (23, 24):
        with pytest.raises(IndexError, match=f"Target 40 is out of bounds. There are {classes} classes"):
            torchshim.nn.functional.cross_entropy(torchshim.zeros(2, classes), torchshim.tensor([0, 40]))
    with pytest.raises(RuntimeError, match="25x26 and 27x28"):
        torchshim.zeros(25, 26).mm(torchshim.zeros(27, 28))


def test_dropout_draws_the_same_mask_from_a_template(monkeypatch):
    masks = []
    for due, dtype in ((1000, torchshim.float32), (0, torchshim.float64)):
        monkeypatch.setattr(definitions, "_SHAPES_BEFORE_TEMPLATE", due)
        torchshim.manual_seed(0)
        masks.append(torchshim.dropout(torchshim.ones(29, 31, 2, 2, 2, dtype=dtype), 0.5, True).tolist())
    assert masks[0] == masks[1]


@pytest.mark.usefixtures("traces")
def test_more_sizes_than_symbols():
    lengths = itertools.islice(itertools.count(2), assumptions.MOST_SYMBOLS + 1)
    assert len(torchshim.cat([torchshim.zeros(length) for length in lengths])) == 77
