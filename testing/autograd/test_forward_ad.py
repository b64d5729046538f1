"""Forward-mode differentiation: dual tensors through ops, views, writes, Functions and backward passes."""

import gc
import threading
import weakref

import pytest

import torchshim
from testing.oracle import agree, agree_on, fail_alike, submodule
from torchshim._engine.runtime import policy
from torchshim.autograd import forward_ad


def pushed(function, *shapes, dtype="float64", device="cpu", grad=False):
    """A program that gives the parts of what `function(torch, *duals)` returns."""

    def program(torch, place=device):
        fw = submodule(torch, "autograd.forward_ad")
        pairs = [[torch.randn(shape, dtype=getattr(torch, dtype)).to(place) for _ in range(2)] for shape in shapes]
        with fw.dual_level():
            result = function(torch, *(fw.make_dual(primal.requires_grad_(grad), tangent) for primal, tangent in pairs))
            return [tuple(fw.unpack_dual(item)) for item in (result if isinstance(result, tuple) else (result,))], pairs

    return program


def written_through_views(torch, x, y):
    whole = torch.zeros(4, 3, dtype=x.dtype)
    column = whole[:, 1]
    whole[1:3] = x[:2]
    whole.t()[0].add_(y).mul_(y)
    whole[torch.tensor([0, 3]), 2] = y[:2].exp()
    x[0].zero_()
    x[x > 1] = 5.0
    return whole, column, x, x.diagonal()


def reshaped_in_place(_, x):
    result = x.sin().t_().unsqueeze_(0)
    result[0, 1] *= x[:, 0]
    return result, result.flatten()


def complex_parts(torch, z):
    result = z.clone()
    result.imag.mul_(z.real)
    return result.conj(), z.conj().imag, torch.view_as_real(z * z)[..., 1], z.abs(), torch.fft.fft(z.conj())


def without_tangents(torch, x):
    kept = x * 2
    kept.detach().add_(1)
    return x.detach() * 2, x.data[0], x.sin().detach_(), torch.zeros_like(x), x.new_ones(2), kept, x.argmax()


def under_no_grad(torch, x):
    with torch.no_grad():
        return x.exp()[1:].clone().relu_().float()


def on_a_large_buffer(torch, x):
    buffer = torch.zeros(1024, 512, dtype=x.dtype)
    buffer[torch.tensor([3, 700])] = x
    buffer.index_add_(0, torch.tensor([3, 5]), x * x)
    return buffer.sum(0)


def on_numpy_memory(torch, x):
    result = torch.ones(3, dtype=x.dtype)
    shared = result.numpy()
    return result.mul_(x).add_(x), torch.tensor(shared)


def on_repeated_places(torch, x):
    """The backward passes of these are not their derivatives."""
    ids = torch.tensor([0, 2, 2, 0])
    return (x[:3].index_copy(0, ids, x), x[:3].index_put((ids,), x), x[:3].scatter(0, ids[:, None], x),
            torch.nn.functional.embedding(ids, x, padding_idx=0, scale_grad_by_freq=True))


def on_triangles(torch, x):
    """With tangents that keep each matrix in its class."""
    square, lower = x @ x.T + torch.eye(3), x.tril() + 3 * torch.eye(3)
    inverse = torch.cholesky_inverse(lower) if torch is torchshim else (lower @ lower.T).inverse()
    return (torch.linalg.cholesky(square), torch.linalg.eigh(square)[1].abs(), inverse,
            torch.triangular_solve(x, lower, upper=False)[0])


CASES = {
    "repeated places": (on_repeated_places, (4, 2)),
    "triangles": (on_triangles, (3, 3)),
    "arithmetic": (lambda torch, x, y: (x * y + 2 / (y * y + 1), (x @ y).tanh(), x.sum() ** 2), (3, 3), (3,)),
    "sequences": (lambda torch, x, y: (torch.cat([x, torch.ones_like(x), y]), *x.split(2), *y.max(0)), (3, 2), (2, 2)),
    "views": (lambda torch, x: (x.t()[1:], x[None].expand(2, 3, 4), x.as_strided((2, 2), (3, 1), 2), x.T.reshape(-1)),
              (3, 4)),
    "writes": (written_through_views, (3, 3), (4,)),
    "reshaped in place": (reshaped_in_place, (2, 3)),
    "detached": (without_tangents, (3,)),
    "no_grad": (under_no_grad, (3,)),
    "hand-written backward": (lambda torch, x: (x.softmax(1), torch.nn.functional.layer_norm(x, (4,)),
                                                torch.nn.functional.cross_entropy(x, torch.tensor([1, 0, 3]))), (3, 4)),
    "vmap": (lambda torch, x, y: torch.vmap(lambda row: (row * y).sin())(x), (3, 4), (4,)),
    "func.grad": (lambda torch, x, y: torch.func.grad(lambda a: (a ** 3 * y).sum())(x), (3,), (3,)),
    "large buffer": (on_a_large_buffer, (2, 512)),
    "shared memory": (on_numpy_memory, (3,)),
    "made a leaf": (lambda torch, x: x[1:].requires_grad_().sin(), (3,)),
}


@pytest.mark.parametrize("name", CASES)
def test_tangents_agree(name):
    agree(pushed(*CASES[name]))


def test_the_tangent_of_logcumsumexp_is_that_of_its_definition():
    agree(pushed(lambda torch, x: (9 * x).logcumsumexp(0) if torch is torchshim else (9 * x).exp().cumsum(0).log(),
                 (6, 20)))


def test_complex_tangents_agree():
    agree(pushed(complex_parts, (4,), dtype="complex128"))


def test_tangents_reach_a_gpu(gpu):
    agree_on(gpu, pushed(lambda torch, x, y: (x @ y.cpu().to(x.device)).cpu(), (3, 4), (4, 2), dtype="float32"))


@pytest.mark.parametrize("part", [lambda x: x[1:, ::2], lambda x: x.t(), lambda x: x[2], lambda x: x[:0]])
def test_a_dual_of_a_view_writes_to_its_base_and_leaves_it_plain(part):
    def program(torch):
        fw, base = submodule(torch, "autograd.forward_ad"), torch.randn(3, 4)
        with fw.dual_level():
            dual = fw.make_dual(part(base), torch.randn(part(base).shape[::-1]).t())
            dual[..., 1:].mul_(3)
            return [tuple(fw.unpack_dual(item)) for item in (dual, dual[..., -1], base)]

    agree(program)


def test_a_write_to_a_dual_changes_the_history_of_its_primal():
    def program(torch):
        fw, leaf = submodule(torch, "autograd.forward_ad"), torch.randn(3, requires_grad=True)
        primal = leaf + 1
        with fw.dual_level():
            dual = fw.make_dual(primal, torch.ones(3))
            dual[1:] *= 5
            primal[0] *= 7
        return torch.autograd.grad(primal.sum() + 2 * dual.sum(), leaf), dual._base is primal

    agree(program)


def network(torch):
    nn = torch.nn
    return nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2),
                         nn.Flatten(), nn.Linear(16, 8), nn.Tanh(), nn.LayerNorm(8), nn.Linear(8, 3)).double()


@pytest.mark.usefixtures("executor")
def test_dual_parameters_give_products_with_the_hessian():
    def program(torch):
        fw, model = submodule(torch, "autograd.forward_ad"), network(torch)
        images, labels = torch.randn(4, 2, 4, 4, dtype=torch.float64), torch.tensor([0, 2, 1, 1])
        names, weights = zip(*model.named_parameters())
        directions = tuple(map(torch.randn_like, weights))

        def loss(*given):
            outputs = torch.func.functional_call(model, dict(zip(names, given)), images)
            return torch.nn.functional.cross_entropy(outputs, labels)

        with fw.dual_level():
            duals = list(map(fw.make_dual, weights, directions))
            return [fw.unpack_dual(item).tangent for item in torch.autograd.grad(loss(*duals), duals)]

    agree(program)


def test_a_backward_pass_through_views_and_writes_carries_tangents():
    def function(torch, x):
        y = x.clone()
        y[1:].mul_(x[:2])
        first, second = y.t().chunk(2)
        (grad,) = torch.autograd.grad((first.exp() * second.expand(4, 1, 3)).sum(), x, create_graph=True)
        return grad, *torch.autograd.grad(grad.square().sum(), x)

    def by_backward_passes(torch):
        (primal, tangent), = pushed(lambda _, x: x, (3, 2), grad=True)(torch)[1]
        if torch is torchshim:
            return [item[1].detach() for item in pushed_again(primal, tangent)]
        return list(torch.autograd.functional.jvp(lambda x: reference(torch, x), primal, tangent)[1])

    def pushed_again(primal, tangent):
        with forward_ad.dual_level():
            return list(map(forward_ad.unpack_dual, function(torchshim, forward_ad.make_dual(primal, tangent))))

    def reference(torch, x):  # PyTorch refuses a write to a tensor that it has saved
        first, second = torch.cat([x[:1], x[1:] * x[:2]]).t().chunk(2)
        (grad,) = torch.autograd.grad((first.exp() * second.expand(4, 1, 3)).sum(), x, create_graph=True)
        return grad, *torch.autograd.grad(grad.square().sum(), x, create_graph=True)

    agree(by_backward_passes)


@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_loss_on_tangents_trains_after_the_level_has_ended(checkpointed):
    def program(torch):
        fw, nn = submodule(torch, "autograd.forward_ad"), torch.nn
        model = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 1))
        optimizer, points = torch.optim.SGD(model.parameters(), 0.1), torch.randn(16, 2)
        if torch is torchshim:
            model[0].register_full_backward_hook(lambda *_: None)
        for _ in range(3):
            with fw.dual_level():
                dual = fw.make_dual(points, torch.ones(16, 2))
                value, slope = fw.unpack_dual(submodule(torch, "utils.checkpoint").checkpoint(
                    model, dual, use_reentrant=False) if checkpointed and torch is torchshim else model(dual))
            optimizer.zero_grad()
            (slope - value).square().mean().backward()
            optimizer.step()
        return list(model.parameters())

    agree(program)


def test_tangents_pass_through_an_optimizer():
    def function(torch, start):
        weight = start.clone().requires_grad_()
        optimizer = torch.optim.SGD([weight], 0.1, momentum=0.5)
        for _ in range(3):
            optimizer.zero_grad()
            weight.sin().sum().backward()
            optimizer.step()
        return weight

    def unrolled(_, weight):
        velocity = 0
        for _ in range(3):
            velocity = 0.5 * velocity + weight.cos()
            weight = weight - 0.1 * velocity
        return weight

    agree(lambda torch: [part.detach() for part in
                         pushed(function if torch is torchshim else unrolled, (3,))(torch)[0][0]])


def functions(torch):
    class Scaled(torch.autograd.Function):  # pylint: disable=abstract-method
        @staticmethod
        def forward(ctx, x, y, factor):  # pylint: disable=arguments-differ
            result, order = (x * y * factor).exp(), x.argsort()
            ctx.mark_non_differentiable(order)
            ctx.save_for_backward(x, y, result)
            ctx.save_for_forward(result, x, y)
            ctx.factor = factor
            return result, order

        @staticmethod
        def backward(ctx, *grad_outputs):
            x, y, result = ctx.saved_tensors
            return *(grad_outputs[0] * result * ctx.factor * item for item in (y, x)), None

        @staticmethod
        def jvp(ctx, *grad_inputs):
            result, x, y = ctx.saved_tensors
            assert grad_inputs[2] is None
            return result * ctx.factor * (grad_inputs[0] * y + grad_inputs[1] * x), None

    class Doubled(torch.autograd.Function):  # pylint: disable=abstract-method
        @staticmethod
        def forward(ctx, x):  # pylint: disable=arguments-differ
            ctx.mark_dirty(x)
            return x.mul_(2)

        @staticmethod
        def jvp(_, *grad_inputs):
            return grad_inputs[0].mul_(3)

    return Scaled, Doubled


def test_a_functions_jvp_gives_its_tangents():
    def function(torch, x, y):
        scaled, doubled = functions(torch)
        result, order = scaled.apply(x, y, 0.5)
        return (result, order, scaled.apply(x, y.detach(), 2)[0], doubled.apply(x.clone()),
                *torch.autograd.grad(result.square().sum(), (x, y)))

    agree(pushed(function, (3,), (3,), grad=True))


def test_a_function_that_returns_its_input_leaves_that_tangent_alone():
    class Reversed(torchshim.autograd.Function):  # pylint: disable=abstract-method
        forward = staticmethod(lambda ctx, x: x)
        jvp = staticmethod(lambda ctx, tangent: -tangent)

    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torchshim.zeros(2), torchshim.ones(2))
        assert [forward_ad.unpack_dual(item).tangent.tolist() for item in (Reversed.apply(dual), dual)] == [
            [-1, -1], [1, 1]]


def with_rule(torch, jvp):
    members = {"forward": staticmethod(lambda ctx, x: x * 2),
               "backward": staticmethod(lambda ctx, grad: grad * 2)} | ({"jvp": staticmethod(jvp)} if jvp else {})
    return getattr(type("Twice", (torch.autograd.Function,), members), "apply")


@pytest.mark.parametrize("function", [
    lambda torch, x: with_rule(torch, None)(x),
    lambda torch, x: with_rule(torch, lambda ctx, tangent: tangent[:1])(x),
    lambda torch, x: with_rule(torch, lambda ctx, tangent: (tangent, tangent))(x),
    lambda torch, x: torch.autograd.forward_ad.make_dual(x, torch.ones(3)),
    lambda torch, x: torch.autograd.forward_ad.make_dual(torch.ones(3), x),
    lambda torch, x: torch.autograd.forward_ad.make_dual(torch.ones(3), torch.ones(1)),
    lambda torch, x: torch.autograd.forward_ad.make_dual(torch.ones(3).long(), torch.ones(3)),
    lambda torch, x: torch.autograd.forward_ad.unpack_dual(x, level=1),
    lambda torch, x: torch.autograd.forward_ad.enter_dual_level(),
    lambda torch, x: torch.special.zeta(x.abs() + 2, 1.0),
])
def test_misuse_is_refused(function):
    fail_alike(pushed(function, (3,)))


def repointed(x):
    x.data = torchshim.ones(3, dtype=x.dtype)
    return x * 2


@pytest.mark.parametrize("function", [repointed, torchshim.to_jax, lambda x: torchshim.empty(0).double().set_(x)])
def test_a_tangent_is_not_lost_in_silence(function):
    with pytest.raises(RuntimeError, match="dual tensor|cannot be differentiated"):
        pushed(lambda _, x: function(x), (3,))(torchshim)


def test_a_level_holds_for_all_threads_and_its_end_frees_the_tangents():
    found, leaf = [], torchshim.ones(3, requires_grad=True)
    with pytest.raises(RuntimeError, match="dual_level"):
        forward_ad.make_dual(leaf, leaf)
    level = forward_ad.enter_dual_level()
    try:
        dual = forward_ad.make_dual(leaf, torchshim.ones(3))
        thread = threading.Thread(target=lambda: found.append(dual * 2))
        thread.start()
        thread.join()
        assert forward_ad.unpack_dual(found[0], level=level).tangent.tolist() == [2, 2, 2]
        gc.disable()
        kept, passing = (weakref.ref(forward_ad.unpack_dual(item).tangent) for item in (found[0], dual.tanh()))
        assert kept() is not None and passing() is None
    finally:
        forward_ad.exit_dual_level()
        gc.enable()
    assert kept() is None
    with forward_ad.dual_level():
        assert forward_ad.unpack_dual(dual * 2).tangent is None
    assert forward_ad.unpack_dual(dual) == forward_ad.UnpackedDualTensor(dual, None)


@pytest.mark.parametrize("slope", [2, 3])
def test_gradcheck_checks_forward_mode(slope):
    def program(torch):
        x, check = torch.randn(3, dtype=torch.float64, requires_grad=True), torch.autograd.gradcheck
        twice = with_rule(torch, lambda ctx, tangent: tangent * slope)
        options = {"check_forward_ad": True, "raise_exception": False}
        return (check(twice, x, **options), check(twice, x, check_backward_ad=False, **options), check(twice, x),
                check(torch.mul, (x, torch.randn(3, dtype=torch.complex128, requires_grad=True)), **options),
                torch.autograd.gradgradcheck(lambda a: a.sin() * a[0], x, check_fwd_over_rev=True,
                                             check_rev_over_rev=False, check_undefined_grad=False))

    agree(program)


def convolutional(torch):
    nn = torch.nn
    return nn.Sequential(nn.Conv2d(16, 64, 3, 2, 1), nn.BatchNorm2d(64), nn.SiLU(), nn.Conv2d(64, 64, 3, groups=64),
                         nn.Conv2d(64, 128, 1), nn.GroupNorm(8, 128), nn.ConvTranspose2d(128, 8, 2, 2), nn.AvgPool2d(2))


@pytest.mark.thorough
@pytest.mark.parametrize("build, shape", [
    (convolutional, (8, 16, 64, 64)),
    (lambda torch: torch.nn.TransformerEncoderLayer(128, 2, 256, 0.0, "gelu", batch_first=True), (1, 1100, 128))])
def test_compiled_tangents_at_a_real_size(build, shape):
    def program(torch):
        fw, attention, model = submodule(torch, "autograd.forward_ad"), submodule(torch, "nn.attention"), build(torch)
        with fw.dual_level(), torch.no_grad(), attention.sdpa_kernel(attention.SDPBackend.MATH):
            duals = {name: fw.make_dual(item, torch.randn_like(item) / 20) for name, item in model.named_parameters()}
            output = torch.func.functional_call(model, duals, fw.make_dual(torch.randn(shape), torch.randn(shape)))
            return [item / item.abs().max() for item in fw.unpack_dual(output)]

    with policy.using_executor("compile"):
        agree(program)
