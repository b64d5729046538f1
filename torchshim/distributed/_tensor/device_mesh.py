"""The older path to `torch.distributed.device_mesh`."""

from torchshim.distributed.device_mesh import DeviceMesh, init_device_mesh

__all__ = ["DeviceMesh", "init_device_mesh"]
