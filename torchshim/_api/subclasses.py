"""The members of Tensor that subclasses build on."""

from __future__ import annotations

from typing import Any

from torchshim._catalog.records import common
from torchshim._ops.gradients import requires_grad_
from torchshim._tensor import overrides
from torchshim._tensor.publish import TENSOR, export, public
from torchshim._tensor.tensor import Tensor, alias

common(TENSOR, "`__torch_function__` sees functions, methods, operators (under their own names, such as `__add__`) and "
       "the attributes `T`, `mT`, `H`, `mH`, `real`, `imag` and `data`. It does not see other attributes, or `size`, "
       "`dim`, `numel`, `stride`, `storage_offset` and `len`. `__torch_dispatch__` is never called.")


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
export(TENSOR, "__torch_function__", classmethod(overrides.keep_class))
setattr(Tensor, "__init_subclass__", classmethod(_on_subclass))
