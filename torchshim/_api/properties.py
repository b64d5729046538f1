"""Facts about a tensor that need none of its elements."""

from __future__ import annotations

from typing import Any

from torchshim._ops.arguments import expect_tensor
from torchshim._ops.shapes import views
from torchshim._ops.sparse.members import dense_dims
from torchshim._tensor import dtypes, layouts
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.publish import TENSOR, TORCH, attribute, public
from torchshim._tensor.tensor import Tensor


@public(TORCH, TENSOR)
def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is a real floating one."""
    return expect_tensor("is_floating_point", input)._layout.dtype.is_floating_point


@public(TORCH, TENSOR)
def is_complex(input: Tensor) -> bool:
    """Whether the dtype is a complex one."""
    return expect_tensor("is_complex", input)._layout.dtype.is_complex


@public(TORCH, TENSOR)
def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative numbers."""
    return input._layout.dtype.is_signed


@public(TORCH)
def numel(input: Tensor) -> int:
    """The number of elements."""
    return expect_tensor("numel", input)._layout.spec.size


@public(TENSOR)
def element_size(input: Tensor) -> int:
    """The size of one element in bytes."""
    return input._layout.dtype.itemsize


def nbytes(input: Tensor) -> int:
    """The number of elements times the size of one."""
    if input.is_sparse:
        raise RuntimeError("the size of a COO tensor is that of its parts: add up those of _indices() and _values().")
    return input._layout.spec.nbytes


def output_nr(input: Tensor) -> int:
    """Which of the outputs of its `grad_fn` this tensor is."""
    edge = edge_of(input)
    return edge[1] if edge else 0


def is_sparse(input: Tensor) -> bool:
    """Whether the layout is COO."""
    return input.layout is layouts.sparse_coo


def is_sparse_csr(input: Tensor) -> bool:
    """Whether the layout is CSR."""
    return input.layout is layouts.sparse_csr


def is_quantized(input: Tensor) -> bool:
    """Whether the elements are integers that stand for numbers on a scale."""
    return input._layout.dtype in dtypes.QUANTIZED


def _never(kind: str) -> None:
    def getter(_: Tensor) -> bool:
        return False

    getter.__doc__ = "Always False: there is no such kind of tensor here, or no such device."
    attribute(getter, name=f"is_{kind}")


attribute(element_size, name="itemsize")
attribute(nbytes)
attribute(output_nr)
attribute(is_quantized)
attribute(is_sparse)
attribute(is_sparse_csr)
for _kind in ("nested", "mkldnn", "xpu", "mps", "xla", "ipu", "maia", "mtia", "vulkan"):
    _never(_kind)


@public(TORCH, TENSOR)
def get_device(input: Tensor) -> int:
    """The index of the tensor's accelerator, or -1."""
    index = input.device.index
    return -1 if index is None else index


@public(TORCH, TENSOR)
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have one shape."""
    return input._layout.shape == other._layout.shape


@public(TORCH, TENSOR)
def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    return bool(input)


@public(TORCH, TENSOR, differences="Always False: tensors made under `inference_mode` are ordinary ones.")
def is_inference(input: Tensor) -> bool:
    """Whether the tensor is barred from autograd."""
    expect_tensor("is_inference", input)
    return False


@public(TORCH, TENSOR)
def is_distributed(input: Tensor) -> bool:
    """False, as in PyTorch, where no type of tensor answers otherwise."""
    expect_tensor("is_distributed", input)
    return False


@public(TENSOR)
def dense_dim(input: Tensor) -> int:
    """The number of dense dimensions: all, or those of one value of a sparse tensor."""
    return dense_dims(input)


@public(TENSOR)
def sparse_dim(input: Tensor) -> int:
    """The number of sparse dimensions. Those of a batch of compressed matrices do not count."""
    return 2 if input.layout in (layouts.sparse_csr, layouts.sparse_csc) else input.ndim - dense_dim(input)


@public(TENSOR, unsupported={"ambiguity_check": "Dimensions of size one are ordered by their strides."})
def dim_order(self: Tensor, *, ambiguity_check: Any = False) -> tuple[int, ...]:
    """The dimensions from the outermost in memory to the innermost."""
    del ambiguity_check
    if self._layout.contiguous:
        return tuple(range(self.ndim))
    if self.ndim == 4 and views.is_contiguous(self, layouts.channels_last):
        return (0, 2, 3, 1)
    order = layouts.layout_following(self._layout.spec, [self._layout])
    return tuple(sorted(range(self.ndim), key=lambda axis: (-order.strides[axis], -order.shape[axis])))
