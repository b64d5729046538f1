"""DistributedDataParallel without a wrapper: the module keeps its attributes and the names in its state dict."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from torchshim.distributed.fsdp import FSDPModule
from torchshim.nn.modules.module import Module
from torchshim.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DDP", "replicate"]


class _Replication:
    """The wrapper is made at the first call, since the module may be on the meta device until then."""

    def __init__(self, ignored: list[Module], options: dict[str, Any]) -> None:
        self.ignored, self.options = ignored, options
        self.wrapper: DistributedDataParallel | None = None
        self.hook: tuple[Any, ...] = ()
        self.synchronizing, self.inside = True, False

    def wrapper_of(self, module: Module) -> DistributedDataParallel:
        """The wrapper, which the first call makes on all ranks together."""
        if self.wrapper is None:
            left_out = {item for part in self.ignored for item in (*part.parameters(), *part.buffers())}
            vars(module)["_ddp_params_and_buffers_to_ignore"] = [
                *getattr(module, "_ddp_params_and_buffers_to_ignore", ()),
                *(name for name, item in (*module.named_parameters(), *module.named_buffers()) if item in left_out)]
            self.wrapper = DistributedDataParallel(module, **self.options)
        if self.hook:
            self.wrapper.register_comm_hook(*self.hook)
        self.hook, self.wrapper.require_backward_grad_sync = (), self.synchronizing
        return self.wrapper


class DDP:
    """The class that `replicate` adds to a module's own."""

    _replication: _Replication
    _plain_class: type

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """A new module of this class, such as a slice of a `Sequential`, is not replicated."""
        return cls._plain_class(*args, **kwargs)

    def __reduce_ex__(self, _: Any) -> Any:
        raise TypeError("a replicated model cannot be copied or pickled; save its state dict instead")

    def __call__(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        state = self._replication
        if state.inside:
            return super().__call__(*args, **kwargs)  # type: ignore[misc]  # pylint: disable=no-member
        state.inside = True
        try:
            return state.wrapper_of(self)(*args, **kwargs)
        finally:
            state.inside = False

    def set_requires_gradient_sync(self, requires_gradient_sync: bool) -> None:
        """With False, the passes that follow add up this rank's gradients without communication."""
        self._replication.synchronizing = requires_gradient_sync

    def register_comm_hook(self, state: Any, hook: Callable[..., Any]) -> None:
        """As the wrapper's method."""
        self._replication.hook = state, hook


@functools.cache
def _replicated_class(plain: type) -> type:
    return type(f"DDP{plain.__name__}", (DDP, plain), {"_plain_class": plain})


def replicate(module: Module, ignored_modules: Iterable[Module] | None = None, **kwargs: Any) -> Module:
    """Have `backward()` average a module's gradients over the ranks, apart from those of ignored and sharded modules.

    It takes the wrapper's options, with `device_id` for `device_ids`, and a `device_mesh` of one dimension.
    """
    if isinstance(module, (DDP, FSDPModule)):
        raise RuntimeError(f"this {type(module).__name__} is already replicated or sharded")
    if (mesh := kwargs.pop("device_mesh", None)) is not None:
        if kwargs.get("process_group") is not None:
            raise RuntimeError("device_mesh and process_group both name the ranks. Pass only one of them.")
        kwargs["process_group"] = mesh.get_group()
    if (device := kwargs.pop("device_id", None)) is not None and str(device) != "cpu":
        kwargs["device_ids"] = [device]
    inspect.signature(DistributedDataParallel).bind(module, **kwargs)
    sharded = [item for item in module.modules() if isinstance(item, FSDPModule)]
    vars(module)["_replication"] = _Replication([*(ignored_modules or ()), *sharded], kwargs)
    module.__class__ = _replicated_class(type(module))  # type: ignore[arg-type]
    return module
