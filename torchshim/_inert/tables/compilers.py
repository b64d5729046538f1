"""The inert names of TorchScript, Dynamo and Inductor."""

from torchshim._inert.makers import (Table, answering, constant, each, empty_class, error_class, marker, plain_context,
                                     refusing, without_effect)

_ENGINE = "The engine compiles every hot graph, whether asked or not, and Python code always runs as it is."
_SCRIPT = "There is no TorchScript: modules and functions run as ordinary Python."

TABLE: Table = {
    "torch._C": {"_get_tracing_state": answering(None, _SCRIPT), **each("Graph Value", empty_class(_SCRIPT))},
    "torch._dynamo": {
        **each("mark_dynamic mark_static mark_static_address maybe_mark_dynamic graph_break", without_effect(_ENGINE)),
        **{name: f"torch.compiler.{name}"
           for name in ("allow_in_graph", "assume_constant_result", "disable", "is_compiling", "reset")},
        "OptimizedModule": "torch._dynamo.eval_frame.OptimizedModule"},
    "torch._dynamo._trace_wrapped_higher_order_op": {
        "TransformGetItemToIndex": plain_context("Indexing with tensors works under `vmap` without it.")},
    "torch._dynamo.config": {**each("cache_size_limit recompile_limit", constant(8)),
                             **each("capture_scalar_outputs suppress_errors verbose", constant(False))},
    "torch._dynamo.eval_frame": {"OptimizedModule": empty_class("`torch.compile` returns the module itself.")},
    "torch._dynamo.exc": {"Unsupported": error_class(_ENGINE)},
    "torch._dynamo.utils": {"is_compile_supported": answering(True, _ENGINE)},
    "torch._higher_order_ops": {},
    "torch._higher_order_ops.associative_scan": {"associative_scan": refusing("Write the scan as a loop.")},
    "torch._inductor": {},
    "torch._inductor.config": {},
    "torch.compiler": {
        **each("allow_in_graph assume_constant_result disable", marker(_ENGINE)),
        "reset": without_effect("The engine's caches are bounded, and never hold anything stale."),
        "cudagraph_mark_step_begin": without_effect("The engine finds the steps of a loop by itself.")},
    "torch.jit": {
        **each("export ignore interface script_if_tracing unused _overload _overload_method _script_if_tracing",
                marker(_SCRIPT)),
        **each("ScriptFunction ScriptModule", empty_class(_SCRIPT))},
}
