"""The inert names of kinds of device, and of CUDA's own features."""

from torchshim._inert.makers import Table, answering, each, empty_class, plain_context, without_effect

_GRAPHS = "There are no CUDA graphs: the engine replays a hot step by itself."
_NVIDIA = "NVIDIA's profilers are not told when to record; use `torch.profiler`."
_ONLY_CUDA = "Every accelerator is a `cuda` device."

_ABSENT_DEVICE = {"is_available": answering(False, _ONLY_CUDA), "device_count": answering(0, _ONLY_CUDA),
                  **each("empty_cache manual_seed", without_effect(_ONLY_CUDA))}

TABLE: Table = {
    "torch.backends.mps": {"is_macos_or_newer": answering(False, _ONLY_CUDA)},
    "torch.cuda": each("CUDAGraph graph", empty_class(_GRAPHS)),
    "torch.cuda.profiler": {**each("start stop", without_effect(_NVIDIA)), "profile": plain_context(_NVIDIA)},
    "torch.mps": _ABSENT_DEVICE,
    "torch.xpu": {**_ABSENT_DEVICE, "is_current_stream_capturing": answering(False, _ONLY_CUDA),
                  "manual_seed_all": without_effect(_ONLY_CUDA)},
}
