"""Process groups and their collectives. Scripts normally reach these names through `torch.distributed`."""

# pylint: disable=unused-import
from torchshim._namespace import populate as _populate
from torchshim.distributed._c10d import methods as _methods
from torchshim.distributed._c10d.backends import (Backend, BackendConfig, get_default_backend_for_device,
                                                  is_backend_available, is_gloo_available, is_hccl_available,
                                                  is_mpi_available, is_nccl_available, is_ucc_available,
                                                  is_xccl_available)
from torchshim.distributed._c10d.collectives import (all_gather, all_gather_coalesced, all_gather_into_tensor,
                                                     all_gather_single, all_reduce, all_reduce_coalesced, all_to_all,
                                                     all_to_all_single, barrier, broadcast, gather, monitored_barrier,
                                                     reduce, reduce_scatter, reduce_scatter_single,
                                                     reduce_scatter_tensor, scatter)
from torchshim.distributed._c10d.debugging import DebugLevel, get_debug_level, set_debug_level, set_debug_level_from_env
from torchshim.distributed._c10d.group import GroupName, ProcessGroup
from torchshim.distributed._c10d.membership import (_get_default_group, _get_default_store, _set_pg_timeout,
                                                    get_backend, get_backend_config, get_global_rank, get_group_rank,
                                                    get_node_local_rank, get_pg_count, get_process_group_ranks,
                                                    get_rank, get_world_size, is_torchelastic_launched)
from torchshim.distributed._c10d.objects import (all_gather_object, broadcast_object_list, gather_object,
                                                 recv_object_list, scatter_object_list, send_object_list)
from torchshim.distributed._c10d.options import (AllToAllOptions, AllgatherOptions, AllreduceCoalescedOptions,
                                                 AllreduceOptions, BarrierOptions, BroadcastOptions, GatherOptions,
                                                 ReduceOptions, ReduceScatterOptions, ScatterOptions)
from torchshim.distributed._c10d.p2p import P2POp, batch_isend_irecv, irecv, isend, recv, send
from torchshim.distributed._c10d.reductions import ReduceOp, reduce_op, supports_complex
from torchshim.distributed._c10d.work import Work
from torchshim.distributed._c10d.world import (DefaultGroup as group, GroupMember, default_pg_timeout,
                                               destroy_process_group, init_process_group, is_initialized, new_group,
                                               new_subgroups, new_subgroups_by_enumeration, split_group)
from torchshim.distributed._control.stores import PrefixStore, Store

__all__ = [
    "AllToAllOptions", "AllreduceCoalescedOptions", "AllreduceOptions", "Backend", "BackendConfig", "BarrierOptions",
    "BroadcastOptions", "DebugLevel", "GatherOptions", "GroupMember", "GroupName", "P2POp", "PrefixStore",
    "ProcessGroup", "ReduceOp", "ReduceOptions", "ReduceScatterOptions", "ScatterOptions", "Store", "Work",
    "all_gather", "all_gather_coalesced", "all_gather_into_tensor", "all_gather_object", "all_gather_single",
    "all_reduce", "all_reduce_coalesced", "all_to_all", "all_to_all_single", "barrier", "batch_isend_irecv",
    "broadcast", "broadcast_object_list", "default_pg_timeout", "destroy_process_group", "gather", "gather_object",
    "get_backend", "get_backend_config", "get_debug_level", "get_default_backend_for_device", "get_global_rank",
    "get_group_rank", "get_node_local_rank", "get_pg_count", "get_process_group_ranks", "get_rank", "get_world_size",
    "group", "init_process_group", "irecv", "is_backend_available", "is_gloo_available", "is_hccl_available",
    "is_initialized", "is_mpi_available", "is_nccl_available", "is_torchelastic_launched", "is_ucc_available",
    "is_xccl_available", "isend", "monitored_barrier", "new_group", "new_subgroups", "new_subgroups_by_enumeration",
    "recv", "recv_object_list", "reduce", "reduce_op", "reduce_scatter", "reduce_scatter_single",
    "reduce_scatter_tensor", "scatter", "scatter_object_list", "send", "send_object_list", "set_debug_level",
    "set_debug_level_from_env", "split_group", "supports_complex"]

_populate(globals())
