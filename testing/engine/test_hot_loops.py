"""Work for which XLA would give other answers than its operations do one by one. No first-run check hides it here."""

import math

import pytest

import torchshim
from testing.oracle import agree_on
from testing.processes import run_script
from torchshim._engine.backends.cpu import numerics
from torchshim._engine.runtime import policy

EXACT = (0, 0)
SUMS = (1e-4, 1e-4)


@pytest.fixture(autouse=True)
def compiled(request, monkeypatch):
    """Compile everything. A virtual GPU gets XLA's simplifier, which a real one cannot do without."""
    if "cuda" in request.node.name:
        monkeypatch.delitem(numerics.OPTIONS, "xla_disable_hlo_passes")
    with policy.using_executor("compile"):
        yield


@pytest.mark.parametrize("left, right, dim", [((1, 9, 32, 768), (8, 9, 1, 768), 1), ((64, 1, 96), (1, 80, 96), 2),
                                              ((96, 1, 4, 2, 8, 8, 8), (96, 1, 4, 2, 8, 8, 8), 3),
                                              ((3, 1, 4, 2, 8, 1, 8, 5), (1, 6, 4, 2, 1, 7, 8, 5), (2, 6))])
def test_sums_of_broadcast_products(device, left, right, dim):
    def program(torch, device):
        first, second = (torch.randn(shape).to(device).requires_grad_() for shape in (left, right))
        total = (first * second).sum(dim)
        return total, torch.autograd.grad(total.sin().sum(), (first, second))

    agree_on(device, program, SUMS)


def test_a_cast_before_a_sum_rounds_and_overflows(device):
    def program(torch, device):
        x = torch.rand(512, 1024).to(device) * 3
        third = x.double() * 0.3
        return [(x.half().float() - x).abs().sum(), (x.bfloat16().float() - x).abs().sum(),
                (x * 4e4).half().float().isinf().sum(), (third.float().double() - third).abs().sum() * 1e3]

    agree_on(device, program)


@pytest.mark.parametrize("after", [lambda torch, y: y.unsqueeze(0).clone(), lambda torch, y: torch.stack([y]),
                                   lambda torch, y: y.flatten().clone(), lambda torch, y: y.t().contiguous()])
@pytest.mark.parametrize("target, source", [(slice(1, None), slice(-1)), (slice(-1), slice(1, None)),
                                            ((..., slice(3, None)), (..., slice(-3)))])
def test_shifting_in_place_moves_each_element_once(device, after, target, source):
    def program(torch, device):
        y = torch.rand(512, 1024).to(device) + 1
        y[target] = y[source].clone()
        return after(torch, y)

    agree_on(device, program, EXACT)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_a_product_is_rounded_before_it_is_added(device, dtype):
    def program(torch, device):
        a = (torch.rand(256, 1024) + 0.5).to(device, getattr(torch, dtype))
        b, scaled = a.cpu().clone().to(device), a * 0.375
        return (a * a - b * b).sqrt(), a.square() - b ** 2, (scaled - scaled.min()).min(), -(a * b).t() + (b * a).t()

    agree_on(device, program, EXACT)


def test_rounding_down_keeps_its_bin(device):
    def program(torch, device):
        x = (torch.randn(512, 1024) * 10).round().to(device)
        counts = torch.arange(1.0, 2000.0).to(device)
        return (x * 0.1 + 0.5).floor(), (counts[:, None] * counts / counts).floor(), (counts * 41 / 41).floor()

    agree_on(device, program, EXACT)


def test_a_query_without_keys_stays_finite(device):
    def program(torch, device):
        q, k = (torch.randn(16, 64, 48).to(device).requires_grad_() for _ in range(2))
        allowed = (torch.ones(64, 64).tril().bool() & (torch.arange(64) >= 4)).to(device)
        weights = torch.softmax((q @ k.mT).masked_fill(~allowed, -1e20) * 48 ** -0.5, -1)
        return weights, torch.autograd.grad(weights.square().sum(), (q, k))

    agree_on(device, program)


def test_saturating_functions_keep_their_range(device):
    def program(torch, device):
        x = torch.linspace(-8.5, 8.5, 500001).to(device)
        y = x.tanh()
        return (y, (y.abs() == 1).sum(), y.atanh().isinf().sum(), (1 - y * y).log().isinf().sum(),
                (x.erf().abs() > 1).sum(), (x.mul(20).sigmoid() > 1).sum(), (x.mul(9).cos().abs() > 1).sum())

    agree_on(device, program)


def test_an_inverse_does_not_undo_an_overflow(device):
    def program(torch, device):
        big, high = (torch.tensor(number).expand(64, 1024).contiguous().to(device) for number in (3e30, 130.0))
        return (big.square().abs().sqrt(), (big * big).sqrt(), high.exp2().log2(), (2 ** high).log(), high.exp().log(),
                (-big).sqrt().square(), (-big).rsqrt() ** 2, (big ** 2.5) ** 0.4, big * 1e20 * 1e-20,
                high + 1e10 - 1e10, big / 1e-20 / 1e20, (high < 0) * (big * big))

    agree_on(device, program)


@pytest.mark.parametrize("dtype, tiny", [("float32", 1e-40), ("float32", 1e-38), ("float64", 1e-310)])
def test_a_subnormal_number_is_not_zero(device, dtype, tiny):
    def program(torch, device):
        p = torch.randn(512, 1024, dtype=getattr(torch, dtype)).to(device).relu()
        return (p + tiny).log().mean(), p.clamp(min=tiny).log().mean()

    agree_on(device, program)


@pytest.mark.parametrize("size", [1000, 100_000])
def test_extremes_keep_nan(device, size):
    def program(torch, device):
        x = torch.rand(size)
        x[size // 2] = math.nan
        x = x.to(device).view(-1, 8)
        return (x.max(), x.amin(0), x.amax(1), x.relu().sum(), x.clamp(0.1, 0.9).sum(1), (x[:, :4] @ x[:4]).relu(),
                x.cummax(0).values, torch.max_pool2d(x[None], 2))

    agree_on(device, program)


def test_batched_factorisations_in_one_graph_finish_on_the_cpu(tmp_path):
    assert run_script(tmp_path, """
        import torch
        roots = [(torch.rand(128, 32, 32) * 0.1).requires_grad_() for _ in range(2)]
        optimizer = torch.optim.SGD(roots, 0.01)
        for _ in range(60):
            p, q = (torch.distributions.MultivariateNormal(torch.zeros(32), r @ r.mT + torch.eye(32)) for r in roots)
            optimizer.zero_grad()
            torch.distributions.kl_divergence(p, q).mean().backward()
            optimizer.step()
        print(roots[0].isfinite().all().item(), torch.report().compiled_runs > 0)
        """).stdout.split() == ["True", "True"]


def test_the_deterministic_switch_gives_the_same_bits_in_every_round(device):
    model = torchshim.nn.Sequential(torchshim.nn.Linear(256, 512), torchshim.nn.GELU(), torchshim.nn.Linear(512, 64))
    model, x = model.to(device), torchshim.randn(512, 256).to(device)
    torchshim.use_deterministic_algorithms(True)
    try:
        with policy.using_executor("auto"), torchshim.no_grad():
            rounds = {model(x).cpu().numpy().tobytes() for _ in range(60)}
    finally:
        torchshim.use_deterministic_algorithms(False)
    assert len(rounds) == 1
