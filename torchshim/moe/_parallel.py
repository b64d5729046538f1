"""Data parallelism for a model of which the ranks share only some parameters."""

from __future__ import annotations

import contextlib
import functools
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

import torchshim as torch
from torchshim import distributed as dist
from torchshim._catalog.records import constrained
from torchshim._tensor import backward
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor
from torchshim.amp import grad_scaler
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.membership import own_group
from torchshim.distributed._c10d.objects import gather_all
from torchshim.distributed._ddp import replicas
from torchshim.distributed._ddp.reducer import Reducer, _remove
from torchshim.moe._layer import LOCAL, FMoE
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import is_lazy

_DEFAULT_TAGS = ("dp", "gate", "moe", "world")
_BUCKET_BYTES = 25 * replicas.MEBIBYTE


def _on_gradient(reference: weakref.ref[DistributedGroupedDataParallel], parameter: Tensor) -> None:
    if (wrapper := reference()) is not None:
        wrapper._note(parameter)


@constrained(extension="FastMoE's wrapper, which averages each gradient over the ranks that share the parameter.",
             ignored={"auto_allreduce": "`backward()` always averages the gradients."})
class DistributedGroupedDataParallel(Module):
    """Wraps each rank's model, so that `backward()` leaves the gradients of the mean of the ranks' losses.

    A parameter's `dp_comm` attribute names the ranks that share it: the group passed as `<tag>_group`, or nobody for
    "none". Untagged is "dp"; that, "gate", "moe" and "world" are all ranks by default. Wrapping gives each group the
    parameters and buffers of its first rank, unless `need_sync` is false.
    """

    _child = "module"  # left out of the names in checkpoints

    def __init__(self, module: Module, auto_allreduce: bool = False, need_sync: bool = True, **groups: Any) -> None:
        super().__init__()
        del auto_allreduce
        for name in groups:
            if not name.endswith("_group") or name == f"{LOCAL}_group":
                raise TypeError(f"DistributedGroupedDataParallel got the argument {name!r}, but takes only process "
                                "groups, named like dp_group")
        self.module = module
        self.require_backward_grad_sync = True
        self._groups = {name.removesuffix("_group"): group for name, group in groups.items()}
        self._check_interval = replicas.check_interval()
        state = [*module.named_parameters(), *module.named_buffers()]
        if any(is_lazy(item) for _, item in state):
            raise RuntimeError("a module with uninitialized parameters cannot be wrapped; run one forward pass first")
        shared = self._by_group(state)
        self._check_experts(shared)
        for group, tensors in shared.items():
            replicas.check_same_model(tensors, group)
        for group, tensors in shared.items() if need_sync else ():
            replicas.copy_from(0, (item for _, item in tensors), group)
        self._start()

    def _start(self) -> None:
        self._watched: list[Tensor] = []
        self._reducers: list[Reducer] = []
        self._ready: set[int] = set()  # the ids of those that got a gradient since the last reduction
        self._reduced, self._steps = False, 0
        self._handles: list[Any] = []
        weakref.finalize(self, _remove, self._handles)
        grad_scaler._spread_models[self] = None
        self._watch()

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in super().__getstate__().items()
                if name not in ("_watched", "_reducers", "_handles")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._start()

    def _layers(self) -> dict[int, FMoE]:
        """For the id of each tensor of an expert, its layer."""
        return {id(tensor): layer for layer in self.module.modules() if isinstance(layer, FMoE)
                for _, tensor in layer._expert_tensors()}

    def _by_group(self, tensors: replicas.Named) -> dict[ProcessGroup, list[tuple[str, Tensor]]]:
        """The shared tensors. Copying a model loses the attributes of its parameters, so the layers are asked too."""
        tags = {id(item): "gate" for layer in self.module.modules() if isinstance(layer, FMoE)
                for item in (*layer.gate.parameters(), *layer.gate.buffers())}
        tags |= {key: layer._expert_tag for key, layer in self._layers().items()}
        found: dict[ProcessGroup, list[tuple[str, Tensor]]] = {}
        for name, tensor in tensors:
            tag = getattr(tensor, "dp_comm", tags.get(id(tensor), "dp"))
            if tag not in (LOCAL, *_DEFAULT_TAGS, *self._groups):
                raise ValueError(f"{name} has the unknown tag dp_comm={tag!r}. Pass its ranks as {tag}_group=, or use "
                                 f"one of {', '.join(dict.fromkeys((LOCAL, *_DEFAULT_TAGS, *self._groups)))}.")
            if tag != LOCAL:
                found.setdefault(own_group(self._groups.get(tag)), []).append((name, tensor))
        return found

    def _check_experts(self, shared: dict[ProcessGroup, list[tuple[str, Tensor]]]) -> None:
        """Refuse to take different experts for copies of one, and warn of copies that would drift apart."""
        layers = self._layers()
        for group, tensors in shared.items():
            firsts = {name: layers[id(item)]._first for name, item in tensors if id(item) in layers}
            everyone = gather_all(group, "DistributedGroupedDataParallel's comparison of experts", firsts)
            for name in sorted(set().union(*everyone)):
                if len({theirs.get(name) for theirs in everyone}) > 1:
                    raise ValueError(f"{name} is tagged as shared by the ranks {group._ranks}, but they hold different "
                                     f"experts. Leave expert_dp_comm at {LOCAL!r}, or name ranks that hold the same.")
        copied = {id(item) for tensors in shared.values() for _, item in tensors}
        size = own_group(self._groups.get("dp")).size()
        for name, item in self.module.named_parameters():
            if id(item) in layers.keys() - copied and layers[id(item)].world_size < size:
                warnings.warn(f"{size} ranks train the model, but the experts of {name} span only "
                              f"{layers[id(item)].world_size}, and their copies are not averaged. Pass the layer "
                              f"world_size={size}, or expert_dp_comm with the ranks that hold the same.", stacklevel=3)
                break

    def _watch(self) -> None:
        """Hook the parameters that are trained, if they are not those of the last call."""
        trained = [pair for pair in self.module.named_parameters() if pair[1].requires_grad]
        if [id(item) for _, item in trained] == [id(item) for item in self._watched]:
            return
        self._reducers = [Reducer(tensors, group, [_BUCKET_BYTES], True)
                          for group, tensors in self._by_group(trained).items()]
        _remove(self._handles)
        self._watched, layers = [item for _, item in trained], self._layers()
        note = functools.partial(_on_gradient, weakref.ref(self))
        self._handles[:] = [item.register_post_accumulate_grad_hook(note) for item in self._watched]
        # An expert's gradient is a sum over the losses of all ranks. It is divided on arrival, since `.grad` may hold
        # the gradients of earlier passes.
        for item in self._watched:
            if id(item) in layers and (size := layers[id(item)].world_size) > 1:
                self._handles.append(item.register_hook(functools.partial(torch.div, other=size)))
                vars(item)["_differs_by_rank"] = True  # a copy of the model has lost the layer's mark

    def _note(self, parameter: Tensor) -> None:
        self._ready.add(id(parameter))
        self._reduced = False
        if self.require_backward_grad_sync:
            backward.queue_callback(self.allreduce_gradients)

    def _share_overflow(self, parameters: list[Tensor], flags: list[Tensor]) -> list[Tensor]:
        """`GradScaler`'s flags for some parameters, joined with those of the ranks that hold the other experts."""
        if not any("_differs_by_rank" in vars(item) for item in parameters):
            return flags
        layers = self._layers()
        spread = [layer for item in parameters if (layer := layers.get(id(item))) is not None and layer.world_size > 1]
        for group in dict.fromkeys(own_group(layer.moe_group) for layer in spread):
            flags = [torch.tensor(any(flag.item() for flag in flags), device="cpu")]
            dist.all_reduce(flags[0], group=group)
        return flags

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if mode.grad:
            self._watch()
            if self._check_interval and self._steps and self._steps % self._check_interval == 0:
                for group, tensors in self._by_group(list(self.module.named_parameters())).items():
                    replicas.check_same_values(tensors, group, self._steps)
        return self.module(*inputs, **kwargs)

    @constrained(unsupported={"no_scale": "`backward()` has already divided the sums."},
                 ignored={"reduce_after": "It only chooses whether the sum or the division comes first."})
    def allreduce_gradients(self, no_scale: bool = False, reduce_after: bool = False,
                            fp32_allreduce: bool = False) -> None:
        """Average the shared gradients, unless `backward()` already has."""
        del no_scale, reduce_after
        if fp32_allreduce and any(item.element_size() < 4 for item in self._watched):
            raise NotImplementedError("fp32_allreduce: `backward()` has already averaged the 16-bit gradients. Keep "
                                      "the parameters in float32, and use autocast.")
        if not self._reduced:
            ready, self._ready, self._reduced = self._ready, set(), True
            self._steps += 1
            for reducer in self._reducers:
                reducer.reduce(ready)

    allreduce_params = allreduce_gradients

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Within it, shared gradients only accumulate on this rank. The next pass outside averages them."""
        previous, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = previous

    @torch.no_grad()
    def clip_grad_norm_(self, max_norm: float, norm_type: float = 2.0) -> Tensor:
        """`nn.utils.clip_grad_norm_` by the norm of the whole model, with the experts of all ranks."""
        order, layers, parameters = float(norm_type), self._layers(), list(self.module.parameters())
        if order <= 0:
            raise ValueError(f"norm_type must be positive, but is {norm_type}")
        parts: dict[ProcessGroup | None, list[Tensor]] = {}
        for item in parameters:
            layer = layers.get(id(item))
            group = own_group(layer.moe_group) if layer is not None and layer.world_size > 1 else None
            parts.setdefault(group, []).extend([] if item.grad is None else [item.grad])
        norms = []
        for group, grads in parts.items():
            norm = torch.nn.utils.get_total_norm(grads, order).to(parameters[0].device, torch.float64)
            norms.append(norm.new_empty(group.size()) if group else norm[None])
            if group:
                dist.all_gather_into_tensor(norms[-1], norm, group)
        total = torch.linalg.vector_norm(torch.cat(norms), order).to(parameters[0].dtype)
        torch.nn.utils.clip_grads_with_norm_(parameters, max_norm, total)
        return total
