"""The `torch._foreach_*` functions."""

import pytest

import torchshim
from testing.oracle import agree, fail_alike

NAMES = sorted(name.removeprefix("_foreach_") for name in vars(torchshim) if name.startswith("_foreach_"))
LIST = object()  # stands for a list of tensors
OPERANDS = {**dict.fromkeys(["add", "sub", "mul", "div", "pow", "maximum", "minimum", "clamp_min", "clamp_max"],
                            [(LIST,), (0.7,), ([0.5, 2],)]),
            **dict.fromkeys(["addcmul", "addcdiv"], [(LIST, LIST), (LIST, LIST, 3), (LIST, LIST, [0.5, 2])]),
            "lerp": [(LIST, 0.3), (LIST, LIST)], "copy": [(LIST,)], "norm": [(), (1,)]}


def tensors(torch):
    """Positive tensors of two shapes."""
    return [torch.rand(3) + 0.2, torch.rand(2, 2) + 0.2]


@pytest.mark.parametrize("name", NAMES)
def test_results_and_writes(name):
    def program(torch, operands):
        first = tensors(torch)
        rest = [tensors(torch) if item is LIST else item for item in operands]
        return getattr(torch, f"_foreach_{name}")(first, *rest), first

    for operands in OPERANDS.get(name.rstrip("_"), [()]):
        agree(lambda torch, operands=operands: program(torch, operands))


def test_keywords_and_other_forms():
    agree(lambda torch: (torch._foreach_add(tensors(torch), tensors(torch), alpha=2),
                         torch._foreach_addcmul(tensors(torch), tensors(torch), tensors(torch), value=2),
                         torch._foreach_addcdiv(tensors(torch), tensors(torch), tensors(torch), torch.rand(2)),
                         torch._foreach_lerp_(tensors(torch), tensors(torch), weight=0.1),
                         torch._foreach_mul(tensors(torch), torch.tensor(2.0)), torch._foreach_pow(2, tensors(torch))))
    fail_alike(lambda torch: torch._foreach_add(tensors(torch), tensors(torch)[:1]))
