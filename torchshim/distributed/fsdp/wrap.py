"""Policies that choose the modules to wrap.

A function is asked twice about a module: with `recurse`, whether to look at its children, and then whether to wrap it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torchshim.distributed._wrapping import Policy as _Policy
from torchshim.nn.modules.activation import MultiheadAttention
from torchshim.nn.modules.container import ModuleDict, ModuleList
from torchshim.nn.modules.module import Module

__all__ = ["CustomPolicy", "ModuleWrapPolicy", "always_wrap_policy", "enable_wrap", "lambda_auto_wrap_policy",
           "size_based_auto_wrap_policy", "transformer_auto_wrap_policy", "wrap"]


class CustomPolicy(_Policy):
    """Wraps the modules for which `lambda_fn(module)` gives True, or a dict of options for the wrapper."""

    def __init__(self, lambda_fn: Callable[[Module], bool | dict[str, Any]]) -> None:
        super().__init__(lambda_fn)


class ModuleWrapPolicy(_Policy):
    """Wraps the instances of some classes."""

    def __init__(self, module_classes: Iterable[type]) -> None:
        classes = tuple(module_classes)
        super().__init__(lambda module: isinstance(module, classes))

    def __call__(self, module: Module, recurse: bool, *args: Any, **kwargs: Any) -> bool:
        return recurse or self._choose(module)


def always_wrap_policy(*args: Any, **kwargs: Any) -> bool:
    """Wraps every module."""
    del args, kwargs
    return True


def lambda_auto_wrap_policy(module: Module, recurse: bool, nonwrapped_numel: int,
                            lambda_fn: Callable[[Module], Any]) -> bool:
    """Wraps the modules that `lambda_fn` accepts."""
    del nonwrapped_numel
    return recurse or bool(lambda_fn(module))


def transformer_auto_wrap_policy(module: Module, recurse: bool, nonwrapped_numel: int,
                                 transformer_layer_cls: Iterable[type]) -> bool:
    """Wraps the instances of some classes."""
    return ModuleWrapPolicy(transformer_layer_cls)(module, recurse, nonwrapped_numel)


def _or_policy(module: Module, recurse: bool, nonwrapped_numel: int, policies: Any) -> bool:
    return any(policy(module=module, recurse=recurse, nonwrapped_numel=nonwrapped_numel) for policy in policies)


def size_based_auto_wrap_policy(module: Module, recurse: bool, nonwrapped_numel: int, min_num_params: int = 100_000_000,
                                force_leaf_modules: Iterable[type] | None = None,
                                exclude_wrap_modules: Iterable[type] | None = None) -> bool:
    """Wraps a module that has `min_num_params` elements outside inner wrappers.

    It never looks into `force_leaf_modules` (attention), and never wraps `exclude_wrap_modules` (containers).
    """
    given, default = (force_leaf_modules, "FORCE_LEAF_MODULES") if recurse else (exclude_wrap_modules,
                                                                                  "EXCLUDE_WRAP_MODULES")
    barred = tuple(getattr(size_based_auto_wrap_policy, default) if given is None else given)
    return nonwrapped_numel >= min_num_params and not isinstance(module, barred)


vars(size_based_auto_wrap_policy).update(FORCE_LEAF_MODULES={MultiheadAttention},
                                         EXCLUDE_WRAP_MODULES={ModuleList, ModuleDict})

_enabled: dict[str, Any] = {}


@contextlib.contextmanager
def enable_wrap(*, wrapper_cls: Any, **wrapper_kwargs: Any) -> Iterator[None]:
    """Within this block, `wrap(module)` gives `wrapper_cls(module, **wrapper_kwargs)`."""
    if _enabled:
        raise NotImplementedError("enable_wrap cannot be nested")
    _enabled.update(wrapper_kwargs, wrapper_cls=wrapper_cls)
    try:
        yield
    finally:
        _enabled.clear()


def wrap(module: Module, **wrap_overrides: Any) -> Module:
    """The module in the wrapper of `enable_wrap`; outside such a block, the module itself."""
    options = _enabled | wrap_overrides
    return options.pop("wrapper_cls")(module, **options) if _enabled else module
