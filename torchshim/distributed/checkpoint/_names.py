"""The names of a model's tensors in checkpoints, which do not depend on its wrappers or on the number of ranks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.objects import gather_all
from torchshim.distributed._wrapping import Wrapper
from torchshim.distributed.checkpoint import _full, _shards
from torchshim.distributed.checkpoint._owned import Owned
from torchshim.nn.modules.module import Module
from torchshim.nn.parallel.distributed import DistributedDataParallel


def _wrapped(module: Module) -> str | None:
    """The name of the child that a wrapper stands for."""
    if isinstance(module, DistributedDataParallel):
        return "module"
    return getattr(type(module), "_child", None)


def _modules(module: Module, prefix: str = "") -> Iterator[tuple[str, Module]]:
    """Each module, with the prefix that it would have without wrappers."""
    yield prefix, module
    for name, child in module._modules.items():
        if child is not None:
            yield from _modules(child, prefix if name == _wrapped(module) else f"{prefix}{name}.")


def _unwrapped(module: Any, key: str) -> str:
    """A path within a module, without the wrappers on the way."""
    parts = []
    for part in key.split("."):
        while isinstance(module, Wrapper) and part != module._child:  # its state dict skips the child's name
            module = module._modules[module._child]
        if module is None or part != _wrapped(module):
            parts.append(part)
        module = None if module is None else module._modules.get(part)
    return ".".join(parts)


class Names:
    """The names for one model."""

    def __init__(self, model: Module) -> None:
        self.model, self.modules = model, list(_modules(model))
        self.owned: dict[str, Owned] = {}  # by name on this rank
        self._renamed: dict[str, str] = {}
        for prefix, module in self.modules:
            for path, place in module._owned_tensors() if hasattr(type(module), "_owned_tensors") else ():
                local = _unwrapped(module, path)
                self.owned[prefix + local] = place
                self._renamed[prefix + local] = prefix + place.whole_prefix + local.removeprefix(place.own_prefix)
        self.groups: list[ProcessGroup] = list(dict.fromkeys(
            place.group for place in self.owned.values() if not place.stacked))

    def local(self, key: str) -> str:
        """A key of the model's own state dict, without the wrappers in it."""
        return _unwrapped(self.model, key)

    def stored(self, local: str) -> str:
        """The name in a checkpoint."""
        return self._renamed.get(local, local)

    def parameters(self) -> dict[Tensor, str]:
        """Each parameter's local name; the first, if it has several."""
        found: dict[Tensor, str] = {}
        for prefix, module in self.modules:
            for name, parameter in module._parameters.items():
                if parameter is not None:
                    found.setdefault(parameter, prefix + name)
        return found

    def everyones(self, names: Sequence[str]) -> list[str]:
        """Stored names, with those that the ranks with the other experts have in the same list."""
        for group in self.groups:
            names = _full.merged(gather_all(group, "gathering the names of experts", names))
        return list(names)

    def outward(self, local: str, value: Any) -> Any:
        """A tensor of the model, or one with the same first dimension, as a checkpoint takes it."""
        place = self.owned.get(local)
        if place is None or not place.stacked or not isinstance(value, Tensor) or not value.ndim:
            return value
        return _shards.stacked(value, place.group)

    def inward(self, local: str, value: Any, like: Any) -> Any:
        """This rank's part of a stored tensor, where the model has `like`. One of another shape stays as it is."""
        if not isinstance(value, Tensor) or not isinstance(like, Tensor) or not value.ndim:
            return value
        place = self.owned.get(local)
        if place is not None and place.stacked:
            return _shards.own_rows(value, len(like), place.group, self.stored(local))
        return _shards.placed_like(value, like) if value.shape == like.shape else value
