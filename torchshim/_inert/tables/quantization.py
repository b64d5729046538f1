"""The inert names of quantization."""

from torchshim._inert.makers import Table, each, empty_class, refusing

_QUANTIZED = "There are no quantized tensors: run the floating-point model."

TABLE: Table = {
    "torch.ao": {},
    "torch.ao.quantization": {
        **each("DeQuantStub QConfig QuantStub", empty_class(_QUANTIZED)),
        **each("convert fuse_modules prepare prepare_qat quantize_dynamic", refusing(_QUANTIZED))},
}
