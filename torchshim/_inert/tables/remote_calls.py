"""The inert names of remote procedure calls, and of averaging models in the place of gradients."""

from torchshim._inert.makers import Table, answering, each, empty_class, refusing

_RPC = "There are no remote calls: use the collectives, or `send` and `recv`."
_LOCAL_SGD = "There is no local SGD: DDP averages the gradients of every step."

TABLE: Table = {
    "torch._C._distributed_c10d": {name: f"torch.distributed.{name}" for name in (
        "FileStore", "GradBucket", "HashStore", "PrefixStore", "ProcessGroup", "ReduceOp", "Store", "TCPStore", "Work")
    } | {"Reducer": "torch.distributed._ddp.reducer.Reducer"},
    "torch._C._distributed_rpc": {"_is_current_rpc_agent_set": answering(False, _RPC)},
    "torch.distributed.algorithms.ddp_comm_hooks.post_localSGD_hook": {
        "PostLocalSGDState": empty_class(_LOCAL_SGD), "post_localSGD_hook": refusing(_LOCAL_SGD)},
    "torch.distributed.optim": {"DistributedOptimizer": empty_class(_RPC),
                                "PostLocalSGDOptimizer": empty_class(_LOCAL_SGD)},
    "torch.distributed.rpc": {
        "is_available": answering(False, _RPC), **each("RRef TensorPipeRpcBackendOptions", empty_class(_RPC)),
        **each("get_worker_info init_rpc remote rpc_async rpc_sync shutdown", refusing(_RPC))},
}
