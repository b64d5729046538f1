"""Known differences in the losses."""

from testing.moduleinfo.known import Tolerance

ENTRIES = [Tolerance("CTCLoss", "PyTorch's gradient is exp of differences between log-probabilities near -130, where "
                     "float32 resolves 1.5e-5.", "float32", limits=(1e-4, 1e-4))]
