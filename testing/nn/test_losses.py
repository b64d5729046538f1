"""What the databases do not reach of the losses: their weights, their edges and their rarer layers."""

import math

import pytest

import torchshim
from testing.nn.layer_runs import layer_agrees
from testing.oracle import agree, agree_with_gradients, fail_alike
from torchshim._ops.nn import linear_losses


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_cross_entropy_over_images_with_weights_and_ignored_labels(smoothing):
    def function(torch, logits):
        labels, weight = torch.tensor([[0, 255], [2, 1]]), torch.tensor([0.5, 2.0, 3.0])
        return [torch.nn.functional.cross_entropy(logits, labels, weight, ignore_index=255, reduction=reduction,
                                                  label_smoothing=smoothing) for reduction in ("mean", "none")]

    agree_with_gradients(function, (2, 3, 2))


@pytest.mark.usefixtures("executor")
def test_cross_entropy_with_masked_classes():
    agree_with_gradients(lambda torch, x: torch.nn.functional.cross_entropy(
        x + torch.tensor([-math.inf, 0, 1e3]), torch.tensor([1, 2], dtype=torch.uint8)), (2, 3))


def test_second_derivative_of_cross_entropy():
    agree_with_gradients(lambda torch, x: torch.autograd.grad(
        torch.nn.functional.cross_entropy(x, torch.tensor([1, -100, 0])), x, create_graph=True), (3, 4))


def test_host_labels_are_checked_at_the_call():
    logits = torchshim.ones(2, 3, requires_grad=True) * 2
    with pytest.raises(IndexError, match="Target -1 is out of bounds"):
        torchshim.nn.functional.cross_entropy(logits, torchshim.tensor([0, -1]))


def test_weighted_errors():
    def function(torch, x, y):
        F, weight = torch.nn.functional, torch.rand(2, 3)
        return [loss(x, y, reduction=reduction, weight=weight) for loss in (F.mse_loss, F.l1_loss, F.huber_loss)
                for reduction in ("none", "mean", "sum")]

    agree_with_gradients(function, (2, 3), (2, 3))


def test_losses_at_their_corners():
    def program(torch):
        F, results = torch.nn.functional, []
        target = torch.tensor([0.0, 1.0, 1.0, 0.0, 0.5])
        for loss in (F.binary_cross_entropy, F.l1_loss, F.smooth_l1_loss, F.huber_loss,
                     lambda x, y, **kwargs: F.binary_cross_entropy_with_logits(200 * x - 100, y, **kwargs),
                     lambda x, y, **kwargs: F.margin_ranking_loss(x, y, torch.ones(5), **kwargs),
                     lambda x, y, **kwargs: F.gaussian_nll_loss(y, y * 0, x, eps=0.1, **kwargs),
                     lambda x, y, **kwargs: F.gaussian_nll_loss(x, y, 0.5, **kwargs), F.kl_div):
            x = torch.tensor([0.0, 1.0, 0.0, 1.0, 0.5], requires_grad=True)
            losses = loss(x, target, reduction="none")
            results.append((losses, torch.autograd.grad(losses.sum(), x)))
        return results

    agree(program)


def test_bfloat16_losses_are_the_float32_ones_rounded_once():
    def program(torch):
        F = torch.nn.functional
        x, y = ((9 * torch.randn(40)).bfloat16() for _ in range(2))
        x, y = (x, y) if torch is torchshim else (x.float(), y.float())
        return (F.binary_cross_entropy_with_logits(x, y, y, reduction="none").bfloat16(),
                F.poisson_nll_loss(x, y, full=True, reduction="none").bfloat16())

    agree(program, (2 ** -7, 0))


def test_deprecated_reductions_and_broadcasts_warn():
    with pytest.warns(UserWarning, match="deprecated"):
        agree(lambda torch: [torch.nn.L1Loss(*flags).reduction for flags in ((False,), (True, False), (None, True))])
    with pytest.warns(UserWarning, match="broadcasts the input .* with the target"):
        agree_with_gradients(lambda torch, x, y: torch.nn.MSELoss()(x, y), (3, 1), (3,))


def test_top_level_losses_take_a_numbered_reduction():
    def function(torch, x, y, z):
        signs = torch.tensor([1.0, -1.0, 1.0])
        return [loss for reduction in range(3) for loss in (
            torch.binary_cross_entropy_with_logits(x, y.sigmoid(), None, z.detach().exp(), reduction),
            torch.kl_div(x, y, reduction, log_target=True),
            torch.poisson_nll_loss(x, y.exp(), True, True, 0, reduction),
            torch.hinge_embedding_loss(x[:, 0], signs, 2.0, reduction),
            torch.margin_ranking_loss(x[:, 0], y[:, 0], signs, 0.5, reduction),
            torch.cosine_embedding_loss(x, y, signs, -0.5, reduction),
            torch.triplet_margin_loss(x, y, z, 2.0, 1.0, 0.0, True, reduction),
            torch.ctc_loss(x.log_softmax(1)[:, None], torch.tensor([[1, 2]]), [3], [2], 0, reduction))]

    agree_with_gradients(function, (3, 4), (3, 4), (3, 4))


@pytest.mark.parametrize("build", [
    lambda nn: nn.TripletMarginLoss(2.0, 1, swap=True, reduction="none"),
    lambda nn: nn.TripletMarginWithDistanceLoss(),
    lambda nn: nn.TripletMarginWithDistanceLoss(distance_function=nn.CosineSimilarity(), swap=True),
])
def test_triplet_layers(build):
    layer_agrees(build, (4, 3), (4, 3), (4, 3))


def test_old_name_of_nll_loss():
    layer_agrees(lambda nn: nn.NLLLoss2d(), (1, 3, 1, 2), call=lambda torch, loss, x: loss(x, torch.tensor([[[2, 0]]])))


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_ctc_with_repeats_no_labels_and_too_few_steps(zero_infinity):
    agree_with_gradients(lambda torch, x: torch.nn.functional.ctc_loss(
        x.log_softmax(2), torch.tensor([1, 1, 2, 0, 0]), (6, 3, 2), (3, 0, 2), 3, "none", zero_infinity), (6, 3, 4))


def test_chunked_linear_cross_entropy_never_holds_all_the_logits(monkeypatch):
    shapes, losses = [], linear_losses.label_losses
    monkeypatch.setattr(linear_losses, "label_losses", lambda logits, *rest: (
        shapes.append(logits.shape), losses(logits, *rest))[1])
    layer_agrees(lambda nn: nn.LinearCrossEntropyLoss(3, 11, bias=True, options=nn.LinearCrossEntropyOptions(
        batch_chunk_size=2)), (5, 3), call=lambda torch, loss, x: loss(x, torch.tensor([0, 5, -100, 2, 2])))
    assert set(shapes) == {(2, 11)}


def test_adaptive_softmax():
    def call(torch, layer, x):
        layer.reset_parameters()
        return (layer(x, torch.tensor([0, 9, 3, 8, 1])), layer(x[0], torch.tensor(4)).output, layer.log_prob(x),
                layer.predict(x), layer(x[:1], torch.tensor([1])).loss)

    layer_agrees(lambda nn: nn.AdaptiveLogSoftmaxWithLoss(8, 10, [2, 5], 2.0, True), (5, 8), call=call)


@pytest.mark.parametrize("program", [
    lambda torch: torch.nn.CrossEntropyLoss()(torch.ones(2, 3), torch.tensor([0, 1, 2])),
    lambda torch: torch.nn.CrossEntropyLoss()(torch.ones(2, 3), torch.tensor([[0], [1]])),
    lambda torch: torch.nn.CrossEntropyLoss()(torch.ones(2, 3), torch.tensor([0.0, 1.0])),
    lambda torch: torch.nn.CrossEntropyLoss()(torch.ones(2, 3), torch.ones(2, 3).long()),
    lambda torch: torch.nn.CrossEntropyLoss()(torch.ones(2, 3), torch.ones(2, 3).argmax(1) + 3),
    lambda torch: torch.nn.CrossEntropyLoss(torch.ones(2))(torch.ones(2, 3), torch.tensor([0, 1])),
    lambda torch: torch.nn.MSELoss(reduction="max")(torch.ones(2), torch.ones(2)),
    lambda torch: torch.nn.BCELoss()(torch.full((2,), 1.5), torch.ones(2)),
    lambda torch: torch.nn.BCELoss()(torch.ones(2, 1), torch.ones(2)),
    lambda torch: torch.nn.BCEWithLogitsLoss()(torch.ones(2), torch.ones(2).long()),
    lambda torch: torch.nn.GaussianNLLLoss()(torch.ones(2), torch.ones(2), -torch.ones(2)),
    lambda torch: torch.nn.MultiMarginLoss()(torch.ones(1, 2), torch.tensor([2])),
    lambda torch: torch.nn.CTCLoss()(torch.ones(3, 1, 2), torch.tensor([[1]]), [4], [1]),
    lambda torch: torch.nn.AdaptiveLogSoftmaxWithLoss(16, 5, [3, 2]),
    lambda torch: torch.nn.AdaptiveLogSoftmaxWithLoss(16, 5, [2])(torch.ones(1, 16), torch.tensor([5])),
])
def test_bad_input(program):
    fail_alike(program)
