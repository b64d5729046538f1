"""Known differences in the losses over sequences."""

from testing.moduleinfo.known import Tolerance
from testing.opinfo.known.sequence_losses import CTC_ROUNDING

ENTRIES = [Tolerance("CTCLoss", CTC_ROUNDING, "float32", limits=(1e-4, 1e-4))]
