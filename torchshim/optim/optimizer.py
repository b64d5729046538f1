"""The base class of all optimizers: parameter groups, state dicts, hooks, and where a step cuts the graph."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torchshim import _engine
from torchshim._tensor import pointers
from torchshim._tensor.grad_mode import enable_grad, no_grad
from torchshim._tensor.nodes import Hooks, RemovableHandle, add_hook
from torchshim._tensor.tensor import Tensor, wrap
from torchshim.nn.modules._hooks import Hook, register as _register
from torchshim.nn.modules._members import clear_gradients as _clear_gradients

__all__ = ["Optimizer", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook"]

ParamsT = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]
StateDict = dict[str, Any]

_STEP = "optimizer.step()"
_HOOK_TABLES = [f"_optimizer_{event}_{side}_hooks" for event in ("step", "state_dict", "load_state_dict")
                for side in ("pre", "post")]
_global_optimizer_pre_hooks = Hooks()
_global_optimizer_post_hooks = Hooks()


class _RequiredParameter:
    """The default of an option that every parameter group must set."""

    def __repr__(self) -> str:
        return "<required parameter>"


required = _RequiredParameter()


def _tensors_of(optimizer: Optimizer) -> Iterable[Any]:
    for group in optimizer.param_groups:
        for param in group["params"]:
            entries = optimizer.state.get(param)
            yield from (param, param._grad, *(entries.values() if isinstance(entries, dict) else ()))


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """As `Optimizer.register_step_pre_hook`, for every optimizer, ahead of its own hooks."""
    return add_hook(_global_optimizer_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """As `Optimizer.register_step_post_hook`, for every optimizer, after its own hooks."""
    return add_hook(_global_optimizer_post_hooks, hook)


def _use_grad_for_differentiable(func: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a `step`, so that it goes on the tape only if the optimizer is `differentiable`."""

    untaped, taped = no_grad()(func), enable_grad()(func)

    @functools.wraps(func)
    def step(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        return (taped if self.defaults.get("differentiable", False) else untaped)(self, *args, **kwargs)

    return step


def _default_to_fused_or_foreach(params: Any, differentiable: bool, use_fused: bool = False) -> tuple[bool, bool]:
    """Tells other libraries' optimizers to use their plain loops, since the engine fuses those itself."""
    del params, differentiable, use_fused
    return False, False


def _checked(closure: Callable[..., Any] | None) -> Callable[..., Any] | None:
    """A closure that raises its pending errors before it returns."""
    if not callable(closure):
        return closure

    def evaluate(*args: Any, **kwargs: Any) -> Any:
        loss = closure(*args, **kwargs)
        _engine.flush_checks(_STEP)
        return loss

    return functools.update_wrapper(evaluate, closure)


def _for_parameter(item: Any, param: Tensor, key: Any = None) -> Any:
    """Loaded state, with its tensors on the parameter's device and in its floating dtype. A step count stays put."""
    if isinstance(item, Tensor):
        return item if key == "step" else item.to(param.device, param.dtype if param.dtype.is_floating_point else None)
    if isinstance(item, dict):
        return {name: _for_parameter(entry, param, name) for name, entry in item.items()}
    if isinstance(item, (list, tuple, set, collections.deque)):
        return type(item)(_for_parameter(entry, param) for entry in item)
    return item


def _revised(hooks: Hooks, optimizer: Optimizer, state_dict: StateDict) -> StateDict:
    for hook in hooks.values():
        replacement = hook(optimizer, state_dict)
        state_dict = state_dict if replacement is None else replacement
    return state_dict


class Optimizer:
    """Holds groups of parameters with their options, and a state for each parameter. Subclasses define `step`.

    `params` has tensors, (name, tensor) pairs, or dicts that hold such under "params" beside options of their own.
    """

    _optimizer_step_pre_hooks: Hooks
    _optimizer_step_post_hooks: Hooks
    _optimizer_state_dict_pre_hooks: Hooks
    _optimizer_state_dict_post_hooks: Hooks
    _optimizer_load_state_dict_pre_hooks: Hooks
    _optimizer_load_state_dict_post_hooks: Hooks
    _opt_called = False
    _vetoes: tuple[Tensor, ...] = ()

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params takes an iterable of tensors or of groups, but got one tensor. Put it in a list.")
        self.defaults = defaults
        self.state: dict[Any, Any] = collections.defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        self._prepare()
        given: list[Any] = list(params)
        if not given:
            raise ValueError("params is empty, so there is nothing to optimize")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def _prepare(self) -> None:
        for name in _HOOK_TABLES:
            self.__dict__.setdefault(name, Hooks())
        if not getattr(type(self).step, "hooked", False):
            setattr(type(self), "step", self.profile_hook_step(type(self).step))

    def _takes_vetoes(self) -> bool:
        """Whether `step` can be called off on the device, so that nobody can tell it from one that was never called."""
        return False

    @contextlib.contextmanager
    def _vetoed_by(self, flags: list[Tensor]) -> Iterator[None]:
        """A step in this block changes nothing if one of the flags turns out true. See `_takes_vetoes`."""
        outer, self._vetoes = self._vetoes, (*flags, *self._vetoes)
        try:
            yield
        finally:
            self._vetoes = outer

    @staticmethod
    def profile_hook_step(func: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a class's `step`: hooks run around it, pending errors are raised before it, and the graph ends at it."""
        takes_closure = list(inspect.signature(func).parameters)[1:2] == ["closure"]

        @functools.wraps(func)
        def step(*args: Any, **kwargs: Any) -> Any:
            self = args[0]
            for hook in [*_global_optimizer_pre_hooks.values(), *self._optimizer_step_pre_hooks.values()]:
                if (changed := hook(self, args, kwargs)) is not None:
                    if not isinstance(changed, tuple) or len(changed) != 2:
                        raise RuntimeError(f"a step pre-hook must return None or (args, kwargs), not {changed}")
                    args, kwargs = changed
            alarms = _engine.begin_update("the start of optimizer.step()", self._takes_vetoes(),
                                          bool(self.state))
            if pointers.loans:
                pointers.recall(_tensors_of(self))
            self._opt_called = True
            with self._vetoed_by(list(map(wrap, alarms))):
                if takes_closure and len(args) > 1:
                    result = func(args[0], _checked(args[1]), *args[2:], **kwargs)
                elif "closure" in kwargs:
                    result = func(*args, **{**kwargs, "closure": _checked(kwargs["closure"])})
                else:
                    result = func(*args, **kwargs)
            for hook in [*self._optimizer_step_post_hooks.values(), *_global_optimizer_post_hooks.values()]:
                hook(self, args, kwargs)
            _engine.end_update(_STEP)
            return result

        step.hooked = True  # type: ignore[attr-defined]
        return step

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters once. `closure`, if given, computes the gradients and returns the loss."""
        raise NotImplementedError(f"{type(self).__name__} must define step()")

    def _accelerator_graph_capture_health_check(self) -> None:
        """Other libraries' optimizers call this. There is no graph capture here, so they always pass."""

    _cuda_graph_capture_health_check = _accelerator_graph_capture_health_check

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients of the parameters, or fill them with zeros."""
        for group in self.param_groups:
            _clear_gradients(group["params"], set_to_none)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add a dict with "params" and options. The options that it lacks come from the defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group is a dict, not {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("the order of a set changes between runs, so give the parameters as a list")
        given = [given] if isinstance(given, Tensor) else list(given)
        names = [item[0] for item in given if isinstance(item, tuple)]
        params = [item[1] if isinstance(item, tuple) else item for item in given]
        if names and len(names) != len(params):
            raise ValueError("only some parameters of this group have names. Name all or none.")
        if self.param_groups and (bool(names) or "param_names" in param_group) != (
                "param_names" in self.param_groups[0]):
            raise ValueError("only some groups name their parameters. Name them in all or in none.")
        self._check_new(params)
        if absent := [name for name, item in self.defaults.items() if item is required and name not in param_group]:
            raise ValueError(f"the parameter group must set the options {absent}, which have no default")
        param_group.update(params=params, **({"param_names": names} if names else {}))
        param_group.update({name: item for name, item in self.defaults.items() if name not in param_group})
        self.param_groups.append(param_group)

    def _check_new(self, params: list[Any]) -> None:
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"params can hold only tensors, but has {type(param)}")
            if not (param.is_leaf or param.retains_grad or self.defaults.get("differentiable")):
                raise ValueError("can't optimize a non-leaf Tensor; make it with requires_grad=True, or detach() it")
        distinct = set(map(id, params))
        if len(distinct) < len(params):
            warnings.warn("the optimizer was given a parameter group with duplicate parameters, which are updated once "
                          "for each mention", stacklevel=4)
        if any(id(param) in distinct for group in self.param_groups for param in group["params"]):
            raise ValueError("a parameter of this group is in an earlier group too. Put each in one.")

    def state_dict(self) -> StateDict:
        """The "state" and the "param_groups", with each parameter replaced by its number. Tensors are not copied."""
        for hook in self._optimizer_state_dict_pre_hooks.values():
            hook(self)
        numbers: dict[int, int] = {}
        groups, start = [], 0
        for group in self.param_groups:
            numbers = {id(param): number for number, param in enumerate(group["params"], start)} | numbers
            options = {name: item for name, item in group.items() if name != "params"}
            groups.append({**options, "params": [numbers[id(param)] for param in group["params"]]})
            start += len(group["params"])
        state = {numbers[id(key)] if isinstance(key, Tensor) else key: item for key, item in self.state.items()}
        return _revised(self._optimizer_state_dict_post_hooks, self, {"state": state, "param_groups": groups})

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Take over saved state and options. Parameters are matched by position."""
        state_dict = _revised(self._optimizer_load_state_dict_pre_hooks, self, dict(state_dict))
        groups = copy.deepcopy(state_dict["param_groups"])
        saved, own = ([len(group["params"]) for group in side] for side in (groups, self.param_groups))
        if saved != own:
            raise ValueError(f"the state dict has parameter groups of the sizes {saved}, but the optimizer has {own}")
        params: dict[Any, Tensor] = {}
        for group, current in zip(groups, self.param_groups):
            params.update(zip(group["params"], current["params"]))
            group["params"] = current["params"]
            if "param_names" in current:
                group.setdefault("param_names", current["param_names"])
        state = {params.get(key, key): _for_parameter(item, params[key]) if key in params else item
                 for key, item in state_dict["state"].items()}
        self.__setstate__({"state": collections.defaultdict(dict, state), "param_groups": groups})
        for hook in self._optimizer_load_state_dict_post_hooks.values():
            hook(self)

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return new (args, kwargs)."""
        return add_hook(self._optimizer_step_pre_hooks, hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return add_hook(self._optimizer_step_post_hooks, hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before a state dict is made."""
        return _register(self._optimizer_state_dict_pre_hooks, hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on each new state dict. It may return another."""
        return _register(self._optimizer_state_dict_post_hooks, hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` before loading. It may return another state dict."""
        return _register(self._optimizer_load_state_dict_pre_hooks, hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` after loading."""
        return _register(self._optimizer_load_state_dict_post_hooks, hook, prepend)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("defaults", "state", "param_groups")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._prepare()
        self.defaults.setdefault("differentiable", False)

    def __repr__(self) -> str:
        groups = [f"\nParameter Group {number}\n" + "".join(f"    {name}: {group[name]}\n" for name in sorted(group)
                                                            if name != "params")
                  for number, group in enumerate(self.param_groups)]
        return f"{type(self).__name__} ({''.join(groups)})"
