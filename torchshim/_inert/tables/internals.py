"""The inert names of PyTorch's build, its native extensions and the insides of its transforms."""

from torchshim._inert.makers import Table, answering, constant, each, empty_class, marker, refusing, without_effect

_EXTENSIONS = "Extensions in C++ or CUDA are built against PyTorch's own library, and cannot run here."
_VMAP = "`vmap` cannot be extended through its insides."
_SCRIPT = "There is no TorchScript: modules and functions run as ordinary Python."

TABLE: Table = {
    "torch": {"set_vital": without_effect("Usage is not logged.")},
    "torch._C": {"_get_privateuse1_backend_name": answering("privateuseone", "No further back end can be added."),
                 "_is_tracing": "torch.jit.is_tracing",
                 "_len_torch_dispatch_stack": answering(0, "There are no dispatch modes."),
                 **each("_jit_set_profiling_executor _jit_set_profiling_mode", answering(True, _SCRIPT))},
    "torch._C._dynamo": {},
    "torch._C._dynamo.eval_frame": {"get_eval_frame_callback": answering(None, "Python code always runs as it is.")},
    "torch._C._functorch": {"is_legacy_batchedtensor": answering(False, "There is only one `vmap`."),
                            **each("_add_batch_dim _remove_batch_dim", refusing(_VMAP))},
    "torch._jit_internal": {"_copy_to_script_wrapper": marker(_SCRIPT)},
    "torch.utils.cpp_extension": {
        **each("CUDAExtension CppExtension include_paths library_paths load load_inline", refusing(_EXTENSIONS)),
        "BuildExtension": empty_class(_EXTENSIONS), **each("CUDA_HOME ROCM_HOME", constant(None))},
}
