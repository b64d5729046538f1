"""Putting wrappers around the modules of a model: choosing them, replacing them, and hiding them in state dicts."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.nn.modules.module import Module

Chosen = dict[Module, dict[str, Any]]  # the modules to wrap, each with options for its wrapper


def _rekey(entries: dict[str, Any], old: str, new: str) -> None:
    for key in [key for key in entries if key.startswith(old)]:
        entries[new + key[len(old):]] = entries.pop(key)


def _hide_child(wrapper: Wrapper, state: dict[str, Any], prefix: str, _: Any) -> None:
    _rekey(state, f"{prefix}{wrapper._child}.", prefix)


def _show_child(wrapper: Wrapper, state: dict[str, Any], prefix: str, *_: Any) -> None:
    moved = {f"{prefix}{wrapper._child}.{key[len(prefix):]}": state.pop(key)
             for key in list(state) if key.startswith(prefix)}
    state.update(moved)


class Wrapper(Module):  # pylint: disable=abstract-method
    """Stands in for a module: it shows that module's attributes, and adds nothing to the keys of a state dict."""

    _child: str  # the name under which the module is held

    def __init__(self, module: Module) -> None:
        super().__init__()
        self.add_module(self._child, module)
        self.training = module.training
        self.register_state_dict_post_hook(_hide_child)
        self.register_load_state_dict_pre_hook(_show_child)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("__") or self._child not in self.__dict__.get("_modules", ()):
                raise
        return getattr(self._modules[self._child], name)

    def __getitem__(self, key: Any) -> Any:
        return self._modules[self._child][key]


class Policy:
    """A choice of modules that is made for each on its own."""

    def __init__(self, choose: Callable[[Module], Any]) -> None:
        self._choose = choose


def chosen_by(policy: Any, root: Module, skipped: Collection[Module], uncounted: Collection[Tensor]) -> Chosen:
    """The descendants that a `Policy`, or a function of (module, recurse, nonwrapped_numel), wants wrapped."""
    chosen: Chosen = {}

    def visit(module: Module) -> int:
        """Returns the number of elements that went into wrappers."""
        count = sum(item.numel() for item in module.parameters() if item not in uncounted)
        if module in skipped or not policy(module=module, recurse=True, nonwrapped_numel=count):
            return 0
        taken = sum(map(visit, module.children()))
        if module is root or not policy(module=module, recurse=False, nonwrapped_numel=count - taken):
            return taken
        chosen[module] = {}
        return count

    if isinstance(policy, Policy):
        for item in root.modules():
            answer = item not in skipped and policy._choose(item)
            if not isinstance(answer, (bool, dict)):
                raise ValueError(f"a wrapping policy must give True, False or a dict of options, but gave {answer!r}")
            if answer:
                chosen[item] = {} if answer is True else answer  # type: ignore[assignment]
    elif callable(policy):
        visit(root)
    else:
        raise ValueError(f"auto_wrap_policy must be a function or a policy from fsdp.wrap, but is {policy!r}")
    return chosen


def replace_modules(root: Module, chosen: Chosen, wrap: Callable[..., Module]) -> None:
    """Replace each chosen descendant by `wrap(module, **options)`, children first. A shared one is wrapped once."""
    replacements: dict[Module, Module] = {}

    def visit(parent: Module) -> None:
        for name, child in list(parent._modules.items()):
            if child is not None:
                if child not in replacements:
                    visit(child)
                    replacements[child] = wrap(child, **chosen[child]) if child in chosen else child
                parent._modules[name] = replacements[child]

    visit(root)
