"""Sums of products over chosen dimensions, and chains of matrix products."""

from __future__ import annotations

import collections
import functools
import itertools
import operator
import re
import string
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.values import Spec
from torchshim._ops.arguments import expect_tensor, wrap_dims
from torchshim._ops.linalg.products import refuse_bool
from torchshim._ops.pointwise import arithmetic
from torchshim._tensor import dtypes
from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.layouts import Layout, contiguous_layout, layout_following
from torchshim._tensor.promotion import SAME, promote_types
from torchshim._tensor.publish import LINALG, TENSOR, TORCH, op, public, write_out
from torchshim._tensor.strides import Arguments, in_order
from torchshim._tensor.tensor import Tensor

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


def _unnamed(count: int) -> str:
    """Labels for the dimensions under an ellipsis. They line up from the right, as in broadcasting."""
    return "".join(chr(0x100 + place) for place in reversed(range(count)))


def _parts(term: str) -> tuple[str, bool, str]:
    found = _TERM.fullmatch(term)
    if not found:
        raise RuntimeError(f"einsum(): the subscripts {term!r} may hold only letters in [a-zA-Z] and one ellipsis")
    return found[1], bool(found[2]), found[3]


def _operand_labels(term: str, rank: int, position: int) -> str:
    before, ellipsis, after = _parts(term)
    spare = rank - len(before + after)
    if spare < 0 or spare and not ellipsis:
        raise RuntimeError(f"einsum(): operand {position} is {rank}D, which does not fit its term {term!r}. "
                           "Give one letter for each dimension, or use '...'.")
    return before + _unnamed(spare) + after


def _output_labels(term: str | None, inputs: Sequence[str]) -> str:
    counts = collections.Counter("".join(inputs))
    unnamed = _unnamed(len(counts.keys() - set(_LETTERS)))
    if term is None:
        return unnamed + "".join(letter for letter in _LETTERS if counts[letter] == 1)
    before, ellipsis, after = _parts(term)
    for letter in before + after:
        if (before + after).count(letter) > 1 or letter not in counts:
            raise RuntimeError(f"einsum(): output subscript {letter} must appear once in the output, and in the "
                               "subscripts of an operand")
    return before + unnamed * ellipsis + after


def _label_sizes(inputs: Sequence[str], operands: Sequence[Array]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for position, (labels, operand) in enumerate(zip(inputs, operands)):
        own = dict(zip(labels, operand.shape))
        for label, size in zip(labels, operand.shape):
            if own[label] != size:
                raise RuntimeError(f"einsum(): {label} takes a diagonal of operand {position}, "
                                   f"which needs equal sizes, but finds {size} and {own[label]}")
            if size != 1 and sizes.get(label, 1) not in (1, size):
                raise RuntimeError(f"einsum(): {label if label in _LETTERS else '...'} stands for {size} in operand "
                                   f"{position} and for {sizes[label]} in an earlier one. The sizes must be equal, or "
                                   "one of them 1.")
            sizes[label] = sizes.get(label, 1) if size == 1 else size
    return sizes


def _labels(equation: str, operands: Sequence[Any]) -> tuple[list[str], str]:
    """The labels of each operand's dimensions, and of the result's."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(operands):
        raise RuntimeError(f"einsum(): the equation specifies {len(terms)} operands, but {len(operands)} were provided")
    inputs = [_operand_labels(term, len(item.shape), place) for place, (term, item) in enumerate(zip(terms, operands))]
    return inputs, _output_labels(right if arrow else None, inputs)


def _einsum_strides(spec: Spec, arguments: Arguments) -> Layout:
    """A product of two operands lies as a batch of matrices. Where nothing is summed, a result follows its operands."""
    operands = arguments["operands"]
    inputs, output = _labels(arguments["equation"], operands)
    varying = [{label for label, size in zip(labels, item.shape) if size != 1}
               for labels, item in zip(inputs, operands)]
    if set().union(*varying) <= set(output):
        return layout_following(spec, [item.with_geometry(
            [size if label in own else 1 for label, size in zip(output, spec.shape)],
            [sum(stride for name, stride in zip(labels, item.strides) if name == label) for label in output])
            for labels, item, own in zip(inputs, operands, varying)])
    if len(operands) != 2 or varying[0] & varying[1] <= set(output):
        return contiguous_layout(spec)
    batch, rows, columns = ([axis for axis, label in enumerate(output) if label in group] for group in (
        varying[0] & varying[1], varying[0] - varying[1], set(output) - varying[0]))
    return in_order(spec, batch + (columns + rows if rows and columns and columns[-1] < rows[0] else rows + columns))


@kernel(None, strides=_einsum_strides, saves=())
def _einsum(operands: Sequence[Array], equation: str) -> Array:
    inputs, output = _labels(equation, operands)
    sizes = _label_sizes(inputs, operands)
    dtype = functools.reduce(promote_types, [dtypes.from_numpy(item.dtype) for item in operands])._numpy
    summed = [label for label in sizes if label not in output]
    if any(sum(dict(zip(labels, item.shape)).get(label, 1) != 1 for labels, item in zip(inputs, operands)) > 1
           for label in summed):
        if any(item.dtype != dtype for item in operands):
            raise RuntimeError("einsum(): expected tensors of the same dtype, but got "
                               f"{', '.join(item.dtype.name for item in operands)}. Convert with .to(dtype).")
        refuse_bool("einsum", operands[0])
    elif dtype.kind in "iub" and any(sizes[label] != 1 or len(operands) == 1 for label in summed):
        dtype = jnp.int64
    if 0 in sizes.values():
        empty = sum(cast(item, dtype).reshape(-1)[:0].sum(dtype=dtype) for item in operands)
        return jnp.broadcast_to(cast(empty, dtype), [sizes[label] for label in output])
    return jnp.einsum(f"{','.join(inputs)}->{output}", *(cast(item, dtype) for item in operands))


def _spelt(sublist: Sequence[Any]) -> str:
    if not all(item is ... or isinstance(item, int) and 0 <= item < len(_LETTERS) for item in sublist):
        raise ValueError(f"einsum(): each subscript in {list(sublist)} must be an ellipsis or an integer in [0, 52)")
    return "".join("..." if item is ... else _LETTERS[item] for item in sublist)


@public(TORCH, autocast="lower")
def einsum(*args: Any) -> Tensor:
    """Multiply tensors and sum over the subscripts that the output lacks.

    Call it as `einsum("ij,jk->ik", a, b)`, `einsum("ij,jk->ik", [a, b])` or `einsum(a, [0, 1], b, [1, 2], [0, 2])`.
    """
    if len(args) < 2:
        raise ValueError("einsum(): give an equation and at least one operand, or an operand and its subscripts")
    if isinstance(args[0], Tensor):
        equation = ",".join(map(_spelt, args[1::2])) + (f"->{_spelt(args[-1])}" if len(args) % 2 else "")
        return _einsum(args[:-1:2], equation)
    return _einsum(args[1] if len(args) == 2 and isinstance(args[1], (list, tuple)) else args[1:], args[0])


@kernel(SAME, saves=())
def _tensordot(left: Array, right: Array, left_dims: Sequence[int], right_dims: Sequence[int]) -> Array:
    if len(left_dims) != len(right_dims):
        raise RuntimeError(f"tensordot pairs up the dimensions {list(left_dims)} and {list(right_dims)}, "
                           "so it needs equally many of each")
    refuse_bool("tensordot", left)
    axes = wrap_dims(left_dims, left.ndim), wrap_dims(right_dims, right.ndim)
    if axes[0] and not (left.ndim and right.ndim):
        raise IndexError("tensordot: a 0-d tensor has no dimension to contract")
    left_shape, right_shape = list(left.shape), list(right.shape)
    for first, second in zip(*axes):
        if left_shape[first] != right_shape[second] and 1 not in (left_shape[first], right_shape[second]):
            raise RuntimeError(f"cannot contract dim {first} of the first tensor, of size {left_shape[first]}, with "
                               f"dim {second} of the second, of size {right_shape[second]}. The sizes must be equal, "
                               "or one of them 1.")
        (left_shape[first],) = (right_shape[second],) = jnp.broadcast_shapes((left_shape[first],),
                                                                             (right_shape[second],))
    return lax.dot_general(jnp.broadcast_to(left, left_shape), jnp.broadcast_to(right, right_shape), (axes, ((), ())))


@public(TORCH, autocast="widest")
def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None) -> Tensor:
    """Contract the last `dims` dimensions of `a` with the first of `b`, or the dimensions in two lists."""
    if isinstance(dims, Tensor):
        dims = dims.tolist() if dims.numel() > 1 else int(dims)
    if not isinstance(dims, (tuple, list)):
        if not isinstance(dims, int) or not 0 <= dims <= min(a.ndim, b.ndim):
            raise RuntimeError("tensordot takes dims as two lists, "
                               f"or as a count that neither tensor's dimensions fall short of, but got dims={dims!r}")
        dims = range(-dims, 0), range(dims)
    left, right = (tuple(item) if isinstance(item, (tuple, list, range)) else (operator.index(item),) for item in dims)
    result = _tensordot(a, b, left, right)
    return result if out is None else write_out("tensordot", out, result)


@public(TORCH, TENSOR)
def inner(input: Tensor, other: Tensor) -> Tensor:
    """Contract the last dimensions of two tensors. With a 0-d tensor it is the plain product."""
    if not (expect_tensor("inner", input).ndim and expect_tensor("inner", other).ndim):
        return arithmetic.mul(input, other)
    if input.shape[-1] != other.shape[-1]:
        raise RuntimeError("inner() sums over the last dimension, "
                           f"whose size differs between {list(input.shape)} and {list(other.shape)}")
    return _tensordot(input, other, (-1,), (-1,))


def _chain(name: str, matrices: Sequence[Array]) -> Array:
    for position, (first, second) in enumerate(itertools.pairwise(matrices)):
        if first.shape[-1] != second.shape[0]:
            raise RuntimeError(f"{name}(): matrix {position}, {list(first.shape)}, "
                               f"needs as many columns as matrix {position + 1}, {list(second.shape)}, has rows")
    refuse_bool(name, matrices[0])
    sizes = [matrices[0].shape[0] if matrices[0].ndim == 2 else 1, *(item.shape[0] for item in matrices[1:]),
             matrices[-1].shape[1] if matrices[-1].ndim == 2 else 1]
    cheapest = {(start, start + 1): (0, 0) for start in range(len(matrices))}  # for each run: its cost and its split
    for length in range(2, len(matrices) + 1):
        for start, stop in enumerate(range(length, len(matrices) + 1)):
            area = sizes[start] * sizes[stop]
            options = [(cheapest[start, split][0] + cheapest[split, stop][0] + area * sizes[split], split)
                       for split in range(start + 1, stop)]
            # Ties go as in PyTorch, since each 16-bit product is rounded.
            cheapest[start, stop] = min(options[::-1] if len(matrices) == 3 else options, key=operator.itemgetter(0))

    def product(start: int, stop: int) -> Array:
        split = cheapest[start, stop][1]
        return jnp.matmul(product(start, split), product(split, stop)) if split else matrices[start]

    return product(0, len(matrices))


@op(LINALG, promote=SAME, autocast="lower")
def multi_dot(tensors: Sequence[Array]) -> Array:
    """The product of several matrices, in the cheapest order. The first and the last may be vectors."""
    ranks = [item.ndim for item in tensors]
    if len(ranks) < 2 or {ranks[0], ranks[-1]} - {1, 2} or set(ranks[1:-1]) - {2}:
        raise RuntimeError("multi_dot(): expected at least 2 tensors, all 2D but for the first and the last, which may "
                           f"be 1D, but got tensors with {ranks} dimensions")
    return _chain("multi_dot", tensors)


@kernel(SAME)
def _chain_matmul(matrices: Sequence[Array]) -> Array:
    if {item.ndim for item in matrices} != {2}:
        raise RuntimeError("chain_matmul(): expected one or more matrices, but got tensors with "
                           f"{[item.ndim for item in matrices]} dimensions")
    return _chain("chain_matmul", matrices)


@public(TORCH, autocast="lower")
def chain_matmul(*matrices: Tensor, out: Tensor | None = None) -> Tensor:
    """The product of several matrices, in the cheapest order."""
    result = _chain_matmul(matrices)
    return result if out is None else write_out("chain_matmul", out, result)
