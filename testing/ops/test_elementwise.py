"""Elementwise ops at the values and spellings that the operator database does not reach."""

# pylint: disable=missing-function-docstring,unused-argument
import operator

import numpy as np
import pytest
from scipy import special

import torchshim
from testing.oracle import agree, agree_with_gradients, fail_alike, to_numpy

INF, NAN = float("inf"), float("nan")
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-20, 30.0, INF, -INF, NAN]
UNARY = """abs acos acosh angle asin asinh atan atanh ceil cos cosh digamma erf erfc erfinv exp exp2 expm1 floor frac
    frexp i0 isfinite isinf isnan isneginf isposinf lgamma log log10 log1p log2 logical_not logit nan_to_num reciprocal
    round rsqrt sgn sigmoid sign signbit sin sinc sinh sqrt square tan tanh trunc special.entr special.erfcx special.i0e
    special.i1 special.i1e special.log_ndtr special.ndtr special.ndtri special.spherical_bessel_j0
    special.modified_bessel_k0 special.scaled_modified_bessel_k1 special.bessel_y0 special.airy_ai""".split()
BINARY = """atan2 copysign div floor_divide fmax fmin fmod heaviside hypot igamma igammac isclose logaddexp logaddexp2
    maximum minimum clamp_min clamp_max pow remainder xlogy special.xlog1py""".split()
# Where a gradient has a kink, a tie or a pole at an ordinary point.
KINKED_UNARY = """abs sign sqrt rsqrt log reciprocal frac sinc logit nan_to_num special.entr special.i0e
    special.i1""".split()
KINKED_BINARY = """atan2 copysign div fmax fmin hypot maximum minimum clamp_min clamp_max pow xlogy special.xlog1py
    logaddexp""".split()


def call(torch, name, *inputs):
    return operator.attrgetter(name)(torch)(*inputs)


def grid(torch, values, **options):
    """Every pair of values, without broadcasting."""
    return [torch.tensor(part, **options) for part in zip(*((a, b) for a in values for b in values))]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_zeros_infinities_and_nan(executor, dtype):
    def program(torch):
        x, pair = torch.tensor(EDGES, dtype=getattr(torch, dtype)), grid(torch, EDGES, dtype=getattr(torch, dtype))
        return {name: call(torch, name, x) for name in UNARY} | {name: call(torch, name, *pair) for name in BINARY}

    agree(program, (1e-4, 1e-5))


def test_gradients_at_kinks_ties_and_poles(executor):
    def program(torch):
        values = [0.0, 1.0, -1.0, 0.5, 2.0]
        x, pair = [torch.tensor(values, requires_grad=True)], grid(torch, values, requires_grad=True)
        return {name: torch.autograd.grad(call(torch, name, *inputs).sum(), inputs)
                for names, inputs in ((KINKED_UNARY, x), (KINKED_BINARY, pair)) for name in names}

    agree(program)


def test_clamp_gradients_at_and_between_crossed_bounds():
    def program(torch):
        inputs = [torch.tensor(part, requires_grad=True) for part in np.indices((3, 3, 3), float).tolist()]
        return [torch.autograd.grad(torch.clamp(inputs[0], *bounds).sum(), inputs, allow_unused=True)
                for bounds in (inputs[1:], (1, 1), (0, 1), (2, 0), (1, None), (None, 1))]

    agree(program)


def test_division_gradient_with_a_tiny_divisor(executor):
    def program(torch):
        pair = [torch.tensor(part, requires_grad=True) for part in ([0.0, 1e-30], [1e-25, 1e-25])]
        return torch.autograd.grad((pair[0] / pair[1]).sum(), pair)

    agree(program)


@pytest.mark.parametrize("name", "abs sgn sqrt rsqrt reciprocal log2 exp2 sinc lgamma digamma i0 special.i1 "
                         "special.erfcx special.log_ndtr special.entr logit pow div atan2 hypot logaddexp xlogy "
                         "remainder".split())
def test_second_derivatives(name):
    def function(torch, x, y):
        inputs = [x.sigmoid(), y.exp()][:1 + (name in BINARY)]
        return torch.autograd.grad((call(torch, name, *inputs) * x).sum(), x, create_graph=True)

    agree_with_gradients(function, (4,), (4,), dtype="float64")


def test_whole_powers_and_logarithms_are_exact(executor):
    exponents = torchshim.arange(-60.0, 61.0)
    assert torchshim.equal(exponents.exp2(), torchshim.tensor([2.0 ** item for item in range(-60, 61)]))
    assert torchshim.equal(exponents.exp2().log2(), exponents)
    assert torchshim.tensor([10.0 ** item for item in range(11)]).log10().tolist() == list(range(11))


def test_powers(executor):
    def program(torch):
        x, whole = torch.tensor([0.0, 0.5, -2.0, 3.0]), torch.tensor([-2, -1, 0, 1, 3])
        return ([x ** exponent for exponent in (0, 1, 2, 2.0, 3, 4, 0.5, -0.5, -1, -2, 1.5, 7, True, np.float32(2))],
                whole ** 2, whole ** 2.0, whole ** 70, whole[:, None] ** whole, 2 ** whole.abs(), 2.5 ** whole,
                (whole > 0) ** 2, torch.float_power(whole, 2), x.double().float_power_(2))

    agree(program)


BINARY_OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()


@pytest.mark.parametrize("name", BINARY_OPERATORS + "eq ne lt le gt ge".split())
def test_operators(name):
    def program(torch):
        x, y = torch.tensor([7, -5, 2]), torch.tensor([2, 3, 2], dtype=torch.int32)
        function = getattr(operator, f"__{name}__")
        results = [function(x, y), function(x, 3), function(5, y), function(x, np.int64(2))]
        if name in BINARY_OPERATORS:
            target = x.float() if name == "truediv" else x
            results.append(function(x, y.numpy()))
            results += [getattr(operator, f"__i{name}__")(target, y) is target, target]
        return results

    agree(program)


def test_unary_operators_and_foreign_operands():
    def program(torch):
        x = torch.tensor([1, -2])
        return (-x, +x, abs(x), ~x, ~(x > 0), 1 in x, 3 in x, operator.eq(x, None), x != "text", x.__div__(2),
                x.float().__idiv__(2), len({x, x, x.clone()}))

    agree(program)


def test_function_forms_that_write_in_place():
    names = """abs acos acosh arccos arccosh arcsin arcsinh arctan arctanh asin asinh atan atanh ceil conj_physical cos
        cosh deg2rad erf erfc exp exp2 expm1 fix floor frac i0 log log10 log1p log2 logit nan_to_num neg negative
        rad2deg reciprocal round rsqrt sigmoid sin sinc sinh sqrt square tan tanh trunc""".split()

    def program(torch):
        results = {name: call(torch, f"{name}_", torch.tensor([0.25, 1.5])) for name in names}
        for name in "clamp clamp_max clamp_min clip gcd lcm ldexp xlogy".split():
            dtype = torch.int64 if name in ("gcd", "lcm") else None
            pair = [torch.tensor(part, dtype=dtype) for part in ([4.0, 9], [6.0, 3])]
            results[name] = call(torch, f"{name}_", *pair) is pair[0], pair[0]
        return results

    agree(program)


@pytest.mark.filterwarnings("ignore:This overload")
def test_factors_in_the_older_position():
    def program(torch):
        x, y = torch.randn(3), torch.randn(3)
        return x.add(2, y), torch.sub(x, 2, y), x.addcmul(2, y, y), x.addcdiv_(0.5, y, y + 5)

    agree(program)


def test_parts_of_complex_numbers_are_views(executor):
    def function(torch, z, x):
        z, x = z * 1, x * 1
        z.imag.mul_(2)
        z.real = x[:, 0]
        torch.view_as_complex(x)[1:].mul_(1j)
        return z, x, torch.view_as_real(z[1:]), z.conj().resolve_conj().resolve_neg() * z

    agree_with_gradients(lambda torch, a, b, x: function(torch, torch.complex(a, b), x), (3,), (3,), (3, 2))


def test_dtype_rules():
    def program(torch):
        dtypes = [torch.bool, torch.uint8, torch.int8, torch.int64, torch.float16, torch.bfloat16, torch.float64,
                  torch.complex64]
        operands = [True, 1, 1.0, *(torch.ones(shape, dtype=dtype) for dtype in dtypes[:-1] for shape in ((), (1,)))]
        return ([(torch.promote_types(a, b), torch.can_cast(a, b)) for a in dtypes for b in dtypes],
                [torch.result_type(a, b) for a in operands for b in operands], torch.ones(1).is_conj(),
                torch.is_neg(torch.ones(1)), torch.is_conj(torch.ones(1)), torch.ones(1).is_neg())

    agree(program)


def test_where_alone_and_with_numbers():
    def program(torch):
        mask = torch.tensor([[True, False], [True, True]])
        return torch.where(mask), torch.where(mask, 1, 0.5), torch.where(mask, torch.ones(2).half(), -INF)

    agree(program)


@pytest.mark.parametrize("misuse", [
    lambda t, n: n // 0, lambda t, n: n % (n - 1), lambda t, n: n.fmod(0), lambda t, n: n.div(0, rounding_mode="trunc"),
    lambda t, n: n.div(2, rounding_mode="up"), lambda t, n: n ** -1, lambda t, n: n.div_(2), lambda t, n: n + "text",
    lambda t, n: ~n.float(), lambda t, n: n.float() & n, lambda t, n: n.clamp(), lambda t, n: n.byte().clamp(0, 300),
    lambda t, n: n.masked_fill(n, 1), lambda t, n: n.half().masked_fill(n > 0, -1e9), lambda t, n: t.where(n, n, n),
    lambda t, n: n.add(n, alpha=0.5), lambda t, n: n.addcdiv(n, n), lambda t, n: n.float().lerp(n.double(), 0.5),
    lambda t, n: n.cfloat() < 1, lambda t, n: n.cfloat().abs_(), lambda t, n: n.float().imag,
    lambda t, n: t.view_as_complex(t.ones(3)), lambda t, n: t.allclose(n, n.float()), lambda t, n: "text" in n])
def test_misuse(misuse):
    fail_alike(lambda torch: misuse(torch, torch.tensor([1, 2])))


@pytest.mark.parametrize("name,reference", [
    ("bessel_j0", special.j0), ("bessel_j1", special.j1), ("bessel_y0", special.y0), ("bessel_y1", special.y1),
    ("modified_bessel_k0", special.k0), ("scaled_modified_bessel_k1", special.k1e), ("erfcx", special.erfcx),
    ("airy_ai", lambda x: special.airy(x)[0])])
def test_double_precision_over_many_scales(name, reference):
    points = np.concatenate([np.geomspace(1e-12, 100, 60), -np.geomspace(1e-12, 20, 30)])
    actual = to_numpy(getattr(torchshim.special, name)(torchshim.tensor(points)))
    np.testing.assert_allclose(actual, reference(points), 1e-10, 1e-10)


def test_polygamma_in_place():
    agree(lambda torch: (torch.rand(5) + 0.5).polygamma_(2))


@pytest.mark.parametrize("name, points, first, second", [
    ("sinc", [1e-20, -1e-6, 1e-3], lambda x: -np.pi ** 2 / 3 * x, lambda x: -np.pi ** 2 / 3 + 0 * x),
    ("special.i1", [1e-20, -1e-6, 1e-3, 0.03, 2], lambda x: special.ivp(1, x), lambda x: special.ivp(1, x, 2)),
    ("special.erfcx", [2e3, 1e4, 1e8], lambda x: -x ** -2 / np.pi ** 0.5, lambda x: 2 * x ** -3 / np.pi ** 0.5),
    ("special.log_ndtr", [-1e10, -1e4, 20, 1e10], lambda x: -x * (x < 0), lambda x: -1.0 * (x < 0)),
])
def test_derivatives_hold_where_their_formulas_cancel_or_overflow(name, points, first, second, executor):
    x = torchshim.tensor(points, requires_grad=True)
    (slope,) = torchshim.autograd.grad(call(torchshim, name, x).sum(), x, create_graph=True)
    np.testing.assert_allclose(to_numpy(slope), first(np.array(points)), 1e-4, 1e-30)
    (curvature,) = torchshim.autograd.grad(slope.sum(), x)
    np.testing.assert_allclose(to_numpy(curvature), second(np.array(points)), 1e-2, 1e-30)


KINKS = "logaddexp logaddexp2 clamp_min clamp_max copysign maximum pow".split()


@pytest.mark.parametrize("name", KINKS)
@pytest.mark.parametrize("order", [1, -1])
def test_a_narrower_operand_that_is_broadcast_has_the_same_gradient_at_a_kink(name, order):
    def program(torch):
        operands = (torch.tensor([[1.0], [2.0]], requires_grad=True),
                    torch.tensor([0.0, 1.0, 2.0], dtype=torch.float64, requires_grad=True))
        return torch.autograd.grad(getattr(torch, name)(*operands[::order]).sum(), operands)

    agree(program)


@pytest.mark.parametrize("name", KINKS)
def test_a_mapped_call_has_the_same_gradient_at_a_kink(name):
    def program(torch):
        operands = [torch.tensor(row, requires_grad=True) for row in ([0.0, 1.0, 2.0], [1.0, 1.0, 2.0])]
        return torch.autograd.grad(torch.vmap(getattr(torch, name))(*operands).sum(), operands)

    agree(program)
