"""Convolution, pooling, normalisation and resampling."""

from testing.opinfo.known import Tolerance

ENTRIES = [
    Tolerance("nn.functional.layer_norm native_layer_norm",
              "Normalising one element has the gradient 0, which torchshim gives. PyTorch leaves a rounding error, times "
              "1 / sqrt(eps).", dtypes="float32", when=lambda sample: sample.input.shape == (1,), limits=(1e-4, 2e-4)),
]
