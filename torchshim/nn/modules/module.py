"""The base class of all layers and models."""

# pylint: disable=unused-import  # PyTorch has the global hooks and their tables at this path

from __future__ import annotations

import collections
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._ops import global_tensors
from torchshim._ops.conversion import parse_to
from torchshim._tensor.nodes import RemovableHandle, add_hook
from torchshim._tensor.pointers import loans, recall_for_call
from torchshim._tensor.tensor import Tensor
from torchshim.nn.modules import _hooks, _members, _state
from torchshim.nn.modules._hooks import (
    Hook, _global_backward_hooks, _global_backward_pre_hooks, _global_buffer_registration_hooks, _global_forward_hooks,
    _global_forward_pre_hooks, _global_module_registration_hooks, _global_parameter_registration_hooks,
    register_module_backward_hook, register_module_buffer_registration_hook, register_module_forward_hook,
    register_module_forward_pre_hook, register_module_full_backward_hook, register_module_full_backward_pre_hook,
    register_module_module_registration_hook, register_module_parameter_registration_hook)
from torchshim.nn.modules._state import _EXTRA_STATE_KEY_SUFFIX, _IncompatibleKeys, _WrappedHook
from torchshim.nn.parameter import Buffer, Parameter, is_lazy

__all__ = ["Module", *(_name for _name in list(globals()) if _name.startswith("register_module_"))]

_MEMBER_TABLES = ("_parameters", "_buffers", "_modules")
_HOOK_TABLES = ("_backward_pre_hooks", "_backward_hooks", "_forward_hooks", "_forward_hooks_with_kwargs",
                "_forward_hooks_always_called", "_forward_pre_hooks", "_forward_pre_hooks_with_kwargs",
                "_state_dict_hooks", "_state_dict_pre_hooks", "_load_state_dict_pre_hooks",
                "_load_state_dict_post_hooks")


def _blank_state() -> dict[str, Any]:
    return {"training": True, "_parameters": {}, "_buffers": {}, "_modules": {}, "_non_persistent_buffers_set": set(),
            "_is_full_backward_hook": None, **{name: collections.OrderedDict() for name in _HOOK_TABLES}}


def _addindent(s_: str, numSpaces: int) -> str:
    """Indent every line but the first."""
    return s_.replace("\n", "\n" + " " * numSpaces)


def _forward_unimplemented(self: Module, *input: Any) -> None:
    """The computation of one call. Subclasses define it; call the module itself, so that its hooks run."""
    raise NotImplementedError(f"{type(self).__name__} was called but defines no forward(). "
                              "Define it, and check its spelling and indentation.")


class Module:
    """Holds parameters, buffers and other modules, which are registered by being assigned as attributes."""

    dump_patches: bool = False
    call_super_init: bool = False
    _version: int = 1  # saved in a state dict's metadata, for classes whose keys change
    _compiled_call_impl: Callable[..., Any] | None = None

    training: bool
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _is_full_backward_hook: bool | None

    forward: Callable[..., Any] = _forward_unimplemented

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__}.__init__() passed arguments to Module.__init__(), which takes "
                            f"none: {args}, {kwargs}")
        self.__dict__.update(_blank_state())
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    # Calling

    def _call_impl(self, *args: Any, **kwargs: Any) -> Any:
        if loans:
            recall_for_call(self)
        own = self.__dict__  # faster than attributes, on a class that has `__getattr__`
        # pylint: disable-next=too-many-boolean-expressions
        if (own["_forward_hooks"] or own["_forward_pre_hooks"] or own["_backward_hooks"] or own["_backward_pre_hooks"]
                or _global_forward_hooks or _global_forward_pre_hooks or _global_backward_hooks
                or _global_backward_pre_hooks):
            return _hooks.call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    __call__: Callable[..., Any] = _call_impl

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Check the arguments as `torch.compile` does. Hot code is compiled whether or not this is called."""
        torch.compile(self._call_impl, *args, **kwargs)

    def register_forward_pre_hook(self, hook: Hook, *, prepend: bool = False,
                                  with_kwargs: bool = False) -> RemovableHandle:
        """Call `hook(module, args[, kwargs])` before `forward`. It may return new args, or (args, kwargs)."""
        return _hooks.register(self._forward_pre_hooks, hook, prepend,
                               (self._forward_pre_hooks_with_kwargs, with_kwargs))

    def register_forward_hook(self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False,
                              always_call: bool = False) -> RemovableHandle:
        """Call `hook(module, args[, kwargs], output)` after `forward`. It may return a new output."""
        return _hooks.register(self._forward_hooks, hook, prepend, (self._forward_hooks_with_kwargs, with_kwargs),
                               (self._forward_hooks_always_called, always_call))

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` when the backward pass reaches the module. It may return replacements."""
        return _hooks.register(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` once those are known. It may return a new grad_input."""
        _hooks.check_one_kind(self._is_full_backward_hook, True)
        self._is_full_backward_hook = True
        return _hooks.register(self._backward_hooks, hook, prepend)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """Deprecated: like a full backward hook, but it sees the gradients of the module's last operation only."""
        _hooks.check_one_kind(self._is_full_backward_hook, False)
        self._is_full_backward_hook = False
        return add_hook(self._backward_hooks, hook)

    def _get_backward_hooks(self) -> tuple[list[Hook], list[Hook]]:
        """The full hooks that apply to this module, and the deprecated ones."""
        full, partial = list[Hook](), list[Hook]()
        (partial if _hooks._global_partial_backward_hooks else full).extend(_global_backward_hooks.values())
        (full if self._is_full_backward_hook else partial).extend(self._backward_hooks.values())
        return full, partial

    def _get_backward_pre_hooks(self) -> list[Hook]:
        return [*_global_backward_pre_hooks.values(), *self._backward_pre_hooks.values()]

    # Members

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name, and is left out of every listing."""
        _members.check_member(self, "_parameters", name, param, Parameter)
        if param is not None:
            if param.grad_fn is not None:
                raise ValueError(f"the parameter '{name}' must be a leaf; compute derived tensors in forward()")
            param = _hooks.offered(_global_parameter_registration_hooks, self, name, param)
        self._parameters[name] = param

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that moves with the module and is not trained. If persistent, it is in the state dict."""
        _members.check_member(self, "_buffers", name, tensor, Tensor)
        self._buffers[name] = _hooks.offered(_global_buffer_registration_hooks, self, name, tensor)
        (self._non_persistent_buffers_set.discard if persistent else self._non_persistent_buffers_set.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child."""
        _members.check_member(self, "_modules", name, module, Module)
        self._modules[name] = _hooks.offered(_global_module_registration_hooks, self, name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        """Another name for `add_module`."""
        self.add_module(name, module)

    def __getattr__(self, name: str) -> Any:
        own = self.__dict__
        for table in _MEMBER_TABLES:
            members = own.get(table, ())
            if name in members:
                return members[name]
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        own = self.__dict__
        if isinstance(value, Parameter) or name in own.get("_parameters", ()):
            _members.check_kind("_parameters", name, value, Parameter)
            self._vacate(name, "_parameters")
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in own.get("_modules", ()):
            _members.check_kind("_modules", name, value, Module)
            self._vacate(name, "_modules")
            own["_modules"][name] = _hooks.offered(_global_module_registration_hooks, self, name, value)
        elif isinstance(value, Buffer):
            self.register_buffer(name, value, value.persistent)
        elif name in own.get("_buffers", ()):
            if name in self._non_persistent_buffers_set:
                self.register_buffer(name, value, False)
            else:  # some subclasses override it without the third argument
                self.register_buffer(name, value)
        else:
            super().__setattr__(name, value)

    def _vacate(self, name: str, keep: str) -> None:
        """Remove what goes by a name, except from the table that is about to take it."""
        own = self.__dict__
        if keep not in own:
            raise _members.too_early(keep)
        for members in (own, *(own[table] for table in _MEMBER_TABLES if table != keep)):
            if name in members:
                del members[name]
        self._non_persistent_buffers_set.discard(name)

    def __delattr__(self, name: str) -> None:
        for table in _MEMBER_TABLES:
            if name in self.__dict__[table]:
                del self.__dict__[table][name]
                self._non_persistent_buffers_set.discard(name)
                return
        super().__delattr__(name)

    def __dir__(self) -> list[str]:
        names = {*dir(type(self)), *self.__dict__, *self._parameters, *self._buffers, *self._modules}
        return sorted(name for name in names if not name[0].isdigit())

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in self.__dict__.items() if name != "_compiled_call_impl"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_blank_state() | state)

    def get_submodule(self, target: str) -> Module:
        """The descendant at a dotted path; the module itself for ""."""
        found = self
        for name in target.split(".") if target else ():
            found = getattr(found, name)
            if not isinstance(found, Module):
                raise AttributeError(f"`{name}` is not an nn.Module")
        return found

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put a module at a dotted path. With `strict`, one must be there already."""
        if not target or not isinstance(module, Module):
            raise ValueError(f"set_submodule takes a path and a Module, but got {target!r} and {type(module).__name__}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        path, _, name = target.rpartition(".")
        found = getattr(self.get_submodule(path), name)
        if not isinstance(found, Parameter):
            raise AttributeError(f"`{name}` is not an nn.Parameter")
        return found

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        if name not in owner._buffers:
            raise AttributeError(f"{owner._get_name()} has no buffer `{name}`")
        return getattr(owner, name)

    # Listing

    def named_modules(self, memo: set[Module] | None = None, prefix: str = "",
                      remove_duplicate: bool = True) -> Iterator[tuple[str, Any]]:
        """The module and its descendants with their paths, parents first. Those in `memo` are skipped."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, f"{prefix}.{name}" if prefix else name, remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """The module and its descendants, parents first."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The distinct direct children, with their names."""
        seen: set[Any] = {None}
        for name, child in self._modules.items():
            if child not in seen:
                seen.add(child)
                yield name, child

    def children(self) -> Iterator[Module]:
        """The distinct direct children."""
        return (child for _, child in self.named_children())

    def _named_members(self, get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]], prefix: str = "",
                       recurse: bool = True, remove_duplicate: bool = True) -> Iterator[tuple[str, Any]]:
        seen = {}  # it holds the members, so that no id is reused
        for path, owner in self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]:
            for name, member in get_members_fn(owner):
                if member is not None and id(member) not in seen:
                    if remove_duplicate:
                        seen[id(member)] = member
                    yield f"{path}.{name}" if path else name, member

    def named_parameters(self, prefix: str = "", recurse: bool = True,
                         remove_duplicate: bool = True) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their paths."""
        return self._named_members(lambda owner: owner._parameters.items(), prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The distinct parameters, by default those of the descendants too."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(self, prefix: str = "", recurse: bool = True,
                      remove_duplicate: bool = True) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their paths."""
        return self._named_members(lambda owner: owner._buffers.items(), prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The distinct buffers, by default those of the descendants too."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    # Changing the whole tree

    def apply(self, fn: Callable[[Any], Any]) -> Self:
        """Call `fn` on every descendant and on the module itself, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Set `training` throughout, which layers such as dropout and batch norm consult."""
        if not isinstance(mode, bool):
            raise ValueError(f"the training mode must be True or False, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients of the parameters, or fill them with zeros."""
        _members.clear_gradients(self.parameters(), set_to_none)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Convert every parameter, gradient and buffer."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        for name, parameter in self._parameters.items():
            self._parameters[name] = None if parameter is None else _members.converted(parameter, fn)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                self._buffers[name] = _members.converted(buffer, fn) if is_lazy(buffer) else fn(buffer)
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Change the device, floating dtype or memory format in place. The arguments are those of `Tensor.to`."""
        if len(args) == 1 and isinstance(args[0], type) and hasattr(args[0], "_of_module"):  # nn.graph.GraphModule
            return args[0]._of_module(self)
        device, dtype, copied, memory_format = parse_to(*args, **kwargs)
        if copied or dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            raise (RuntimeError if copied else TypeError)(
                f"nn.Module.to takes only floating or complex dtypes, and no `copy`, but got {args} and {kwargs}")

        def convert(tensor: Tensor) -> Tensor:
            inexact = tensor.dtype.is_floating_point or tensor.dtype.is_complex
            if memory_format is not None and tensor.dim() in (4, 5):
                return tensor.to(device, dtype if inexact else None, memory_format=memory_format)
            return tensor.to(device, dtype if inexact else None)

        return self._apply(convert)

    @constrained(extension=global_tensors.EXTENSION)
    def to_global(self, placement: Any = None, sbp: Any = None) -> Self:
        """Call `to_global` on every parameter and buffer. They stay the same objects, so optimizers stay valid."""
        global_tensors.spelling().convert_all([*self.parameters(), *self.buffers()], placement, sbp)
        return self

    def to_empty(self, *, device: Any, recurse: bool = True) -> Self:
        """Move to a device without copying contents, as is needed to leave the meta device."""
        return self._apply(lambda tensor: torch.empty_like(tensor, device=device), recurse=recurse)

    def cpu(self) -> Self:
        """Move to the CPU."""
        return self._apply(lambda tensor: tensor.cpu())

    def cuda(self, device: Any = None) -> Self:
        """Move to an accelerator, by default the current one."""
        return self._apply(lambda tensor: tensor.cuda(device))

    def share_memory(self) -> Self:
        """Call `share_memory_` on every parameter and buffer."""
        return self._apply(lambda tensor: tensor.share_memory_())

    def _cast_floating(self, dtype: Any) -> Self:
        return self._apply(lambda tensor: tensor.to(dtype) if tensor.dtype.is_floating_point else tensor)

    def float(self) -> Self:
        """Cast the floating parameters and buffers to float32."""
        return self._cast_floating(torch.float32)

    def double(self) -> Self:
        """Cast the floating parameters and buffers to float64."""
        return self._cast_floating(torch.float64)

    def half(self) -> Self:
        """Cast the floating parameters and buffers to float16."""
        return self._cast_floating(torch.float16)

    def bfloat16(self) -> Self:
        """Cast the floating parameters and buffers to bfloat16."""
        return self._cast_floating(torch.bfloat16)

    # State dicts

    def get_extra_state(self) -> Any:
        """Override it to save an object in the state dict, beside the tensors."""
        raise RuntimeError(f"{self._get_name()} does not define get_extra_state()")

    def set_extra_state(self, state: Any) -> None:
        """Override it to receive what `get_extra_state` saved."""
        raise RuntimeError(f"{self._get_name()} does not define set_extra_state()")

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before the module's entries are saved."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)` afterwards. It may edit the dict in place."""
        return add_hook(self._state_dict_hooks, _state.InPlaceHook(hook))

    def _register_state_dict_hook(self, hook: Hook) -> RemovableHandle:
        """As `register_state_dict_post_hook`, but the hook may return another dict."""
        return add_hook(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, ...)` with the arguments of `_load_from_state_dict`, before anything is loaded."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(self, hook: Hook, with_module: bool = False) -> RemovableHandle:
        return add_hook(self._load_state_dict_pre_hooks, _WrappedHook(hook, self if with_module else None))

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, incompatible_keys)` after loading. It may edit the two lists in place."""
        return add_hook(self._load_state_dict_post_hooks, hook)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """Save the module's own entries."""
        for name, tensor in _state.own_tensors(self).items():
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if self.__class__.get_extra_state is not Module.get_extra_state:
            destination[prefix + _EXTRA_STATE_KEY_SUFFIX] = self.get_extra_state()

    def state_dict(self, *args: Any, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> Any:
        """The parameters and persistent buffers by path. They share storage with the module's own."""
        if args:
            warnings.warn("pass the arguments of state_dict() by keyword", FutureWarning, stacklevel=2)
            given: list[Any] = [*args, *[destination, prefix, keep_vars][len(args):]]
            destination, prefix, keep_vars = given
        if destination is None:
            destination = collections.OrderedDict()
            destination._metadata = collections.OrderedDict()
        notes = getattr(destination, "_metadata", {})[prefix[:-1]] = {"version": self._version}
        for hook in self._state_dict_pre_hooks.values():
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in self._state_dict_hooks.values():
            replacement = hook(self, destination, prefix, notes)
            destination = destination if replacement is None else replacement
        return destination

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any],
                              strict: bool, missing_keys: list[str], unexpected_keys: list[str],
                              error_msgs: list[str]) -> None:
        """Load the module's own entries, and add what goes wrong to the three lists."""
        for hook in self._load_state_dict_pre_hooks.values():
            hook(state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        assign, absent = local_metadata.get("assign_to_params_buffers", False), []
        for name in _state.own_tensors(self):
            if prefix + name not in state_dict:
                absent.append(prefix + name)
            elif problem := _state.load_tensor(self, name, prefix + name, state_dict[prefix + name], assign):
                error_msgs.append(problem)
        extra = prefix + _EXTRA_STATE_KEY_SUFFIX
        if self.__class__.set_extra_state is Module.set_extra_state:
            unexpected_keys.extend([extra] if strict and extra in state_dict else [])
        elif extra in state_dict:
            self.set_extra_state(state_dict[extra])
        else:
            absent.append(extra)
        if strict:
            missing_keys.extend(absent)
            unexpected_keys.extend(_state.foreign_keys(self, state_dict, prefix))

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True,
                        assign: bool = False) -> _IncompatibleKeys:
        """Copy saved tensors in, or with `assign` take them over. With `strict`, the keys must match exactly."""
        return _state.load_tree(self, state_dict, strict, assign)

    # Printing

    def _get_name(self) -> str:
        return self.__class__.__name__

    def extra_repr(self) -> str:
        """What `repr` shows of the module's settings."""
        return ""

    def __repr__(self) -> str:
        settings = self.extra_repr()
        if not self._modules and "\n" not in settings:
            return f"{self._get_name()}({settings})"
        lines = [settings] * bool(settings) + [f"({name}): {child!r}" for name, child in self._modules.items()]
        return _addindent("\n".join([f"{self._get_name()}(", *lines]), 2) + "\n)"

    def type(self, dst_type: Any) -> Self:
        """Cast every parameter and buffer, the integer ones too."""
        return self._apply(lambda tensor: tensor.type(dst_type))
