"""Modules that keep only their inputs for the backward pass, and leave the keys of a state dict as they were."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterator
from typing import Any

from torchshim.autograd.graph import save_on_cpu
from torchshim.distributed._wrapping import Wrapper, chosen_by, replace_modules
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter
from torchshim.utils.checkpoint import checkpoint

__all__ = ["ActivationWrapper", "CheckpointImpl", "CheckpointWrapper", "OffloadWrapper",
           "apply_activation_checkpointing", "checkpoint_wrapper", "offload_wrapper"]

_CHECKPOINT_WRAPPED_MODULE = "_checkpoint_wrapped_module"
_CHECKPOINT_PREFIX = f"{_CHECKPOINT_WRAPPED_MODULE}."


class CheckpointImpl(enum.Enum):
    """The two values of `use_reentrant` in `torch.utils.checkpoint`."""

    REENTRANT = 1
    NO_REENTRANT = 2


class ActivationWrapper(Wrapper):  # pylint: disable=abstract-method
    """The base of the wrappers that change how a module's activations are kept."""

    _child = _CHECKPOINT_WRAPPED_MODULE

    def __init__(self, mod: Module) -> None:  # pylint: disable=useless-parent-delegation  # PyTorch's argument name
        super().__init__(mod)

    def named_parameters(self, *args: Any, **kwargs: Any) -> Iterator[tuple[str, Parameter]]:
        """The parameters, under the names that they had before any wrapping."""
        return ((name.replace(_CHECKPOINT_PREFIX, ""), item)
                for name, item in super().named_parameters(*args, **kwargs))


class OffloadWrapper(ActivationWrapper):
    """Keeps the activations of a module on the CPU until the backward pass."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the module."""
        with save_on_cpu():
            return self._checkpoint_wrapped_module(*args, **kwargs)


class CheckpointWrapper(ActivationWrapper):
    """Calls a module through `checkpoint_fn(module, *args, **kwargs)`, by default `torch.utils.checkpoint`'s."""

    def __init__(self, mod: Module, checkpoint_impl: CheckpointImpl = CheckpointImpl.NO_REENTRANT,
                 checkpoint_fn: Callable[..., Any] | None = None, **checkpoint_fn_kwargs: Any) -> None:
        super().__init__(mod)
        self.checkpoint_impl = CheckpointImpl(checkpoint_impl)
        if checkpoint_fn is None:
            checkpoint_fn = functools.partial(checkpoint, use_reentrant=checkpoint_impl is CheckpointImpl.REENTRANT)
        self.checkpoint_fn = functools.partial(checkpoint_fn, **checkpoint_fn_kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the module."""
        module, names = self._checkpoint_wrapped_module, list(kwargs)
        if self.checkpoint_impl is CheckpointImpl.NO_REENTRANT or not kwargs:
            return self.checkpoint_fn(module, *args, **kwargs)

        def by_position(*items: Any) -> Any:  # a reentrant checkpoint follows the gradients of positional tensors only
            return module(*items[:-len(names)], **dict(zip(names, items[-len(names):])))

        return self.checkpoint_fn(by_position, *args, *kwargs.values())


def offload_wrapper(module: Module) -> Module:
    """The module in an `OffloadWrapper`."""
    return OffloadWrapper(module)


def checkpoint_wrapper(module: Module, checkpoint_impl: CheckpointImpl = CheckpointImpl.NO_REENTRANT,
                       checkpoint_fn: Callable[..., Any] | None = None, **checkpoint_fn_kwargs: Any) -> Module:
    """The module in a `CheckpointWrapper`."""
    return CheckpointWrapper(module, checkpoint_impl, checkpoint_fn, **checkpoint_fn_kwargs)


def apply_activation_checkpointing(model: Module, checkpoint_wrapper_fn: Callable[..., Module] = checkpoint_wrapper,
                                   check_fn: Callable[[Module], bool] = lambda _: True,
                                   auto_wrap_policy: Any = None) -> None:
    """Wrap, in place, the descendants that `check_fn` accepts, or those that a policy of `fsdp.wrap` chooses."""
    if auto_wrap_policy is None:
        chosen: dict[Module, dict[str, Any]] = {item: {} for item in model.modules() if check_fn(item)}
    else:
        chosen = chosen_by(auto_wrap_policy, model, set(), set())
    replace_modules(model, chosen, checkpoint_wrapper_fn)
