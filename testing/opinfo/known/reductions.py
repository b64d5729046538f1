"""Reductions, statistics and indexed updates."""

from testing.opinfo.known import HALVES, Difference, Widened

ENTRIES = [
    Difference("as_strided_scatter", "PyTorch passes the gradient of `input` where it was overwritten, and nowhere "
               "else, which fails its own `gradcheck`; torchshim gives the derivative.", parts="gradients"),
    Widened("cov", "With float32 `aweights` PyTorch finds the divisor in float32, also for float64 data, and where "
            "their gradient is zero it leaves a rounding error.", "float32 float64 complex64",
            lambda sample: sample.kwargs.get("aweights") is not None),
    Widened("logcumsumexp", "PyTorch's gradient is exp(input - result), and float32 resolves results of 10,000 to "
            "0.001.", "float32 complex64", lambda sample: sample.input.abs().max() > 1000),
    Widened("gradient", "PyTorch rounds each of three weighted terms to 16 bits before they cancel.", HALVES),
]
