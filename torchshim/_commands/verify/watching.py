"""The points at which a script's values are seen, the same on PyTorch and on torchshim."""

from __future__ import annotations

import functools
import importlib
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from torchshim._commands.verify.sides import Seen, Side

_CONTAINERS = ("Sequential", "DataParallel", "DistributedDataParallel", "OptimizedModule")


class _Parameter(NamedTuple):
    reference: weakref.ref[Any]
    name: str
    origin: str = ""


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Replace a function by `around(function, *args, **kwargs)`."""
    plain = getattr(owner, name)

    @functools.wraps(plain)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return around(plain, *args, **kwargs)

    setattr(owner, name, wrapped)


def _is_built_in(module: Any) -> bool:
    return type(module).forward.__module__.partition(".")[0] in ("torch", "torchshim")


def _is_opaque(module: Any) -> bool:
    """Whether the two frameworks may call other modules inside this one, as PyTorch's fused inference does."""
    kind = type(module).__name__
    return kind == "ParametrizationList" or _is_built_in(module) and not module.training and kind not in _CONTAINERS


class Watcher:
    """Shows a Side the inputs and outputs of modules, the gradients and the updates."""

    def __init__(self, side: Side) -> None:
        self._side, self._torch = side, side.torch
        self._calls: list[Any] = []
        self._in_backward = False
        self._modules: dict[int, tuple[weakref.ref[Any], str]] = {}
        self._parameters: dict[int, _Parameter] = {}  # in the order of their last use

    def install(self) -> None:
        """Begin to watch."""
        torch = self._torch
        torch.compiler.set_stance("force_eager")  # or PyTorch would trace the watching too
        wrap(torch.nn.Module, "__call__", self._call)
        wrap(torch.Tensor, "backward", self._backward)
        wrap(torch.autograd, "backward", self._backward)
        wrap(torch.autograd, "grad", functools.partial(self._backward, returns=True))
        optimizers = importlib.import_module(f"{torch.__name__}.optim.optimizer")
        wrap(optimizers.Optimizer, "add_param_group", self._add_group)
        optimizers.register_optimizer_step_pre_hook(self._before_update)
        optimizers.register_optimizer_step_post_hook(self._after_update)

    def _watching(self) -> bool:
        # What a backward pass computes again for a checkpoint is up to the framework.
        return not self._in_backward and self._side.in_main_thread()

    def _see(self, values: Iterator[Seen]) -> None:
        if found := list(values):
            self._side.see(found)

    def _tensors(self, item: Any, path: str = "") -> Iterator[tuple[str, Any]]:
        """The tensors in nested results, each with the subscripts that lead to it."""
        if isinstance(item, self._torch.Tensor):
            yield path, item
        elif isinstance(item, (Mapping, tuple, list)):
            for key, part in item.items() if isinstance(item, Mapping) else enumerate(item):
                yield from self._tensors(part, f"{path}[{key!r}]" if isinstance(key, (int, str)) else f"{path}[...]")

    def _known(self, parameter: Any) -> _Parameter | None:
        entry = self._parameters.get(id(parameter))
        return entry if entry and entry.reference() is parameter else None

    def _name(self, module: Any) -> str:
        """Its path from the outermost module that holds it."""
        reference, name = self._modules.get(id(module), (lambda: None, ""))
        if reference() is not module:
            name = type(module).__name__
            for path, member in module.named_modules(prefix=name):
                self._modules[id(member)] = weakref.ref(member), path
            self._see(self._new_parameters(module, name))
        return name

    def _new_parameters(self, module: Any, prefix: str) -> Iterator[Seen]:
        for path, parameter in module.named_parameters(prefix=prefix):
            if not isinstance(parameter, self._torch.nn.parameter.UninitializedParameter):
                yield Seen("parameter", f"the first value of {path}", parameter)
            self._parameters[id(parameter)] = _Parameter(weakref.ref(parameter), path)

    def _call(self, plain: Callable[..., Any], module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not self._watching():
            return plain(module, *args, **kwargs)
        hidden = type(module).__name__ == "ParametrizationList" or any(map(_is_opaque, self._calls))
        if not hidden:
            name = self._name(module)
            title = name if "." not in name else f"{name} ({type(module).__name__})"
            self._note_use(module)
            inputs: dict[Any, Any] = dict([*enumerate(args), *sorted(kwargs.items())])
            self._see(Seen("input", f"the input{path} of {title}", tensor)
                      for path, tensor in self._tensors(args[0] if list(inputs) == [0] else inputs))
        self._calls.append(module)
        try:
            result = plain(module, *args, **kwargs)
        finally:
            self._calls.pop()
        if not hidden:
            self._see(Seen("output", f"the output{path} of {title}", tensor, outermost=not self._calls)
                      for path, tensor in self._tensors(result))
            if module.training:
                self._see(Seen("buffer", f"the buffer {path}", buffer)
                          for path, buffer in module.named_buffers(name, recurse=False))
        return result

    def _note_use(self, module: Any) -> None:
        for parameter in module.parameters(recurse=False):
            if entry := self._known(parameter):
                del self._parameters[id(parameter)]
                self._parameters[id(parameter)] = entry._replace(origin=entry.origin or "".join(self._side.lines()[:1]))

    def _add_group(self, plain: Callable[..., Any], optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        plain(optimizer, *args, **kwargs)
        for index, parameter in enumerate(self._of(optimizer)):
            if not self._known(parameter):
                self._parameters[id(parameter)] = _Parameter(weakref.ref(parameter),
                                                             f"parameter {index} of {type(optimizer).__name__}")

    @staticmethod
    def _of(optimizer: Any) -> list[Any]:
        return [parameter for group in optimizer.param_groups for parameter in group["params"]]

    def _gradients(self, parameters: Sequence[Any], when: str = "") -> Iterator[Seen]:
        for parameter in parameters:
            if parameter.requires_grad and parameter.is_leaf and (entry := self._known(parameter)):
                yield Seen("gradient", f"the gradient of {entry.name}{when}", parameter.grad, entry.origin)

    def _backward(self, plain: Callable[..., Any], /, *args: Any, returns: bool = False, **kwargs: Any) -> Any:
        # Each framework builds torch.func and autograd.functional from passes of its own choosing.
        caller = sys._getframe(2).f_globals.get("__name__", "")
        if not self._watching() or caller.partition(".")[0] in ("torch", "torchshim"):
            return plain(*args, **kwargs)
        roots = args[0] if args else kwargs.get("tensors", kwargs.get("outputs"))
        self._see(Seen("loss value", f"the loss{path}", tensor) for path, tensor in self._tensors(roots))
        self._in_backward = True
        try:
            result = plain(*args, **kwargs)
        finally:
            self._in_backward = False
        if returns:
            self._see(Seen("gradient", f"the result{path} of autograd.grad", item)
                      for path, item in self._tensors(result))
        else:  # from the loss backwards, so that the first to depart is nearest to the cause
            alive = (entry.reference() for entry in reversed(self._parameters.values()))
            self._see(self._gradients([item for item in alive if item is not None]))
        return result

    def _before_update(self, optimizer: Any, *_: Any) -> None:
        if self._watching():  # again, since they may have been clipped or scaled
            self._see(self._gradients(self._of(optimizer), f" as {type(optimizer).__name__} gets it"))
            self._side.remember(self._of(optimizer))

    def _after_update(self, optimizer: Any, *_: Any) -> None:
        if self._watching():
            self._see(Seen("update", f"the update of {entry.name} by {type(optimizer).__name__}", parameter)
                      for parameter in self._of(optimizer) if (entry := self._known(parameter)))
            self._side.steps += 1
