"""Mixed precision: running matrix products in 16 bits, and scaling the loss so that small gradients survive."""

from torchshim._catalog.records import common as _common
from torchshim._namespace import populate as _populate
from torchshim.amp.autocast_mode import autocast, custom_bwd, custom_fwd, is_autocast_available
from torchshim.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

_common("torch.amp", "Autocast decides once per public call, where PyTorch decides for each operator inside it. "
        "So on the CPU `cov`, `corrcoef` and `linalg.pinv` stay in float32, `tensordot` is always lowered, and reflect "
        "and replicate padding keep a 16-bit dtype. `lu` and `linalg.matrix_power` do not widen a 16-bit input.")

_populate(globals())
