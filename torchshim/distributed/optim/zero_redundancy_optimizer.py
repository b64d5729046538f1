"""The first stage of ZeRO: every rank has the whole model, and the optimizer's state for a part of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torchshim import _engine
from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.membership import get_group_rank, own_group
from torchshim.distributed._c10d.objects import gather_all, gather_object
from torchshim.distributed._ddp.replicas import MEBIBYTE, copy_from, into_buckets, zeros
from torchshim.distributed.algorithms.join import Join, Joinable, JoinHook
from torchshim.optim.optimizer import Optimizer, ParamsT, StateDict
from torchshim.utils._pytree import tree_map_only

__all__ = ["ZeroRedundancyOptimizer"]

_BUCKET_BYTES = 32 * MEBIBYTE
Group = dict[str, Any]


def _options(group: Group) -> Group:
    return {name: item for name, item in group.items() if name not in ("params", "param_names")}


def _copy_options(sources: Sequence[Group], targets: Sequence[Group]) -> None:
    for source, target in zip(sources, targets):
        target.update(_options(source))


class _KeepUpdating(JoinHook):
    """A rank without inputs still owns parameters, which nobody else can update."""

    def __init__(self, optimizer: ZeroRedundancyOptimizer) -> None:
        self.optimizer = optimizer

    def main_hook(self) -> None:
        self.optimizer._supply_joined_ranks(False)
        self.optimizer._update()


@constrained(
    unsupported={"overlap_with_ddp": "Gradients are reduced after the backward pass, so there is nothing to overlap."},
    ignored={"parameters_as_bucket_view": "Parameters always travel in buckets."},
    differences=("A step discards the consolidated state, so `state_dict()` raises where PyTorch returns an old one.",
                 "Under `Join`, a rank without inputs gets the gradients and options of one that has some."))
class ZeroRedundancyOptimizer(Optimizer, Joinable):
    """Gives each parameter to one rank, which updates it with an `optimizer_class` and sends it to the others.

    The gradients must be equal on all ranks, as DDP leaves them. `optim` is this rank's own optimizer.
    """

    def __init__(self, params: ParamsT, optimizer_class: Callable[..., Optimizer],
                 process_group: ProcessGroup | None = None, parameters_as_bucket_view: bool = False,
                 overlap_with_ddp: bool = False, **defaults: Any) -> None:
        del parameters_as_bucket_view, overlap_with_ddp
        self.process_group = own_group(process_group)
        self.rank, self.world_size = self.process_group.rank(), self.process_group.size()
        self._owned: list[list[Tensor]] = [[] for _ in range(self.world_size)]
        self._consolidated: dict[int, Any] | None = None
        super().__init__(params, defaults)
        self.optim = optimizer_class([self._deal(group) for group in self.param_groups], **defaults)
        self.defaults = self.optim.defaults
        _copy_options(self.optim.param_groups, self.param_groups)

    def _deal(self, group: Group) -> Group:
        """Give out a group's parameters, the largest first and each to the rank with least. Returns this rank's."""
        if any(hasattr(item, "device_mesh") for item in group["params"]):
            raise TypeError("ZeroRedundancyOptimizer takes parameters that every rank has whole, but got a DTensor. "
                            "A plain optimizer already keeps state for this rank's shards only.")
        if any("_differs_by_rank" in vars(item) for item in group["params"]):
            raise TypeError("ZeroRedundancyOptimizer takes parameters that every rank has alike, but got experts that "
                            "are spread over ranks. Give those to a plain optimizer.")
        loads = [sum(item.numel() for item in owned) for owned in self._owned]
        start = len(self._owned[self.rank])
        for parameter in sorted(group["params"], key=lambda item: -item.numel()):
            rank = loads.index(min(loads))
            self._owned[rank].append(parameter)
            loads[rank] += parameter.numel()
        return {**_options(group), "params": self._owned[self.rank][start:]}

    def add_param_group(self, param_group: Group) -> None:
        """Add a dict with "params" and options, on every rank. Earlier parameters stay with their owners."""
        super().add_param_group(param_group)
        if hasattr(self, "optim"):
            self.optim.add_param_group(self._deal(param_group))

    def step(self, closure: Callable[[], Any] | None = None, **kwargs: Any) -> Any:
        """Update this rank's parameters, and exchange them for those of the others."""
        Join.notify_join_context(self)
        if self._join_context is not None:
            self._supply_joined_ranks(True)
        return self._update(**kwargs, **({} if closure is None else {"closure": closure}))

    def _update(self, **kwargs: Any) -> Any:
        self._consolidated = None
        _copy_options(self.param_groups, self.optim.param_groups)
        loss = self.optim.step(**kwargs)
        _copy_options(self.optim.param_groups, self.param_groups)
        for rank, owned in enumerate(self._owned):
            for bucket in into_buckets(owned, [_BUCKET_BYTES]):
                copy_from(rank, bucket, self.process_group)
                _engine.flush("the exchange of updated parameters")  # or every old parameter would outlive its copy
        return loss

    def _parameters(self) -> list[Tensor]:
        return [item for group in self.param_groups for item in group["params"]]

    def _supply_joined_ranks(self, active: bool) -> None:
        """Bring the gradients and options of the first rank with inputs to the ranks without."""
        own = [_options(group) for group in self.param_groups], [item.grad is not None for item in self._parameters()]
        reports = gather_all(self.process_group, "ZeroRedundancyOptimizer under Join", own if active else None)
        if None in reports:
            source, (options, present) = next(entry for entry in enumerate(reports) if entry[1] is not None)
            if not active:
                _copy_options(options, self.param_groups)
                for parameter, wanted in zip(self._parameters(), present):
                    parameter.grad = zeros(parameter._layout.shape, parameter) if wanted else None
            copy_from(source, [item.grad for item in self._parameters() if item.grad is not None], self.process_group)

    def consolidate_state_dict(self, to: int = 0) -> None:
        """Bring the whole state to the CPU of rank `to`, for `state_dict()`. Every rank must call this."""
        root = get_group_rank(self.process_group, to)
        own = {number: tree_map_only(Tensor, lambda item: item.cpu(), dict(self.optim.state[parameter]))
               for number, parameter in enumerate(self._parameters()) if parameter in self.optim.state}
        parts: Any = [None] * self.world_size if root == self.rank else None
        gather_object(own, parts, group=self.process_group, group_dst=root)
        self._consolidated = parts and dict(sorted(entry for part in parts for entry in part.items()))

    def state_dict(self) -> StateDict:
        """What a plain optimizer's `state_dict()` would give, on the rank that the state was consolidated to."""
        if self._consolidated is None:
            raise RuntimeError(f"Rank {self.rank} has not gathered the optimizer's state since the last step. "
                               f"Call consolidate_state_dict(to={self.process_group._job.rank}) on every rank first.")
        parameters, blank = self._parameters(), self.state
        self.state = {parameters[number]: entries for number, entries in self._consolidated.items()}
        try:
            return super().state_dict()
        finally:
            self.state = blank

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Keep this rank's part of a whole state, which any number of ranks or a plain optimizer may have saved."""
        numbers = [number for group in state_dict["param_groups"] for number in group["params"]]
        own = set(self._owned[self.rank])
        kept = {number for number, parameter in zip(numbers, self._parameters()) if parameter in own}
        super().load_state_dict({**state_dict, "state": {number: entries for number, entries
                                                         in state_dict["state"].items() if number in kept}})
        _copy_options(self.param_groups, self.optim.param_groups)
        self.optim.__setstate__({"state": self.state.copy(), "param_groups": self.optim.param_groups})
        self.state.clear()
        self._consolidated = None

    def join_hook(self, **_kwargs: Any) -> JoinHook:
        """The hook by which a rank without inputs goes on updating its parameters. List it after DDP in `Join`."""
        return _KeepUpdating(self)

    @property
    def join_device(self) -> Any:
        """The device of the first parameter."""
        return self._parameters()[0].device

    @property
    def join_process_group(self) -> ProcessGroup:
        """The ranks that share the state."""
        return self.process_group


_populate(globals())
