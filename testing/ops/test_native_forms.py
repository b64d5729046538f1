"""The forms in which PyTorch shows its own building blocks, and old spellings."""

import pytest
import torch as pytorch

from testing.oracle import agree, agree_with_gradients, fail_alike


@pytest.mark.parametrize("mode", [0, 1, 2])
@pytest.mark.parametrize("padding", [None, 1])
def test_embedding_bag(mode, padding):
    def bags(torch, weight):
        results = torch.embedding_bag(weight, torch.tensor([0, 3, 1, 2, 1]), torch.tensor([0, 2, 2]), False, mode,
                                      False, None, False, padding)
        return results if mode else results[0]

    agree_with_gradients(bags, (4, 3))


def test_native_dropout():
    def program(torch):
        x = torch.randn(100, 100, requires_grad=True)
        result, kept = torch.native_dropout(x, 0.25, True)
        result.sum().backward()
        return (torch.allclose(result, x * kept / 0.75), torch.allclose(x.grad, kept / 0.75),
                abs(kept.float().mean().item() - 0.75) < 0.02, torch.native_dropout(x, 0.5, False),
                torch.native_dropout(x, 1.0, None))

    agree(program)


def test_norms():
    agree_with_gradients(lambda torch, x: [torch.norm_except_dim(x), torch.norm_except_dim(x[0, 0]), *(
        torch.norm_except_dim(x, power, dim) for power, dim in ((1, 1), (3, 2), (2, -1), (2, -2)))], (2, 3, 4))
    agree(lambda torch: [torch.native_norm(torch.randn(3, 4).relu().to_sparse(), *rest)
                         for rest in ((), (1,), (3, [0, 1], False, None))])
    fail_alike(lambda torch: torch.native_norm(torch.ones(2)))


def test_the_inverse_of_a_slice():
    def program(torch):
        base = torch.randn(5, 4)
        whole = torch.slice_inverse(base[1::2], base, 0, 1, None, 2)
        whole[0] = 7
        return whole, base, base[:, 1:3].slice_inverse(base, 1, 1, 3)

    agree(program)


@pytest.mark.filterwarnings("ignore:resize")
def test_resizing_to_as_many_elements():
    agree_with_gradients(lambda torch, x: (x.resize(3, 2), x.t().resize_as(torch.ones(6))), (2, 3))
    fail_alike(lambda torch: torch.ones(6).resize(4))


def test_loading_into_a_tensor():
    def program(torch):
        own, other = torch.zeros(3), torch.arange(3)
        copied, assigned = own.module_load(other), own.module_load(other, assign=True)
        return (copied, assigned, own, copied is own, copied.is_set_to(own), assigned.is_set_to(other),
                own.is_distributed(), torch.is_distributed(own))

    agree(program)


def test_sparse_methods():
    def program(torch):
        sparse, dense = torch.randn(3, 3).relu().to_sparse(), torch.randn(3, 3)
        grown = torch.resize_as_sparse_(sparse.clone(), torch.zeros(4, 5).to_sparse())
        return (sparse.smm(dense), sparse.sspaddmm(sparse, dense, beta=2), grown,
                isinstance(torch.channels_last, torch.memory_format))

    agree(program)


@pytest.mark.parametrize("size", [1, 3, 4, 5])
def test_cross_map_normalisation(size):
    def program(torch):
        layer, x = torch.nn.CrossMapLRN2d(size, 0.5), torch.randn(1, 7, 2, 1, dtype=torch.float64)
        return repr(layer), layer(x), torch is pytorch or torch.autograd.gradcheck(layer, x.requires_grad_())

    agree(program)


def test_factory_kwargs():
    agree(lambda torch: [torch.nn.factory_kwargs(item) for item in (
        None, {"dtype": torch.half, "factory_kwargs": {"device": "cpu"}})])
    fail_alike(lambda torch: torch.nn.factory_kwargs({"size": 1}))
    fail_alike(lambda torch: torch.nn.factory_kwargs({"dtype": 1, "factory_kwargs": {"dtype": 2}}))
