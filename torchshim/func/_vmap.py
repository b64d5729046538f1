"""`vmap`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._ops.examples import map_examples
from torchshim._tensor.mapping import leave, levels_of
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor, alias
from torchshim.utils._pytree import tree_flatten, tree_leaves


def check_options(randomness: str, chunk_size: int | None) -> None:
    """Raise for options that no mapped call takes."""
    if randomness not in ("error", "same", "different"):
        raise RuntimeError(f"randomness must be 'error', 'different' or 'same', not {randomness!r}")
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError("chunk_size counts the samples that run at once, 1 or more, or is None for all, "
                         f"but got {chunk_size}")


def _dims_for(dims: Any, tree: Any, name: str) -> list[int | None]:
    """The dimension for each leaf of `tree`. An entry of `dims` may stand for a whole branch."""
    given, structure = tree_flatten(dims)
    if any(dim is not None and not isinstance(dim, int) for dim in given):
        raise ValueError(f"vmap: {name} must hold integers or None, but is {dims!r}")
    try:
        branches = structure.flatten_up_to(tree)
    except ValueError as error:
        raise ValueError(f"vmap: {name}={dims!r} is not nested as the values are. "
                         "Give one dim for all, or one for each.") from error
    return [dim for dim, branch in zip(given, branches) for _ in tree_leaves(branch)]


def _refuse_own_batching(item: Any) -> bool:
    """An `is_leaf` that is never true. Such a container has a shape of its own, which its tensors do not tell."""
    if hasattr(type(item), "_add_batch_dim"):
        raise NotImplementedError(f"vmap cannot map a {type(item).__name__}, which batches itself through PyTorch's "
                                  "insides. Pass and return a plain dict of its tensors, as from to_dict().")
    return False


def _batches(leaves: Sequence[Any], dims: Sequence[int | None]) -> dict[int, Tensor]:
    """The mapped arguments by position, each with its batch dimension first."""
    batches = {}
    for position, (leaf, dim) in enumerate(zip(leaves, dims)):
        if dim is not None:
            if not isinstance(leaf, Tensor) or not -leaf.ndim <= dim < leaf.ndim:
                given = f"tensor of shape {list(leaf.shape)}" if isinstance(leaf, Tensor) else type(leaf).__name__
                raise ValueError(f"vmap: cannot map over dimension {dim} of a {given}. Use None in in_dims for an "
                                 "argument that all examples share.")
            batches[position] = leaf.movedim(dim, 0)
    sizes = [item.shape[0] for item in batches.values()]
    if len(set(sizes)) != 1:
        raise ValueError("vmap needs one or more tensors to map over, all equally long along their in_dims, "
                         f"but got the lengths {sizes}")
    return batches


@constrained(differences=(
    "The function runs once, and each operation in it is batched by `jax.vmap`. If it reads a value, has a shape that "
    "depends on values, or writes an example into a tensor that all share, that run is dropped and the function runs "
    "again for each example in turn. That is slow and repeats its side effects; PyTorch raises instead.",
    "An example has a contiguous storage of its own, to which `stride` and `as_strided` refer."))
def vmap(func: Callable[..., Any], in_dims: Any = 0, out_dims: Any = 0, randomness: str = "error", *,
         chunk_size: int | None = None) -> Callable[..., Any]:
    """`func`, applied to each index of the dimensions `in_dims` of its arguments, with results along `out_dims`."""
    check_options(randomness, chunk_size)

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree_flatten(args, _refuse_own_batching)
        batches = _batches(leaves, _dims_for(in_dims, args, "in_dims"))
        outer = mode.levels
        found: dict[str, Any] = {}

        def example(tensors: Sequence[Tensor]) -> Sequence[Any]:
            replaced = dict(zip(batches, tensors))
            result = func(*structure.unflatten(replaced.get(*item) for item in enumerate(leaves)), **kwargs)
            single = isinstance(result, Tensor) and isinstance(out_dims, tuple) and len(out_dims) == 1
            outputs, found["structure"] = tree_flatten(result, _refuse_own_batching)
            found["dims"] = _dims_for(out_dims[0] if single else out_dims, result, "out_dims")
            for output, dim in zip(outputs, found["dims"]):
                if dim is not None and not isinstance(output, Tensor):
                    raise ValueError(f"vmap: the function must only return Tensors, but gave a {type(output).__name__}")
                if dim is None and isinstance(output, Tensor) and {*levels_of(output)} & {*mode.levels[len(outer):]}:
                    raise ValueError("vmap: out_dims is None for a result that varies between the examples")
            return [[output] if dim is None else output for output, dim in zip(outputs, found["dims"])]

        results = map_examples(example, list(batches.values()), chunk_size, randomness)
        return found["structure"].unflatten(item[0] if dim is None else item.movedim(0, dim)
                                            for item, dim in zip(results, found["dims"]))

    return mapped


@constrained(differences="The dimensions of the batches come first, wherever the mapped function's argument had them.")
def debug_unwrap(tensor: Tensor, *, recurse: bool = True) -> Tensor:
    """For looking at: all the examples that a tensor stands for in the innermost `vmap`, or with `recurse` in all."""
    for level in sorted(levels_of(tensor), reverse=True)[:None if recurse else 1]:
        tensor = leave(alias(tensor), level)
    return tensor
