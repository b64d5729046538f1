"""`segment_reduce`, on the samples of PyTorch's operator database."""

import pytest
import torch as pytorch
from torch.testing._internal.common_methods_invocations import op_db

from testing.oracle import agree, fail_alike


@pytest.mark.parametrize("step", [7, pytest.param(1, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("variant", ["lengths", "offsets"])
def test_values_and_gradients(variant, step):
    (info,) = (item for item in op_db if (item.name, item.variant_test_name) == ("_segment_reduce", variant))
    for sample in list(info.sample_inputs("cpu", pytorch.float32))[::step]:
        def program(torch, sample=sample):
            data = torch.randn(tuple(sample.input.shape), requires_grad=True)
            options = {key: torch.tensor(item.numpy()) if key == variant else item
                       for key, item in sample.kwargs.items()}
            result = torch.segment_reduce(data, *sample.args, **options)
            return result, torch.autograd.grad(result, data, torch.randn(result.shape))

        agree(program)


@pytest.mark.usefixtures("executor")
def test_empty_segments_and_elements_outside_all():
    def program(torch):
        data, offsets = torch.tensor([9, 1, 3, float("nan"), 2, 5]), torch.tensor([1, 3, 3, 5])
        return [torch._segment_reduce(data, reduce, offsets=offsets) for reduce in ("amax", "mean", "prod")]

    agree(program)


@pytest.mark.parametrize("lengths", [[1, 1], [4, -1], [[3]]])
def test_bad_lengths_raise(lengths):
    fail_alike(lambda torch: torch.segment_reduce(torch.ones(3), "sum", lengths=torch.tensor(lengths)))
