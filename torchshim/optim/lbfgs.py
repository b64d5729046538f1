"""Limited-memory BFGS."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._tensor.grad_mode import enable_grad, no_grad
from torchshim._tensor.tensor import Tensor
from torchshim.optim._line_search import StrongWolfe, Trial
from torchshim.optim._stepping import check_options
from torchshim.optim.optimizer import Optimizer, ParamsT

__all__ = ["LBFGS"]

_HISTORY = ("old_dirs", "old_stps", "ro")  # the changes of the gradient, the steps, and 1 / their products
_LEAST_CURVATURE = 1e-10


def _real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor) if tensor.dtype.is_complex else tensor


def _remember(state: dict[str, Any], grad: Tensor, size: int) -> None:
    """Add the last step to the history, if the function curved upwards along it."""
    change, step = grad - state["prev_flat_grad"], state["d"] * state["t"]
    curvature = change.dot(step)
    if curvature > _LEAST_CURVATURE:
        for name, item in zip(_HISTORY, (change, step, 1 / curvature)):
            state[name] = [*state[name], item][-size:]
        state["H_diag"] = curvature / change.dot(change)


def _direction(state: dict[str, Any], grad: Tensor) -> Tensor:
    """Minus the gradient, times the inverse Hessian that the history implies: the two-loop recursion."""
    history, result, weights = list(zip(*(state[name] for name in _HISTORY))), -grad, []
    for change, step, scale in reversed(history):
        weights.append(step.dot(result) * scale)
        result = result - change * weights[-1]
    result = result * state["H_diag"]
    for change, step, scale in history:
        result = result + step * (weights.pop() - change.dot(result) * scale)
    return result


@constrained(differences="Its decisions read values, so a step is many small graphs. The line search computes in "
             "float64, and the state lacks PyTorch's scratch list \"al\".")
class LBFGS(Optimizer):
    """A quasi-Newton method. One step makes up to `max_iter` iterations, and calls its closure for each."""

    def __init__(self, params: ParamsT, lr: Any = 1, max_iter: int = 20, max_eval: int | None = None,
                 tolerance_grad: float = 1e-7, tolerance_change: float = 1e-9, history_size: int = 100,
                 line_search_fn: str | None = None) -> None:
        defaults = {"lr": lr, "max_iter": max_iter, "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
                    "tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change,
                    "history_size": history_size, "line_search_fn": line_search_fn}
        check_options(defaults)
        super().__init__(params, defaults)
        if len(self.param_groups) != 1:
            raise ValueError(f"LBFGS takes one parameter group, but got {len(self.param_groups)}")

    @property
    def _params(self) -> list[Tensor]:
        return self.param_groups[0]["params"]

    def _gather_flat_grad(self) -> Tensor:
        return torch.cat([_real(torch.zeros_like(param) if param.grad is None else param.grad.to_dense()).reshape(-1)
                          for param in self._params])

    def _add_grad(self, step_size: float, update: Tensor) -> None:
        targets = list(map(_real, self._params))
        for target, part in zip(targets, update.split([target.numel() for target in targets])):
            target.add_(part.view_as(target), alpha=step_size)

    def _search(self, closure: Callable[[], Any], origin: Trial, direction: Tensor, first: float, budget: int) -> Trial:
        start = [param.clone() for param in self._params]

        def probe(step: float) -> Trial:
            self._add_grad(step, direction)
            try:
                loss, grad = float(closure()), self._gather_flat_grad()
            finally:
                for param, saved in zip(self._params, start):
                    param.copy_(saved)
            return Trial(step, loss, float(grad.dot(direction)), grad)

        return StrongWolfe(probe, origin, budget).search(first, float(direction.abs().max()))

    @no_grad()
    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]  # pylint: disable=signature-differs
        """Iterate until a limit or a tolerance is met. Returns the loss from before the first iteration."""
        group, state = self.param_groups[0], self.state[self._params[0]]
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(f"line_search_fn must be None or 'strong_wolfe', not {group['line_search_fn']!r}")
        limit = state.setdefault("func_evals", 0) + group["max_eval"]
        state.setdefault("n_iter", 0)

        def evaluate() -> Any:
            result = enable_grad()(closure)()
            state["func_evals"] += 1
            return result

        first_loss = evaluate()
        loss, grad, least = float(first_loss), self._gather_flat_grad(), group["tolerance_change"]
        for left in reversed(range(group["max_iter"])):
            if grad.abs().max() <= group["tolerance_grad"]:
                break
            step = float(group["lr"])
            if state["n_iter"]:
                _remember(state, grad, group["history_size"])
            else:
                state.update({name: [] for name in _HISTORY}, H_diag=1)
                step *= min(1, 1 / float(grad.abs().sum()))
            direction = _direction(state, grad)
            state.update(n_iter=state["n_iter"] + 1, d=direction, t=step, prev_flat_grad=grad, prev_loss=loss)
            slope = float(grad.dot(direction))
            if slope > -least:
                break
            if group["line_search_fn"]:
                state["t"], loss, _, grad = self._search(evaluate, Trial(0, loss, slope, grad), direction, step,
                                                         limit - state["func_evals"])
            self._add_grad(state["t"], direction)
            if left and not group["line_search_fn"]:
                loss, grad = float(evaluate()), self._gather_flat_grad()
            if (state["func_evals"] >= limit or abs(loss - state["prev_loss"]) < least
                    or (direction * state["t"]).abs().max() <= least):
                break
        return first_loss
