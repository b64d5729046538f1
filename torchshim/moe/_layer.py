"""The layers: tokens go through a gate to their experts, on whichever rank, and the outputs come back weighed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torchshim as torch
from torchshim import distributed as dist
from torchshim._catalog.records import constrained
from torchshim._ops.training import row_groups
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.membership import own_group
from torchshim.distributed.checkpoint._owned import OWNER_NOTE, Owned
from torchshim.moe import _experts, _traffic
from torchshim.moe._gates import DROPPED, BaseGate, NaiveGate, marks_of
from torchshim.moe._linear import FMoELinear
from torchshim.moe._seeding import for_each_expert
from torchshim.nn.modules.activation import GELU
from torchshim.nn.modules.container import ModuleList
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import is_lazy

Factory = Callable[[int], Module]
LOCAL = "none"  # the tag of what no other rank shares


def _rank_among(world_size: int, group: Any) -> int:
    if world_size == 1:
        return 0
    if not dist.is_initialized():
        raise ValueError(f"experts on world_size={world_size} ranks need init_process_group first. For one process, "
                         "pass world_size=1 and the total number of experts.")
    if (size := own_group(group).size()) != world_size:
        raise ValueError(f"world_size is {world_size}, but the experts' process group has {size} ranks. Pass that "
                         f"number, or a moe_group of {world_size}.")
    return own_group(group).rank()


@constrained(extension="FastMoE's mixture-of-experts layer.")
class FMoE(Module):
    """Maps [tokens, d_model] to the sum of each token's `top_k` experts' outputs, weighed by the gate's scores.

    num_expert: the experts on each of the `world_size` ranks of `moe_group`. Rank r has those from r * num_expert on.
    slice_group: ranks that have the same tokens. Each routes its share, and all get the whole output.
    gate: called with (d_model, num_expert, world_size, top_k).
    expert: called with d_model to make each expert, or a list with one such for each of this rank's. Without it, a
        subclass sets `experts` to one module, which takes the tokens sorted by expert and their numbers.
    """

    def __init__(self, num_expert: int = 32, d_model: int = 1024, world_size: int = 1, moe_group: Any = None,
                 slice_group: Any = None, top_k: int = 2, gate: Callable[..., Module] = NaiveGate,
                 expert: Factory | Sequence[Factory] | None = None) -> None:
        super().__init__()
        if min(num_expert, d_model, world_size) < 1:
            raise ValueError(f"num_expert, d_model and world_size must be positive, but are {num_expert}, {d_model} "
                             f"and {world_size}")
        if isinstance(gate, Module) or isinstance(expert, Module):
            raise TypeError("gate and expert must be classes or functions that make modules, not modules themselves")
        self.num_expert, self.d_model, self.world_size, self.top_k = num_expert, d_model, world_size, top_k
        self.moe_group = None if moe_group is dist.group.WORLD else moe_group  # a group cannot be copied
        self.slice_group = None if slice_group is None else own_group(slice_group)
        self._first = num_expert * _rank_among(world_size, moe_group)
        self._expert_tag = LOCAL
        self._paddable: dict[tuple[bool, ...], bool] = {}  # by which of the experts' modules are training
        self.experts: Any = None
        if expert is not None:
            factories = list(expert) if isinstance(expert, Sequence) else [expert] * num_expert
            if len(factories) != num_expert:
                raise ValueError(f"expert lists {len(factories)} factories, but this rank has {num_expert} experts")
            self.experts = ModuleList(for_each_expert(range(self._first, self._first + num_expert),
                                                      lambda place: factories[place](d_model)))
        self.gate = gate(d_model, num_expert, world_size, top_k)
        if isinstance(self.gate, BaseGate):
            self.gate._in_layer, self.gate._group = True, self.moe_group
        self.mark_parallel_comm()
        self._register_state_dict_hook(_note_owner)

    def _expert_tensors(self) -> Iterator[tuple[str, Tensor]]:
        """The parameters and buffers that belong to this rank's experts, by their path in `experts`."""
        if self.experts is not None:
            yield from self.experts.named_parameters(remove_duplicate=False)
            yield from self.experts.named_buffers(remove_duplicate=False)

    def _owned_tensors(self) -> Iterator[tuple[str, Owned]]:
        """For checkpoints: the place in the whole model of each tensor that only this rank has."""
        for path, tensor in self._expert_tensors() if self.world_size > 1 else ():
            group, number = own_group(self.moe_group), path.partition(".")[0]
            if isinstance(self.experts, ModuleList):
                overall = self._first + int(number)
                yield f"experts.{path}", Owned(group, False, f"experts.{number}.", f"experts.{overall}.")
            elif tensor.shape[:1] == (self.num_expert,):
                yield f"experts.{path}", Owned(group, True)
            else:
                raise ValueError(f"experts.{path} has the shape {list(tensor.shape)}. To be saved, a tensor of the "
                                 f"experts' module needs a first dimension of num_expert, {self.num_expert}.")

    def mark_parallel_comm(self, expert_dp_comm: str = LOCAL) -> None:
        """Tag the gate's parameters "gate", and the experts' with the name of the group that has copies of them."""
        self._expert_tag = expert_dp_comm
        for parameter in self.gate.parameters():
            parameter.dp_comm = "gate"  # type: ignore[attr-defined]
        for _, tensor in self._expert_tensors():
            if isinstance(tensor, torch.nn.Parameter):
                tensor.dp_comm = expert_dp_comm  # type: ignore[attr-defined]
                if self.world_size > 1:  # for whatever would take the ranks' parameters for copies of one
                    vars(tensor)["_differs_by_rank"] = True

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any],
                              *lists: Any) -> None:  # pylint: disable=arguments-differ
        if (first := local_metadata.get(OWNER_NOTE, self._first)) != self._first:
            raise RuntimeError(f"the state dict holds another rank's experts of {prefix[:-1] or 'the layer'}: those "
                               f"from {first} on, not from {self._first}. Save moe.full_state_dict(model), and load it "
                               "with moe.load_full_state_dict.")
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *lists)

    def forward(self, inp: Tensor) -> Tensor:
        if inp.ndim != 2 or inp.shape[1] != self.d_model:
            raise ValueError(f"FMoE takes [tokens, {self.d_model}], but got {list(inp.shape)}")
        if self.experts is None:
            raise RuntimeError("the layer has no experts. Pass expert=, or set .experts in a subclass.")
        if self.slice_group is None:
            return self._mix(inp)
        return _traffic.Join.apply(self._mix(_traffic.Slice.apply(inp, self.slice_group)), self.slice_group, len(inp))

    def _mix(self, tokens: Tensor) -> Tensor:
        indices, scores = self.gate(tokens)
        shape, total = (len(tokens), self.top_k), self.num_expert * self.world_size
        if {indices.numel(), scores.numel()} != {shape[0] * shape[1]} or indices.is_floating_point():
            raise ValueError(f"the gate must return whole indices and scores of the shape {list(shape)}, but returned "
                             f"{indices.dtype}{list(indices.shape)} and {list(scores.shape)}")
        choices = row_groups.valid_choices(indices.reshape(-1), total)
        dropped = choices == DROPPED
        order = choices.masked_fill(dropped, total).argsort(stable=True)
        rows, counts = tokens.index_select(0, order // self.top_k), marks_of(choices, total).sum(0)
        if self.world_size == 1:
            rows = self._run_experts(rows, counts)
        else:
            route, arriving = _traffic.plan(counts, len(rows), own_group(self.moe_group), self._may_pad(rows))
            rows = self._run_experts(_traffic.Exchange.apply(rows, route), torch.tensor(arriving, device=rows.device))
            rows = _traffic.Exchange.apply(rows, route.reversed())
        outputs = rows.index_select(0, order.argsort()).masked_fill(dropped[:, None], 0).unflatten(0, shape)
        return (outputs * scores.reshape(*shape, 1).to(outputs.dtype)).sum(1, dtype=outputs.dtype)

    def _run_experts(self, rows: Tensor, counts: Tensor) -> Tensor:
        """The outputs for rows that are sorted by expert. Rows beyond the counts are padding, with any output."""
        if isinstance(self.experts, ModuleList):
            return _experts.run_in_turn(list(self.experts), rows, counts.tolist(), self._may_pad(rows))
        if self._may_pad(rows):
            return self._run_stacked(rows, torch.cat([counts[:-1], len(rows) - counts[:-1].sum(0, keepdim=True)]))
        real = int(counts.sum())
        return torch.nn.functional.pad(self._run_stacked(rows[:real], counts), (0, 0, 0, len(rows) - real))

    def _run_stacked(self, rows: Tensor, counts: Tensor) -> Tensor:
        return _experts.checked(self.experts(rows, counts), rows)

    def _may_pad(self, like: Tensor) -> bool:
        modes = tuple(item.training for item in self.experts.modules())
        if modes not in self._paddable:
            if like.is_meta:
                return True
            if any(is_lazy(item) for _, item in self._expert_tensors()):
                return False
            trials: list[tuple[Module, Callable[[Tensor], Tensor]]]
            if isinstance(self.experts, ModuleList):
                trials = [(item, functools.partial(_experts.call, item)) for item in self.experts]
            else:
                trials = [(self.experts, lambda rows: self._run_stacked(rows, torch.tensor(
                    [0] * (self.num_expert - 1) + [len(rows)], device=rows.device)))]
            self._paddable[modes] = all(_experts.keeps_tokens_apart(module, run, like) for module, run in trials)
        return self._paddable[modes]

    def extra_repr(self) -> str:
        return f"num_expert={self.num_expert}, d_model={self.d_model}, world_size={self.world_size}, top_k={self.top_k}"


def _note_owner(layer: FMoE, _: Any, __: str, notes: dict[str, Any]) -> None:
    if layer.world_size > 1:
        notes[OWNER_NOTE] = layer._first


class _Perceptrons(Module):
    """The experts of `FMoETransformerMLP`."""

    def __init__(self, num_expert: int, d_model: int, d_hidden: int, activation: Any, rank: int) -> None:
        super().__init__()
        self.htoh4 = FMoELinear(num_expert, d_model, d_hidden, rank=rank)
        self.h4toh = FMoELinear(num_expert, d_hidden, d_model, rank=rank)
        self.activation = activation

    def forward(self, inp: Tensor, fwd_expert_count: Tensor) -> Tensor:
        return self.h4toh(self.activation(self.htoh4(inp, fwd_expert_count)), fwd_expert_count)


@constrained(extension="FastMoE's replacement for a transformer's feed-forward block.")
class FMoETransformerMLP(FMoE):
    """`FMoE` on [..., d_model], whose experts are two linear layers around `activation`, by default a GELU."""

    def __init__(self, num_expert: int = 32, d_model: int = 1024, d_hidden: int = 4096, activation: Any = None,
                 expert_dp_comm: str = LOCAL, **kwargs: Any) -> None:
        if "expert" in kwargs:
            raise TypeError("FMoETransformerMLP makes its own experts. Use FMoE to pass expert=.")
        super().__init__(num_expert, d_model, **kwargs)
        self.experts = _Perceptrons(num_expert, d_model, d_hidden, GELU() if activation is None else activation,
                                    self._first // num_expert)
        self.mark_parallel_comm(expert_dp_comm)

    def _expert_tensors(self) -> Iterator[tuple[str, Tensor]]:
        # All experts share the activation, so its parameters are like those outside the layer.
        return (pair for pair in super()._expert_tensors() if not pair[0].startswith("activation."))

    def forward(self, inp: Tensor) -> Tensor:
        if inp.shape[-1:] != (self.d_model,):
            raise ValueError(f"FMoETransformerMLP takes [..., {self.d_model}], but got {list(inp.shape)}")
        return super().forward(inp.reshape(-1, self.d_model)).reshape(inp.shape)
