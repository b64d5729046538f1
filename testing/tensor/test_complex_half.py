"""`complex32`, which is a dtype that no tensor has."""

import pickle

import pytest

import torchshim
from testing.oracle import agree


def test_it_describes_itself_and_promotes():
    def program(torch):
        kind = torch.complex32
        others = [torch.bool, torch.int64, torch.half, torch.bfloat16, torch.float, torch.double, kind, torch.cfloat]
        return (repr(kind), kind is torch.chalf, isinstance(kind, torch.dtype), kind.itemsize, kind.is_complex,
                kind.is_floating_point, kind.is_signed, repr(kind.to_real()), repr(torch.half.to_complex()),
                torch.finfo(kind).eps, [repr(torch.promote_types(kind, other)) for other in others],
                [torch.can_cast(kind, other) for other in others], pickle.loads(pickle.dumps(kind)) is kind)

    agree(program)


@pytest.mark.parametrize("make", [
    lambda kind: torchshim.zeros(2, dtype=kind), lambda kind: torchshim.tensor([1j], dtype=kind),
    lambda kind: torchshim.ones(2).to(kind), lambda kind: torchshim.ones(2).view(kind),
    lambda kind: torchshim.ones(2).sum(dtype=kind), lambda kind: torchshim.randn(2, dtype=kind)])
def test_a_tensor_of_it_is_refused(make):
    with pytest.raises(NotImplementedError, match="complex32"):
        make(torchshim.complex32)
