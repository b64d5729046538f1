"""Computing a module's tensor from other parameters each time that it is read."""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from torchshim._namespace import populate as _populate
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.tensor import Tensor
from torchshim.nn.modules.container import ModuleDict, ModuleList
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter

__all__ = ["ParametrizationList", "cached", "is_parametrized", "register_parametrization", "remove_parametrizations",
           "transfer_parametrizations_and_params", "type_before_parametrizations"]


class _Cache(threading.local):
    values: dict[Module, Tensor] | None = None


_cache = _Cache()


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Compute each parametrized tensor only once within a block."""
    outer = _cache.values
    _cache.values = {} if outer is None else outer
    try:
        yield
    finally:
        _cache.values = outer


def _register(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _check_like(result: Any, model: Tensor, source: str, shape: bool = True) -> None:
    if not isinstance(result, Tensor):
        raise ValueError(f"{source} must give a tensor, but gave {type(result).__name__}")
    if result.dtype != model.dtype or shape and result.shape != model.shape:
        raise ValueError(f"{source} must keep the dtype{' and shape' * shape} ({model.dtype}, {list(model.shape)}), "
                         f"but gave {result.dtype}, {list(result.shape)}")


def _inverted(module: Any, value: Any) -> Any:
    """What `right_inverse` gives, or the value itself if the parametrization has none."""
    with contextlib.suppress(NotImplementedError):
        return module.right_inverse(value) if hasattr(module, "right_inverse") else value
    return value


class ParametrizationList(ModuleList):
    """The chain of parametrizations of one tensor. It holds their input: `original`, or `original0`, `original1`..."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("a ParametrizationList needs at least one module")
        super().__init__(modules)
        self.unsafe = unsafe
        before, source = original.detach(), original
        with no_grad():
            for module in reversed(modules):
                source = _inverted(module, source)
        self.is_tensor = isinstance(source, Tensor)
        parts: Any = [source] if self.is_tensor else source
        if not isinstance(parts, Sequence) or not all(isinstance(part, Tensor) for part in parts):
            raise ValueError(f"right_inverse must give a tensor or a sequence of them, not {type(source).__name__}")
        self.ntensors = len(parts)
        if self.is_tensor:
            _check_like(source, original, "right_inverse", shape=False)
            original.data = source
            _register(self, "original", original)
        for place, part in enumerate(() if self.is_tensor else parts):
            part = Parameter(part, False) if isinstance(original, Parameter) else part
            _register(self, f"original{place}", part.requires_grad_(original.requires_grad))
        try:
            if not unsafe:
                _check_like(self(), before, "unless unsafe=True, a parametrization")
        except Exception:
            original.data = before
            raise

    def _originals(self) -> list[Tensor]:
        return [self.original] if self.is_tensor else [getattr(self, f"original{n}") for n in range(self.ntensors)]

    @no_grad()
    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that the chain gives `value`."""
        for module in reversed(list(self)):
            if not hasattr(module, "right_inverse"):
                raise RuntimeError(f"the tensor cannot be assigned, as {type(module).__name__} has no right_inverse")
            value = module.right_inverse(value)
        parts: Any = [value] if self.is_tensor else value
        if not isinstance(parts, Sequence) or len(parts) != self.ntensors:
            raise ValueError(f"right_inverse must give a sequence of {self.ntensors} tensors, as it did at first")
        for original, part in zip(self._originals(), parts):
            _check_like(part, original, "right_inverse", shape=False)
        for original, part in zip(self._originals(), parts):
            original.data = part

    def forward(self) -> Tensor:
        values = self._originals()
        for module in self:
            values = [module(*values)]
        return values[0]


def _computed(name: str) -> property:
    def read(module: Module) -> Tensor:
        chain, known = module.parametrizations[name], _cache.values
        if known is None:
            return chain()
        if chain not in known:
            known[chain] = chain()
        return known[chain]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def _refuse_pickling(module: Module) -> None:
    raise RuntimeError(f"a {module._get_name()} cannot be pickled; save its state_dict() instead")


def _copy(module: Module, memo: dict[int, Any]) -> Module:
    result = memo[id(module)] = object.__new__(type(module))
    vars(result).update(copy.deepcopy(vars(module), memo))
    return result


def _set_class(module: Module, plain: type) -> None:
    """Give a module a new class, with one property for each parametrized tensor. Its copies keep the old one."""
    if not module.parametrizations:
        del module.parametrizations
        module.__class__ = plain
        return
    members = {"__getstate__": _refuse_pickling, "__deepcopy__": getattr(plain, "__deepcopy__", _copy)}
    module.__class__ = type(f"Parametrized{plain.__name__}", (plain,),
                            members | {name: _computed(name) for name in module.parametrizations})


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this tensor of the module is parametrized, or by default any."""
    chains = getattr(module, "parametrizations", None)
    return isinstance(chains, ModuleDict) and (len(chains) > 0 if tensor_name is None else tensor_name in chains)


def type_before_parametrizations(module: Module) -> type:
    """The class that the module has without its parametrizations."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(module: Module, tensor_name: str, parametrization: Module, *, unsafe: bool = False) -> Any:
    """Have reads of a parameter or buffer go through `parametrization`, and assignments through its `right_inverse`.

    With `unsafe`, it may change the dtype and the shape.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        chain = module.parametrizations[tensor_name]
        if not unsafe:
            current = getattr(module, tensor_name)
            result = parametrization(current)
            _check_like(result, current, "unless unsafe=True, a parametrization")
            _check_like(_inverted(parametrization, result), current, "unless unsafe=True, right_inverse")
        chain.append(parametrization).unsafe |= unsafe
        return module
    if tensor_name not in module._parameters and tensor_name not in module._buffers:
        raise ValueError(f"{module._get_name()} has no parameter or buffer {tensor_name!r}")
    chain = ParametrizationList([parametrization], getattr(module, tensor_name), unsafe)
    plain = type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = chain
    _set_class(module, plain)
    return module


def remove_parametrizations(module: Module, tensor_name: str, leave_parametrized: bool = True) -> Any:
    """Make a tensor a plain one again: with its computed value, or else with that of the original."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{module._get_name()} has no parametrization on {tensor_name!r}")
    chain, plain = module.parametrizations[tensor_name], type_before_parametrizations(module)
    if chain.is_tensor:
        tensor = chain.original
        if leave_parametrized:
            tensor.data = getattr(module, tensor_name)
    elif leave_parametrized:
        tensor = getattr(module, tensor_name)
        tensor = Parameter(tensor) if tensor.requires_grad else tensor
    else:
        raise ValueError(f"{tensor_name!r} is computed from several tensors, so it needs leave_parametrized=True")
    del module.parametrizations[tensor_name]
    _set_class(module, plain)
    _register(module, tensor_name, tensor)
    return module


def transfer_parametrizations_and_params(from_module: Module, to_module: Module, tensor_name: str | None = None) -> Any:
    """Have `to_module` share the parametrizations and originals of `from_module`, for one tensor or for all."""
    if not is_parametrized(from_module):
        return to_module
    for name in [tensor_name] if tensor_name else from_module.parametrizations:
        if not hasattr(to_module, name):
            setattr(to_module, name, Parameter(getattr(from_module, name)))
        chain = from_module.parametrizations[name]
        for link in chain:
            register_parametrization(to_module, name, link)
        for key, original in (chain._parameters | chain._buffers).items():
            setattr(to_module.parametrizations[name], key, original)
    return to_module


_populate(globals())
