"""The layers: tokens go through a gate to their experts, on whichever rank, and the outputs come back weighed."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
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


def _made_gate(gate: Callable[..., Module], arguments: tuple[int, ...], bias: bool) -> Module:
    """A gate. It is told of `gate_bias` only if it can take that, and a `partial`'s own choice stands."""
    takes = any(item.name == "gate_bias" or item.kind is item.VAR_KEYWORD
                for item in inspect.signature(gate).parameters.values())
    if takes and (not bias or isinstance(gate, type) and issubclass(gate, NaiveGate)):
        return gate(*arguments, gate_bias=bias)  # type: ignore[misc]
    made = gate(*arguments)
    if not bias and any(name.endswith("bias") for name, _ in made.named_parameters()):
        raise TypeError(f"gate_bias is False, but {type(made).__name__} has a bias and takes no gate_bias")
    return made


def mark_module_parallel_comm(module: Module, comm: str) -> None:
    """Tag a module's parameters with the name of the group that shares them."""
    for parameter in module.parameters():
        parameter.dp_comm = comm  # type: ignore[attr-defined]


@constrained(extension="FastMoE's mixture-of-experts layer.")
class FMoE(Module):
    """Maps [tokens, d_model] to the sum of each token's `top_k` experts' outputs, weighed by the gate's scores.

    num_expert: the experts on each of the `world_size` ranks of `moe_group`. Rank r has those from r * num_expert on.
    slice_group: ranks that have the same tokens. Each routes its share, and all get the whole output.
    gate: called with (d_model, num_expert, world_size, top_k).
    expert: called with d_model to make each expert, or a list with one such for each of this rank's. Without it, a
        subclass sets `experts` to one module, which takes the tokens sorted by expert and their numbers.
    gate_hook: called with the gate's indices, its scores and None.
    mask, mask_dict: a token whose entry in `mask` is not 0 goes to no expert. `mask_dict[entry]`, or else zero, stands
        for their outputs.
    mp_group: the older name of `slice_group`.
    """

    def __init__(self, num_expert: int = 32, d_model: int = 1024, world_size: int = 1, moe_group: Any = None,
                 slice_group: Any = None, top_k: int = 2, gate: Callable[..., Module] = NaiveGate,
                 expert: Factory | Sequence[Factory] | None = None, gate_hook: Callable[..., Any] | None = None,
                 mask: Tensor | None = None, mask_dict: Mapping[int, Any] | None = None, gate_bias: bool = True,
                 mp_group: Any = None) -> None:
        super().__init__()
        if mask is not None and mask_dict is None:
            raise ValueError("mask has no effect without mask_dict. Pass mask_dict={} for outputs of zero.")
        if mp_group is not None and slice_group not in (None, mp_group):
            raise ValueError("mp_group is the older name of slice_group. Pass only one of them.")
        slice_group = slice_group if mp_group is None else mp_group
        for name, value in {"gate_hook": gate_hook, "mask": mask, "mask_dict": mask_dict}.items():
            if value is not None:  # else the name is free for a subclass's buffer
                setattr(self, name, value)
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
        self.gate = _made_gate(gate, (d_model, num_expert, world_size, top_k), gate_bias)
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
        mark_module_parallel_comm(self.gate, "gate")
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
        mask = None if getattr(self, "mask_dict", None) is None else getattr(self, "mask", None)
        if mask is not None:
            if mask.numel() != len(inp):
                raise ValueError(f"mask has {mask.numel()} entries, but there are {len(inp)} tokens")
            mask = mask.detach().reshape(-1, 1).to(inp.device)
        if (group := self.slice_group) is None:
            return self._mix(inp, mask)
        mask = None if mask is None else _traffic.Slice.apply(mask, group)
        return _traffic.Join.apply(self._mix(_traffic.Slice.apply(inp, group), mask), group, len(inp))

    def _mix(self, tokens: Tensor, mask: Tensor | None) -> Tensor:
        indices, scores = self.gate(tokens)
        if hook := getattr(self, "gate_hook", None):
            hook(indices, scores, None)  # pylint: disable=not-callable
        shape, total = (len(tokens), self.top_k), self.num_expert * self.world_size
        if {indices.numel(), scores.numel()} != {shape[0] * shape[1]} or indices.is_floating_point():
            raise ValueError(f"the gate must return whole indices and scores of the shape {list(shape)}, but returned "
                             f"{indices.dtype}{list(indices.shape)} and {list(scores.shape)}")
        if mask is not None:
            indices = indices.reshape(shape).masked_fill(mask != 0, DROPPED)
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
        if mask is not None:
            for entry, value in self.mask_dict.items():
                value = torch.as_tensor(value, dtype=outputs.dtype, device=outputs.device)
                outputs = torch.where(mask[..., None] == entry, value, outputs)
        return (outputs * scores.reshape(*shape, 1).to(outputs.dtype)).sum(1, dtype=outputs.dtype)

    def expert_fn(self, inp: Tensor, fwd_expert_count: Tensor) -> Tensor:
        """The outputs for tokens that are sorted by expert. A subclass may override it, and then sees no padding."""
        if isinstance(self.experts, ModuleList):
            return _experts.run_in_turn(list(self.experts), inp, torch.as_tensor(fwd_expert_count).tolist(), False)
        return self.experts(inp, fwd_expert_count)  # pylint: disable=not-callable

    def _has_own_expert_fn(self) -> bool:
        return getattr(self.expert_fn, "__func__", None) is not FMoE.expert_fn

    def _run_experts(self, rows: Tensor, counts: Tensor) -> Tensor:
        """The outputs for rows that are sorted by expert. Rows beyond the counts are padding, with any output."""
        if isinstance(self.experts, ModuleList) and not self._has_own_expert_fn():
            return _experts.run_in_turn(list(self.experts), rows, counts.tolist(), self._may_pad(rows))
        if self._may_pad(rows):
            return self._run_stacked(rows, torch.cat([counts[:-1], len(rows) - counts[:-1].sum(0, keepdim=True)]))
        real = int(counts.sum())
        return torch.nn.functional.pad(self._run_stacked(rows[:real], counts), (0, 0, 0, len(rows) - real))

    def _run_stacked(self, rows: Tensor, counts: Tensor) -> Tensor:
        return _experts.checked(self.expert_fn(rows, counts), rows)

    def _may_pad(self, like: Tensor) -> bool:
        if self._has_own_expert_fn():
            return False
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

    def __init__(self, num_expert: int, d_model: int, d_hidden: int, activation: Any, rank: int = 0) -> None:
        super().__init__()
        self.htoh4 = FMoELinear(num_expert, d_model, d_hidden, rank=rank)
        self.h4toh = FMoELinear(num_expert, d_hidden, d_model, rank=rank)
        self.activation = activation

    def forward(self, inp: Tensor, fwd_expert_count: Tensor) -> Tensor:
        return self.h4toh(self.activation(self.htoh4(inp, fwd_expert_count)), fwd_expert_count)

    def __getitem__(self, index: int) -> Module:
        raise TypeError(f"these experts are stacked, not listed: write experts.htoh4.weight[{index}], and so on")

    def _stack_listed(self, state: dict[str, Any], prefix: str) -> None:
        """Join the entries of FastMoE, which has a module for each expert and one activation in them all."""
        for path in self.state_dict(keep_vars=True):
            keys: list[str] = []
            while (key := f"{prefix}{len(keys)}.{path}") in state:
                keys.append(key)
            if not keys or prefix + path in state:
                continue
            parts = [state.pop(key) for key in keys]
            if not path.startswith("activation."):
                state[prefix + path] = torch.cat(parts)
            elif all(torch.equal(item, parts[0]) for item in parts):
                state[prefix + path] = parts[0]
            else:
                raise RuntimeError(f"the experts share one activation, but {keys[0]} differs between them")

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str,
                              *rest: Any) -> None:  # pylint: disable=arguments-differ
        self._stack_listed(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *rest)


@constrained(extension="FastMoE's replacement for a transformer's feed-forward block.",
             ignored={"expert_rank": "FastMoE does not use it either."})
class FMoETransformerMLP(FMoE):
    """`FMoE` on [..., d_model], whose experts are two linear layers around `activation`, by default a GELU."""

    def __init__(self, num_expert: int = 32, d_model: int = 1024, d_hidden: int = 4096, activation: Any = None,
                 expert_dp_comm: str = LOCAL, expert_rank: int = 0, **kwargs: Any) -> None:
        del expert_rank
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
