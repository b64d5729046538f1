"""The inert names of kinds of device, and of CUDA's own features."""

from torchshim._inert.makers import Table, answering, each, empty_class, without_effect

_GRAPHS = "There are no CUDA graphs: the engine replays a hot step by itself."
_ONLY_CUDA = "Every accelerator is a `cuda` device."

_ABSENT_DEVICE = {"is_available": answering(False, _ONLY_CUDA), "device_count": answering(0, _ONLY_CUDA),
                  **each("empty_cache manual_seed", without_effect(_ONLY_CUDA))}

TABLE: Table = {
    "torch.backends.mps": {"is_macos_or_newer": answering(False, _ONLY_CUDA)},
    "torch.cuda": each("CUDAGraph graph", empty_class(_GRAPHS)),
    "torch.mps": _ABSENT_DEVICE,
    "torch.xpu": {**_ABSENT_DEVICE, "is_current_stream_capturing": answering(False, _ONLY_CUDA),
                  "manual_seed_all": without_effect(_ONLY_CUDA)},
}
