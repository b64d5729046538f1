"""The factories and conversions, where PyTorch's operator database does not reach."""
# pylint: disable=missing-function-docstring

import itertools

import numpy as np
import pytest

from testing.oracle import agree, fail_alike

DATA = [1, 2.5, True, 1j, [], [[]], [1, 2.0], [True, 2], ((1, 2), [3, 4]), range(3), np.float64(1), np.int32(1),
        [np.float64(1), 2], [np.float32(1), 2.0], [np.ones(2), np.zeros(2)],
        np.ones((2, 3), np.uint8)[:, ::-1].copy().T,
        [2 ** 62 + 1]]


def test_tensors_from_data():
    agree(lambda torch: [(torch.tensor(data), torch.as_tensor(data), torch.tensor(data, dtype=torch.cdouble),
                          torch.ones(1, dtype=torch.cfloat).new_tensor(data)) for data in DATA])
    agree(lambda torch: (torch.tensor([torch.tensor(1), torch.tensor([2.0])]),
                         torch.tensor([-1.7, 2], dtype=torch.long),
                         torch.tensor(torch.ones(2, requires_grad=True)), torch.tensor([2 ** 62 + 1, 1.0], dtype=int)))


@pytest.mark.parametrize("program", [
    lambda torch: torch.tensor([[1], [1, 2]]), lambda torch: torch.tensor("a"), lambda torch: torch.tensor(None),
    lambda torch: torch.tensor([torch.ones(2)] * 2), lambda torch: torch.tensor([300], dtype=torch.uint8),
    lambda torch: torch.tensor([1], requires_grad=True), lambda torch: torch.tensor(np.array(["a"])),
    lambda torch: torch.tensor([1j], dtype=torch.float32), lambda torch: torch.tensor([2 ** 70]),
    lambda torch: torch.tensor([2 ** 63]), lambda torch: torch.zeros(-1), lambda torch: torch.zeros(1.5),
    lambda torch: torch.zeros(1, colour=1), lambda torch: torch.zeros(1, dtype="float32"),
    lambda torch: torch.zeros(1, device="gpu"), lambda torch: torch.full((1,), 300, dtype=torch.int8),
    lambda torch: torch.zeros(1, dtype=torch.long, out=torch.ones(1)), lambda torch: torch.hann_window(-1),
    lambda torch: torch.hann_window(3, dtype=torch.long), lambda torch: torch.empty_strided((2,), (1, 1)),
    lambda torch: torch.ones(2).to("float32"), lambda torch: int(torch.ones(2)), lambda torch: torch.ones(1).cuda()])
def test_bad_arguments(program):
    fail_alike(program)


def test_ranges():
    cases = [(0, 3.1, 1), (-1.5, 4, 1.5), (5, 0, -2), (0.5, 6.5, 2), (1, 1, 1)]
    agree(lambda torch: [(torch.arange(*case, dtype=dtype), torch.range(*case, dtype=dtype)) for case, dtype in
                         itertools.product(cases, (None, torch.long, torch.int32, torch.double))])


def test_out_gives_its_dtype():
    agree(lambda torch: [make(out=torch.empty(0, dtype=torch.int32)) for make in (
        lambda **out: torch.zeros(2, **out), lambda **out: torch.full((2,), 1.5, **out),
        lambda **out: torch.eye(2, **out),
        lambda **out: torch.arange(3, **out), lambda **out: torch.randperm(4, **out),
        lambda **out: torch.randint(9, (3,), **out), lambda **out: torch.linspace(0, 5, 3, **out))])
    agree(lambda torch: torch.rand(3, out=torch.empty(3, dtype=torch.double)))


def test_strided_factories():
    agree(lambda torch: [(item.stride(), item.untyped_storage().nbytes(), item.fill_(2)) for item in (
        torch.empty_strided((2, 3), (1, 2)), torch.empty_strided((2, 3), (7, 2)), torch.empty_strided((0, 3), (7, 2)),
        torch.ones(1).long().new_empty_strided((2,), (3,)), torch.empty_permuted((2, 3, 4), (1, 2, 0)))])


@pytest.mark.parametrize("periodic", [True, False])
def test_windows(periodic):
    agree(lambda torch: [(torch.hann_window(n, periodic), torch.hamming_window(n, periodic, dtype=torch.double),
                          torch.hamming_window(n, periodic, 0.6, 0.3), torch.blackman_window(n, periodic),
                          torch.bartlett_window(n, periodic, requires_grad=True), torch.kaiser_window(n, periodic, 5.0),
                          torch.signal.windows.exponential(n, center=2.0, sym=False),
                          torch.signal.windows.gaussian(n, sym=periodic), torch.signal.windows.cosine(n, sym=periodic),
                          torch.signal.windows.exponential(n, sym=periodic)) for n in (0, 1, 2, 7, 8)])


def test_the_default_device():
    def program(torch):
        seen = [torch.get_default_device()]
        torch.set_default_device("meta")
        try:
            seen += [torch.get_default_device(), torch.rand(1).device, torch.tensor([1]).device, torch.eye(1).device,
                     torch.from_numpy(np.ones(1)).device, torch.asarray(np.ones(1)).device,
                     repr(torch.ones(1, device="cpu"))]
            with torch.device("cpu"):
                seen += [torch.get_default_device(), torch.arange(1).device]
            seen.append(torch.ones(1).device)
        finally:
            torch.set_default_device(None)
        return seen, torch.ones(1).device

    agree(program)


def test_conversions():
    def program(torch):
        leaf = torch.ones(1, 2, 2, 2, requires_grad=True)
        results = [leaf.to(torch.double), leaf.to(torch.ones(1).half()), leaf.to("cpu", torch.long, True), leaf.cpu(),
                   leaf.to(copy=True), leaf.to(memory_format=torch.channels_last), leaf.type_as(torch.ones(1).int()),
                   leaf.to(device="cpu", dtype=None), leaf.transpose(1, 2).double(), leaf[..., :1].to(torch.double)]
        return (results, [(item is leaf, item.stride()) for item in results], int(torch.tensor([2.7])),
                float(torch.tensor(2)), complex(torch.tensor(1j)), [0, 1, 2][torch.tensor(1)], leaf.numpy(force=True),
                torch.fill(leaf, 3), repr((torch.pi, torch.e, torch.inf, torch.nan, torch.newaxis)),
                isinstance(leaf.max(0), torch.return_types.max))

    agree(program)


@pytest.mark.parametrize("size", [1 << 48, 1 << 62])
@pytest.mark.parametrize("make", [
    lambda torch, n: torch.empty(n).tolist(), lambda torch, n: torch.zeros(n).numpy(), lambda torch, n: torch.randn(n),
    lambda torch, n: torch.arange(n), lambda torch, n: torch.randperm(n), lambda torch, n: torch.eye(n, m=1),
    lambda torch, n: torch.ones(n).nonzero(), lambda torch, n: torch.ones(1).untyped_storage().resize_(n),
    lambda torch, n: torch.UntypedStorage(n).tolist()])
def test_a_tensor_that_no_memory_holds_is_a_runtime_error(make, size):
    fail_alike(lambda torch: make(torch, size))
