"""The inert names of PyTorch's build, its native extensions and the insides of its transforms."""

from torchshim._inert.makers import (Table, answering, constant, each, empty_class, marker, plain_context, refusing,
                                     without_effect)

_EXTENSIONS = "Extensions in C++ or CUDA are built against PyTorch's own library, and cannot run here."
_VMAP = "`vmap` cannot be extended through its insides."
_REWRITING = "Programs are not rewritten in terms of aten's operators."
_SCRIPT = "There is no TorchScript: modules and functions run as ordinary Python."

TABLE: Table = {
    "torch": {"set_vital": without_effect("Usage is not logged."),
              **each("TensorType Type", empty_class(_SCRIPT))},
    "torch._C": {"_get_privateuse1_backend_name": answering("privateuseone", "No further back end can be added."),
                 "_is_tracing": "torch.jit.is_tracing",
                 "_len_torch_dispatch_stack": answering(0, "There are no dispatch modes."),
                 **each("_jit_set_profiling_executor _jit_set_profiling_mode", answering(True, _SCRIPT))},
    "torch._C._dynamo": {},
    "torch._C._dynamo.eval_frame": {"get_eval_frame_callback": answering(None, "Python code always runs as it is.")},
    "torch._C._functorch": {"is_legacy_batchedtensor": answering(False, "There is only one `vmap`."),
                            **each("_add_batch_dim _remove_batch_dim", refusing(_VMAP))},
    "torch._decomp": each("core_aten_decompositions get_decompositions", refusing(_REWRITING)),
    "torch._functorch._aot_autograd": {},
    "torch._functorch._aot_autograd.functional_utils": each("from_fun to_fun", refusing(_REWRITING)),
    "torch._functorch.vmap": {
        **each("_add_batch_dim _broadcast_to_and_flatten _create_batched_inputs _get_name _maybe_remove_batch_dim "
               "_process_batched_inputs _unwrap_batched", refusing(_VMAP)),
        **{name: f"torch.utils._pytree.{name}" for name in ("tree_flatten", "tree_unflatten")},
        "Tensor": "torch.Tensor"},
    "torch._jit_internal": {"_copy_to_script_wrapper": marker(_SCRIPT)},
    "torch._ops": {"_OpNamespace": "torch.ops._Namespace"},
    "torch._subclasses.functional_tensor": {**each("FunctionalTensor FunctionalTensorMode", empty_class(_REWRITING)),
                                            "disable_functional_mode": plain_context(_REWRITING)},
    "torch.classes": {"load_library": "torch.ops.load_library"},
    "torch.fx.experimental": {},
    "torch.fx.experimental.proxy_tensor": {
        **each("ProxyTorchDispatchMode _ProxyTensor _SymNodeDict", empty_class(_REWRITING)),
        **each("decompose disable_proxy_modes_tracing fetch_object_proxy fetch_sym_proxy get_proxy_slot make_fx "
               "track_tensor_tree", refusing(_REWRITING))},
    "torch.fx.traceback": each("get_current_meta preserve_node_meta", refusing(_REWRITING)),
    "torch.jit": {"_get_trace_graph": refusing(_SCRIPT)},
    "torch.nested": each("as_nested_tensor nested_tensor nested_tensor_from_jagged to_padded_tensor",
                         refusing("There are no nested tensors: pad the items, and use a mask.")),
    "torch.utils.cpp_extension": {
        **each("CUDAExtension CppExtension include_paths library_paths load load_inline", refusing(_EXTENSIONS)),
        "BuildExtension": empty_class(_EXTENSIONS), **each("CUDA_HOME ROCM_HOME", constant(None))},
}
