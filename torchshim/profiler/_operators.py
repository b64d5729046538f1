"""`torch.ops.profiler`: the start and the end of a region as calls, which a graph can hold."""

import torchshim as torch
from torchshim import library
from torchshim.cuda import nvtx

_library = library.Library("profiler", "DEF")
_library.define("_record_function_enter(str name, str? args=None) -> Tensor")
_library.define("_record_function_exit(Tensor handle) -> ()")
_library.impl("_record_function_enter", lambda name, args=None: torch.tensor(nvtx.range_start(name), device="cpu"),
              "CompositeImplicitAutograd")
_library.impl("_record_function_exit", lambda handle: nvtx.range_end(int(handle)), "CompositeImplicitAutograd")
