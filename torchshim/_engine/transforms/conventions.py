"""Hand-written gradients that are PyTorch's conventions and not derivatives, which forward mode must look through."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from torchshim._engine.ir.kernels import ElementwiseKernel, Kernel, trace_kernel
from torchshim._engine.ir.program import CUSTOM_CALLS, Equation, subprograms

Function = TypeVar("Function", bound=Callable[..., Any])

_NAMES: set[str] = set()


def convention(function: Function) -> Function:
    """Mark a function whose `custom_jvp` or `custom_vjp` is not its derivative. It is known by its name."""
    _NAMES.add(function.__name__)
    return function


def _is_convention(equation: Equation) -> bool:
    if equation.primitive.name not in CUSTOM_CALLS:
        return False
    body = equation.params["call_jaxpr"]
    return getattr(body, "jaxpr", body).debug_info.func_name in _NAMES


def _bind_plainly(equation: Equation, *operands: Any) -> Sequence[Any]:
    return subprograms(equation)[0].evaluate(operands) if _is_convention(equation) else equation.bind(*operands)


def without_conventions(kernel: Kernel) -> Kernel:
    """The same function, as a kernel whose backward kernel is its true derivative."""
    if "true" not in kernel.derivatives:
        plain = isinstance(kernel, ElementwiseKernel) or not any(map(_is_convention, kernel.program.equations))
        kernel.derivatives["true"] = None if plain else trace_kernel(
            kernel.name, lambda *arrays: kernel.program.evaluate(arrays, _bind_plainly), kernel.inputs, kernel.device)
    return kernel.derivatives["true"] or kernel
