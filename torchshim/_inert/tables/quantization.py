"""The inert names of quantization."""

from torchshim._inert.makers import Table, constant, each, empty_class, refusing, token

_QUANTIZED = "There are quantized tensors, and no tools that convert a model to them: run the floating-point model."
_CLASSES = ("DeQuantStub FakeQuantize FakeQuantizeBase HistogramObserver MinMaxObserver MovingAverageMinMaxObserver "
            "ObserverBase PerChannelMinMaxObserver QConfig QuantStub QuantWrapper")
_FUNCTIONS = "convert fuse_modules get_default_qat_qconfig get_default_qconfig prepare prepare_qat quantize_dynamic"
_DTYPES = ("bits1x8 bits2x4 bits4x2 bits8 bits16 float4_e2m1fn_x2 "
           + " ".join(f"{sign}int{bits}" for sign in ("", "u") for bits in range(1, 8)))

TABLE: Table = {
    "torch": each(_DTYPES, token("No tensor has this dtype.")),
    "torch.ao": {},
    "torch.ao.quantization": {**each(_CLASSES, empty_class(_QUANTIZED)), **each(_FUNCTIONS, refusing(_QUANTIZED))},
    "torch.backends.quantized": {"engine": constant("none"), "supported_engines": constant(["none"])},
    "torch.quantization": {name: f"torch.ao.quantization.{name}" for name in f"{_CLASSES} {_FUNCTIONS}".split()},
}
