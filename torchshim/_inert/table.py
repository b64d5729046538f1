"""Every inert name, by module. A module that has no file of its own is made from its entry."""

from __future__ import annotations

import enum
from typing import Any

from torchshim._inert.makers import (Maker, answering, constant, empty_class, error_class, marker, marker_factory,
                                     own_class, plain_context, refusing, without_effect)

_ENGINE = "The engine compiles every hot graph, whether asked or not, and Python code always runs as it is."
_SCRIPT = "There is no TorchScript: modules and functions run as ordinary Python."
_FX = "There is no FX: call the model itself, and use forward hooks to read its inner results."
_EXPORT = "Models cannot be exported. Save the state dict, and export it with PyTorch."
_QUANTIZED = "There are no quantized tensors: run the floating-point model."
_FLEX = "There is no FlexAttention: use scaled_dot_product_attention with a mask."
_DISPATCHER = "There is no C++ dispatcher."
_FAKE = "There are no fake or symbolic tensors; the meta device gives shapes without data."
_GRAPHS = "There are no CUDA graphs: the engine replays a hot step by itself."
_LAUNCHER = "The launcher prints a rank's failure and exits with its status."
_POWER_SGD = "There is no PowerSGD: compress gradients with the hooks in `default_hooks`."
_DATAPIPES = "There are no DataPipes: use an IterableDataset."
_ONLY_CUDA = "Every accelerator is a `cuda` device."

_DispatchKey = enum.Enum("_DispatchKey", "CPU CUDA Meta Autograd AutocastCPU AutocastCUDA AutocastXPU")


class _DispatchKeySet:
    def __init__(self, *keys: _DispatchKey) -> None:
        self.keys = frozenset(keys)

    def __or__(self, other: _DispatchKeySet) -> _DispatchKeySet:
        return _DispatchKeySet(*self.keys, *other.keys)


def _each(names: str, maker: Maker) -> dict[str, Any]:
    return dict.fromkeys(names.split(), maker)


_ABSENT_DEVICE = {"is_available": answering(False, _ONLY_CUDA), "device_count": answering(0, _ONLY_CUDA),
                  **_each("empty_cache manual_seed", without_effect(_ONLY_CUDA))}

# A text in the place of a maker names the entry, or the working name, that this one is another path to.
TABLE: dict[str, dict[str, Maker | str]] = {
    "torch": _each("SymBool SymFloat SymInt", empty_class(_FAKE)),
    "torch._C": {
        "DispatchKey": own_class(_DispatchKey, f"Its members select nothing. {_DISPATCHER}"),
        "DispatchKeySet": own_class(_DispatchKeySet, f"Sets can be made and joined, and select nothing. {_DISPATCHER}"),
        "_get_tracing_state": answering(None, _SCRIPT),
        "_log_api_usage_once": without_effect("Usage is not logged."),
        **_each("Graph Value", empty_class(_SCRIPT))},
    "torch._custom_ops": {"get_ctx": refusing(_FAKE)},
    "torch._dynamo": {
        **_each("mark_dynamic mark_static mark_static_address maybe_mark_dynamic graph_break", without_effect(_ENGINE)),
        **{name: f"torch.compiler.{name}"
           for name in ("allow_in_graph", "assume_constant_result", "disable", "is_compiling", "reset")},
        "OptimizedModule": "torch._dynamo.eval_frame.OptimizedModule"},
    "torch._dynamo._trace_wrapped_higher_order_op": {
        "TransformGetItemToIndex": plain_context("Indexing with tensors works under `vmap` without it.")},
    "torch._dynamo.config": {**_each("cache_size_limit recompile_limit", constant(8)),
                             **_each("capture_scalar_outputs suppress_errors verbose", constant(False))},
    "torch._dynamo.eval_frame": {"OptimizedModule": empty_class("`torch.compile` returns the module itself.")},
    "torch._dynamo.exc": {"Unsupported": error_class(_ENGINE)},
    "torch._dynamo.utils": {"is_compile_supported": answering(True, _ENGINE)},
    "torch._higher_order_ops": {},
    "torch._higher_order_ops.associative_scan": {"associative_scan": refusing("Write the scan as a loop.")},
    "torch._inductor": {},
    "torch._inductor.config": {},
    "torch._subclasses": {"FakeTensor": "torch._subclasses.fake_tensor.FakeTensor"},
    "torch._subclasses.fake_tensor": {"FakeTensor": empty_class(_FAKE)},
    "torch.ao": {},
    "torch.ao.quantization": {
        **_each("DeQuantStub QConfig QuantStub", empty_class(_QUANTIZED)),
        **_each("convert fuse_modules prepare prepare_qat quantize_dynamic", refusing(_QUANTIZED))},
    "torch.backends.mps": {"is_macos_or_newer": answering(False, _ONLY_CUDA)},
    "torch.compiler": {
        **_each("allow_in_graph assume_constant_result disable", marker(_ENGINE)),
        "reset": without_effect("The engine's caches are bounded, and never hold anything stale."),
        "cudagraph_mark_step_begin": without_effect("The engine finds the steps of a loop by itself.")},
    "torch.cuda": _each("CUDAGraph graph", empty_class(_GRAPHS)),
    "torch.distributed._functional_collectives": _each(
        "all_to_all_single_autograd wait_tensor", refusing("Use the collectives of torch.distributed.nn.functional.")),
    "torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook": {
        **_each("batched_powerSGD_hook powerSGD_hook", refusing(_POWER_SGD)), "PowerSGDState": empty_class(_POWER_SGD)},
    "torch.distributed.elastic": {},
    "torch.distributed.elastic.multiprocessing": {},
    "torch.distributed.elastic.multiprocessing.api": {"SignalException": error_class(_LAUNCHER)},
    "torch.distributed.elastic.multiprocessing.errors": {"ChildFailedError": error_class(_LAUNCHER),
                                                         "record": marker(_LAUNCHER)},
    "torch.export": {**_each("Dim ExportedProgram", empty_class(_EXPORT)),
                     **_each("export load save", refusing(_EXPORT))},
    "torch.fx": {
        "wrap": marker(_FX), "symbolic_trace": refusing(_FX), **_each("Graph Tracer", empty_class(_FX)),
        "GraphModule": "torch.fx.graph_module.GraphModule", "Node": "torch.fx.node.Node",
        "Proxy": "torch.fx.proxy.Proxy"},
    "torch.fx.graph_module": {**_each("GraphModule _CodeOnlyModule", empty_class(_FX)), "_copy_attr": refusing(_FX),
                              "_USER_PRESERVED_ATTRIBUTES_KEY": constant("_user_preserved_attributes")},
    "torch.fx.node": _each("Node Target", empty_class(_FX)),
    "torch.fx.proxy": {"Proxy": empty_class(_FX)},
    "torch.jit": {
        **_each("export ignore interface script_if_tracing unused _overload _overload_method _script_if_tracing",
                marker(_SCRIPT)),
        **_each("ScriptFunction ScriptModule", empty_class(_SCRIPT))},
    "torch.mps": _ABSENT_DEVICE,
    "torch.nn.attention.flex_attention": {
        **_each("AuxRequest BlockMask", empty_class(_FLEX)),
        **_each("create_block_mask flex_attention", refusing(_FLEX)), "_DEFAULT_SPARSE_BLOCK_SIZE": constant(128)},
    "torch.onnx": {"export": refusing(_EXPORT), "is_in_onnx_export": answering(False, _EXPORT),
                   "register_custom_op_symbolic": without_effect(_EXPORT)},
    "torch.onnx.symbolic_helper": {"parse_args": marker_factory(_EXPORT)},
    "torch.onnx.symbolic_opset11": {},
    "torch.utils._python_dispatch": {"TorchDispatchMode": empty_class(_DISPATCHER),
                                     "is_traceable_wrapper_subclass": answering(False, _DISPATCHER)},
    "torch.utils.data.datapipes": {},
    "torch.utils.data.datapipes.iter": {},
    "torch.utils.data.datapipes.iter.combinatorics": {"ShufflerIterDataPipe": empty_class(_DATAPIPES)},
    "torch.xpu": {**_ABSENT_DEVICE, "is_current_stream_capturing": answering(False, _ONLY_CUDA),
                  "manual_seed_all": without_effect(_ONLY_CUDA)},
}
