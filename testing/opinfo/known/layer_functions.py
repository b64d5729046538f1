"""Known differences in losses, attention and embeddings."""

from testing.opinfo.known import HALVES, Tolerance, Widened

ENTRIES = [
    Widened("nn.functional.ctc_loss", "PyTorch's gradient is exp of differences between log-probabilities near -130, "
            "where float32 resolves 1.5e-5.", "float32"),
    Widened("nn.functional.binary_cross_entropy_with_logits nn.functional.poisson_nll_loss",
            "PyTorch rounds each term to 16 bits before the terms cancel.", HALVES),
    Widened("nn.functional.nll_loss", "PyTorch rounds its running sum to float16.", "float16"),
    Widened("nn.functional.soft_margin_loss", "PyTorch's exponential overflows in float16, though the loss does not.",
            "float16"),
    *(Tolerance("nn.functional.scaled_dot_product_attention", f"The weights are rounded to {dtype} before they meet "
                "values of up to 9, as in PyTorch's fused kernels but not in its reference one.", dtype, limits=limits)
      for dtype, limits in (("bfloat16", (1.6e-2, 9 * 2 ** -8)), ("float16", (2e-3, 9 * 2 ** -11)))),
]
