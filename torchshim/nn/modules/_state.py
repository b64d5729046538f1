"""Loading a state dict into a tree of modules."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from torchshim import _deferred, _engine
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.tensor import Tensor
from torchshim.nn.parameter import Parameter, is_lazy

if TYPE_CHECKING:
    from torchshim.nn.modules.module import Module

_EXTRA_STATE_KEY_SUFFIX = "_extra_state"
_COMPILED = "_orig_mod"


class _IncompatibleKeys(NamedTuple):
    """The keys that a module wanted and did not find, and those that it found and did not want."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"
        return "<All keys matched successfully>"


class _WrappedHook:
    """A load pre-hook, bound to its module if it takes one. It can be copied and pickled with the module."""

    __module__ = _IncompatibleKeys.__module__ = "torchshim.nn.modules.module"  # where PyTorch's pickles look
    module: Module | None = None

    def __init__(self, hook: Callable[..., Any], module: Module | None = None) -> None:
        self.hook, self.module, self.with_module = hook, module, module is not None

    def __call__(self, *args: Any) -> Any:
        return self.hook(*args) if self.module is None else self.hook(self.module, *args)


class InPlaceHook:
    """A state dict post-hook that may not return a replacement."""

    def __init__(self, hook: Callable[..., Any]) -> None:
        self.hook = hook

    def __call__(self, *args: Any) -> None:
        if self.hook(*args) is not None:
            raise RuntimeError("a state_dict post-hook must return None; change the dict in place")


def own_tensors(module: Module) -> dict[str, Tensor]:
    """The parameters and persistent buffers of the module itself."""
    buffers = {name: item for name, item in module._buffers.items() if name not in module._non_persistent_buffers_set}
    return {name: item for name, item in (module._parameters | buffers).items() if item is not None}


def load_tensor(module: Module, name: str, key: str, source: Any, assign: bool) -> str | None:
    """Put a saved tensor into the module's member `name`, or say why that cannot be done."""
    target: Any = module._parameters[name] if name in module._parameters else module._buffers[name]
    if not isinstance(source, Tensor):
        return f'the entry "{key}" must be a Tensor, but is {type(source).__name__}'
    if is_lazy(source):
        return None if is_lazy(target) else f'the entry "{key}" is uninitialized, and cannot replace a tensor'
    if not is_lazy(target):
        if target.dim() == 0 and source.shape == (1,):
            source = source[0]
        if source.shape != target.shape:
            # transformers looks for "size mismatch" in the errors of a load.
            return (f"size mismatch for {key}: the state dict holds the shape {source.shape}, and the model has "
                    f"{target.shape}.")
    try:
        if not assign:
            with no_grad():
                target.copy_(source)
        elif isinstance(target, Parameter):
            source = source if isinstance(source, Parameter) else Parameter(source, False)
            setattr(module, name, source.requires_grad_(target.requires_grad))
        else:
            setattr(module, name, source)
    except (RuntimeError, TypeError, ValueError) as error:
        return f'the entry "{key}" could not be loaded: {error}'
    return None


def foreign_keys(module: Module, state: Mapping[str, Any], prefix: str) -> list[str]:
    """The keys under `prefix` that belong to no child of the module and to none of its own tensors."""
    own = {*own_tensors(module), _EXTRA_STATE_KEY_SUFFIX}
    paths = [(key, *key[len(prefix):].partition(".")) for key in state if key.startswith(prefix)]
    return [key for key, head, dot, _ in paths if head not in (module._modules if dot else own)]


def uncompiled(key: str) -> str:
    """A dotted path without the wrappers of `torch.compile`."""
    return ".".join(part for part in key.split(".") if part != _COMPILED)


def _respell(module: Module, entries: dict[str, Any], prefix: str) -> None:
    """Add or drop the step through a wrapper of `torch.compile`, so that weights load however they were saved."""
    step = f"{prefix}{_COMPILED}."
    if _COMPILED in module._modules:
        own = {*module._modules, *module._parameters, *module._buffers}
        moves = {key: step + key[len(prefix):] for key in entries if key[len(prefix):].partition(".")[0] not in own}
    else:
        moves = {key: prefix + key[len(step):] for key in entries if key.startswith(step)}
    entries.update({new: entries.pop(old) for old, new in moves.items() if new not in entries})


def load_tree(root: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> _IncompatibleKeys:
    """The body of `Module.load_state_dict`."""
    if not isinstance(state, Mapping):
        raise TypeError("load_state_dict takes a mapping of names to tensors, as state_dict() gives, "
                        f"but got {type(state).__name__}")
    metadata = getattr(state, "_metadata", None) or {}
    of_compiled = {uncompiled(path): notes for path, notes in metadata.items() if _COMPILED in path}
    keys, errors = _IncompatibleKeys([], []), list[str]()

    def visit(module: Module, entries: dict[str, Any], prefix: str) -> None:
        _respell(module, entries, prefix)
        path = uncompiled(prefix[:-1])
        notes = {**(of_compiled.get(path) or metadata.get(path, {})),
                 **({"assign_to_params_buffers": True} if assign else {})}
        module._load_from_state_dict(entries, prefix, notes, True, keys.missing_keys, keys.unexpected_keys, errors)
        for name, child in module._modules.items():
            if child is not None:
                inner = f"{prefix}{name}."
                visit(child, {key: item for key, item in entries.items() if key.startswith(inner)}, inner)
        for hook in module._load_state_dict_post_hooks.values():
            if hook(module, keys) is not None:
                raise AssertionError("a load_state_dict post-hook must return None; change the key lists in place")

    editable: Any = collections.OrderedDict(state)  # hooks may rename entries
    editable._metadata = metadata
    if any(map(_engine.is_jax_array, state.values())):
        _deferred.module("interop._state").take_arrays(root, editable)
    visit(root, editable, "")
    for kind, found in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
        if strict and found:
            errors.insert(0, f"{kind} key(s) in state_dict: " + ", ".join(f'"{key}"' for key in found) + ". ")
    if errors:
        raise RuntimeError("\n\t".join([f"Error(s) in loading state_dict for {type(root).__name__}:", *errors]))
    return keys
