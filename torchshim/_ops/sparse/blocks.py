"""The blocked layouts, BSR and BSC. Such a tensor is a grid: a CSR or CSC tensor whose values are the blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from torchshim._engine.ir.values import Shape
from torchshim._ops import gradients
from torchshim._ops.arguments import new_shape
from torchshim._ops.sparse import construction, conversion, tape, writes
from torchshim._ops.sparse.entries import DENSE_NODES, Entries, entries_of, is_sparse, pattern_of
from torchshim._ops.sparse.patterns import BLOCKED
from torchshim._tensor import layouts, primitives
from torchshim._tensor.aliasing import count_write, edge_of
from torchshim._tensor.interception import Target
from torchshim._tensor.layouts import Layout
from torchshim._tensor.modes import mode
from torchshim._tensor.nodes import Node
from torchshim._tensor.routing import Routed
from torchshim._tensor.tensor import Tensor, alias, on_storage, wrap_dim

_UNARY = "abs neg sqrt relu tanh sin sign sgn ceil floor round trunc expm1 log1p isnan isinf conj_physical"
_AS_THEY_ARE = frozenset("""
    detach detach_ requires_grad_ backward register_hook register_post_accumulate_grad_hook retain_grad type values_copy
    crow_indices_copy col_indices_copy ccol_indices_copy row_indices_copy to_sparse_bsr to_sparse_bsc is_distributed
    """.split())
_RULES: dict[str, Callable[..., Any]] = {}  # each gets the public function, and then the arguments


class Blocks(Routed):
    """The storage of a blocked tensor."""

    __slots__ = ("grid",)
    precedence = 1

    def __init__(self, grid: Entries) -> None:
        (*batch, rows, columns), (_, height, width, *dense) = grid.pattern.sizes, grid.values.shape
        shape = (*batch, rows * height, columns * width, *dense)
        super().__init__(grid.layout.with_geometry(shape, [0] * len(shape)))
        self.grid = grid

    @property
    def form(self) -> layouts.layout:  # type: ignore[override]
        """The tensor's `layout`."""
        return next(layout for layout, inner in BLOCKED.items() if inner is self.grid.form)

    def take(self, name: str, target: Target, args: tuple[Any, ...], kwargs: dict[str, Any],
             proceed: Callable[..., Any]) -> Any:
        if name in _AS_THEY_ARE or name.startswith("_foreach_"):
            return proceed(args, kwargs)
        if name not in _RULES or kwargs.get("out") is not None:
            _lacks(f"{name}({'out=' * (name in _RULES)})")
        return _RULES[name](target.public, *args, **kwargs)

    def attribute(self, name: str, tensor: Tensor) -> Tensor:
        if name == "data":
            return gradients.data(tensor)
        if name != "mT" and (name != "T" or tensor.ndim != 2):
            _lacks(f"Tensor.{name}")
        return tensor.transpose(-2, -1)

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise RuntimeError(f"this needs a dense tensor, but got a {self.form} one. Pass its to_dense().")

    def as_gradient(self, grad: Tensor, node: Node, layout: Layout) -> Tensor:
        grad = grad.to(layout.spec.device, layout.dtype)
        return grad.to_dense() if isinstance(node, DENSE_NODES) else grad


def _lacks(what: str) -> NoReturn:
    raise NotImplementedError(f"{what} has no form for blocked sparse tensors. Apply it to their values(), or convert "
                              "them with to_sparse(). docs/sparse.md lists what they take.")


def _rule(names: str) -> Callable[[Any], Any]:
    return lambda function: _RULES.update(dict.fromkeys(names.split(), function)) or function


def is_blocked(item: Any) -> bool:
    """Whether an object is a BSR or a BSC tensor."""
    return isinstance(item, Tensor) and item._storage.__class__ is Blocks


def _geometry(grid: Tensor) -> tuple[int, Shape]:
    """The dimension of the rows, and the shape of a block."""
    return len(pattern_of(grid).sizes) - 2, entries_of(grid).values._layout.shape[1:3]


def _grid_shape(shape: Sequence[int], axis: int, block: Sequence[int]) -> Shape:
    matrix = shape[max(axis, 0):axis + 2]
    if len(matrix) != 2 or len(block) != 2 or min(block) < 1 or any(map(int.__mod__, matrix, block)):
        raise RuntimeError(f"a tensor of shape {list(shape)} cannot be cut into whole blocks of {list(block)}")
    return (*shape[:axis], *map(int.__floordiv__, matrix, block), *block, *shape[axis + 2:])


def _tiled(dense: Tensor, axis: int, block: Shape) -> Tensor:
    """A view with the dimensions of a grid."""
    rows, columns = _grid_shape(dense.shape, axis, block)[axis:axis + 2]
    cut = dense.unflatten(axis + 1, (columns, block[1])).unflatten(axis, (rows, block[0]))
    return cut.transpose(axis + 1, axis + 2)


def _untiled(dense: Tensor, axis: int) -> Tensor:
    return dense.transpose(axis + 1, axis + 2).flatten(axis + 2, axis + 3).flatten(axis, axis + 1)


def grid_of(input: Tensor) -> Tensor:
    """The grid of a blocked tensor, on its memory and with its history."""
    entries: Entries = input._storage.grid  # type: ignore[attr-defined]
    grid = on_storage(entries, entries.layout)
    axis, layout = _geometry(grid)[0], entries.form
    return tape.derived(grid, "Blocks", (input, lambda grad: _blocked(grad.to_sparse(layout=layout)) if is_sparse(grad)
                                         else _untiled(grad, axis)))


def _blocked(grid: Tensor) -> Tensor:
    storage, (axis, block) = Blocks(entries_of(grid)), _geometry(grid)

    def rule(grad: Tensor) -> Tensor:
        same = is_blocked(grad) and _geometry(grid_of(grad)) == (axis, block)
        return grid_of(grad) if same else _tiled(grad.to_dense(), axis, block)

    return tape.derived(on_storage(storage, storage.layout), "Blocks", (grid, rule))


def from_parts(indices: Sequence[Any], values: Tensor, size: Sequence[int] | None, layout: layouts.layout,
               checked: bool | None) -> Tensor:
    """What `sparse_compressed_tensor` makes for a blocked layout."""
    axis = (indices[1].ndim if isinstance(indices[1], Tensor) else np.ndim(indices[1])) - 1
    if values.ndim < axis + 3 or 0 in values.shape[axis + 1:axis + 3]:
        raise RuntimeError(f"a {layout} tensor has a matrix for each entry, but the values are {list(values.shape)}")
    size = None if size is None else _grid_shape(new_shape((size,)), axis, values.shape[axis + 1:axis + 3])
    return _blocked(construction.sparse_compressed_tensor(indices[0], indices[1], values, size, layout=BLOCKED[layout],
                                                          check_invariants=checked))


def to_blocks(input: Tensor, layout: layouts.layout, blocksize: Any, dense_dim: int | None) -> Tensor:
    """A tensor of any layout in a blocked one. It stores the blocks that have an entry, or an element other than 0."""
    block, inner = new_shape(((blocksize,) * 2 if isinstance(blocksize, int) else blocksize,)), BLOCKED[layout]
    if is_blocked(input) and _geometry(grid_of(input))[1] == block:
        return input if input.layout is layout else _blocked(grid_of(input).to_sparse(layout=inner))
    if input.layout is layouts.strided:
        grid = _tiled(input, input.ndim - (dense_dim or 0) - 2, block)
        return _blocked(conversion.to_sparse(grid, layout=inner, dense_dim=(dense_dim or 0) + 2))
    input = _elements(input) if is_blocked(input) else input
    old, values = pattern_of(input), tape.values_of(input)
    sizes, places = _grid_shape(old.sizes, len(old.sizes) - 2, block)[:-2], old.coordinates.copy()
    places[-2:], within = np.divmod(places[-2:], np.array(block)[:, None])
    merged, _, owners = old.coo(sizes, places).merger
    spread = tape.zero_rows(values, merged.count * math.prod(block)).index_add(
        0, owners * math.prod(block) + old.tensor(within[0] * block[1] + within[1]), values)
    blocks = spread.view(merged.count, *block, *values.shape[1:])
    return _blocked(tape.assembled(*conversion.in_layout(merged, blocks, inner, old.form.index_dtype)))


def _elements(input: Tensor) -> Tensor:
    """A COO tensor with an entry for each element of each block."""
    grid = grid_of(input)
    pattern, (axis, block) = pattern_of(grid), _geometry(grid)
    places = pattern.coordinates.repeat(math.prod(block), 1)
    places[-2:] = places[-2:] * np.array(block)[:, None] + np.tile(np.indices(block).reshape(2, -1), pattern.count)
    return tape.assembled(pattern.coo(input.shape[:axis + 2], places), tape.values_of(grid).flatten(0, 2))


@_rule("values crow_indices col_indices ccol_indices row_indices _nnz sparse_dim is_contiguous")
def _of_the_grid(call: Callable[..., Any], input: Tensor, *args: Any, **kwargs: Any) -> Any:
    return call(grid_of(input), *args, **kwargs)


_RULES["dense_dim"] = lambda call, input: call(grid_of(input)) - 2


@_rule("to_dense")
def _to_dense(call: Callable[..., Any], input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    grid = grid_of(input)
    return _untiled(call(grid, *args, **kwargs), _geometry(grid)[0]).contiguous()


@_rule("to_sparse to_sparse_coo to_sparse_csr to_sparse_csc")
def _to_sparse(call: Callable[..., Any], input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if kwargs.get("layout") in BLOCKED:
        return to_blocks(input, kwargs["layout"], kwargs.get("blocksize") or _geometry(grid_of(input))[1], None)
    return call(tape.coalesced(_elements(input)), *args, **kwargs)


@_rule(f"clone to cpu cuda bool int long half bfloat16 float double cfloat cdouble zeros_like __neg__ {_UNARY}")
def _by_block(call: Callable[..., Any], input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if not is_blocked(input) or "layout" in kwargs:
        _lacks("this call")
    grid = grid_of(input)
    result = call(grid, *args, **kwargs)
    return input if result is grid else _blocked(result)


@_rule("mul div __mul__ __rmul__ __truediv__")
def _scaled(call: Callable[..., Any], input: Any, other: Any, **kwargs: Any) -> Tensor:
    factor = other if is_blocked(input) else input
    if is_blocked(factor) or isinstance(factor, Tensor) and factor.ndim:
        _lacks("a product or a quotient with anything but a number")
    return _blocked(call(*(grid_of(item) if is_blocked(item) else item for item in (input, other)), **kwargs))


@_rule("add sub __add__ __radd__ __sub__")
def _summed(call: Callable[..., Any], input: Tensor, other: Tensor, **kwargs: Any) -> Tensor:
    if getattr(input, "layout", None) is not getattr(other, "layout", None):
        return call(*(_elements(item).to_dense() if is_blocked(item) else _dense(item) for item in (input, other)),
                    **kwargs)
    grids = grid_of(input), grid_of(other)
    if grids[0].shape != grids[1].shape:
        raise RuntimeError(f"blocked tensors add up if they have one shape and one block size, but their grids of "
                           f"blocks are {list(grids[0].shape)} and {list(grids[1].shape)}")
    return _blocked(call(*grids, **kwargs))


def _dense(item: Any) -> Tensor:
    if getattr(item, "layout", None) is not layouts.strided:
        _lacks("a sum with a number, or with a tensor of another sparse layout,")
    return item


@_rule("add_ sub_ mul_ div_ zero_ __iadd__ __isub__ __imul__")
def _written(call: Callable[..., Any], input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    name = call.__name__.removeprefix("__i").strip("_")
    if name == "zero":
        result = _by_block(construction.zeros_like, input)
    else:
        result = getattr(input, name)(*args, **kwargs)
    if not is_blocked(input):
        return primitives.assign_result(input, result)
    if result.layout is not input.layout or result.dtype is not input.dtype or mode.grad and (
            edge_of(result) or edge_of(input)):
        _lacks("an in-place change of the layout or the dtype, or one that autograd follows,")
    writes.assign(grid_of(alias(input)), grid_of(result))
    count_write(input)
    return input


@_rule("copy_")
def _copy(_: Callable[..., Any], input: Tensor, other: Any, non_blocking: bool = False) -> Tensor:
    if getattr(other, "layout", None) is not input.layout or mode.grad and (edge_of(input) or edge_of(other)):
        _lacks("a copy between two layouts, or one that autograd follows,")
    grid_of(input).copy_(grid_of(other), non_blocking)
    count_write(input)
    return input


@_rule("t transpose")
def _transposed(_: Callable[..., Any], input: Tensor, dim0: int = 0, dim1: int = 1) -> Tensor:
    grid = grid_of(input)
    axis = _geometry(grid)[0]
    if {wrap_dim(dim0, input.ndim), wrap_dim(dim1, input.ndim)} != {axis, axis + 1}:
        _lacks("a transpose of anything but the rows and the columns")
    return _blocked(tape.assembled(pattern_of(grid).transposed, tape.values_of(grid).transpose(1, 2)))


@_rule("matmul __matmul__ __rmatmul__ mm bmm mv addmm addmv nn.functional.linear sparse.mm sparse.addmm sum")
def _by_element(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Tensor:
    if sum(getattr(item, "layout", layouts.strided) is not layouts.strided for item in (*args, *kwargs.values())) > 1:
        _lacks("a product of two sparse tensors")
    result = call(*(_elements(item) if is_blocked(item) else item for item in args),
                  **{name: _elements(item) if is_blocked(item) else item for name, item in kwargs.items()})
    return _lacks("a call that would give a sparse result") if is_sparse(result) else result
