"""Matrix products in groups, and with scales."""

import pytest
import torch as pytorch

import torchshim
from testing.oracle import agree, agree_with_gradients, fail_alike

SHAPES = [((16, 8), (3, 8, 4)), ((3, 4, 8), (8, 16)), ((8, 16), (16, 4)), ((3, 4, 8), (3, 8, 4))]


def ends(torch, *operands, last=16):
    return None if all(item.ndim == 3 for item in operands) else torch.tensor([4, 4, last], dtype=torch.int32)


def narrow(torch, *shape):
    return torch.randn(shape).to(torch.float8_e4m3fn)


@pytest.mark.parametrize("shapes", SHAPES)
def test_a_product_for_each_group(shapes):
    agree_with_gradients(lambda torch, a, b: (torch.nn.functional.grouped_mm(a, b, offs=ends(torch, a, b)),
                                              torch._grouped_mm(a, b, ends(torch, a, b))), *shapes)


@pytest.mark.usefixtures("executor")
def test_what_lies_after_the_last_group_is_not_read():
    def product(torch, rows, weights):
        offs = torch.tensor([0, 300, 308, 800], dtype=torch.int32)
        functional, unset = torch.nn.functional, torch.zeros(1024, 1)
        unset[800:] = torch.nan
        if torch is pytorch:
            return functional.pad(functional.grouped_mm(rows[:800], weights, offs=offs), (0, 0, 0, 224))
        return functional.grouped_mm(rows + unset, weights, offs=offs)

    agree_with_gradients(product, (1024, 32), (4, 32, 16), tolerance=(1e-4, 1e-4))


def test_scaled_products():
    def program(torch):
        functional, kinds = torch.nn.functional, torch.nn.functional.ScalingType
        a, b, rows, columns = narrow(torch, 16, 32), narrow(torch, 16, 32).t(), torch.rand(16, 1), torch.rand(1, 16)
        return (functional.scaled_mm(a, b, rows[0], kinds.TensorWise, rows[1], kinds.TensorWise),
                functional.scaled_mm(a, b, rows, kinds.RowWise, columns, kinds.RowWise, bias=torch.randn(16),
                                     output_dtype=torch.float32),
                torch._scaled_mm(a, b, rows, columns, out_dtype=torch.float16))

    agree(program)


@pytest.mark.parametrize("shapes", SHAPES)
def test_scaled_products_in_groups(shapes):
    """PyTorch has them only on GPUs, so its side scales the operands."""

    def program(torch):
        functional, a, b = torch.nn.functional, narrow(torch, *shapes[0]), narrow(torch, *shapes[1])
        inner, offs = (3,) * (a.ndim == b.ndim == 2), ends(torch, a, b)
        rows, columns = torch.rand(*inner, *a.shape[:-1], 1), torch.rand(*inner, *b.shape[:-2], 1, b.shape[-1])
        if torch is pytorch:
            return functional.grouped_mm(a.float(), b.float(), offs=offs) * rows * columns if inner else (
                functional.grouped_mm(a.float() * rows, b.float() * columns, offs=offs))
        kind = functional.ScalingType.RowWise
        return functional.scaled_grouped_mm(a, b, rows.squeeze(-1), kind, columns.squeeze(-2), kind, offs=offs,
                                            output_dtype=torch.float32)

    agree(program)


@pytest.mark.parametrize("options", [{}, {"offs": [4, 8, 16], "dtype": "int64"}, {"offs": [8, 16], "dtype": "int32"}])
def test_errors(options):
    def program(torch):
        offs = torch.tensor(options["offs"], dtype=getattr(torch, options["dtype"])) if options else None
        return torch.nn.functional.grouped_mm(torch.randn(16, 8), torch.randn(3, 8, 4), offs=offs)

    fail_alike(program)


@pytest.mark.parametrize("last", [3, 17])
def test_ends_out_of_order_or_range_raise(last):
    rows, weights = torchshim.ones(16, 8), torchshim.ones(3, 8, 4)
    with pytest.raises(RuntimeError, match="ends of the groups"):
        torchshim.nn.functional.grouped_mm(rows, weights, offs=ends(torchshim, rows, last=last)).tolist()
