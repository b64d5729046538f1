"""Ops that are traced once on symbolic sizes."""

import itertools
import operator

import jax
import jax.numpy as jnp
import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients
from torchshim._engine.ir import assumptions, kernels, symbolic, template_sets
from torchshim._engine.transforms import vjp
from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel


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
    "added products": lambda a, b, c: (lambda torch, x, y, z: torch.baddbmm(z, x, y) + torch.addmm(z, x[0], y[0]),
                                       (a, b, c), (a, c, b), (b,)),
    "conv": lambda a, b, c: (lambda torch, x, w: torch.conv2d(x, w, padding=1), (a, 4, b, c), (6, 4, 1, 1)),
    "pooling": lambda a, b, c: (lambda torch, x: torch.max_pool2d(x, 2) + torch.nn.functional.avg_pool2d(x, 3, 2, 1),
                                (a, 1, 2 * b, 2 * c)),
    "batch_norm": lambda a, b, c: (lambda torch, x, w: torch.nn.functional.batch_norm(
        x, torch.zeros(b), torch.ones(b), w, training=True), (a, b, c), (b,)),
    "other norms": lambda a, b, c: (lambda torch, x: torch.group_norm(x, 2) + torch.rms_norm(x, (5,)) * x.var(),
                                    (a, 2 * b, c, 5)),
    "copies": lambda a, b, c: (lambda torch, x: torch.nn.functional.pad(
        torch.stack([x.tril(), x.triu(1).cumsum(1)]), (1, 2)).repeat(1, 2, 1, 1).diff(), (a, b, c)),
    "reads": lambda a, b, c: (lambda torch, x: x[ids(torch, a, c)] + x.index_select(0, ids(torch, a, c))
                              + x.gather(0, ids(torch, a, c, b)), (a, b)),
    "writes": lambda a, b, c: (lambda torch, x, y: x.index_add(0, ids(torch, a, c), y)
                               + x.scatter_add(0, ids(torch, a, c, b), y), (a, b), (c, b)),
    "orders": lambda a, b, c: (lambda torch, x: x.sort().values + x.topk(2).values.sum() + x.argmax(-1, True)
                               + (x > 0).any(0) + (x > 0).all(), (a, b, c)),
    "losses": lambda a, b, c: (lambda torch, x, y: torch.nn.functional.mse_loss(x, y)
                               + torch.nn.functional.binary_cross_entropy_with_logits(x, y.sigmoid()), (a, c), (a, c)),
    "broadcast": lambda a, b, c: (lambda torch, x, y: x * y, (a, b, c), (b, 1)),
}


@pytest.fixture(name="traces")
def traces_fixture(monkeypatch):
    """Templates from the first shape on, and a list that grows with each trace."""
    monkeypatch.setattr(template_sets, "_SHAPES_BEFORE_TEMPLATE", 0)
    monkeypatch.setattr(template_sets, "_SMALL", 1)
    made, trace = [], kernels.trace
    for module in (kernels, vjp):
        monkeypatch.setattr(module, "trace", lambda *args: made.append(args) or trace(*args))
    return made


@pytest.mark.usefixtures("traces")
@pytest.mark.parametrize("name", CASES)
def test_sizes_that_are_equal_or_one_or_neither(name):
    for sizes in [(3, 4, 7), (7, 3, 2), (5, 5, 3), (1, 6, 6), (6, 1, 3)]:
        agree_with_gradients(*CASES[name](*sizes))


@pytest.mark.parametrize("name", ["causal", "cross_entropy", "conv", "pooling", "batch_norm", "writes"])
@pytest.mark.usefixtures("traces", "executor")
def test_either_executor_runs_a_template(name):
    agree_with_gradients(*CASES[name](9, 11, 13))


@pytest.mark.parametrize("name", CASES)
def test_a_new_shape_is_not_traced(name, traces):
    for sizes in [(14, 15, 16), (19, 17, 18), (20, 21, 22)]:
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
        monkeypatch.setattr(template_sets, "_SHAPES_BEFORE_TEMPLATE", due)
        torchshim.manual_seed(0)
        masks.append(torchshim.dropout(torchshim.ones(29, 31, 2, 2, 2, dtype=dtype), 0.5, True).tolist())
    assert masks[0] == masks[1]


@pytest.mark.usefixtures("traces")
def test_more_sizes_than_symbols():
    lengths = itertools.islice(itertools.count(2), assumptions.MOST_SYMBOLS + 1)
    assert len(torchshim.cat([torchshim.zeros(length) for length in lengths])) == 77


@pytest.mark.parametrize("name", ["linear", "attention", "cat", "softmax"])
def test_sizes_that_come_to_coincide_are_not_traced(name, traces):
    for sizes in [(14, 15, 16), (33, 33, 33)]:
        traces.clear()
        agree_with_gradients(*CASES[name](*sizes), dtype="float64")
    assert not [specs for _, specs in traces if any(spec.shape for spec in specs)]


@pytest.mark.parametrize("question", [
    lambda a, b: a == 12, lambda a, b: a != b, lambda a, b: a % 2, lambda a, b: a * b > 150, lambda a, b: a + 1 == b,
    lambda a, b: max(a, b) <= 12, lambda a, b: (a, b) in [(11, 11), (12, 13)], lambda a, b: a // 3 < b // 4,
    lambda a, b: [a, b].count(12), operator.eq])
@pytest.mark.usefixtures("traces")
def test_a_template_serves_only_sizes_that_compare_alike(question):
    @kernel()
    def signed(input: "Array") -> Array:
        return -input if question(*input.shape) else input + input

    for shape in itertools.product((14, 11, 12, 13), (17, 11, 12, 13)):
        assert signed(torchshim.ones(shape)).unique().tolist() == [-1 if question(*shape) else 2]


@pytest.mark.usefixtures("traces")
def test_a_derivative_serves_only_sizes_that_compare_alike():
    copy = jax.custom_vjp(jnp.negative)
    copy.defvjp(lambda x: (-x, None), lambda _, grad: (grad * (3 if grad.shape[0] == 12 else 2),))

    @kernel()
    def scaled(input: "Array") -> Array:
        return copy(input)

    for rows in (11, 12, 13):
        x = torchshim.ones(rows, 5, requires_grad=True)
        scaled(x).sum().backward()
        assert x.grad.unique().tolist() == [3 if rows == 12 else 2]


@pytest.mark.usefixtures("traces")
def test_a_template_that_differs_from_a_trace_on_numbers_is_not_used():
    @kernel()
    def typed(input: "Array") -> Array:
        return input * (2 if isinstance(input.size, int) else 3)

    assert [typed(torchshim.ones(size))[0].item() for size in (11, 12, 13)] == [2, 2, 2]


@pytest.mark.usefixtures("traces")
def test_the_users_own_symbols_compare_as_before():
    torchshim.ones(41, 43).softmax(0)
    first, second = jax.export.symbolic_shape("size_0, size_1")
    assert first != second and first != 41 and first % 2 and first >= 1
    with pytest.raises(Exception, match="inconclusive"):
        assert first < second


def test_an_op_goes_to_a_template_after_two_shapes(monkeypatch):
    made, trace = [], kernels.trace
    monkeypatch.setattr(kernels, "trace", lambda *args: made.append(args) or trace(*args))
    for length in range(5, 40):
        torchshim.conv1d(torchshim.ones(2, 3, length), torchshim.ones(4, 3, 3), stride=3, padding=5)
    assert len(made) == 3


@pytest.mark.parametrize("name", CASES)
@pytest.mark.usefixtures("traces")
def test_a_template_is_the_trace_on_numbers_at_any_sizes_that_it_admits(name, monkeypatch):
    used, build = {}, symbolic.SizedKernel.__init__

    def noting(self, template, *args):
        used[template] = None
        build(self, template, *args)

    with monkeypatch.context() as patch:
        patch.setattr(symbolic.SizedKernel, "__init__", noting)
        function, *shapes = CASES[name](45, 46, 47)
        function(torchshim, *(torchshim.ones(shape, requires_grad=True) for shape in shapes)).sum().backward()
    compared = 0
    for template in (item for item in used if hasattr(item, "on_numbers")):
        count = len(template.assumptions.sizes)
        for sizes in [(2,) * count, (4, 6, 8, 10, 12)[:count], (45, 46, 47, 48, 49)[:count]]:
            if template.admits(*sizes):
                template.confirm(sizes, template.on_numbers(sizes))
                compared += 1
    assert compared >= 2


def test_a_cache_of_jax_does_not_take_a_symbol_for_its_number():
    assumed = assumptions.Assumptions([12, 13])
    symbolic_aval, concrete = (jax.ShapeDtypeStruct(shape, "float32") for shape in (assumed.symbols, (12, 13)))
    with assumed.in_force():
        assert symbolic_aval != concrete
        assert assumed.condition() == "size_0 > 1 and size_1 > 1"
        assert symbolic_aval.shape == concrete.shape
    assert assumed.condition().endswith("size_0 == 12 and size_1 == 13")


def test_equal_arguments_of_other_types_share_no_template():
    @kernel()
    def filled_like(input: "Array", item):
        return jnp.full(input.shape, item)

    for length, item in enumerate([2.0, 2.0, 2.0, 2, 0.0, 0.0, 0.0, -0.0], 20):
        assert repr(filled_like(torchshim.ones(length, dtype=torchshim.float64), item)[0].item()) == repr(item)


def test_a_refused_argument_does_not_spoil_an_equal_one():
    with pytest.raises(TypeError):
        torchshim.nn.functional.max_pool2d(torchshim.ones(1, 1, 23, 23), 7.0)
    agree(lambda torch: torch.nn.functional.max_pool2d(torch.randn(1, 1, 29, 29), 7))
