"""The old names of COO tensors on an accelerator, such as `torch.cuda.sparse.FloatTensor`."""

from torchshim._namespace import populate as _populate
from torchshim.sparse._types import define as _define_types

_define_types("cuda")
_populate(globals())
