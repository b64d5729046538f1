"""The inert names of remote procedure calls, of local SGD, and of other ways to start and wrap ranks."""

from torchshim._inert.makers import Table, answering, each, empty_class, refusing

_RPC = "There are no remote calls: use the collectives, or `send` and `recv`."
_LOCAL_SGD = "There is no local SGD: DDP averages the gradients of every step."

TABLE: Table = {
    "torch._C._distributed_c10d": {
        **{name: f"torch.distributed.{name}" for name in ("FileStore GradBucket HashStore PrefixStore ProcessGroup "
                                                          "ReduceOp Store TCPStore Work").split()},
        "Reducer": "torch.distributed._ddp.reducer.Reducer"},
    "torch._C._distributed_rpc": {"_is_current_rpc_agent_set": answering(False, _RPC)},
    "torch.distributed.algorithms.model_averaging": {},
    "torch.distributed.algorithms.model_averaging.averagers": each("ModelAverager PeriodicModelAverager",
                                                                   empty_class(_LOCAL_SGD)),
    "torch.distributed.algorithms.ddp_comm_hooks.post_localSGD_hook": {
        "PostLocalSGDState": empty_class(_LOCAL_SGD), "post_localSGD_hook": refusing(_LOCAL_SGD)},
    "torch.distributed.fsdp._common_utils": {"_FSDPState": empty_class("Test for FullyShardedDataParallel itself.")},
    "torch.distributed.launcher": {name: f"torch.distributed.launcher.api.{name}"
                                   for name in ("LaunchConfig", "elastic_launch")},
    "torch.distributed.launcher.api": each("LaunchConfig elastic_launch", empty_class(
        "Start ranks with torchrun's command line, or with `torch.multiprocessing.spawn`.")),
    "torch.distributed.optim": {"DistributedOptimizer": empty_class(_RPC),
                                "PostLocalSGDOptimizer": empty_class(_LOCAL_SGD)},
    "torch.distributed.rpc": {
        "is_available": answering(False, _RPC), **each("RRef TensorPipeRpcBackendOptions", empty_class(_RPC)),
        **each("get_worker_info init_rpc remote rpc_async rpc_sync shutdown", refusing(_RPC))},
}
