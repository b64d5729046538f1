"""The settings of a module within a graph, and the handle through which a graph shows its modules."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torchshim._ops.global_tensors import placement as Placement
from torchshim.nn.modules.module import Module
from torchshim.utils._pytree import tree_map_only

settings: weakref.WeakKeyDictionary[Module, GraphModule] = weakref.WeakKeyDictionary()
_GIVING_MODULES = frozenset({"children", "named_children", "modules", "named_modules", "get_submodule", "items",
                             "values"})


class GraphModule:
    """What `module.to(GraphModule)` gives: the module's settings, which count while a graph that holds it is called.

    With `activation_checkpointing` the module keeps only its inputs, and runs again in the backward pass.
    """

    __slots__ = ("activation_checkpointing", "stage_id", "stage_placement")

    def __init__(self) -> None:
        self.activation_checkpointing = False
        self.stage_id: int | None = None
        self.stage_placement: Placement | None = None

    @staticmethod
    def _of_module(module: Module) -> GraphModule:
        return settings.setdefault(module, GraphModule())

    def set_stage(self, stage_id: int | None = None, placement: Placement | None = None) -> None:
        """Put the module in a pipeline stage. The stage's ranks are by default those of the module's parameters."""
        if stage_id is not None and not (isinstance(stage_id, int) and stage_id >= 0):
            raise ValueError(f"stage_id must be a whole number from 0, but is {stage_id!r}")
        if placement is not None and not isinstance(placement, Placement):
            raise TypeError(f"placement must be a torchshim.placement, not {placement!r}")
        self.stage_id, self.stage_placement = stage_id, placement


class Handle:
    """A graph's module as seen outside `build`. It adds `config`, a name that `Module` must leave to its subclasses."""

    __slots__ = ("origin",)
    origin: Any

    def __init__(self, module: Module) -> None:
        object.__setattr__(self, "origin", module)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for `isinstance`
        return type(self.origin)

    def to(self, *args: Any, **kwargs: Any) -> Any:
        """The module itself for `nn.Module`, and otherwise `Module.to`."""
        return self.origin if len(args) == 1 and args[0] is Module else self.origin.to(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "config" and not hasattr(self.origin, name):
            return GraphModule._of_module(self.origin)
        found = getattr(self.origin, name)
        if name in _GIVING_MODULES and hasattr(found, "__self__"):
            return lambda *args, **kwargs: _handles(found(*args, **kwargs))
        return Handle(found) if isinstance(found, Module) else found

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.origin, name, unwrapped(value))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.origin(*args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        return tree_map_only(Module, Handle, self.origin[key])

    def __iter__(self) -> Iterator[Any]:
        return _handles(iter(self.origin))

    def __len__(self) -> int:
        return len(self.origin)

    def __bool__(self) -> bool:
        return bool(self.origin)

    def __repr__(self) -> str:
        return repr(self.origin)


def _handles(found: Any) -> Any:
    return Handle(found) if isinstance(found, Module) else (tree_map_only(Module, Handle, item) for item in found)


def unwrapped(value: Any) -> Any:
    """The module behind a handle. Anything else stays as it is."""
    return value.origin if isinstance(value, Handle) else value


@contextlib.contextmanager
def calling_through(wrappers: Mapping[Module, Callable[..., Any]]) -> Iterator[None]:
    """For a while, have each module's `forward(...)` be `wrapper(forward, ...)`."""
    before = {module: vars(module).get("forward") for module in wrappers}
    try:
        for module, wrapper in wrappers.items():
            vars(module)["forward"] = functools.partial(wrapper, module.forward)
        yield
    finally:
        for module, own in before.items():
            vars(module).pop("forward", None)
            if own is not None:
                vars(module)["forward"] = own
