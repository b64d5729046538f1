"""What a tensor of a coded dtype holds in place of a storage, and the calls that need only its bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, TypeVar

from torchshim._catalog.records import common
from torchshim._engine.ir.values import spec_of
from torchshim._ops import gradients
from torchshim._tensor import dtypes
from torchshim._tensor.interception import Target
from torchshim._tensor.layouts import Layout, layout_of
from torchshim._tensor.publish import TORCH
from torchshim._tensor.routing import Routed
from torchshim._tensor.tensor import Tensor, alias, on_storage

Function = TypeVar("Function", bound=Callable[..., Any])
Call = Callable[..., Any]  # the public function that was called, for plain tensors

common(TORCH, "`complex32` and quantized tensors take the functions that docs/dtypes.md lists, and others raise. "
       "Autograd does not follow an in-place change to a `complex32` tensor: that raises too.")

# The functions that give views of their first argument, or copies of some of its elements.
REARRANGING = """
    view reshape view_as reshape_as flatten unflatten ravel permute transpose swapdims swapaxes t movedim moveaxis
    squeeze unsqueeze expand expand_as broadcast_to select narrow diagonal linalg.diagonal unfold split chunk unbind
    split_with_sizes tensor_split hsplit vsplit dsplit unsafe_chunk unsafe_split __getitem__ index_select"""
COPYING = "clone contiguous cpu cuda pin_memory"
_OF_THE_MEMORY = "untyped_storage data_ptr is_shared is_pinned"
_AS_THEY_ARE = """
    detach detach_ requires_grad_ backward register_hook register_post_accumulate_grad_hook retain_grad type
    is_contiguous dim_order dense_dim sparse_dim is_distributed storage_type module_load"""


def as_it_is(call: Call, *args: Any, **kwargs: Any) -> Any:
    """The rule for a function that knows such tensors, or needs none of their elements."""
    return call(*args, **kwargs)


class Coded(Routed):
    """A plain tensor of integers, with the bits of the elements. It shares its memory as any other does."""

    __slots__ = ("codes",)
    advice: ClassVar[str]  # how to get a plain tensor
    # What carries out a public call, by names such as "add". It gets a `Call`, and then the arguments.
    rules: ClassVar[dict[str, Callable[..., Any]]]

    def __init__(self, codes: Tensor, dtype: dtypes.CodedDtype, like: Layout | None = None) -> None:
        version, self.codes, like = codes._storage.version, alias(codes), like or codes._layout
        super().__init__(layout_of(spec_of(like.shape, dtype._marker, like.spec.device), like.strides))
        self.version = version

    def __init_subclass__(cls) -> None:
        cls.rules = {"__iter__": lambda _, input: iter(input.unbind()), "to_dense": lambda _, input: input}
        cls.rule(_AS_THEY_ARE)(as_it_is)
        cls.rule(_OF_THE_MEMORY)(lambda call, input: call(codes_of(input)))

    @property
    def version(self) -> int:
        """How often the memory was written to."""
        return self.codes._storage.version

    @version.setter
    def version(self, count: int) -> None:
        self.codes._storage.version = count

    @classmethod
    def rule(cls, names: str) -> Callable[[Function], Function]:
        """Have a function carry out the calls of these public functions that have such an argument."""

        def decorate(function: Function) -> Function:
            cls.rules.update(dict.fromkeys(names.split(), function))
            return function

        return decorate

    def tensor(self) -> Tensor:
        """A tensor on this, without history."""
        result = on_storage(self, self.layout, self.codes._offset)
        result._counter = self.codes._counter
        return result

    def like(self, codes: Tensor) -> Coded:
        """Other codes with the same meaning."""
        raise NotImplementedError

    def numbers(self, tensor: Tensor) -> Tensor:
        """A plain tensor with the numbers that a tensor on this stands for."""
        raise NotImplementedError

    def take(self, name: str, target: Target, args: tuple[Any, ...], kwargs: dict[str, Any],
             proceed: Callable[..., Any]) -> Any:
        if name.startswith("_foreach_"):  # each of those is a loop over public calls
            return proceed(args, kwargs)
        if name not in self.rules or kwargs.get("out") is not None:
            self.lacks(f"{name}({'out=' * (name in self.rules)})")
        return self.rules[name](lambda *given, **named: proceed(given, named), *args, **kwargs)

    def attribute(self, name: str, tensor: Tensor) -> Tensor:
        if name == "data":
            return gradients.data(tensor)
        if name in ("T", "mT"):
            return tensor.permute(*range(tensor.ndim)[::-1]) if name == "T" else tensor.transpose(-2, -1)
        return self.lacks(f"Tensor.{name}")

    def lacks(self, what: str) -> NoReturn:
        """Say that something has no form for such tensors."""
        message = f"{what} has no form for {self.layout.dtype} tensors. {self.advice}"
        raise NotImplementedError(f"{message} docs/dtypes.md lists what they take.")

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise RuntimeError(f"this cannot take a {self.layout.dtype} tensor. {self.advice}")


def codes_of(tensor: Tensor) -> Tensor:
    """The integers behind a tensor of a coded dtype, on its memory."""
    storage = tensor._storage
    if not isinstance(storage, Coded):
        raise TypeError(f"expected a complex32 or quantized tensor, but got a {tensor.dtype} one")
    codes = alias(storage.codes)
    codes._counter = tensor._counter
    return codes


def rearranged(call: Call, input: Any, *args: Any, **kwargs: Any) -> Any:
    """The result of a function that only moves the elements of its first argument, without history."""
    storage = getattr(input, "_storage", None)
    if not isinstance(storage, Coded):  # another argument is coded, as that of `view_as` may be
        return call(input, *args, **kwargs)
    codes = codes_of(input)
    result = call(codes, *args, **kwargs)
    if isinstance(result, Tensor):
        return input if result is codes else storage.like(result).tensor()
    return tuple(storage.like(item).tensor() for item in result)
