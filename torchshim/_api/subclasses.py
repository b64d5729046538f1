"""The members of Tensor that subclasses build on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from torchshim import _deferred
from torchshim._catalog.records import common, constrained
from torchshim._ops.arguments import new_shape
from torchshim._ops.creation import new_layout
from torchshim._ops.gradients import requires_grad_
from torchshim._tensor import layouts, overrides
from torchshim._tensor.interception import Target
from torchshim._tensor.publish import TENSOR, export, public
from torchshim._tensor.routing import Routed
from torchshim._tensor.tensor import Tensor, alias, on_storage

common(TENSOR, "`__torch_function__` sees functions, methods, operators (under their own names, such as `__add__`) and "
       "the attributes `T`, `mT`, `H`, `mH`, `real`, `imag` and `data`. It does not see other attributes, or `size`, "
       "`dim`, `numel`, `stride`, `storage_offset` and `len`.",
       "`__torch_dispatch__` is called only for tensors from `_make_wrapper_subclass`, which cannot require grad. Most "
       "functions that PyTorch would first break into other operators arrive whole; docs/subclasses.md has the rules.")


class Hollow(Routed):
    """Stands for the storage of a wrapper, whose class keeps the elements in other tensors."""

    __slots__ = ()
    precedence = 1

    def take(self, name: str, target: Target, args: tuple[Any, ...], kwargs: dict[str, Any],
             proceed: Callable[..., Any]) -> Any:
        return _deferred.module("library._wrappers").route(name, target, args, kwargs, proceed)

    def attribute(self, name: str, tensor: Tensor) -> Any:
        return _deferred.module("library._wrappers").attribute(name, tensor)

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise RuntimeError("this needs a tensor with elements of its own, but got a subclass that only wraps others. "
                           "Pass the tensor that it wraps.")


@constrained(unsupported={"requires_grad": "Gradients follow the wrapped tensors, and never a wrapper."})
def _make_wrapper_subclass(cls: type[Tensor], size: Sequence[int], strides: Sequence[int] | None = None,
                           storage_offset: int | None = None, memory_format: Any = None, dtype: Any = None,
                           layout: Any = None, device: Any = None, pin_memory: bool = False,
                           requires_grad: bool = False) -> Tensor:
    """An instance of `cls` with a shape and no elements. Every op on it goes to the class's `__torch_dispatch__`."""
    del requires_grad
    if not isinstance(cls, type) or not issubclass(cls, Tensor) or not hasattr(cls, "__torch_dispatch__"):
        raise TypeError(f"a wrapper needs a subclass of Tensor that defines __torch_dispatch__, but got {cls!r}")
    if getattr(cls.__torch_function__, "__func__", None) is overrides.keep_class:  # its dispatch chooses the class
        setattr(cls, "__torch_function__", staticmethod(overrides.disabled_torch_function))
    places = new_layout(new_shape((size,)), dtype=dtype, layout=layout, device=device, pin_memory=pin_memory,
                        memory_format=memory_format or layouts.contiguous_format)
    if strides is not None:
        places = places.with_geometry(places.shape, new_shape((strides,)))
    return on_storage(Hollow(places), places, storage_offset or 0, cls)


def _make_subclass(cls: type[Tensor], data: Tensor, require_grad: bool = False) -> Tensor:
    """A leaf of another Tensor class on the storage of `data`."""
    if not isinstance(cls, type) or not issubclass(cls, Tensor) or not isinstance(data, Tensor):
        raise TypeError(f"_make_subclass takes a Tensor class and a tensor, not {cls!r} and a {type(data).__name__}")
    return requires_grad_(alias(data, cls), require_grad)


def _on_subclass(cls: type[Tensor], **kwargs: Any) -> None:
    """Start looking for overrides once a class exists that has one."""
    super(Tensor, cls).__init_subclass__(**kwargs)
    if overrides.overrides(cls):
        overrides.install()


public(TENSOR)(overrides.as_subclass)
export(TENSOR, "_make_subclass", staticmethod(_make_subclass))
export(TENSOR, "_make_wrapper_subclass", staticmethod(_make_wrapper_subclass))
export(TENSOR, "__torch_function__", classmethod(overrides.keep_class))
setattr(Tensor, "__init_subclass__", classmethod(_on_subclass))
