"""The inert names of TorchScript, Dynamo and Inductor."""

import contextlib
import types
from collections.abc import Iterator
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._inert.makers import (Table, answering, constant, each, empty_class, error_class, marker,
                                     marker_factory, plain_context, refusing, token, without_effect)

_ENGINE = "The engine compiles every hot graph, whether asked or not, and Python code always runs as it is."
_SCRIPT = "There is no TorchScript: modules and functions run as ordinary Python."


@constrained(inert=f"As a context or a decorator it changes nothing. {_ENGINE}")
@contextlib.contextmanager
def _patch(*_args: Any, **_kwargs: Any) -> Iterator[None]:
    yield


_PATCH = constant(_patch)

TABLE: Table = {
    "torch._C": {"_get_tracing_state": answering(None, _SCRIPT), **each("Graph Value", empty_class(_SCRIPT))},
    "torch._C._dynamo": {},
    "torch._C._dynamo.eval_frame": {"_set_lru_cache": without_effect(_ENGINE)},
    "torch._dynamo": {
        **each("mark_dynamic mark_static mark_static_address maybe_mark_dynamic graph_break", without_effect(_ENGINE)),
        **{name: f"torch.compiler.{name}"
           for name in ("allow_in_graph", "assume_constant_result", "disable", "is_compiling", "reset")}},
    "torch._dynamo._trace_wrapped_higher_order_op": {
        "TransformGetItemToIndex": plain_context("Indexing with tensors works under `vmap` without it.")},
    "torch._dynamo.config": {**each("cache_size_limit recompile_limit", constant(8)),
                             **each("capture_scalar_outputs suppress_errors verbose", constant(False)),
                             "accumulated_cache_size_limit": constant(256), "patch": _PATCH},
    "torch._dynamo.exc": {"Unsupported": error_class(_ENGINE)},
    "torch._dynamo.utils": {"is_compile_supported": answering(True, _ENGINE)},
    "torch._functorch": {},
    "torch._functorch.config": {"activation_memory_budget": constant(1.0), "enable_autograd_cache": constant(True),
                                "patch": _PATCH},
    "torch._higher_order_ops": each("flex_attention inductor_compiled_code", token(_ENGINE)),
    "torch._higher_order_ops.associative_scan": {"associative_scan": "torch.func._scans.associative_scan"},
    "torch._inductor": {},
    "torch._inductor.config": {
        **each("coordinate_descent_check_all_directions coordinate_descent_tuning conv_1x1_as_mm max_autotune "
               "force_fuse_int_mm_with_mul", constant(False)),
        **each("epilogue_fusion fx_graph_cache", constant(True)), "patch": _PATCH,
        "cpp": constant(types.SimpleNamespace(enable_kernel_profile=False)),
        "triton": constant(types.SimpleNamespace(cudagraph_trees=True, cudagraphs=False, unique_kernel_names=True))},
    "torch.compiler": {
        **each("allow_in_graph assume_constant_result disable nested_compile_region", marker(_ENGINE)),
        "set_stance": _PATCH, "substitute_in_graph": marker_factory(_ENGINE),
        "reset": without_effect("The engine's caches are bounded, and never hold anything stale."),
        "cudagraph_mark_step_begin": without_effect("The engine finds the steps of a loop by itself.")},
    "torch.utils.checkpoint": {"set_checkpoint_debug_enabled": plain_context("It only lengthens an error message.")},
    "torch.jit": {
        **each("export ignore interface script_if_tracing script_method unused _overload _overload_method "
               "_script_if_tracing", marker(_SCRIPT)),
        "Error": error_class(_SCRIPT), "onednn_fusion_enabled": answering(False, _ENGINE),
        **each("enable_onednn_fusion set_fusion_strategy", without_effect(_ENGINE)),
        **each("load save", refusing(f"{_SCRIPT} Save the state dict with torch.save, or use torch.export."))},
}
