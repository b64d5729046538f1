"""The older path to `torch.distributed.tensor`."""

from torchshim.distributed.device_mesh import DeviceMesh, init_device_mesh
from torchshim.distributed.tensor import *
