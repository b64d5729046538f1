"""The tape: modes, hooks, retained and higher gradients, and histories changed in place."""

import pytest

from testing.oracle import agree, fail_alike


def leaf(torch, *shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def test_modes_nest_decorate_and_follow_generators():
    def program(torch):
        def state():
            return torch.is_grad_enabled(), torch.is_inference_mode_enabled()

        @torch.no_grad()
        def generator():
            yield state(), (yield state())

        seen = [torch.no_grad(state)(), torch.set_grad_enabled(False)(state)(), state()]
        with torch.inference_mode():
            seen.append(state())
        with torch.no_grad(), torch.enable_grad(), torch.set_grad_enabled(False):
            seen.append(state())
        steps = generator()
        return seen, next(steps), state(), steps.send(5)

    agree(program)


@pytest.mark.usefixtures("executor")
def test_retained_gradient_follows_an_in_place_write():
    def program(torch):
        x, seen = leaf(torch, 3), []
        hidden = x * 2
        hidden.retain_grad()
        hidden.mul_(3)
        x.register_post_accumulate_grad_hook(lambda tensor: seen.append(tensor.grad.clone()))
        with x.register_hook(lambda grad: grad * 10):
            hidden.square().sum().backward(retain_graph=True)
        hidden.sum().backward(inputs=[x])
        return hidden.retains_grad, x.retains_grad, hidden.grad, seen, hidden.is_leaf, x.grad_fn

    agree(program)


@pytest.mark.usefixtures("executor")
def test_second_derivative_through_views_and_writes():
    def program(torch):
        x = leaf(torch, 3, 4)
        hidden = x.exp() * 1
        hidden[1:, ::2] = x.t()[:2, :2].sin()
        (first,) = torch.autograd.grad((hidden.diagonal().square().sum() + hidden.unfold(1, 2, 1).pow(3).sum()), x,
                                       create_graph=True)
        return first, torch.autograd.grad(first.square().sum(), x)

    agree(program)


def test_detaching_and_reshaping_in_place():
    def program(torch):
        x = leaf(torch, 2, 3)
        turned, cut = (x * 2).t_().unsqueeze_(0), (x * 3).detach_()
        (turned * torch.arange(2.0)).sum().backward()
        with torch.no_grad():
            row = x[0]
        return (x.grad, cut, torch.detach_(x * 1), row.requires_grad, row.grad_fn, turned.ndimension(),
                turned.nelement(),
                turned.clone(memory_format=torch.preserve_format).stride(), x.to(torch.get_default_dtype()),
                turned.clone(memory_format=torch.contiguous_format).stride(), turned._version, x[0]._base is x)

    agree(program)


def backward_twice(torch):
    loss = leaf(torch, 2).exp().sum()
    loss.backward()
    loss.backward()


def write_to_untaped_view(torch):
    hidden = leaf(torch, 2) * 1
    with torch.no_grad():
        view = hidden[:1]
    view.mul_(2)


@pytest.mark.parametrize("program", [
    backward_twice, write_to_untaped_view, lambda torch: torch.ones(1).backward(),
    lambda torch: torch.ones(1, dtype=torch.int64).requires_grad_(), lambda torch: leaf(torch, 2).numpy(),
    lambda torch: (leaf(torch, 2) * 1).backward(torch.ones(3)),
    lambda torch: (leaf(torch, 2) * 1).requires_grad_(False),
    lambda torch: setattr(leaf(torch, 2), "grad", torch.ones(3)), lambda torch: torch.ones(1).register_hook(print),
    lambda torch: torch.exp(leaf(torch, 2), out=torch.empty(2, dtype=torch.float64)),
])
def test_misuse_raises(program):
    fail_alike(program)


@pytest.mark.parametrize("twice", [False, True])
@pytest.mark.parametrize("layer", [
    lambda F, x, w: x * w, lambda F, x, w: x @ w, lambda F, x, w: x[None] @ w, lambda F, x, w: w @ x[None],
    lambda F, x, w: x * w.t(), lambda F, x, w: F.linear(x, w), lambda F, x, w: F.linear(w, x),
    lambda F, x, w: F.layer_norm(x[None], (3, 3), w), lambda F, x, w: F.conv1d(x[None], w[..., None]),
    lambda F, x, w: w.exp() * x, lambda F, x, w: F.bilinear(x, w, x.expand(3, 3, 3))])
def test_data_assigned_between_forward_and_backward(layer, twice):
    def program(torch):
        inputs, weight = torch.randn(3, 3, requires_grad=True), torch.randn(3, 3, requires_grad=True)
        real, grads = weight.data, []
        for _ in range(2):  # BinaryConnect: signs for the forward pass, and the real weights for the backward pass
            weight.data = real.sign()
            loss = layer(torch.nn.functional, inputs, weight).sin().sum()
            weight.data = real * 2
            weight.data = real
            grads += torch.autograd.grad(loss, (inputs, weight), create_graph=twice)
        return grads

    agree(program)


READERS = [
    "x / w", "w / x", "w / w.norm()", "w.norm(dim=1)", "w.norm(3, 0, True)", "w.norm(1)", "w.norm('nuc')", "x.dist(w)",
    "torch.linalg.norm(w)", "torch.linalg.norm(w, 2)", "torch.linalg.norm(w, 2, 0)", "torch.linalg.matrix_norm(w)",
    "F.normalize(w)", "w.std(1)", "(w - w.mean()) / w.std()", "w.cov()", "w.corrcoef()", "w.quantile(0.4, 1)",
    "w.max(1)[0]", "w.kthvalue(2)[0]", "w.mode()[0]", "w.msort()", "w.median(1)[0]", "w.sort()[0]", "w.topk(2)[0]",
    "w.det()", "w.slogdet()[1]", "w.svd()[1]", "torch.linalg.vander(w)", "torch.special.ndtr(w)",
    "F.max_pool1d(w, 2)", "F.l1_loss(x, w)", "F.mse_loss(x, w)", "F.smooth_l1_loss(x, w)", "F.huber_loss(w, x)",
    "F.kl_div(x, w, reduction='sum', log_target=True)", "F.kl_div(w, x.exp(), reduction='sum')",
    "F.triplet_margin_loss(x, w, x.flip(0))", "F.cross_entropy(w, x.softmax(1))", "F.cross_entropy(w, x.argmax(1))",
    "F.binary_cross_entropy_with_logits(w, x.sigmoid())", "F.cosine_similarity(x[:, None], w, 2)",
    "F.rms_norm(x[None], (3, 3), w)", "w.median()"]


@pytest.mark.parametrize("text", READERS)
def test_new_data_reaches_the_gradient_only_through_what_pytorch_saves(text):
    def program(torch):
        x, w = torch.randn(3, 3, requires_grad=True), torch.randn(3, 3, requires_grad=True)
        result = eval(text, {"torch": torch, "F": torch.nn.functional, "x": x, "w": w})  # pylint: disable=eval-used
        w.data = torch.randn(3, 3)
        result.sin().sum().backward()
        return x.grad, w.grad

    agree(program)


@pytest.mark.parametrize("make, shape", [
    (lambda nn: nn.Conv2d(2, 4, 2), (2, 2, 3, 3)), (lambda nn: nn.ConvTranspose2d(2, 4, 2), (2, 2, 3, 3)),
    (lambda nn: nn.BatchNorm1d(3), (4, 3)), (lambda nn: nn.BatchNorm1d(3).eval(), (4, 3)),
    (lambda nn: nn.GroupNorm(2, 4), (2, 4, 3)), (lambda nn: nn.InstanceNorm1d(4, affine=True), (2, 4, 3)),
    (lambda nn: nn.LayerNorm(3), (4, 3)), (lambda nn: nn.RMSNorm(3), (4, 3)), (lambda nn: nn.PReLU(3), (4, 3))])
def test_a_layers_weights_are_swapped_before_the_backward_pass(make, shape):
    def program(torch):
        layer, x = make(torch.nn), torch.randn(shape, requires_grad=True)
        loss = layer(x).sin().sum()
        for weight in layer.parameters():
            weight.data = torch.randn(weight.shape)
        return torch.autograd.grad(loss, [x, *layer.parameters()])

    agree(program)


def test_data_assigned_to_a_tensor_that_is_gone_by_the_backward_pass():
    def program(torch):
        weight, factor = torch.ones(3, requires_grad=True), torch.full((3,), 2.0)
        loss = (weight * factor + weight * factor[:]).sum()
        factor.data = torch.full((3,), 5.0)
        del factor
        loss.backward()
        return weight.grad

    agree(program)
