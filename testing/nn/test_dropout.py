"""Dropout and the other draws that are made in the graph."""

import numpy as np
import pytest
import torch as pytorch

import torchshim
from testing.oracle import agree, fail_alike, to_numpy
from torchshim._engine.runtime import policy
from torchshim.nn import functional as F

SIZE = 1 << 18
LIMIT = 4.5 / SIZE ** 0.5  # standard errors of a correlation


def kept(p=0.5):
    """A fresh mask as 0 and 1."""
    return (to_numpy(F.dropout(torchshim.ones(SIZE), p)) != 0).astype(float)


@pytest.mark.parametrize("p", [0.001, 0.1, 0.5, 0.9])
def test_rate(p):
    torchshim.manual_seed(0)
    assert abs(kept(p).mean() - (1 - p)) < LIMIT * (p * (1 - p)) ** 0.5


def test_elements_are_independent_at_every_distance():
    torchshim.manual_seed(1)
    first, second = (np.fft.rfft(2 * kept() - 1) for _ in range(2))
    within, between = (np.fft.irfft(first * other.conj()) / SIZE for other in (first, second))
    assert max(abs(within[1:]).max(), abs(between).max()) < 5.5 / SIZE ** 0.5  # the largest of SIZE normal draws


def test_calls_are_independent():
    torchshim.manual_seed(2)
    masks = np.stack([kept() for _ in range(8)])
    assert abs(np.corrcoef(masks) - np.eye(8)).max() < LIMIT


def test_a_seed_gives_one_mask_on_both_executors():
    masks = []
    for executor in ("interpret", "compile"):
        with policy.using_executor(executor):
            torchshim.manual_seed(3)
            masks.append([kept(0.3), kept(0.7)])
    np.testing.assert_array_equal(masks[0], masks[1])


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("dtype", [torchshim.float32, torchshim.bfloat16])
def test_gradient_uses_the_same_mask(dtype):
    x = torchshim.ones(300, dtype=dtype, requires_grad=True)
    y = F.dropout(x, 0.75)
    y.sum().backward()
    assert y.dtype is dtype and set(y.tolist()) == {0, 4} and x.grad.tolist() == y.tolist()


def structure(torch, result):
    """The values that a draw on ones takes, and the dimensions along which it varies."""
    return result.unique(), [not torch.equal(result.amax(dim), result.amin(dim)) for dim in range(result.ndim)]


@pytest.mark.filterwarnings("ignore:dropout")
@pytest.mark.parametrize("name, rank", [("Dropout", 3), ("Dropout1d", 2), ("Dropout1d", 3), ("Dropout2d", 3),
                                        ("Dropout2d", 4), ("Dropout3d", 3), ("Dropout3d", 4), ("Dropout3d", 5),
                                        ("AlphaDropout", 3), ("FeatureAlphaDropout", 4)])
def test_layer_drops_the_same_units_to_the_same_values(name, rank):
    def program(torch):
        layer, x = getattr(torch.nn, name)(0.4), torch.ones((24, 8, 3, 2, 2)[:rank])
        written = x.clone()
        return (repr(layer), structure(torch, layer(x)), layer.eval()(x), getattr(torch.nn, name)(1.0)(x),
                structure(torch, getattr(torch.nn, name)(0.4, True)(written)))

    agree(program)


def test_inplace_and_top_level_functions():
    def program(torch):
        x, results = torch.ones(24, 8, 3), []
        for function in (torch.dropout, torch.feature_dropout, torch.alpha_dropout, torch.feature_alpha_dropout):
            results += [structure(torch, function(x, 0.3, True)), function(x, 0.3, False)]
        for function in (torch.dropout_, torch.feature_dropout_, torch.alpha_dropout_, torch.feature_alpha_dropout_,
                         lambda *args: torch.nn.functional.dropout(*args, inplace=True)):
            written = x.clone()
            results += [function(written, 0.3, True) is written, structure(torch, written)]
        return results

    agree(program)


def test_result_keeps_the_strides_of_a_transposed_input():
    def program(torch):
        x = torch.ones(8, 6, requires_grad=True)
        y = torch.nn.functional.dropout(x.t())
        y.sum().backward()
        return y.stride(), torch.equal(y.t().view(-1), x.grad.view(-1))

    agree(program)


def test_rrelu_draws_slopes_evenly():
    torchshim.manual_seed(0)
    x = torchshim.full((SIZE,), -1.0, requires_grad=True)
    y = torchshim.nn.RReLU(0.2, 0.6)(x)
    y.sum().backward()
    slopes = -to_numpy(y)
    np.testing.assert_allclose(np.quantile(slopes, [0, 0.25, 0.5, 0.75, 1]), [0.2, 0.3, 0.4, 0.5, 0.6], atol=2e-3)
    np.testing.assert_array_equal(to_numpy(x.grad), slopes)


@pytest.mark.usefixtures("executor")
def test_gumbel_softmax_has_pytorchs_distribution():
    summaries = []
    for torch in (torchshim, pytorch):
        torch.manual_seed(0)
        logits = torch.tensor([0.1, 0.3, 0.6]).log().requires_grad_()
        soft, hard = (torch.nn.functional.gumbel_softmax(logits.expand(50_000, 3), 0.5, hard) for hard in (False, True))
        hard[:, 0].mean().backward()
        summaries.append(to_numpy(torch.stack([soft.mean(0), soft.std(0), hard.mean(0), hard.std(0), logits.grad])))
    np.testing.assert_allclose(summaries[0], summaries[1], atol=0.012)  # four standard errors of a difference


@pytest.mark.parametrize("program", [
    lambda torch: torch.nn.Dropout(1.5),
    lambda torch: torch.nn.functional.dropout(torch.ones(2), -0.1),
    lambda torch: torch.dropout(torch.ones(2), 2, True),
    lambda torch: torch.nn.functional.dropout(torch.ones(2, dtype=torch.int64)),
    lambda torch: torch.nn.functional.dropout1d(torch.ones(2)),
])
def test_bad_input(program):
    fail_alike(program)
