"""Further paths to names that work, where PyTorch's modules show what they import."""

from torchshim._inert.makers import Table

_OVERRIDES = {name: f"torch.overrides.{name}" for name in ("handle_torch_function", "has_torch_function")}

TABLE: Table = {
    "torch.autograd": {**_OVERRIDES, "is_tensor_like": "torch.overrides.is_tensor_like"},
    "torch.distributed.elastic.utils": {},
    "torch.distributed.elastic.utils.distributed": {"get_free_port": "torch._ranks.environment.free_port"},
    "torch.nn.functional": {**_OVERRIDES, **{name: f"torch.overrides.{name}" for name in (
        "has_torch_function_unary", "has_torch_function_variadic")}},
    "torch.nn.modules.batchnorm": {"SyncBatchNorm": "torch.nn.SyncBatchNorm"},
}
