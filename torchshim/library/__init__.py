"""Custom operators that are written in Python. `torch.ops` holds them."""

from torchshim._catalog.records import common as _common
from torchshim._namespace import populate as _populate
from torchshim.library._inference import infer_schema
from torchshim.library._registration import (CustomOpDef, Library, custom_op, define, impl, impl_abstract,
                                             register_autocast, register_autograd, register_fake, register_kernel,
                                             register_torch_dispatch, register_vmap)

_common("torch.library", "Kernels are Python functions, registered by device. The engine records the calls that they "
        "make like any others. `torch.ops.load_library` raises OSError.",
        "`torch.ops.aten` has PyTorch's operators, without their `out` overloads, and takes no registration. Each can "
        "be a key. It can be called if a public function takes the same arguments, and raises otherwise.")

__all__ = ["CustomOpDef", "Library", "custom_op", "define", "impl", "impl_abstract", "infer_schema",
           "register_autocast", "register_autograd", "register_fake", "register_kernel", "register_torch_dispatch",
           "register_vmap"]
_populate(globals())
