"""The inert names of exporting."""

from torchshim._inert.makers import Table, answering, each, empty_class, marker_factory, refusing, without_effect

_EXPORT = "Models cannot be exported. Save the state dict, and export it with PyTorch."

TABLE: Table = {
    "torch.export": {**each("Dim ExportedProgram", empty_class(_EXPORT)),
                     **each("export load save", refusing(_EXPORT))},
    "torch.onnx": {"export": refusing(_EXPORT), "is_in_onnx_export": answering(False, _EXPORT),
                   "register_custom_op_symbolic": without_effect(_EXPORT)},
    "torch.onnx.symbolic_helper": {"parse_args": marker_factory(_EXPORT)},
    "torch.onnx.symbolic_opset11": {},
}
