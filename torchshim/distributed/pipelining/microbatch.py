"""Cutting a batch into micro-batches, and joining their results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.tensor._dtensor import DTensor
from torchshim.distributed.tensor._geometry import REPLICATE, SHARDS, reduced
from torchshim.utils import _pytree as pytree

__all__ = ["TensorChunkSpec", "merge_chunks", "split_args_kwargs_into_chunks"]


class TensorChunkSpec:
    """Says that a tensor is cut, or joined, along `split_dim`."""

    def __init__(self, split_dim: int) -> None:
        self.split_dim = split_dim

    def __repr__(self) -> str:
        return f"TensorChunkSpec({self.split_dim})"

    @staticmethod
    def from_tuple(chunk_dims: tuple[int, ...]) -> tuple[TensorChunkSpec, ...]:
        """The specs of positional arguments, from a dimension for each."""
        return pytree.tree_map(TensorChunkSpec, chunk_dims)

    @staticmethod
    def from_dict(chunk_dims: dict[str, int]) -> dict[str, TensorChunkSpec]:
        """The specs of keyword arguments, from a dimension for each."""
        return pytree.tree_map(TensorChunkSpec, chunk_dims)


class _Replicate:
    """The spec of an argument that every micro-batch gets whole. Programs for PyTorch import it by this name."""


def _dims(tree: Any, specs: Any) -> list[int | None]:
    """The dimension along which each leaf is cut; None for those that are not. By default, 0 for every tensor."""
    leaves, structure = pytree.tree_flatten(tree)
    if specs is None:
        return [0 if isinstance(leaf, Tensor) else None for leaf in leaves]
    try:
        found = structure.flatten_up_to(specs)
    except ValueError:
        raise ValueError(f"the chunk specs {specs} must be nested as the values are, with one for each of the "
                         f"{len(leaves)}") from None
    for leaf, spec in zip(leaves, found):
        whole = spec is None or spec is _Replicate or isinstance(spec, _Replicate)
        if not whole and not (isinstance(spec, TensorChunkSpec) and isinstance(leaf, Tensor)):
            raise ValueError(f"{spec!r} is no chunk spec for a value of type {type(leaf).__name__}")
    return [spec.split_dim if isinstance(spec, TensorChunkSpec) else None for spec in found]


def _lengths(tree: Any, specs: Any = None) -> list[int]:
    """The size of each tensor that is to be cut, in the dimension of the cut."""
    return [leaf.size(dim) for leaf, dim in zip(pytree.tree_leaves(tree), _dims(tree, specs)) if dim is not None]


def _whole_along(tensor: DTensor, dim: int) -> DTensor:
    return tensor.redistribute(placements=[REPLICATE if isinstance(item, SHARDS) and item.dim == dim % tensor.ndim
                                           else item for item in reduced(tensor.placements)])


def _parts(tensor: Tensor, count: int, dim: int) -> Sequence[Tensor]:
    """A DTensor is cut by its global rows, so that inputs and targets stay in step however each of them lies."""
    if not isinstance(tensor, DTensor):
        return tensor.tensor_split(count, dim)
    least, longer = divmod(tensor.size(dim), count)
    parts: Any = _whole_along(tensor, dim).split([least + (index < longer) for index in range(count)], dim)
    return [part.redistribute(placements=reduced(tensor.placements)) for part in parts]


def _joined(parts: Sequence[Any], dim: int) -> Tensor:
    if not isinstance(parts[0], DTensor):
        return torch.cat(parts, dim)
    whole: Any = torch.cat([_whole_along(part, dim) for part in parts], dim)
    return whole.redistribute(placements=reduced(parts[0].placements))


def _split(tree: Any, count: int, specs: Any = None) -> list[Any]:
    """`count` trees like this one, each with its part of the tensors."""
    leaves, structure = pytree.tree_flatten(tree)
    columns = [[leaf] * count if dim is None else _parts(leaf, count, dim)
               for leaf, dim in zip(leaves, _dims(tree, specs))]
    return [structure.unflatten(column[index] for column in columns) for index in range(count)]


def split_args_kwargs_into_chunks(args: tuple[Any, ...], kwargs: dict[str, Any] | None, chunks: int,
                                  args_chunk_spec: tuple[TensorChunkSpec, ...] | None = None,
                                  kwargs_chunk_spec: dict[str, TensorChunkSpec] | None = None
                                  ) -> tuple[list[tuple[Any, ...]], list[dict[str, Any]]]:
    """The positional and the keyword arguments of each micro-batch. There are fewer than `chunks` if rows run out."""
    sides = (tuple(args), args_chunk_spec and tuple(args_chunk_spec)), (kwargs or {}, kwargs_chunk_spec)
    count = min([chunks, *(length for side in sides for length in _lengths(*side))])
    positional, named = (_split(tree, count, specs) for tree, specs in sides)
    return positional, named


def _same(values: Sequence[Any]) -> Any:
    for value in values[1:]:
        if not (torch.equal(value, values[0]) if isinstance(value, Tensor) else value == values[0]):
            raise AssertionError(f"a result that is not joined must be the same for every micro-batch, but got "
                                 f"{values[0]!r} and {value!r}")
    return values[0]


def merge_chunks(chunks: list[Any], chunk_spec: Any) -> Any:
    """The results of the micro-batches as one. Tensors are joined as `chunk_spec` says, by default along 0."""
    structure = pytree.tree_structure(chunks[0] if chunk_spec is None else chunk_spec)
    columns = list(zip(*(pytree.tree_leaves(chunk) for chunk in chunks), strict=True))
    if len(columns) != structure.num_leaves:
        raise ValueError(f"the merge spec {chunk_spec} must have an entry for each of the {len(columns)} results")
    dims = _dims(structure.unflatten(column[0] for column in columns), chunk_spec)
    return structure.unflatten(_same(column) if dim is None else _joined(column, dim)
                               for column, dim in zip(columns, dims))
