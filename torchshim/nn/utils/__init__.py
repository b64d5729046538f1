"""Tools that work on modules and their parameters."""

from torchshim._namespace import populate as _populate
from torchshim.nn.utils import rnn

_populate(globals())
