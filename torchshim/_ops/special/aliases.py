"""The names under which `torch.special` repeats functions that are defined elsewhere."""

from torchshim._ops.nn import softmax
from torchshim._tensor.publish import SPECIAL, public

for _function in (softmax.softmax, softmax.log_softmax):
    public(SPECIAL, autocast="float32")(_function)
