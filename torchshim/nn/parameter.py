"""Tensors that modules register."""

from __future__ import annotations

import collections
import contextlib
import copy
import importlib
import weakref
from collections.abc import Callable
from typing import Any

import torchshim as torch
from torchshim._ops import creation
from torchshim._tensor import interception
from torchshim._tensor.overrides import ORDINARY, disabled_torch_function
from torchshim._tensor.tensor import Tensor, alias

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "UninitializedTensorMixin",
           "is_lazy"]


class _Marked(type):
    """Lets a tensor of any class count as a Parameter or a Buffer, if it carries the mark of one."""

    def __instancecheck__(cls, instance: Any) -> bool:
        if type.__instancecheck__(cls, instance):
            return True
        mark = cls.__dict__.get("_mark")
        return mark is not None and isinstance(instance, Tensor) and instance.__dict__.get(mark, False)


class Parameter(Tensor, metaclass=_Marked):
    """A tensor that a module lists among its parameters when it is assigned as an attribute.

    Data of a Tensor subclass keeps its class, and passes `isinstance(..., Parameter)` all the same.
    """

    _mark = "_is_param"
    __torch_function__: Any = staticmethod(disabled_torch_function)

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Parameter:
        if data is None:
            data = creation.empty(0)
        if not isinstance(data, Tensor):
            raise TypeError(f"a Parameter is made from a Tensor, not from {type(data).__name__}")
        result: Any
        if type(data) in (Tensor, Parameter):
            result = alias(data, cls)
            result._counter = None
        else:
            result = data.detach()
            if type(result) is not type(data):
                raise RuntimeError(f"to be a Parameter, {type(data).__name__} must keep its class under detach(), "
                                   f"which gave {type(result).__name__}")
            vars(result)["_is_param"] = True
        result.requires_grad_(requires_grad)
        return result

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        if id(self) not in memo:
            memo[id(self)] = type(self)(self.data.clone(), self.requires_grad)
        return memo[id(self)]

    def __reduce_ex__(self, proto: Any) -> Any:
        rebuilders = importlib.import_module("torchshim._utils")
        arguments = (self.data, self.requires_grad, collections.OrderedDict())  # type: ignore[var-annotated]
        if self.__dict__:
            return rebuilders._rebuild_parameter_with_state, (*arguments, copy.copy(self.__dict__))
        return rebuilders._rebuild_parameter, arguments

    def __repr__(self) -> str:  # type: ignore[override]
        return f"Parameter containing:\n{super().__repr__()}"


ORDINARY.add(Parameter)


class Buffer(Tensor, metaclass=_Marked):
    """Marks a tensor so that a module lists it among its buffers when it is assigned as an attribute."""

    _mark = "_is_buffer"
    __torch_function__: Any = staticmethod(disabled_torch_function)
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Buffer:
        result: Any = creation.empty(0) if data is None else data.detach().requires_grad_(data.requires_grad)
        result.persistent, result._is_buffer = persistent, True
        return result


class UninitializedTensorMixin:
    """A tensor whose shape is not known yet. It has a dtype and a device, and `materialize` gives it the rest."""

    cls_to_become: type
    __torch_function__: Any = staticmethod(disabled_torch_function)

    def materialize(self: Any, shape: Any, device: Any = None, dtype: Any = None) -> None:
        """Become an ordinary tensor of this shape, with unspecified contents."""
        self.data = creation.empty(shape, device=self.device if device is None else device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become
        _waiting.pop(id(self), None)

    @property
    def shape(self) -> Any:
        """Raises, since there is none yet."""
        raise RuntimeError("an uninitialized parameter or buffer has no shape yet. Run the module's forward pass once, "
                           "or load a state dict into it.")

    def share_memory_(self) -> Any:
        """Raises, since there is no memory yet."""
        raise RuntimeError("an uninitialized parameter or buffer has no memory to share. Run the module's forward pass "
                           "once first.")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce_ex__(self: Any, proto: Any) -> Any:
        return type(self), (self.requires_grad, self.device, self.dtype)

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        if id(self) not in memo:
            memo[id(self)] = type(self)(self.requires_grad, self.device, self.dtype)
            memo[id(self)].__dict__.update(self.__dict__)
        return memo[id(self)]


def _no_elements(name: str) -> ValueError:
    return ValueError(f"{name} was called on an uninitialized parameter or buffer, which has no elements yet. Run "
                      "the module's forward pass once first, or load a state dict into it.")


def _refuse(name: str) -> None:
    def method(*_: Any, **__: Any) -> Any:
        raise _no_elements(name)

    setattr(UninitializedTensorMixin, name, method)


# The members of Tensor that pass no layer. They would count nothing, and nobody would notice.
for _name in ("numel", "nelement", "dim", "ndimension", "stride", "storage_offset", "__len__"):
    _refuse(_name)

# What needs no elements: asking for the dtype or the device, and changing them.
_ALLOWED = frozenset("""
    to cpu cuda half bfloat16 float double char short int long copy_ requires_grad_ get_device is_complex
    is_floating_point is_tensor is_storage typename""".split())
_DEPTH = interception.OVERRIDES_DEPTH + 1
_waiting: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()  # the uninitialized tensors


def _guard(target: interception.Target, args: tuple[Any, ...], kwargs: dict[str, Any],
           proceed: Callable[..., Any]) -> Any:
    """Refuse uninitialized tensors. Unlike a `__torch_function__`, this layer costs nothing once none is left."""
    if not _waiting:
        with contextlib.suppress(ValueError):  # another thread was first
            interception.remove(_guard, _DEPTH)
    elif target.public.__name__ not in _ALLOWED:
        for item in (*args, *kwargs.values()):
            if any(map(is_lazy, item)) if item.__class__ in (list, tuple) else is_lazy(item):
                raise _no_elements(target.public.__name__)
    return proceed(args, kwargs)


def is_lazy(param: Any) -> bool:
    """Whether this is a parameter or buffer that has no shape yet."""
    return isinstance(param, UninitializedTensorMixin)


def _placeholder(cls: type, requires_grad: bool, device: Any, dtype: Any) -> Any:
    result = alias(torch.empty(0, device=device, dtype=dtype), cls)
    result.requires_grad = requires_grad
    _waiting[id(result)] = result
    interception.install(_guard, _DEPTH)
    return result


class UninitializedParameter(UninitializedTensorMixin, Parameter):  # type: ignore[misc]
    """A parameter of a lazy module, before the first input has shown its shape."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> UninitializedParameter:
        return _placeholder(cls, requires_grad, device, dtype)


class UninitializedBuffer(UninitializedTensorMixin, Tensor):  # type: ignore[misc]
    """A buffer of a lazy module, before the first input has shown its shape."""

    cls_to_become = Tensor

    def __new__(cls, requires_grad: bool = False, device: Any = None, dtype: Any = None,
                persistent: bool = True) -> UninitializedBuffer:
        result = _placeholder(cls, requires_grad, device, dtype)
        result.persistent, result._is_buffer = persistent, True
        return result
