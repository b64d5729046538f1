"""JAX's accelerators, under the name that PyTorch scripts use for theirs."""

from torchshim._catalog.records import common as _common
from torchshim._engine import OutOfMemoryError
from torchshim._namespace import populate as _populate
from torchshim.cuda import _storages
from torchshim.cuda._devices import (current_device, device, device_count, device_of, get_arch_list,
                                     get_device_capability, get_device_name, get_device_properties, init, is_available,
                                     is_bf16_supported, is_initialized, is_tf32_supported, set_device, synchronize)
from torchshim.cuda.memory import (empty_cache, get_allocator_backend, get_per_process_memory_fraction,
                                   max_memory_allocated, max_memory_cached, max_memory_reserved, mem_get_info,
                                   memory_allocated, memory_cached, memory_reserved, memory_stats,
                                   memory_stats_as_nested_dict, memory_summary, reset_peak_memory_stats)
from torchshim.cuda.random import (default_generators, get_rng_state, get_rng_state_all, initial_seed, manual_seed,
                                   manual_seed_all, seed, seed_all, set_rng_state, set_rng_state_all)
from torchshim.cuda.streams import (Event, Stream, StreamContext, current_stream, default_stream,
                                    is_current_stream_capturing, set_stream, stream)

_common("torch.cuda", "`cuda:N` is the N-th local accelerator that JAX sees, of whatever make. With "
        "TORCHSHIM_VIRTUAL_GPUS=N there are N devices that compute on the CPU.",
        "The current device belongs to the process, not to each thread.",
        "All work on a device runs in the order of the calls, so streams order nothing and overlap nothing.",
        "Each accelerator has a random stream of its own. It follows the seed, but its numbers are not PyTorch's.")

has_half, has_magma = True, False

__all__ = ["Event", "OutOfMemoryError", "Stream", "StreamContext", "current_device", "current_stream",
           "default_generators", "default_stream", "device", "device_count", "device_of", "empty_cache",
           "get_allocator_backend", "get_arch_list", "get_device_capability", "get_device_name",
           "get_device_properties", "get_per_process_memory_fraction", "get_rng_state", "get_rng_state_all", "has_half",
           "has_magma", "init", "initial_seed", "is_available", "is_bf16_supported", "is_current_stream_capturing",
           "is_initialized", "is_tf32_supported", "manual_seed", "manual_seed_all", "max_memory_allocated",
           "max_memory_cached", "max_memory_reserved", "mem_get_info", "memory_allocated", "memory_cached",
           "memory_reserved", "memory_stats", "memory_stats_as_nested_dict", "memory_summary",
           "reset_peak_memory_stats", "seed", "seed_all", "set_device", "set_rng_state", "set_rng_state_all",
           "set_stream", "stream", "synchronize"]
_populate(globals())
