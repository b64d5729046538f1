"""Known differences in the losses."""

from testing.moduleinfo.known import Tolerance
from testing.opinfo.known.layer_functions import CTC_ROUNDING

ENTRIES = [Tolerance("CTCLoss", CTC_ROUNDING, "float32", limits=(1e-4, 1e-4))]
