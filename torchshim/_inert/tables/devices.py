"""The inert names of kinds of device, and of CUDA's own features."""

from torchshim._inert.makers import (Table, answering, each, empty_class, error_class, marker, plain_context,
                                     without_effect)

_ATTENTION = "Attention has one implementation, which XLA compiles."
_GRAPHS = "There are no CUDA graphs: the engine replays a hot step by itself."
_NVIDIA = "NVIDIA's profilers are not told when to record; use `torch.profiler`."
_ONLY_CUDA = "Every accelerator is a `cuda` device."

_ABSENT_DEVICE = {"is_available": answering(False, _ONLY_CUDA), "device_count": answering(0, _ONLY_CUDA),
                  **each("empty_cache manual_seed", without_effect(_ONLY_CUDA))}

TABLE: Table = {
    "torch.backends.mps": each("is_macos13_or_newer is_macos_or_newer", answering(False, _ONLY_CUDA)),
    "torch.backends.cuda": each("can_use_cudnn_attention can_use_efficient_attention can_use_flash_attention "
                                "is_ck_sdpa_available is_flash_attention_available", answering(False, _ATTENTION)),
    "torch.cuda": {
        **each("CUDAGraph graph", empty_class(_GRAPHS)), "make_graphed_callables": marker(_GRAPHS),
        "CudaError": error_class("A failure of the device is a RuntimeError."),
        "ipc_collect": without_effect("Processes share no memory of an accelerator."),
        "reset_accumulated_memory_stats": without_effect("`memory_stats` has no running totals."),
        **dict.fromkeys(("reset_max_memory_allocated", "reset_max_memory_cached"),
                        "torch.cuda.reset_peak_memory_stats")},
    "torch.cuda.profiler": {**each("start stop", without_effect(_NVIDIA)), "profile": plain_context(_NVIDIA)},
    "torch.mps": _ABSENT_DEVICE,
    "torch.xpu": {**_ABSENT_DEVICE, "is_current_stream_capturing": answering(False, _ONLY_CUDA),
                  "manual_seed_all": without_effect(_ONLY_CUDA)},
}
