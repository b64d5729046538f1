"""The inert names of hardware and of native libraries that torchshim does not use."""

from torchshim._inert.makers import Table, answering, each, empty_class, refusing, without_effect

_ONLY_CUDA = "Every accelerator is a `cuda` device."
_XLA = "XLA chooses its own kernels."
_ONE_PROCESS = "Move tensors with `to`, or use DistributedDataParallel."

TABLE: Table = {
    "torch": {"is_vulkan_available": answering(False, _ONLY_CUDA),
              "set_flush_denormal": answering(False, "That says that the setting is not supported.")},
    "torch.backends.mha": {"get_fastpath_enabled": answering(False, _XLA),
                           "set_fastpath_enabled": without_effect(_XLA)},
    "torch.backends.openmp": {"is_available": answering(False, _XLA)},
    "torch.cuda": {"set_per_process_memory_fraction": refusing("Set XLA_PYTHON_CLIENT_MEM_FRACTION before the start."),
                   **each("cudart graph_pool_handle", refusing("JAX drives the device."))},
    "torch.cuda.comm": each("broadcast broadcast_coalesced gather reduce_add scatter", refusing(_ONE_PROCESS)),
    "torch.mps": each("get_rng_state set_rng_state synchronize", refusing(_ONLY_CUDA)),
    "torch.mtia": {"is_available": answering(False, _ONLY_CUDA), "device_count": answering(0, _ONLY_CUDA)},
    "torch.nn.parallel._functions": each("Broadcast Gather ReduceAddCoalesced Scatter", empty_class(_ONE_PROCESS)),
    "torch.utils.mobile_optimizer": {"optimize_for_mobile": refusing("There is no TorchScript.")},
    "torch.xpu": each("current_device get_device_name get_device_properties set_device synchronize",
                      refusing(_ONLY_CUDA)),
}
