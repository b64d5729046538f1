"""Views have PyTorch's strides and offsets, and share memory where PyTorch's do."""

import pytest

from testing.oracle import agree, agree_with_gradients, fail_alike

BASES = {
    "contiguous": lambda torch: torch.randn(2, 3, 4),
    "permuted": lambda torch: torch.randn(4, 2, 3).permute(1, 2, 0),
    "sliced": lambda torch: torch.randn(3, 4, 9)[1:, :3, 1::2],
    "with a unit dimension": lambda torch: torch.randn(2, 3, 4)[:, 1:2],
}
VIEWS = {
    "reshape": lambda torch, x: [x.reshape(-1), x.reshape(2, -1), x.reshape(-1, 2, 2), x.reshape(2, 1, -1, 4, 1)],
    "flatten": lambda torch, x: [x.flatten(), x.flatten(1), x.flatten(0, 1), x.ravel(), x.unflatten(2, (2, -1))],
    "reorder": lambda torch, x: [x.movedim(0, -1), x.moveaxis((0, 1), (2, 0)), x.swapaxes(0, 2), x.swapdims(0, 1)],
    "transpose": lambda torch, x: [x.mT, x.mH, x.adjoint(), torch.adjoint(x), x[0].T, x[0].H, x[0].t()],
    "unit dimensions": lambda torch, x: [x.squeeze(), x.squeeze((0, 1)), x.unsqueeze(1), x.unsqueeze(-1),
                                         torch.atleast_3d(x[0]), torch.atleast_2d(x[0, 0]), torch.atleast_3d(x[0, 0])],
    "parts": lambda torch, x: [x.select(2, -1), x.narrow(2, -3, 2), x.diagonal(1, 0, 2), x.unfold(2, 2, 2)],
    "split": lambda torch, x: [*x.split(3, 2), *x.chunk(3, 2), *x.unbind(1), *x.tensor_split(3, 2),
                               *x.tensor_split([3, 1], 2), *x.vsplit(2), *x.dsplit([1]), *x.hsplit(1)],
    "unsafe split": lambda torch, x: [*x.unsafe_split(3, 2), *x.unsafe_chunk(2), *x.unsafe_split_with_sizes([1, 3], 2),
                                      *torch.unsafe_split_with_sizes(x, [2, 0])],
    "copies": lambda torch, x: [x.contiguous(), x.clone(), x.narrow_copy(2, 1, 2), torch.select_copy(x, 0, 1),
                                torch.slice_copy(x, 2, 1, None, 2), *torch.split_copy(x, 1), torch.detach_copy(x)],
}


def _geometry(view):
    """The stride of a dimension of size one addresses nothing."""
    return [stride for size, stride in zip(view.shape, view.stride()) if size > 1], view.storage_offset()


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("name", VIEWS)
def test_strides_and_sharing_agree(name, base):
    def program(torch):
        source = BASES[base](torch)
        results = VIEWS[name](torch, source)
        source.neg_()
        return [(item, _geometry(item), item.is_contiguous()) for item in results]

    agree(program)


@pytest.mark.parametrize("base", BASES)
def test_expanded_views_have_zero_strides(base):
    def program(torch):
        source = BASES[base](torch)
        results = [source.expand(2, -1, 3, -1), source.broadcast_to((2, 3, 4)),
                   *torch.broadcast_tensors(source, source[0, 0]),
                   *torch.meshgrid(source[0, 0], source[:, 0, 0], indexing="xy")]
        source.neg_()
        return [(item, _geometry(item)) for item in results]

    agree(program)


def test_in_place_forms_change_the_tensor_itself():
    def program(torch, x):
        y = x.clone()
        y.swapaxes_(0, 1).unsqueeze_(0).swapdims_(0, 2).squeeze_().t_().transpose_(0, 1)
        return y, y.clone().as_strided_((2, 2), (1, 2), 1), torch.as_strided_(y.clone(), (2,), (3,))

    agree_with_gradients(program, (2, 3))


def test_complex_views_have_copying_forms():
    agree_with_gradients(lambda torch, x: (torch.view_as_real_copy(x), x.adjoint()), (2, 3), dtype="complex64")
    agree(lambda torch: torch.view_as_complex_copy(torch.randn(3, 2)))


def test_scatter_into_a_strided_part_has_the_true_gradient():
    """PyTorch's own gradient for `input` is wrong, so the same write is spelt out on its side."""

    def program(torch, x, src):
        if torch.__name__ == "torchshim":
            return x.as_strided_scatter(src, (2,), (3,), 1)
        return x.slice_scatter(src, 0, 1, None, 3)

    agree_with_gradients(program, (6,), (2,))


@pytest.mark.parametrize("call", [
    lambda x: x.t().view(-1), lambda x: x.reshape(4), lambda x: x.movedim((0, 0), (0, 1)), lambda x: x.hsplit(2),
    lambda x: x[0].mH, lambda x: x[None].H, lambda x: x.expand(4, 3), lambda x: x.tensor_split(0),
    lambda x: x.select_scatter(x[0, :1], 0, 0), lambda x: x.slice_scatter(x, step=-1), lambda x: x.sum_to_size(2),
])
def test_impossible_shapes_are_refused(call):
    fail_alike(lambda torch: call(torch.zeros(2, 3)))
