"""Data parallelism over processes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torchshim as torch
from torchshim import distributed as dist
from torchshim._catalog.records import constrained
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.membership import own_group
from torchshim.distributed._ddp import replicas
from torchshim.distributed._ddp.reducer import BuiltinCommHookType, GradBucket, Reducer
from torchshim.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook, fp16_compress_hook
from torchshim.distributed.algorithms.join import Join, Joinable, JoinHook
from torchshim.nn.modules.module import Module
from torchshim.nn.modules.sparse import Embedding, EmbeddingBag
from torchshim.nn.parallel.data_parallel import _index_of
from torchshim.nn.parallel.scatter_gather import _moved, gather, scatter_kwargs
from torchshim.nn.parameter import is_lazy

__all__ = ["DistributedDataParallel"]

_BUCKET_MEBIBYTES = 25
_ONE_REDUCTION = "All gradients are reduced together, when the backward pass ends."


@constrained(
    unsupported={"delay_all_reduce_named_params": _ONE_REDUCTION, "param_to_hook_all_reduce": _ONE_REDUCTION,
                 "mixed_precision": "Use torch.autocast, and a compressing communication hook.",
                 "device_mesh": "Pass process_group."},
    ignored={"check_reduction": "PyTorch does not use it either.",
             "gradient_as_bucket_view": "It only saves memory; the engine decides where gradients lie.",
             "skip_all_reduce_unused_params": "It only saves time; unused parameters keep their gradients either way.",
             "batched_grad_copy": "Gradients are always packed in one step."},
    differences=(f"{_ONE_REDUCTION} On the CPU, communication does not overlap with it.",
                 "`static_graph=True` acts as `find_unused_parameters=True`."))
class DistributedDataParallel(Module, Joinable):
    """Wraps each rank's copy of a model, so that `backward()` leaves the gradients averaged over the ranks.

    Wrapping copies rank 0's parameters and buffers to every rank, and each forward pass copies its buffers again.
    With `device_ids=[i]`, inputs are moved to that accelerator.
    """

    def __init__(self, module: Module, device_ids: Sequence[Any] | None = None, output_device: Any = None, dim: int = 0,
                 broadcast_buffers: bool | None = None, init_sync: bool = True, process_group: Any = None,
                 bucket_cap_mb: float | None = None, find_unused_parameters: bool = False,
                 check_reduction: bool = False, gradient_as_bucket_view: bool = False, static_graph: bool = False,
                 delay_all_reduce_named_params: Any = None, param_to_hook_all_reduce: Any = None,
                 mixed_precision: Any = None, device_mesh: Any = None, skip_all_reduce_unused_params: bool = False,
                 bucket_cap_mb_list: Sequence[float] | None = None, batched_grad_copy: bool = False,
                 forward_sync_buffers: bool | None = None) -> None:
        del check_reduction, delay_all_reduce_named_params, param_to_hook_all_reduce, mixed_precision, device_mesh
        del skip_all_reduce_unused_params, batched_grad_copy
        super().__init__()
        self.module, self.dim, self.process_group = module, dim, own_group(process_group)
        self.parameters_to_ignore = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.gradient_as_bucket_view = gradient_as_bucket_view
        self.broadcast_buffers = (broadcast_buffers is not False if forward_sync_buffers is None
                                  else forward_sync_buffers)
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        mebibytes = _BUCKET_MEBIBYTES if bucket_cap_mb is None else bucket_cap_mb
        self.bucket_bytes_cap = int(mebibytes * replicas.MEBIBYTE)
        self._caps = [cap * replicas.MEBIBYTE for cap in bucket_cap_mb_list or ()] or [self.bucket_bytes_cap]
        self._divide_by_initial_world_size = True
        self._check_interval, self._checked_at = replicas.check_interval(), 0
        parameters = self._named(module.named_parameters())
        self._check_parameters(parameters, device_ids, output_device)
        self._check_shared(module)
        self.device = parameters[0][1].device
        self.device_type = self.device.type
        self.device_ids = [_index_of(device_ids[0])] if device_ids else None
        self.output_device = self.device_ids and (self.device_ids[0] if output_device is None
                                                  else _index_of(output_device))
        if init_sync:
            state = parameters + (self._named(module.named_buffers()) if broadcast_buffers is not False else [])
            replicas.check_same_model(state, self.process_group)
            replicas.copy_from(0, (item for _, item in state), self.process_group)
        self.reducer = self._new_reducer()

    @staticmethod
    def _check_parameters(parameters: replicas.Named, device_ids: Any, output_device: Any) -> None:
        if any(is_lazy(item) for _, item in parameters):
            raise RuntimeError("a module with uninitialized parameters cannot be wrapped; run one forward pass first")
        if not any(item.requires_grad for _, item in parameters):
            raise RuntimeError("DistributedDataParallel is not needed when no parameter requires a gradient")
        places = sorted({str(item.device) for _, item in parameters})
        if len({place.partition(":")[0] for place in places}) > 1:
            raise ValueError(f"the parameters must all be on one type of device, but are on {places}")
        if device_ids is not None and len(device_ids) > 1:
            raise ValueError("each process drives one device, so device_ids holds one or is None, "
                             f"but got {device_ids}")
        if (device_ids or output_device) and (len(places) > 1 or places == ["cpu"]):
            raise ValueError(f"device_ids and output_device are only for a module on one accelerator, but its "
                             f"parameters are on {places}. Leave them out, or move the module first.")

    def _check_shared(self, module: Module) -> None:
        for prefix, part in module.named_modules():
            for path, _ in part._owned_tensors() if hasattr(type(part), "_owned_tensors") else ():
                if (name := f"{prefix}.{path}".lstrip(".")) not in self.parameters_to_ignore:
                    raise ValueError(f"{name} belongs to this rank's experts, and would be replaced by rank 0's. Wrap "
                                     "the model in torch.moe.DistributedGroupedDataParallel instead.")

    def _named(self, tensors: Iterator[tuple[str, Any]]) -> list[tuple[str, Tensor]]:
        return [(name, item) for name, item in tensors if name not in self.parameters_to_ignore]

    def _new_reducer(self) -> Reducer:
        trained = [pair for pair in self._named(self.module.named_parameters()) if pair[1].requires_grad]
        tables = {id(part.weight) for part in self.module.modules()
                  if isinstance(part, (Embedding, EmbeddingBag)) and part.sparse}
        return Reducer(trained, self.process_group, self._caps, self.find_unused_parameters or self.static_graph,
                       tables)

    def __getstate__(self) -> dict[str, Any]:
        if self.process_group is not dist.group.WORLD:
            raise RuntimeError("only a wrapper on the default process group can be pickled or copied; use its .module")
        return {name: item for name, item in super().__getstate__().items() if name not in ("process_group", "reducer")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.process_group = own_group(None)
        self.reducer = self._new_reducer()

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        reducing = mode.grad and self.require_backward_grad_sync
        if reducing:
            self.reducer.expect()
        if self._join_context is None:
            self._check_replicas()
            if self.require_forward_param_sync and self.broadcast_buffers:
                self._sync_buffers(0)
        else:
            Join.notify_join_context(self)
            self._roll_call(True, reducing)
        self.require_forward_param_sync = reducing
        if self.device_ids:
            inputs, kwargs = _moved((inputs, kwargs), self.device_ids[0])
        return self.module(*inputs, **kwargs)

    def _sync_buffers(self, root: int) -> None:
        replicas.copy_from(root, (item for _, item in self._named(self.module.named_buffers())), self.process_group)

    def _check_replicas(self) -> None:
        steps = self.reducer.steps
        if self._check_interval and mode.grad and steps >= self._checked_at + self._check_interval:
            self._checked_at = steps
            replicas.check_same_values(self._named(self.module.named_parameters()), self.process_group, steps)

    def _highest_rank(self, candidate: bool) -> int:
        rank = torch.tensor(self.process_group.rank() if candidate else -1, device="cpu")
        dist.all_reduce(rank, dist.ReduceOp.MAX, self.process_group)
        return int(rank)

    def _roll_call(self, active: bool, reducing: bool) -> bool:
        """Within `join`: learn what the ranks with inputs do in this iteration, and take the buffers of one of them."""
        group = self.process_group
        rows = torch.zeros(group.size(), 3, dtype=torch.bool, device="cpu")
        dist.all_gather_into_tensor(rows, torch.tensor([active, reducing, active and self.require_forward_param_sync],
                                                       device="cpu"), group)
        actives, reducers, syncing = zip(*rows.tolist())
        self.reducer.divisor = group.size() if self._divide_by_initial_world_size else sum(actives)
        if self.broadcast_buffers and any(syncing):
            self._sync_buffers(max(rank for rank, flag in enumerate(actives) if flag))
        return any(reducers)

    def will_sync_module_buffers(self) -> bool:
        """Whether the next forward pass starts by copying buffers."""
        return bool(self.require_forward_param_sync and self.broadcast_buffers
                    and self._named(self.module.named_buffers()))

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Within it, gradients only accumulate on this rank. The next pass outside averages all that has gathered."""
        previous, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = previous

    def register_comm_hook(self, state: Any, hook: Callable[[Any, GradBucket], Any]) -> None:
        """Have `hook(state, bucket)` replace the averaging. It returns a future for the bucket's new contents."""
        if not callable(hook):
            raise TypeError(f"a communication hook must be callable, but is {hook!r}")
        if self.reducer.hook is not None:
            raise RuntimeError("this model already has a communication hook, and takes only one")
        self.reducer.set_hook(functools.partial(hook, state))

    def _register_builtin_comm_hook(self, comm_hook_type: BuiltinCommHookType) -> None:
        compresses = BuiltinCommHookType(comm_hook_type) is BuiltinCommHookType.FP16_COMPRESS
        self.register_comm_hook(self.process_group, fp16_compress_hook if compresses else allreduce_hook)

    def join(self, divide_by_initial_world_size: bool = True, enable: bool = True,
             throw_on_early_termination: bool = False) -> Join:
        """A context for a training loop in which the ranks have different numbers of batches.

        Ranks that have finished contribute zeros, and count in the average if `divide_by_initial_world_size`. At the
        end, all get the model of the last to finish.
        """
        return Join([self], enable, throw_on_early_termination,
                    divide_by_initial_world_size=divide_by_initial_world_size)

    def join_hook(self, **kwargs: Any) -> JoinHook:
        self._divide_by_initial_world_size = kwargs.get("divide_by_initial_world_size", True)
        return _StandIn(self)

    @property
    def join_device(self) -> Any:
        return self.device

    @property
    def join_process_group(self) -> Any:
        return self.process_group

    def scatter(self, inputs: tuple[Any, ...], kwargs: dict[str, Any] | None, device_ids: Sequence[Any]) -> Any:
        """The arguments cut along `dim`, for each device."""
        return scatter_kwargs(inputs, kwargs, device_ids, self.dim)

    def to_kwargs(self, inputs: tuple[Any, ...], kwargs: dict[str, Any] | None, device_id: int) -> Any:
        """The arguments on one device, in the form that `scatter` gives."""
        return (_moved(inputs, device_id),), (_moved(kwargs or {}, device_id),)

    def gather(self, outputs: Any, output_device: Any) -> Any:
        """The outputs of several devices, joined along `dim` on one."""
        return gather(outputs, output_device, self.dim)

    @staticmethod
    def _set_params_and_buffers_to_ignore_for_model(module: Module,
                                                    params_and_buffers_to_ignore: Sequence[str]) -> None:
        module._ddp_params_and_buffers_to_ignore = params_and_buffers_to_ignore

    def _get_ddp_logging_data(self) -> dict[str, Any]:
        return {"module_name": type(self.module).__name__, "rank": self.process_group.rank(),
                "world_size": self.process_group.size(), "bucket_cap_bytes": self.bucket_bytes_cap,
                "broadcast_buffers": int(self.broadcast_buffers),
                "find_unused_parameters": int(self.find_unused_parameters)}

    def _set_static_graph(self) -> None:
        self.static_graph = self.reducer.allow_unused = True


class _StandIn(JoinHook):
    """Answers the collectives of a wrapper's forward and backward passes."""

    def __init__(self, wrapper: DistributedDataParallel) -> None:
        self.wrapper = wrapper

    def main_hook(self) -> None:
        if self.wrapper._roll_call(False, False):
            self.wrapper.reducer.reduce(None)

    def post_hook(self, is_last_joiner: bool) -> None:
        wrapper = self.wrapper
        root = wrapper._highest_rank(is_last_joiner)
        replicas.copy_from(root, (item for _, item in wrapper._named(wrapper.module.named_parameters())),
                            wrapper.process_group)
        if wrapper.broadcast_buffers:
            wrapper._sync_buffers(root)
        # What the ranks counted differently must be alike again, for they decide on collectives by it.
        wrapper.reducer.divisor, wrapper._checked_at = wrapper.process_group.size(), wrapper.reducer.steps
        wrapper.require_forward_param_sync = True
