"""The inert names of exporting to ONNX."""

from torchshim._inert.makers import Table, answering, marker_factory, refusing, without_effect

_EXPORT = "There is no ONNX export. `torch.export` gives StableHLO; for ONNX, export the state dict with PyTorch."

TABLE: Table = {
    "torch.onnx": {"export": refusing(_EXPORT), "is_in_onnx_export": answering(False, _EXPORT),
                   "register_custom_op_symbolic": without_effect(_EXPORT)},
    "torch.onnx.symbolic_helper": {"parse_args": marker_factory(_EXPORT)},
    "torch.onnx.symbolic_opset11": {},
}
