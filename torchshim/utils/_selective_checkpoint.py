"""Checkpoints that keep the results of chosen operators, so that the second run need not compute them."""

from __future__ import annotations

import collections
import contextlib
import enum
from collections.abc import Callable
from typing import Any

from torchshim import ops
from torchshim._catalog.records import constrained
from torchshim._ops import flops
from torchshim._tensor.tensor import wrap
from torchshim._tensor.watching import Recording, watching


class CheckpointPolicy(enum.Enum):
    """What a selective checkpoint does with the result of an operator."""

    MUST_SAVE, PREFER_SAVE, MUST_RECOMPUTE, PREFER_RECOMPUTE, MUST_CPU_OFFLOAD, PREFER_CPU_OFFLOAD = range(6)


class SelectiveCheckpointContext:
    """The first argument of a policy. `op_output` is the result that it decides about."""

    def __init__(self, *, is_recompute: bool, op_output: Any = None) -> None:
        self.is_recompute, self.op_output = is_recompute, op_output


class _Run:
    """The context of a first or a second run. It can be entered again, as for another backward pass."""

    def __init__(self, results: _Results, first: bool) -> None:
        self._results, self._first, self._used = results, first, False
        self._watches: list[contextlib.ExitStack] = []

    def __enter__(self) -> None:
        if self._used:
            self._results.forget()
        self._used = True
        self._watches.append(contextlib.ExitStack())
        self._watches[-1].enter_context(watching(self._results.keep if self._first else self._results.reuse))

    def __exit__(self, *_: Any) -> None:
        self._watches.pop().close()
        if not self._first:
            self._results.forget()


class _Results:
    """What the first run has kept: for each kind of call its results in order, with None for those not kept."""

    def __init__(self, policy: Callable[..., Any]) -> None:
        self._policy = policy
        self._kept: dict[Any, collections.deque[Any]] = collections.defaultdict(collections.deque)
        self._forgotten = False

    def _queue(self, recording: Recording) -> collections.deque[Any] | None:
        # Only taped calls are sure to come again: what has no gradient may have been cached meanwhile.
        kernel = recording.kernel
        offered = recording.taped and recording.node is None and not self._forgotten and flops.operator_name(kernel)
        return self._kept[kernel.name, kernel.inputs, kernel.outputs] if offered else None

    def keep(self, recording: Recording, proceed: Callable[[], list[Any]]) -> list[Any]:
        """The watcher of the first run."""
        results, queue = proceed(), self._queue(recording)
        if queue is not None:
            name = str(flops.operator_name(recording.kernel))
            operands = [wrap(value) for value in recording.values if value.spec.shape]
            if recording.kernel.name == "linear":  # in the order and the shapes of a matrix product
                rows, weight, *bias = (item.detach() for item in operands)
                operands = [*bias, rows.flatten(0, -2) if rows.ndim > 1 else rows[None], weight.t()]
            if name == flops.ATTENTION and operands[0].is_cpu:
                name += "_for_cpu"
            choice = self._policy(SelectiveCheckpointContext(is_recompute=False, op_output=wrap(results[0])),
                                  getattr(ops.aten, name).default, *operands)
            if not isinstance(choice, (bool, CheckpointPolicy)):
                raise TypeError(f"a checkpoint's policy returns a CheckpointPolicy or a bool, but gave {choice!r}")
            again = choice in (False, CheckpointPolicy.MUST_RECOMPUTE, CheckpointPolicy.PREFER_RECOMPUTE)
            queue.append(None if again else list(results))
        return results

    def reuse(self, recording: Recording, proceed: Callable[[], list[Any]]) -> list[Any]:
        """The watcher of the second run. A result is handed over, so that it is freed once it has been used."""
        queue = self._queue(recording)
        return queue and queue.popleft() or proceed()

    def forget(self) -> None:
        """Keep nothing from now on. Results go by their order, which holds for one whole first run and one second."""
        self._forgotten = True
        self._kept.clear()


@constrained(ignored={"allow_cache_entry_mutation": "A write in place never reaches a result that was kept."},
             differences="The policy is asked only in the first run, and only about the products, convolutions and "
             "attention that have a gradient; all else is computed again. It gets their tensors and no other "
             "arguments. An offloaded result stays on its device. Results and gradients do not depend on any of this.")
def create_selective_checkpoint_contexts(policy_fn_or_list: Any,
                                         allow_cache_entry_mutation: bool = False) -> tuple[Any, Any]:
    """The contexts for `checkpoint`'s `context_fn`, from `policy(ctx, op, *args)` or a list of operators to keep."""
    del allow_cache_entry_mutation
    if isinstance(policy_fn_or_list, list):
        if odd := [item for item in policy_fn_or_list if not callable(item) or hasattr(item, "overloads")]:
            raise ValueError(f"the list names overloads, such as torch.ops.aten.mm.default, but has {odd[0]!r}")
        results = _Results(lambda _, op, *args: op in policy_fn_or_list)
    elif callable(policy_fn_or_list):
        results = _Results(policy_fn_or_list)
    else:
        raise TypeError(f"the policy is a function or a list of operators, not {type(policy_fn_or_list).__name__}")
    return _Run(results, True), _Run(results, False)
