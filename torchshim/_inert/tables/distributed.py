"""The inert names of distributed training."""

from torchshim._inert.makers import Table, each, empty_class, refusing, token, without_effect

_POWER_SGD = "There is no PowerSGD: compress gradients with the hooks in `default_hooks`."
_CONTEXT = "There is no context parallelism: divide the heads with tensor parallelism, or the batch."
_SCHEDULES = "A backward pass is not split, and schedules are not read from tables: use `ScheduleInterleaved1F1B`."
_ZERO_BUBBLE = "ScheduleDualPipeV ScheduleInterleavedZeroBubble ScheduleZBVZeroBubble"
_PIPELINING, _EXPERIMENTAL = "torch.distributed.pipelining", "torch.distributed.tensor.experimental"

TABLE: Table = {
    "torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook": {
        **each("batched_powerSGD_hook powerSGD_hook", refusing(_POWER_SGD)), "PowerSGDState": empty_class(_POWER_SGD)},
    "torch.distributed.fsdp": {"share_comm_ctx": without_effect("Sharded modules have no streams of their own.")},
    _PIPELINING: {name: f"{_PIPELINING}.schedules.{name}" for name in _ZERO_BUBBLE.split()},
    f"{_PIPELINING}.schedules": {
        **each(f"{_ZERO_BUBBLE} _Action _PipelineContext _PipelineScheduleRuntime", empty_class(_SCHEDULES)),
        "OVERLAP_F_B": token(_SCHEDULES), "_wait_batch_p2p": refusing(_SCHEDULES)},
    _EXPERIMENTAL: {"context_parallel": f"{_EXPERIMENTAL}._attention.context_parallel"},
    f"{_EXPERIMENTAL}._attention": {
        **each("_ContextParallel _HeadTailLoadBalancer _PTRRLoadBalancer", empty_class(_CONTEXT)),
        **each("context_parallel context_parallel_unshard set_rotate_method _context_parallel_shard "
               "_enable_context_parallel_dispatcher", refusing(_CONTEXT))},
}
