"""Reductions, statistics and indexed updates."""

from testing.opinfo.known import Difference, Tolerance

ENTRIES = [
    Difference("as_strided_scatter", "PyTorch passes the gradient of `input` where it was overwritten, and nowhere "
               "else; torchshim gives the derivative.", parts="gradients"),
    Tolerance("cov", "With float32 `aweights` PyTorch finds the divisor in float32, also for float64 data.", "float64",
              when=lambda sample: sample.kwargs.get("aweights") is not None, limits=(1e-4, 1e-5)),
    Tolerance("cov", "The covariance of two observations does not depend on `aweights`: their gradient is zero, and "
              "both sides give the rounding error of terms near 100.", "float32 complex64", limits=(1e-4, 1e-4),
              when=lambda sample: sample.kwargs.get("aweights") is not None and sample.input.shape[-1:] == (2,)),
    Tolerance("logcumsumexp", "The gradient is exp(input - result), and float32 resolves inputs of 10,000 to 0.001.",
              "float32 complex64", when=lambda sample: sample.input.abs().max() > 1000, limits=(2e-3, 2e-3)),
    Tolerance("gradient", "PyTorch rounds each of three weighted terms, up to 30 in size, to bfloat16 before they "
              "cancel; torchshim rounds once.", "bfloat16", limits=(1.6e-2, 0.125)),
]
