"""What a sparse tensor holds in place of a storage, and the table of the calls that it takes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from torchshim._engine.ir.values import META, spec_of
from torchshim._ops.sparse import patterns
from torchshim._ops.sparse.patterns import Pattern
from torchshim._tensor import aliasing, layouts
from torchshim._tensor.calls import Call
from torchshim._tensor.interception import Target
from torchshim._tensor.layouts import Layout, layout_of
from torchshim._tensor.nodes import Node
from torchshim._tensor.publish import TENSOR, public, write_out
from torchshim._tensor.routing import Routed
from torchshim._tensor.tensor import Tensor, alias, host_array, on_storage, value_of, wrap

Function = TypeVar("Function", bound=Callable[..., Any])

SPARSE = "torch.sparse"
REASON = "the indices of a sparse tensor set its shapes"

# What carries out a public call with a sparse argument, by names such as "add" and "linalg.matmul". None lets the
# public function itself run.
RULES: dict[str, Callable[..., Any] | None] = dict.fromkeys("""
    detach detach_ requires_grad_ backward register_hook register_post_accumulate_grad_hook retain_grad new_tensor
    dense_dim sparse_dim type is_distributed""".split())
_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}
DENSE_NODES = (Call, aliasing.Regather, aliasing._Overwrite)


class Entries(Routed):
    """A pattern, and one row of values for each of its entries. A tensor shares it with its detached aliases."""

    __slots__ = ("values", "_pattern", "_shown", "_seen")

    def __init__(self, pattern: Pattern, values: Tensor) -> None:
        spec = values._layout.spec
        shape = (*pattern.sizes, *spec.shape[1:])
        super().__init__(layout_of(spec_of(shape, spec.dtype, spec.device), (0,) * len(shape)))
        self.values, self._pattern = alias(values), pattern
        self._shown: Sequence[Tensor] = ()  # the indices as tensors that a user may write to
        self._seen: Sequence[Any] = ()  # the values of their storages when they last matched the pattern

    def take_over(self, other: Entries) -> None:
        """Hold what another of the same shape, dtype and device holds."""
        self.values, self._pattern, self._shown, self._seen = other.values, other.pattern, (), ()

    @property
    def form(self) -> layouts.layout:  # type: ignore[override]
        """The tensor's `layout`."""
        return self._pattern.layout

    @property
    def pattern(self) -> Pattern:
        """Where the entries lie, after any write to the indices."""
        if any(seen is None or seen is not item._storage.value for item, seen in zip(self._shown, self._seen)):
            old, arrays = self._pattern, [host_array(item, REASON) for item in self._shown]
            if not all(map(np.array_equal, arrays, old.index_arrays)):
                self._pattern = patterns.from_indices(old.form, old.sizes, arrays, old.coalesced)
            self.show(self._shown)
        return self._pattern

    def show(self, indices: Sequence[Tensor]) -> None:
        """Share the memory of tensors that hold the pattern's indices."""
        if self.layout.spec.device != META:
            self._shown, self._seen = list(map(alias, indices)), [item._storage.value for item in indices]

    def indices(self) -> list[Tensor]:
        """The indices as a user sees them."""
        pattern = self.pattern
        found = self._shown or [pattern.tensor(array.copy()) for array in pattern.index_arrays]
        self.show(found)
        return list(map(alias, found))

    def mark_coalesced(self, coalesced: bool) -> None:
        """Take the caller's word."""
        old = self.pattern
        if old.coalesced != coalesced:
            self._pattern = Pattern(old.form, old.sizes, old.coordinates, coalesced)

    def take(self, name: str, target: Target, args: tuple[Any, ...], kwargs: dict[str, Any],
             proceed: Callable[..., Any]) -> Any:
        if name not in RULES and not name.startswith("_foreach_"):  # each of those is a loop over public calls
            self._lacks(f"{name}()")
        function = RULES.get(name)
        if function is None:
            return proceed(args, kwargs)
        kwargs = {_SPELLINGS.get(key, key): item for key, item in kwargs.items()}
        out = kwargs.pop("out", None)
        if out is None:
            return function(*args, **kwargs)
        if is_sparse(out) and not any(map(is_sparse, (*args, *kwargs.values()))) and not isinstance(args[0], list):
            raise RuntimeError(f"{name}() of dense tensors gives a dense one, so `out` cannot be sparse")
        result = function(*args, **kwargs)
        if is_sparse(out) != is_sparse(result) or out.layout is not result.layout:
            raise RuntimeError(f"{name}() gives a {result.layout} tensor, so `out` cannot be {out.layout}")
        return RULES["out="](out, result) if is_sparse(out) else write_out(name, out, result)  # type: ignore[misc]

    def attribute(self, name: str, tensor: Tensor) -> Tensor:
        function = RULES.get(f"Tensor.{name}")
        return function(tensor) if function else self._lacks(f"Tensor.{name}")

    def _lacks(self, name: str) -> NoReturn:
        raise NotImplementedError(f"{name} has no form for {self.form} tensors. Apply it to their values(), or to "
                                  "to_dense() if that fits in memory. docs/sparse.md lists what they take.")

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise RuntimeError(f"this needs a dense tensor, but got a {self.form} one. Pass its to_dense(); for a "
                           "gradient, make the embedding with sparse=False.")

    def as_gradient(self, grad: Tensor, node: Node, layout: Layout) -> Tensor:
        if grad._layout.shape != layout.shape:
            raise RuntimeError(f"a sparse gradient of shape {list(grad.shape)} was given for a tensor of shape "
                               f"{list(layout.shape)}")
        if grad._layout.spec is not layout.spec:
            grad = grad.to(layout.spec.device, layout.dtype)
        return grad.to_dense() if isinstance(node, DENSE_NODES) else grad


def is_sparse(item: Any) -> bool:
    """Whether an object is a tensor of any sparse layout."""
    return isinstance(item, Tensor) and item._storage.__class__ is Entries


def entries_of(tensor: Tensor) -> Entries:
    """What a sparse tensor holds."""
    storage = tensor._storage
    if not isinstance(storage, Entries) or tensor._layout is not storage.layout:
        raise RuntimeError("this takes a sparse tensor, but got a dense one. Convert it with to_sparse().")
    return storage


def pattern_of(tensor: Tensor) -> Pattern:
    """Where the entries of a sparse tensor lie."""
    return entries_of(tensor).pattern


def stored(tensor: Tensor) -> Tensor:
    """The values of a sparse tensor as they are now, without history."""
    return wrap(value_of(entries_of(tensor).values))


def bare(pattern: Pattern, values: Tensor) -> Tensor:
    """A sparse tensor without history, on the memory of `values`."""
    entries = Entries(pattern, values)
    return on_storage(entries, entries.layout)


def rule(names: str) -> Callable[[Function], Function]:
    """Have a function carry out the calls with a sparse argument of these public functions."""

    def decorate(function: Function) -> Function:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return decorate


def sparse_public(*namespaces: str, **options: Any) -> Callable[[Function], Function]:
    """As `public`, for a function that takes sparse tensors itself."""

    def decorate(function: Function) -> Function:
        for namespace in namespaces:
            for name in (options.get("name") or function.__name__, *options.get("aliases", ())):
                RULES[name if namespace == TENSOR else f"{namespace}.{name}".removeprefix("torch.")] = function
        return public(*namespaces, **options)(function)

    return decorate
