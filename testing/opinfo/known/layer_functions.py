"""Known differences in losses, attention and embeddings."""

from testing.opinfo.known import Difference, Tolerance

CTC_ROUNDING = ("The gradient is exp of differences between log-probabilities near -130, where float32 resolves "
                "1.5e-5. In float64 the two agree within the usual tolerance.")
STEPWISE = ("PyTorch rounds each term to bfloat16, and terms of up to {} then cancel. torchshim computes in float32 "
            "and rounds once.")

ENTRIES = [
    Tolerance("nn.functional.ctc_loss", CTC_ROUNDING, "float32", limits=(1e-4, 1e-4)),
    Tolerance("nn.functional.binary_cross_entropy_with_logits", STEPWISE.format(700), "bfloat16", limits=(4e-2, 0.5)),
    Tolerance("nn.functional.poisson_nll_loss", STEPWISE.format(20), "bfloat16", limits=(1.6e-2, 0.125)),
    Tolerance("nn.functional.scaled_dot_product_attention", "The weights are rounded to bfloat16 before they meet "
              "values of up to 9, as in PyTorch's fused kernels but not in its reference one.", "bfloat16",
              limits=(1.6e-2, 9 * 2 ** -8)),
    Difference("nn.functional.embedding nn.functional.embedding_bag", "There are no sparse gradients.",
               when=lambda sample: sample.kwargs.get("sparse")),
]
