"""The products of rows that are sorted into groups, with their gradients."""

from __future__ import annotations

from typing import Any

from torchshim._ops.training import row_groups
from torchshim._tensor.tensor import Tensor
from torchshim.autograd.function import Function

# pylint: disable=arguments-differ,abstract-method


class Product(Function):
    """`row_groups.product`. JAX's own derivative of its loop would add up all the matrices once per block."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, matrices: Tensor, counts: Tensor, axis: int) -> Tensor:
        ctx.save_for_backward(rows, matrices, counts)
        ctx.axis = axis
        return row_groups.product(rows, matrices, counts, axis)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (rows, matrices, counts), wanted = ctx.saved_tensors, ctx.needs_input_grad
        pair = (grad, rows) if ctx.axis else (rows, grad)
        return (Product.apply(grad, matrices, counts, 1 - ctx.axis) if wanted[0] else None,
                OuterSums.apply(*pair, counts) if wanted[1] else None, None, None)


class OuterSums(Function):
    """`row_groups.outer_sums`."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, counts: Tensor) -> Tensor:
        ctx.save_for_backward(left, right, counts)
        return row_groups.outer_sums(left, right, counts)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        left, right, counts = ctx.saved_tensors
        return Product.apply(right, grad, counts, 1), Product.apply(left, grad, counts, 0), None
