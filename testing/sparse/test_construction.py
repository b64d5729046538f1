"""Making sparse tensors, the memory that they share, and how they print."""

import gc

import numpy as np
import pytest

import torchshim
from testing.oracle import agree, fail_alike
from testing.sparse.samples import evaluate, make, opened
from torchshim._tensor import interception, routing


@pytest.mark.parametrize("expression", [
    "torch.sparse_coo_tensor([[0, 2, 0], [1, 0, 1]], [1, 2, 3])", "torch.sparse_coo_tensor(size=(2, 3))",
    "torch.sparse_coo_tensor(i[None].int(), D, (4, 3), dtype=torch.float64, requires_grad=True)",
    "torch.sparse_coo_tensor(torch.empty(1, 0), [], (2,))", "torch.sparse_coo_tensor([[1]], 2.0, (3,))",
    "torch.sparse_coo_tensor([[0, 1]], [True, False], is_coalesced=True, check_invariants=True)",
    "torch.sparse_csr_tensor([0, 1, 1, 3], [2, 0, 1], v)",
    "torch.sparse_csc_tensor([0, 2, 3], [0, 2, 1], D, (3, 2, 3))",
    "torch.sparse_csr_tensor(torch.tensor([0, 1]).int(), torch.tensor([0]).int(), [1.5]).t() * 2",
    "torch.sparse_compressed_tensor([[0, 1], [0, 1]], [[1], [0]], [[1.0], [2.0]], layout=torch.sparse_csr)",
    "torch.zeros(2, 3, layout=torch.sparse_coo)", "torch.zeros(2, 3, layout=torch.sparse_csr, dtype=torch.int64)",
    "torch.empty((2,), layout=torch.sparse_coo)", "torch.zeros_like(D, layout=torch.sparse_coo)",
    "torch.tensor(3.0).to_sparse()", "(D * 0).to_sparse_csc()", "torch.ones(2, 2, 2).to_sparse_csr(dense_dim=1)",
    "torch.ones(2000).to_sparse()", "torch.nn.Parameter(a)", "a.requires_grad_() * 2", "a.to(torch.bfloat16)",
    "torch.sparse.FloatTensor(i[None], v, (3,))", "torch.sparse.DoubleTensor(2, 3)", "a.new(i[None], v)", "a.new()",
    "torch.sparse.spdiags(D, torch.tensor([0, -1, 2]), (3, 4))", "a.sparse_resize_((4, 5), 2, 0)",
    "torch.sparse.spdiags(v, torch.tensor([1]), (3, 3), layout=torch.sparse_csr)", "a.type(torch.float64)",
    "a.sparse_resize_and_clear_((2, 2), 1, 1)", "a.new().resize_as_sparse_(a)", "a.new().copy_(a)",
    "torch.saddmm(a, a, D).coalesce()", "torch.hsmm(a, D)"])
def test_a_new_tensor_and_its_text(expression):
    agree(lambda torch: (evaluate(torch, expression, "c"), evaluate(torch, f"repr({expression})", "c")))


def test_the_meta_device_and_the_old_types():
    agree(lambda torch: [repr(make(torch, kind).double().to("meta")) for kind in "ur"])
    agree(lambda torch: [isinstance(make(torch, "c"), kind) for kind in (
        torch.FloatTensor, torch.sparse.FloatTensor, torch.sparse.HalfTensor, torch.sparse.BFloat16Tensor,
        torch.sparse.ByteTensor, torch.sparse.CharTensor, torch.sparse.ShortTensor, torch.sparse.IntTensor,
        torch.sparse.LongTensor, torch.sparse.Tensor)])


def test_the_old_types_of_an_accelerator(gpu):
    sparse = make(torchshim, "c", gpu)
    made = torchshim.cuda.sparse.FloatTensor(sparse.indices(), sparse.values(), sparse.shape)
    assert made.type() == "torch.cuda.sparse.FloatTensor" and not isinstance(made, torchshim.sparse.FloatTensor)
    torchshim.testing.assert_close(made, sparse)


def test_indices_are_converted_between_layouts():
    def program(torch):
        pointers = torch._convert_indices_from_coo_to_csr(torch.tensor([0, 0, 2]), 4, out_int32=True)
        columns = torch.tensor([1, 3, 0], dtype=torch.int32)
        return pointers, [torch._convert_indices_from_csr_to_coo(pointers, columns, transpose=flag)
                          for flag in (False, True)]

    agree(program)


@pytest.mark.parametrize("expression", [
    "coo_tensor([[0, 3]], [1, 2], (3,)", "coo_tensor([[-1]], [1], (3,)", "coo_tensor([[0, 1]], [1], (3,)",
    "coo_tensor([0, 1], [1, 2], (3,)", "coo_tensor([[0]], [1], (3, 3)", "csr_tensor([0, 1], [3], [1], (1, 3)",
    "csr_tensor([1, 1], [0], [1], (1, 3)", "csr_tensor([0, 2, 1], [0], [1], (2, 3)",
    "csr_tensor([0, 1], [0], [1], (2, 3)",
    "csc_tensor([0, 1], [0], [1, 2], (3, 1)", "csr_tensor(i.int()[1:], i[:2], [1, 2], (1, 3)",
    "coo_tensor([[0], [0]], [1], (1 << 40, 1 << 40)"])
def test_bad_indices_always_raise(expression):
    fail_alike(lambda torch: evaluate(torch, f"torch.sparse_{expression}, check_invariants=True)", ""))
    with pytest.raises(RuntimeError):
        evaluate(torchshim, f"torch.sparse_{expression})", "")


def test_the_order_of_indices_is_checked_on_request():
    def unsorted(torch, **options):
        return torch.sparse_csr_tensor([0, 2], [1, 0], [1.0, 2.0], **options).to_dense()

    def switched(torch):
        checks = torch.sparse.check_sparse_tensor_invariants
        with checks():
            inside = checks.is_enabled(), unsorted(torch, check_invariants=False)
        checks.enable()
        enabled = checks.is_enabled()
        checks.disable()
        return inside, enabled, checks.is_enabled(), unsorted(torch)

    agree(switched)
    fail_alike(lambda torch: torch.sparse.check_sparse_tensor_invariants()(unsorted)(torch), "sorted")


@pytest.mark.parametrize("shared", [False, True])
def test_writes_to_the_parts_reach_the_tensor(shared):
    def program(torch):
        places, numbers = np.array([[0, 1], [1, 2]]), np.array([1.0, 2.0])
        indices, values = map(torch.from_numpy if shared else torch.tensor, (places, numbers))
        sparse = torch.sparse_coo_tensor(indices, values, (3, 3))
        copied, seen = sparse.clone(), [sparse.to_dense()]
        for write in (lambda: values.mul_(2), lambda: indices[0].add_(1), lambda: sparse._indices()[1].sub_(1),
                      lambda: sparse._values().add_(1), lambda: sparse.detach().div_(2), lambda: places.fill(0)):
            write()
            seen += [sparse.to_dense(), sparse @ torch.eye(3).double(), values.clone()]
        return seen, opened(copied)

    agree(program)


def test_an_index_that_is_written_out_of_range_raises():
    sparse = make(torchshim, "c")
    sparse._indices()[0, 0] = 7
    with pytest.raises(RuntimeError, match="index 7"):
        sparse.to_dense()


def test_the_tape_keeps_what_a_product_read():
    def gradient(write):
        sparse, dense = make(torchshim, "c"), torchshim.ones(3, 3, requires_grad=True)
        loss = (sparse @ dense).sum()
        write(sparse)
        return torchshim.autograd.grad(loss, dense)[0].tolist()

    assert gradient(lambda item: item.values().zero_()) == gradient(lambda item: item.zero_()) == gradient(id)


def test_a_write_to_the_values_cannot_bypass_the_tape():
    weight = torchshim.ones(4, requires_grad=True)
    for sparse in (make(torchshim, "c"), make(torchshim, "r").requires_grad_() * 2):
        with pytest.raises(RuntimeError, match="autograd cannot follow"):
            sparse.values().mul_(weight)


def test_calls_pass_no_layer_once_the_last_sparse_tensor_is_gone(monkeypatch):
    monkeypatch.setattr(routing, "_alive", type(routing._alive)())  # without what other tests have left
    layer, sparse = (routing._DEPTH, routing._layer), make(torchshim, "c")
    assert layer in interception.LAYERS
    del sparse
    gc.collect()
    torchshim.ones(1)
    assert layer not in interception.LAYERS
    interception.install(routing._layer, routing._DEPTH)
