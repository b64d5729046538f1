"""Training with several processes: one per device, joined by collectives. See docs/distributed.md."""

from torchshim._namespace import populate as _populate
from torchshim.distributed import distributed_c10d
from torchshim.distributed._c10d.backends import is_available
from torchshim.distributed._c10d.breakpoints import breakpoint
from torchshim.distributed._control.stores import FileStore, HashStore, TCPStore
from torchshim.distributed._ddp.reducer import BuiltinCommHookType, GradBucket
from torchshim.distributed._errors import DistBackendError, DistError, DistNetworkError, DistStoreError, QueueEmptyError
from torchshim.distributed.device_mesh import DeviceMesh, init_device_mesh
from torchshim.distributed.distributed_c10d import *
from torchshim.distributed.rendezvous import register_rendezvous_handler, rendezvous

__all__ = [*distributed_c10d.__all__, "BuiltinCommHookType", "DeviceMesh", "DistBackendError", "DistError",
           "DistNetworkError", "DistStoreError", "FileStore", "GradBucket", "HashStore", "QueueEmptyError", "TCPStore",
           "init_device_mesh", "is_available", "register_rendezvous_handler", "rendezvous"]

_populate(globals())
