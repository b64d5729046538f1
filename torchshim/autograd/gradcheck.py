"""Checking gradients against finite differences."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._engine import same_bits
from torchshim._tensor.modes import grad_enabled
from torchshim._tensor.tensor import Tensor, host_array
from torchshim.autograd import forward_ad
from torchshim.autograd._products import pull_back
from torchshim.autograd.function import Function

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]

_IGNORED = {"fast_mode": "The whole Jacobian is always checked, which is the stricter test.",
            "masked": "It concerns sparse tensors only.",
            "check_grad_dtypes": "The tape always gives a gradient the dtype of its input.",
            "check_batched_grad": "Batched gradients are derived from the plain ones, which are checked."}


class GradcheckError(RuntimeError):
    """A gradient failed its check."""


def _as_tuple(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, (tuple, list)) else (given,)


def _varies(item: Any) -> bool:
    return isinstance(item, Tensor) and item.requires_grad


def _reals(tensor: Tensor) -> np.ndarray:
    """The elements in a row, each complex one as two reals."""
    wide = np.complex128 if tensor.dtype.is_complex else np.float64
    return np.array(host_array(tensor), wide, order="C").reshape(-1).view(np.float64)


def _directions(tensor: Tensor) -> Iterator[tuple[tuple[int, ...], complex]]:
    """The index and the unit of each entry of `_reals`."""
    return itertools.product(np.ndindex(*tensor.shape), (1, 1j) if tensor.dtype.is_complex else (1,))


def _numerical(evaluate: Callable[[], Sequence[Tensor]], input: Tensor, eps: float) -> list[list[np.ndarray]]:
    """By input direction, the central difference of each output. The input is moved in place, as it may be captured."""
    data, columns = input.data, []
    for index, unit in _directions(input):
        original, sides = data[index].clone(), []
        try:
            for step in (eps * unit, -eps * unit):
                data[index] = original + step
                sides.append([_reals(item) for item in evaluate()])
        finally:
            data[index] = original
        columns.append([(ahead - behind) / (2 * eps) for ahead, behind in zip(*sides)])
    return columns


def _analytical(output: Tensor, inputs: Sequence[Tensor]) -> list[np.ndarray]:
    """For each input, the Jacobian with a row per entry of the output."""
    blocks = [np.zeros((_reals(output).size, _reals(item).size)) for item in inputs]
    for row, (index, unit) in enumerate(_directions(output) if output.requires_grad else ()):
        seed = torch.zeros_like(output)
        seed[index] = unit
        for block, found in zip(blocks, pull_back([output], inputs, [seed], False)):
            block[row] = 0 if found is None else _reals(found)
    return blocks


class _Undefined(Function):  # pylint: disable=abstract-method
    """Passes a tensor on, and no gradient back."""

    @staticmethod
    def forward(_: Any, input: Tensor) -> Tensor:  # pylint: disable=arguments-differ
        return input.clone()

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> None:
        return None


def _check_without_gradient(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
    """With zeros for one output's gradient and none for the others', every gradient must be zero."""
    for kept in range(len(outputs)):
        roots = [item if place == kept else _Undefined.apply(item) for place, item in enumerate(outputs)]
        try:
            found = pull_back(roots, inputs, [torch.zeros_like(item) for item in roots], False)
        except Exception as error:
            raise GradcheckError("the backward function fails when an output has no gradient") from error
        if any(item is not None and _reals(item).any() for item in found):
            raise GradcheckError("backward not multiplied by grad_output: zero gradients gave one that is not zero")


def _outputs(func: Callable[..., Any], arguments: Sequence[Any]) -> list[Tensor]:
    return [item for item in _as_tuple(func(*arguments))
            if isinstance(item, Tensor) and (item.dtype.is_floating_point or item.dtype.is_complex)]


def _check_forward(func: Callable[..., Any], arguments: tuple[Any, ...], numerical: Sequence[Any],
                   limits: tuple[float, float, float], undefined: bool) -> None:
    """With `undefined` only one input at a time is dual, and else the others have tangents of zero."""
    inputs = [item for item in arguments if _varies(item)]
    for position, (varied, columns) in enumerate(zip(inputs, numerical)):
        for (index, unit), column in zip(_directions(varied), columns):
            seeds = {id(item): torch.zeros_like(item) for item in ([varied] if undefined else inputs)}
            seeds[id(varied)][index] = unit
            with forward_ad.dual_level():
                outputs = _outputs(func, [forward_ad.make_dual(item.clone(), seeds[id(item)].clone())
                                          if id(item) in seeds else item for item in arguments])
                found = [forward_ad.unpack_dual(item).tangent for item in outputs]
            for place, (tangent, expected) in enumerate(zip(found, column)):
                actual = np.zeros_like(expected) if tangent is None else _reals(tangent)
                if not np.allclose(actual, expected, limits[0], limits[1]):
                    raise GradcheckError(f"in forward mode, the derivative of output {place} by element {list(index)} "
                                         f"of input {position} differs from finite differences.\n"
                                         f"numerical:{expected}\nanalytical:{actual}\n")


def _check_backward(func: Callable[..., Any], arguments: tuple[Any, ...], numerical: Sequence[Any],
                    limits: tuple[float, float, float], undefined: bool) -> None:
    inputs, outputs = [item for item in arguments if _varies(item)], _outputs(func, arguments)
    # An output that is cut off from the tape is only examined if all are: it must then be constant.
    examined = [place for place, item in enumerate(outputs) if item.requires_grad] or range(len(outputs))
    for place in examined:
        with same_bits():
            blocks = zip(_analytical(outputs[place], inputs), _analytical(outputs[place], inputs), numerical)
        for position, (block, again, columns) in enumerate(blocks):
            expected = np.array([column[place] for column in columns]).T.reshape(block.shape)
            if not np.allclose(block, expected, limits[0], limits[1]):
                raise GradcheckError(f"the Jacobian of output {place} by input {position} differs from finite "
                                     f"differences.\nnumerical:{expected.T}\nanalytical:{block.T}\n")
            if np.abs(block - again).max(initial=0) > limits[2]:
                raise GradcheckError("Backward is not reentrant: two passes with the same gradients differ by more "
                                     f"than nondet_tol={limits[2]}")
    taped = [item for item in outputs if item.requires_grad]
    for group in [taped] if undefined else [[item] for item in taped]:
        _check_without_gradient(group, inputs)


@constrained(ignored={**_IGNORED, "check_batched_forward_grad": _IGNORED["check_batched_grad"]})
def gradcheck(func: Callable[..., Any], inputs: Any, *, eps: float = 1e-06, atol: float = 1e-05, rtol: float = 0.001,
              raise_exception: bool = True, nondet_tol: float = 0.0, check_undefined_grad: bool = True,
              check_grad_dtypes: bool = False, check_batched_grad: bool = False,
              check_batched_forward_grad: bool = False, check_forward_ad: bool = False, check_backward_ad: bool = True,
              fast_mode: bool = False, masked: bool | None = None) -> bool:
    """Whether the gradients of `func` match central differences, for each input that requires one."""
    del check_grad_dtypes, check_batched_grad, check_batched_forward_grad, fast_mode, masked
    checks = [_check_backward] * bool(check_backward_ad) + [_check_forward] * bool(check_forward_ad)
    if not checks:
        raise AssertionError("there is nothing to check with both forward and backward mode switched off")
    arguments = _as_tuple(inputs)
    if not any(map(_varies, arguments)):
        raise ValueError("gradcheck has nothing to check, since no input requires grad. Call requires_grad_() on one.")
    for position, item in enumerate(arguments):
        if _varies(item) and item.dtype not in (torch.float64, torch.complex128):
            warnings.warn(f"Input #{position} is {item.dtype}. Differences need double precision, so the check will "
                          "likely fail.", stacklevel=3)
    try:
        with grad_enabled(True):
            numerical = [_numerical(lambda: _outputs(func, arguments), item, eps)
                         for item in arguments if _varies(item)]
            for check in checks:
                check(func, arguments, numerical, (rtol, atol, nondet_tol), check_undefined_grad)
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


@constrained(ignored=_IGNORED)
def gradgradcheck(func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, *, eps: float = 1e-06,
                  atol: float = 1e-05, rtol: float = 0.001, gen_non_contig_grad_outputs: bool = False,
                  raise_exception: bool = True, nondet_tol: float = 0.0, check_undefined_grad: bool = True,
                  check_grad_dtypes: bool = False, check_batched_grad: bool = False, check_fwd_over_rev: bool = False,
                  check_rev_over_rev: bool = True, fast_mode: bool = False, masked: bool = False) -> bool:
    """`gradcheck` of the gradients of `func`, as functions of its inputs and of `grad_outputs`."""
    del check_grad_dtypes, check_batched_grad, fast_mode, masked
    arguments = _as_tuple(inputs)

    def outputs_of(given: Sequence[Any]) -> list[Tensor]:
        return [item for item in _as_tuple(func(*given)) if _varies(item)]

    def random_seed(like: Tensor) -> Tensor:
        seed = torch.rand(*like.shape, 1 + gen_non_contig_grad_outputs, dtype=like.dtype, device=like.device)
        return (2 * seed - 1)[..., 0].detach().requires_grad_()

    def gradients(*given: Any) -> list[Tensor | None]:
        own, seeds = given[:len(arguments)], given[len(arguments):]
        return pull_back(outputs_of(own), [item for item in own if _varies(item)], seeds, True)

    seeds = tuple(map(random_seed, outputs_of(arguments))) if grad_outputs is None else _as_tuple(grad_outputs)
    return gradcheck(gradients, arguments + seeds, eps=eps, atol=atol, rtol=rtol, raise_exception=raise_exception,
                     nondet_tol=nondet_tol, check_undefined_grad=check_undefined_grad,
                     check_forward_ad=check_fwd_over_rev, check_backward_ad=check_rev_over_rev)
