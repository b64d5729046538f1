"""The older name of `torch.func`, a package that PyTorch installs beside `torch`."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from torchshim import Tensor, func, nn
from torchshim.func import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp, vmap

__all__ = ["FunctionalModule", "FunctionalModuleWithBuffers", "combine_state_for_ensemble", "grad", "grad_and_value",
           "hessian", "jacfwd", "jacrev", "jvp", "make_functional", "make_functional_with_buffers", "vjp", "vmap"]

Tensors = tuple[Tensor, ...]


class FunctionalModuleWithBuffers(nn.Module):
    """A model that takes its parameters and its buffers as its first two arguments."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.param_names, self.buffer_names = (tuple(dict(named)) for named in (model.named_parameters(),
                                                                                model.named_buffers()))
        self.stateless_model = copy.deepcopy(model).to("meta")

    def forward(self, params: Sequence[Tensor], buffers: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        tensors = [dict(zip(names, given, strict=True))
                   for names, given in ((self.param_names, params), (self.buffer_names, buffers))]
        return func.functional_call(self.stateless_model, tensors, args, kwargs)


class FunctionalModule(FunctionalModuleWithBuffers):
    """A model without buffers that takes its parameters as its first argument."""

    def forward(self, params: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        # pylint: disable=arguments-differ
        return super().forward(params, (), *args, **kwargs)


def _parameters(model: nn.Module, frozen: bool) -> Tensors:
    return tuple(nn.Parameter(item.detach().clone(), item.requires_grad and not frozen) for item in model.parameters())


def make_functional(model: nn.Module, disable_autograd_tracking: bool = False) -> tuple[FunctionalModule, Tensors]:
    """A function of (parameters, *inputs), and copies of the parameters."""
    if list(model.buffers()):
        raise RuntimeError("this model has buffers, so it needs make_functional_with_buffers")
    return FunctionalModule(model), _parameters(model, disable_autograd_tracking)


def make_functional_with_buffers(model: nn.Module, disable_autograd_tracking: bool = False) -> tuple[Any, ...]:
    """A function of (parameters, buffers, *inputs), and copies of the parameters and of the buffers."""
    return (FunctionalModuleWithBuffers(model), _parameters(model, disable_autograd_tracking),
            tuple(item.clone() for item in model.buffers()))


def combine_state_for_ensemble(models: Sequence[nn.Module]) -> tuple[Any, ...]:
    """As `make_functional_with_buffers`, with the tensors of several like models stacked for `vmap`."""
    parameters, buffers = func.stack_module_state(models)
    return (FunctionalModuleWithBuffers(models[0]), tuple(item.detach() for item in parameters.values()),
            tuple(buffers.values()))
