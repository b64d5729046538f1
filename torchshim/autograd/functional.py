"""Jacobians, Hessians and their products with vectors, for functions of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torchshim as torch
from torchshim._namespace import populate as _populate
from torchshim._tensor.modes import grad_enabled
from torchshim._tensor.tensor import Tensor
from torchshim.autograd._products import (Partial, filled_in, forward_jacobian, jacobian_blocks, pull_back,
                                          reverse_jacobian, transposed)

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]


def _as_tuple(given: Any, what: str) -> tuple[Tensor, ...]:
    items = given if isinstance(given, tuple) else (given,)
    for item in items:
        if not isinstance(item, Tensor):
            raise TypeError(f"{what} can hold only Tensors, alone or in a tuple, but has {type(item).__name__}")
    return items


def _nested_as(template: Any, items: Sequence[Any]) -> Any:
    return tuple(items) if isinstance(template, tuple) else items[0]


class _Evaluation:
    """One call of a user's function, on inputs that can be differentiated."""

    def __init__(self, func: Callable[..., Any], inputs: Any, create_graph: bool, strict: bool) -> None:
        self.create_graph, self.strict = create_graph, strict
        with grad_enabled(True):
            self.inputs = [item.view_as(item) if create_graph and item.requires_grad else item.detach().requires_grad_()
                           for item in _as_tuple(inputs, "the inputs")]
            self.result = func(*self.inputs)
        self.outputs = _as_tuple(self.result, "the result of the function")
        self.check([item if item.requires_grad else None for item in self.outputs])

    def check(self, found: Partial) -> Partial:
        """In strict mode, refuse derivatives that are zero because nothing connects the two tensors."""
        if self.strict and any(item is None for item in found):
            raise RuntimeError("strict=True, but an output of the function or of its derivative does not depend on "
                               "one of the inputs. Set strict=False to get zeros for it.")
        return found

    def gradient(self) -> Partial:
        """The gradient of a function with one scalar result, on the tape."""
        if isinstance(self.result, tuple) or self.result.numel() != 1:
            raise RuntimeError("the function has to give one scalar Tensor. Reduce its result, as with .sum().")
        return self.check(pull_back(self.outputs, self.inputs, [None], True))

    def finish(self, found: Partial, like: Sequence[Tensor], template: Any) -> tuple[Any, Any]:
        """The function's result and a product, in the caller's nesting."""
        groups: Any = self.outputs, filled_in(self.check(found), like)
        if not self.create_graph:
            groups = [[item.detach() for item in group] for group in groups]
        return _nested_as(self.result, groups[0]), _nested_as(template, groups[1])


def _vector(v: Any, like: Sequence[Tensor]) -> tuple[Tensor, ...]:
    if v is None:
        if len(like) != 1 or like[0].numel() != 1:
            raise RuntimeError("v has a default only where it stands for one scalar Tensor. Pass v.")
        return (torch.ones_like(like[0]),)
    given = _as_tuple(v, "v")
    if [item.shape for item in given] != [item.shape for item in like]:
        raise RuntimeError(f"v must have the shapes {[list(item.shape) for item in like]}, but has "
                           f"{[list(item.shape) for item in given]}")
    return given


def vjp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False,
        strict: bool = False) -> tuple[Any, Any]:
    """`func(*inputs)`, and the product of `v` with its Jacobian."""
    call = _Evaluation(func, inputs, create_graph, strict)
    found = pull_back(call.outputs, call.inputs, _vector(v, call.outputs), create_graph)
    return call.finish(found, call.inputs, inputs)


def jvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False,
        strict: bool = False) -> tuple[Any, Any]:
    """`func(*inputs)`, and the product of its Jacobian with `v`."""
    call = _Evaluation(func, inputs, create_graph, strict)
    pulled, seeds = transposed(call.outputs, call.inputs)
    found = pull_back(call.check(pulled), seeds, _vector(v, call.inputs), create_graph)
    return call.finish(found, call.outputs, call.result)


def vhp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False,
        strict: bool = False) -> tuple[Any, Any]:
    """The scalar `func(*inputs)`, and the product of `v` with its Hessian."""
    call = _Evaluation(func, inputs, create_graph, strict)
    found = pull_back(call.gradient(), call.inputs, _vector(v, call.inputs), create_graph)
    return call.finish(found, call.inputs, inputs)


def hvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False,
        strict: bool = False) -> tuple[Any, Any]:
    """The scalar `func(*inputs)`, and the product of its Hessian with `v`."""
    call = _Evaluation(func, inputs, create_graph, strict)
    pulled, seeds = transposed(filled_in(call.gradient(), call.inputs), call.inputs)
    found = pull_back(call.check(pulled), seeds, _vector(v, call.inputs), create_graph)
    return call.finish(found, call.inputs, inputs)


def _blocks(call: _Evaluation, outputs: Sequence[Tensor], strategy: str, vectorize: bool) -> Any:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise AssertionError(f'the strategy must be "reverse-mode" or "forward-mode", not {strategy!r}')
    if vectorize and call.strict:
        raise RuntimeError("strict=True and vectorize=True cannot be used together")
    if strategy == "forward-mode" and not vectorize:
        raise NotImplementedError("the forward-mode strategy needs vectorize=True")
    if call.strict:
        return [call.check(jacobian_blocks(item, call.inputs, call.create_graph, 1)) for item in outputs]
    build = forward_jacobian if strategy == "forward-mode" else reverse_jacobian
    return build(outputs, call.inputs, call.create_graph, None if vectorize else 1)


def jacobian(func: Callable[..., Any], inputs: Any, create_graph: bool = False, strict: bool = False,
             vectorize: bool = False, strategy: str = "reverse-mode") -> Any:
    """The Jacobian of `func` at `inputs`, nested by output and then by input."""
    call = _Evaluation(func, inputs, create_graph, strict)
    rows = _blocks(call, call.outputs, strategy, vectorize)
    return _nested_as(call.result, [_nested_as(inputs, row) for row in rows])


def hessian(func: Callable[..., Any], inputs: Any, create_graph: bool = False, strict: bool = False,
            vectorize: bool = False, outer_jacobian_strategy: str = "reverse-mode") -> Any:
    """The Hessian of a scalar function at `inputs`, nested by input twice."""
    call = _Evaluation(func, inputs, create_graph, strict)
    rows = _blocks(call, filled_in(call.gradient(), call.inputs), outer_jacobian_strategy, vectorize)
    return _nested_as(inputs, [_nested_as(inputs, row) for row in rows])


_populate(globals())
