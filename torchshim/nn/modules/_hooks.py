"""The hooks that apply to every module, and the call of a module that has hooks."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from torchshim._tensor.nodes import Hooks, RemovableHandle, add_hook
from torchshim.nn.modules import _backward_hooks

if TYPE_CHECKING:
    from torchshim.nn.modules.module import Module

Hook = Callable[..., Any]

_global_buffer_registration_hooks = Hooks()
_global_module_registration_hooks = Hooks()
_global_parameter_registration_hooks = Hooks()
_global_forward_pre_hooks = Hooks()
_global_forward_hooks = Hooks()
_global_forward_hooks_always_called: dict[int, bool] = {}
_global_forward_hooks_with_kwargs: dict[int, bool] = {}
_global_backward_pre_hooks = Hooks()
_global_backward_hooks = Hooks()
_global_partial_backward_hooks: dict[int, bool] = {}  # those of the deprecated kind


def register(table: Hooks, hook: Hook, prepend: bool, *flags: tuple[dict[int, bool], bool]) -> RemovableHandle:
    """Add a hook to a table, and its id to each table of `flags` that comes with a true value."""
    handle = RemovableHandle(table, extra_dict=[marks for marks, _ in flags])
    table[handle.id] = hook
    if prepend:
        table.move_to_end(handle.id, last=False)
    for marks, wanted in flags:
        if wanted:
            marks[handle.id] = True
    return handle


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, buffer)` whenever a module gets a buffer. It may return a replacement."""
    return add_hook(_global_buffer_registration_hooks, hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, child)` whenever a module gets a child. It may return a replacement."""
    return add_hook(_global_module_registration_hooks, hook)


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, parameter)` whenever a module gets a parameter. It may return a replacement."""
    return add_hook(_global_parameter_registration_hooks, hook)


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """As `Module.register_forward_pre_hook`, for every module, ahead of its own hooks."""
    return add_hook(_global_forward_pre_hooks, hook)


def register_module_forward_hook(hook: Hook, *, with_kwargs: bool = False,
                                 always_call: bool = False) -> RemovableHandle:
    """As `Module.register_forward_hook`, for every module, ahead of its own hooks."""
    return register(_global_forward_hooks, hook, False, (_global_forward_hooks_with_kwargs, with_kwargs),
                    (_global_forward_hooks_always_called, always_call))


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """As `Module.register_full_backward_pre_hook`, for every module, ahead of its own hooks."""
    return add_hook(_global_backward_pre_hooks, hook)


def _register_backward(hook: Hook, partial: bool) -> RemovableHandle:
    check_one_kind(not _global_partial_backward_hooks if _global_backward_hooks else None, not partial)
    return register(_global_backward_hooks, hook, False, (_global_partial_backward_hooks, partial))


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """As `Module.register_full_backward_hook`, for every module, ahead of its own hooks."""
    return _register_backward(hook, False)


def register_module_backward_hook(hook: Hook) -> RemovableHandle:
    """As the deprecated `Module.register_backward_hook`, for every module."""
    return _register_backward(hook, True)


def check_one_kind(full_so_far: bool | None, full: bool) -> None:
    """Raise if the two kinds of backward hook would be mixed."""
    if full_so_far not in (None, full):
        raise RuntimeError("regular and full backward hooks cannot be used together; use only full backward hooks")


def offered(table: Hooks, module: Module, name: str, member: Any) -> Any:
    """A new member of a module, after the registration hooks have had their say."""
    for hook in table.values():
        replacement = hook(module, name, member)
        member = member if replacement is None else replacement
    return member


def _run_pre_hooks(module: Module, call: list[Any]) -> None:
    """Update the list [args, kwargs] in place, so that it is current also when a hook raises."""
    for key, hook in [*_global_forward_pre_hooks.items(), *module._forward_pre_hooks.items()]:
        if key not in module._forward_pre_hooks_with_kwargs:
            if (changed := hook(module, call[0])) is not None:
                call[0] = changed if isinstance(changed, tuple) else (changed,)
        elif (changed := hook(module, *call)) is not None:
            if not isinstance(changed, tuple) or len(changed) != 2:
                raise RuntimeError(f"a forward pre-hook with kwargs must return None or (args, kwargs), not {changed}")
            call[:] = changed


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run `module.forward` between its hooks."""
    call: list[Any] = [args, kwargs]
    result, started = None, set()

    def after(key: int, hook: Hook) -> Any:
        started.add(key)
        wide = key in module._forward_hooks_with_kwargs or key in _global_forward_hooks_with_kwargs
        changed = hook(module, *(call if wide else call[:1]), result)
        return result if changed is None else changed

    def post_hooks() -> list[tuple[int, Hook]]:
        return [*_global_forward_hooks.items(), *module._forward_hooks.items()]

    try:
        _run_pre_hooks(module, call)
        (full, partial), before = module._get_backward_hooks(), module._get_backward_pre_hooks()
        watch = _backward_hooks.Watch(module, before, full) if before or full else None
        if watch:
            call[0] = watch.inputs(call[0])
        result = module.forward(*call[0], **call[1])
        for entry in post_hooks():
            result = after(*entry)
        if watch:
            result = watch.outputs(result)
        if partial:
            _backward_hooks.hook_last_operation(module, result, partial)
        return result
    except Exception:
        for key, hook in post_hooks():
            if key not in started and (key in module._forward_hooks_always_called
                                       or key in _global_forward_hooks_always_called):
                try:
                    result = after(key, hook)
                except Exception as error:  # pylint: disable=broad-exception-caught
                    warnings.warn(f"a forward hook with always_call=True failed during another error: {error}")
        raise
