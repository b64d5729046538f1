"""Known differences in the losses over sequences."""

from testing.opinfo.known import Tolerance

CTC_ROUNDING = ("The gradient is exp of differences between log-probabilities near -130, where float32 resolves 1.5e-5. "
                "In float64 the two agree within the usual tolerance.")

ENTRIES = [Tolerance("nn.functional.ctc_loss", CTC_ROUNDING, "float32", limits=(1e-4, 1e-4))]
