"""Mixed precision: running matrix products in 16 bits, and scaling the loss so that small gradients survive."""

from torchshim._namespace import populate as _populate
from torchshim.amp.autocast_mode import autocast, custom_bwd, custom_fwd, is_autocast_available
from torchshim.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]
_populate(globals())
