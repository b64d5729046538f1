"""`SobolEngine` gives PyTorch's very points."""

import pytest

from testing.oracle import agree, fail_alike


@pytest.mark.parametrize("options", [{}, {"scramble": True}, {"scramble": True, "seed": 7}], ids=str)
@pytest.mark.parametrize("dimension", [1, 5, 1111])
def test_points_are_pytorchs(dimension, options):
    def program(torch):
        engine = torch.quasirandom.SobolEngine(dimension, **options)
        return (engine.draw(3), engine.draw(), engine.draw_base2(2, dtype=torch.float64),
                engine.fast_forward(1000).draw(40, out=torch.empty(0)), engine.num_generated, engine.reset().draw(2),
                repr(engine), torch.rand(2))

    agree(program, tolerance=(0, 1e-12))


@pytest.mark.parametrize("call", [lambda make: make(0), lambda make: make(make.MAXDIM + 1),
                                  lambda make: make(2).fast_forward(3).draw_base2(2)])
def test_bad_arguments_raise(call):
    fail_alike(lambda torch: call(torch.quasirandom.SobolEngine))
