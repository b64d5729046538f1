"""Tools that work on modules and their parameters."""

from torchshim._namespace import populate as _populate
from torchshim.nn.utils.clip_grad import (
    clip_grad_norm, clip_grad_norm_, clip_grad_value_, clip_grads_with_norm_, get_total_norm)
from torchshim.nn.utils import rnn

__all__ = [_name for _name, _item in list(globals().items()) if callable(_item)]

_populate(globals())
