"""Modules that learn the shapes of their parameters from their first input."""

from __future__ import annotations

from typing import Any

from torchshim.nn.modules._state import own_tensors
from torchshim.nn.parameter import is_lazy

__all__ = ["LazyModuleMixin"]


class LazyModuleMixin:
    """Goes before a Module among the bases of a class that has uninitialized parameters or buffers.

    The first call runs `initialize_parameters` with its arguments. The module's class then becomes `cls_to_become`,
    if that is set. Loading a state dict also gives the tensors their shapes.
    """

    cls_to_become: type[Any] | None = None

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._load_hook = self._register_load_state_dict_pre_hook(self._lazy_load_hook)
        self._initialize_hook = self.register_forward_pre_hook(self._infer_parameters, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materialize and fill every uninitialized tensor, given the arguments of a call. Subclasses define it."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize_parameters")

    def has_uninitialized_params(self: Any) -> bool:
        """Whether a parameter or buffer of the module itself has no shape yet."""
        return any(map(is_lazy, [*self._parameters.values(), *self._buffers.values()]))

    def _lazy_load_hook(self: Any, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
        for name, tensor in own_tensors(self).items():
            saved = state_dict.get(prefix + name)
            if is_lazy(tensor) and saved is not None and not is_lazy(saved):
                tensor.materialize(saved.shape)  # type: ignore[attr-defined]

    def _infer_parameters(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None) -> None:
        module.initialize_parameters(*args, **(kwargs or {}))
        if module.has_uninitialized_params():
            raise RuntimeError(f"initialize_parameters left tensors of {module._get_name()} uninitialized")
        for name in ("_initialize_hook", "_load_hook"):
            module.__dict__.pop(name).remove()
        module.__class__ = module.cls_to_become or module.__class__
