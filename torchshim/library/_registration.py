"""The ways to define a custom operator and to give it kernels and a derivative."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torchshim._catalog.records import constrained
from torchshim.library import _schemas
from torchshim.library._operators import ANY_DEVICE, COMPOSITE, REGISTRY, Operator, entry

Kernel = Callable[..., Any]
DeviceTypes = str | Sequence[str] | None

_TAGS = {"tags": "Tags inform PyTorch's compilers."}
_KEYS = {"": COMPOSITE, "compositeimplicitautograd": COMPOSITE, "compositeexplicitautograd": ANY_DEVICE,
         "default": ANY_DEVICE}
_DEVICES = ("cpu", "cuda", "meta", "xpu", "mps", "hpu", "mtia", "xla", "privateuse1")


def _resolved(op: Any) -> Operator:
    if isinstance(op, (str, Operator, CustomOpDef)):
        return entry(op) if isinstance(op, str) else op if isinstance(op, Operator) else op._opoverload
    raise ValueError(f"An operator is given as a name, an overload or the result of custom_op, not as {type(op)}")


def _set(table: dict[Any, Any], key: Any, value: Any, lib: Library | None) -> None:
    """Enter a value, for as long as `lib` lasts."""
    if lib is not None:
        lib._undo.append(functools.partial(table.update, {key: table[key]}) if key in table
                         else functools.partial(table.pop, key, None))
    table[key] = value


def _add_kernel(operator: Operator, keys: DeviceTypes, func: Kernel | None, lib: Library | None) -> Any:
    """Register `func`, or without one give a decorator that does."""
    if func is None:
        return lambda function: _add_kernel(operator, keys, function, lib)
    if not callable(func):
        raise TypeError(f"The kernel of {operator.qualified} must be a function, not {type(func).__name__}")
    for key in [ANY_DEVICE] if keys is None else [keys] if isinstance(keys, str) else keys:
        if key.lower() not in _KEYS and key.lower().removeprefix("autocast") not in _DEVICES:
            raise NotImplementedError(f"torchshim has no dispatch key {key!r}. Register kernels by device, and use "
                                      "register_autograd and register_autocast for the rest.")
        _set(operator.kernels, _KEYS.get(key.lower(), key.lower()), func, lib)
    return func


@constrained(differences="Registrations last until `_destroy()`, not until the library is garbage-collected.")
class Library:
    """Definitions and kernels in one namespace. `kind` is "DEF" or "FRAGMENT", or "IMPL" for kernels alone."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "FRAGMENT", "IMPL"):
            raise ValueError(f'kind must be "DEF", "FRAGMENT" or "IMPL", but got {kind!r}')
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key
        self._undo: list[Callable[[], Any]] = []

    def _qualified(self, name: str) -> str:
        return name if "::" in name else f"{self.ns}::{name}"

    @constrained(ignored={"alias_analysis": "It informs TorchScript.", **_TAGS})
    def define(self, schema: str, alias_analysis: str = "", *, tags: Any = ()) -> str:
        """Define an operator from a schema such as "scale(Tensor x, float by=2) -> Tensor", and give its name."""
        del alias_analysis, tags
        name = _schemas.parse(schema)[0]
        if self.kind == "IMPL":
            raise RuntimeError(f'Cannot define {name} in a library of kind "IMPL". Use "DEF" or "FRAGMENT".')
        define(self._qualified(name), schema, lib=self)
        return name.rpartition("::")[2].partition(".")[0]

    @constrained(unsupported={"with_keyset": "There are no dispatch keys to pass."})
    def impl(self, op_name: Any, fn: Kernel, dispatch_key: str = "", *, with_keyset: bool = False,
             allow_override: bool = True) -> None:
        """Register the kernel for a device. With no key, it serves every device and is differentiated as written."""
        del with_keyset
        operator = _resolved(self._qualified(op_name) if isinstance(op_name, str) else op_name)
        key = (dispatch_key or self.dispatch_key).lower()
        if not allow_override and _KEYS.get(key, key) in operator.kernels:
            raise RuntimeError(f"{operator.qualified} already has a kernel for {key!r}")
        _add_kernel(operator, dispatch_key or self.dispatch_key, fn, self)

    def _destroy(self) -> None:
        while self._undo:
            self._undo.pop()()


@constrained(ignored=_TAGS)
def define(qualname: str, schema: str, *, lib: Library | None = None, tags: Any = ()) -> None:
    """Define "namespace::name" from a schema such as "(Tensor x) -> Tensor"."""
    del tags
    operator = entry(qualname)
    if operator.signature is not None:
        raise RuntimeError(f"The operator {qualname} is already defined")
    _, signature, operator.mutates = _schemas.parse(schema)
    _set(vars(operator), "signature", signature, lib)


def impl(qualname: str, types: str | Sequence[str], func: Kernel | None = None, *, lib: Library | None = None) -> Any:
    """Register the kernel for some device types, or for "default". Without `func`, it is a decorator."""
    if isinstance(qualname, Library):  # the older form: impl(library, name, dispatch_key)
        key: Any = func or qualname.dispatch_key
        return _add_kernel(entry(qualname._qualified(str(types))), key, None, qualname)
    decorator = _add_kernel(entry(qualname), types, func, lib)
    return decorator if func is None else None


def register_kernel(op: Any, device_types: DeviceTypes, func: Kernel | None = None, /, *,
                    lib: Library | None = None) -> Any:
    """Register the kernel for some device types; None means all. Without `func`, it is a decorator."""
    return _add_kernel(_resolved(op), device_types, func, lib)


@constrained(differences="The function serves meta tensors. The operator need not be defined yet.")
def register_fake(op: Any, func: Kernel | None = None, /, *, lib: Library | None = None, _stacklevel: int = 1,
                  allow_override: bool = True) -> Any:
    """Register the function that gives the shapes of the results. Without `func`, it is a decorator."""
    operator = _resolved(op)
    if not allow_override and "meta" in operator.kernels:
        raise RuntimeError(f"{operator.qualified} already has a fake implementation")
    return _add_kernel(operator, "meta", func, lib)


def impl_abstract(qualname: Any, func: Kernel | None = None, *, lib: Library | None = None,
                  _stacklevel: int = 1) -> Any:
    """The old name of `register_fake`."""
    warnings.warn("torch.library.impl_abstract is now called register_fake", FutureWarning, stacklevel=2)
    return register_fake(qualname, func, lib=lib)


@constrained(differences="An operator without a rule is mapped through its kernel. A rule's batches come first.")
def register_vmap(op: Any, func: Kernel | None = None, /, *, lib: Library | None = None) -> Any:
    """Register `func(info, in_dims, *args)`, which gives (result, out_dims) for whole batches, or be a decorator."""
    if func is None:
        return functools.partial(register_vmap, op, lib=lib)
    _set(vars(_resolved(op)), "vmap", func, lib)
    return func


@constrained(differences="The class is a subclass of Tensor, since there are no dispatch modes.")
def register_torch_dispatch(op: Any, torch_dispatch_class: Any, func: Kernel | None = None, /, *,
                            lib: Library | None = None) -> Any:
    """Register `func(cls, op, types, args, kwargs)` for calls on tensors of a class, or be a decorator."""
    if func is None:
        return functools.partial(register_torch_dispatch, op, torch_dispatch_class, lib=lib)
    _set(_resolved(op).subclass_rules, torch_dispatch_class, func, lib)
    return func


def register_autograd(op: Any, backward: Kernel, /, *, setup_context: Kernel | None = None,
                      lib: Library | None = None) -> None:
    """Register `backward(ctx, *grads)`, and `setup_context(ctx, inputs, output)` to save what it needs."""
    operator = _resolved(op)
    if operator.mutates:
        raise RuntimeError(f"Cannot register an autograd formula for {operator.qualified}, which changes its inputs")
    _set(vars(operator), "backward", backward, lib)
    _set(vars(operator), "setup_context", setup_context, lib)


def register_autocast(op: Any, device_type: str, cast_inputs: Any, /, *, lib: Library | None = None) -> None:
    """Under autocast for this device type, cast floating inputs to `cast_inputs` and run without autocast."""
    if device_type not in ("cpu", "cuda"):
        raise ValueError(f'device_type must be "cpu" or "cuda", but got {device_type!r}')
    _set(_resolved(op).casts, device_type, cast_inputs, lib)


class CustomOpDef:
    """What `custom_op` gives: the operator to call, with methods that add to it."""

    def __init__(self, operator: Operator) -> None:
        self._opoverload = operator

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._opoverload.qualified})>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._opoverload(*args, **kwargs)

    register_kernel = register_kernel
    register_fake = register_fake
    register_autograd = register_autograd
    register_autocast = register_autocast
    register_vmap = register_vmap
    register_torch_dispatch = register_torch_dispatch


@constrained(ignored=_TAGS, differences="A kernel's outputs are not checked against the schema, or for aliasing.")
def custom_op(name: str, fn: Kernel | None = None, /, *, mutates_args: str | Iterable[str],
              device_types: DeviceTypes = None, schema: str | None = None, tags: Any = None) -> Any:
    """Make an annotated function the operator "namespace::name". Without `fn`, it is a decorator."""
    if fn is None:
        return functools.partial(custom_op, name, mutates_args=mutates_args, device_types=device_types, schema=schema,
                                 tags=tags)
    signature = _schemas.of_function(fn) if schema is None else _schemas.parse(schema)[1]
    mutated = set(signature.parameters if mutates_args == "unknown" else mutates_args)
    if unknown := mutated - signature.parameters.keys():
        raise ValueError(f"mutates_args names {sorted(unknown)}, which are not arguments of {name}")
    if entry(name).opaque:  # defined again, as in a notebook
        packet, _, overload = name.partition(".")
        del REGISTRY[packet][overload or "default"]
    operator = entry(name)
    if operator.signature is not None:
        raise RuntimeError(f"The operator {name} is already defined")
    operator.signature, operator.mutates, operator.opaque = signature, bool(mutated), True
    _add_kernel(operator, device_types, fn, None)
    return functools.update_wrapper(CustomOpDef(operator), fn, updated=())
