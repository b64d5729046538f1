"""Conversions to the narrow floats: where they round twice, and what they make of numbers beyond their range."""

import numpy as np
import pytest

from testing.oracle import agree

NARROW = "float16 bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu".split()
# The last are just above the middle of two float16 or bfloat16 numbers, and exactly on it once they are float32.
EDGES = [447.0, 464.0, 480.0, 1e4, -1e4, 61440.0, 7e4, np.inf, -np.inf, np.nan, 1e-3, 0.0, -3.0,
         1 + 2 ** -11 + 2 ** -40, 1 + 2 ** -8 + 2 ** -40]
EXACT = (0, 0)


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("source", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize("name", NARROW)
def test_a_cast_gives_the_same_bits(name, source):
    def program(torch):
        return torch.tensor(np.array(EDGES)).to(getattr(torch, source)).to(getattr(torch, name)).double()

    agree(program, EXACT)


@pytest.mark.parametrize("name", NARROW)
def test_numbers_from_the_host_are_converted_as_tensors_are(name):
    def program(torch):
        dtype = getattr(torch, name)
        return [item.double() for item in (torch.tensor(EDGES, dtype=dtype), torch.tensor(np.array(EDGES), dtype=dtype),
                                           torch.full((2,), EDGES[-2], dtype=dtype))]

    agree(program, EXACT)


def test_the_gradient_passes_where_a_cast_saturates():
    def program(torch):
        x = torch.tensor([1.0, 1e4, -np.inf], requires_grad=True)
        x.to(torch.float8_e4m3fn).float().sum().backward()
        return x.grad

    agree(program)


@pytest.mark.usefixtures("executor")
def test_the_gradient_of_a_narrower_broadcast_operand_is_summed_before_it_is_rounded():
    def program(torch):
        weight, bias = (torch.ones(4, dtype=torch.float16, requires_grad=True) for _ in range(2))
        ((torch.ones(100000, 4) * weight + bias).sum() * 1e-8).backward()
        return weight.grad * 1000, bias.grad * 1000

    agree(program)
