"""Transforms of functions: gradients, Jacobians and mapping over a batch. They compose freely."""

from torchshim._catalog.records import common as _common
from torchshim._namespace import populate as _populate
from torchshim.func._derivatives import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, linearize, vjp
from torchshim.func._modules import functional_call, replace_all_batch_norm_modules_, stack_module_state
from torchshim.func._rearranging import rearrange
from torchshim.func._vmap import debug_unwrap, vmap

__all__ = ["debug_unwrap", "functional_call", "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp",
           "linearize", "rearrange", "replace_all_batch_norm_modules_", "stack_module_state", "vjp", "vmap"]

_common("torch.func", "`jvp`, `jacfwd` and `linearize` get their results from two backward passes, so a custom "
        "Function under them needs a differentiable `backward`; its `jvp` is not called.",
        "The function that `vjp` returns keeps its graph, whatever `retain_graph` says.")

_populate(globals())
