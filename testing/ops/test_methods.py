"""Spellings that PyTorch's operator database reaches only with some samples, or not at all."""

import pytest

from testing.oracle import agree

IN_PLACE = {**dict.fromkeys("""clamp_max_ clamp_min_ copysign_ floor_divide_ fmod_ ge_ greater_ greater_equal_ gt_ le_
                            igammac_ ldexp_ less_equal_ logical_and_ multiply_ true_divide_ xlogy_""".split(), [(3,)]),
            "addbmm_": [(2, 3, 4), (2, 4, 3)], "addcmul_": [(3,), (3, 1)], "addr_": [(3,), (3,)]}


@pytest.mark.parametrize("name", IN_PLACE)
def test_method_in_place(name):
    def program(torch):
        target = torch.rand(3, 3) + 0.5
        return getattr(target, name)(*(torch.rand(shape) + 0.5 for shape in IN_PLACE[name])) is target, target

    agree(program)


@pytest.mark.parametrize("call", [
    lambda torch, x: x[0].addmv_(x.T.clone(), torch.rand(3), beta=2),
    lambda torch, x: x[None].baddbmm_(torch.rand(1, 3, 2), torch.rand(1, 2, 3), alpha=2),
    lambda torch, x: x.polygamma(1), lambda torch, x: x.where(x > 1, -x), lambda torch, x: torch.zero_(x),
    lambda torch, x: torch.resize_as_(x, torch.ones(2, 2)), lambda torch, x: x.element_size(),
    lambda torch, x: (x.det(), x.slogdet(), torch.slogdet(x), x.inverse(), x.matrix_power(3)),
    lambda torch, x: x.orgqr(torch.rand(2)), lambda torch, x: (x - 1).prelu(torch.rand(3)),
    lambda torch, x: x.hardshrink(1.0), lambda torch, x: x.to_sparse().smm(x),
    lambda torch, x: x.to_sparse().sspaddmm(x.to_sparse(), x),
    lambda torch, x: torch.resize_as_sparse_(torch.zeros(2, 2).to_sparse(), x.to_sparse()),
    lambda torch, x: isinstance(torch.channels_last, torch.memory_format)])
def test_result_and_what_is_left_of_the_operand(call):
    agree(lambda torch: (call(torch, x := torch.rand(3, 3) + 0.5), x))
