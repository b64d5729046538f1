"""Data parallelism over the devices of one process."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import torchshim as torch
from torchshim import cuda
from torchshim._catalog.records import constrained
from torchshim._tensor import devices
from torchshim.nn.modules.module import Module
from torchshim.nn.parallel.parallel_apply import parallel_apply
from torchshim.nn.parallel.replicate import replicate
from torchshim.nn.parallel.scatter_gather import gather, scatter_kwargs

__all__ = ["DataParallel", "data_parallel"]


def _index_of(device: Any) -> int:
    """The number of an accelerator; -1 for the CPU."""
    return -1 if device == -1 else int(devices.resolve(device).partition(":")[2] or -1)


@constrained(differences="Each device runs its own graph, and one `psum` under `shard_map` adds the gradients. A "
             "parameter that no device used gets no gradient.")
class DataParallel(Module):
    """Cuts each batch along `dim`, runs a copy of the module on each device, and joins the outputs.

    The module must be on the first device, whose copy alone updates its buffers. Without an accelerator the module is
    simply called.
    """

    def __init__(self, module: Module, device_ids: Sequence[Any] | None = None, output_device: Any = None,
                 dim: int = 0) -> None:
        super().__init__()
        self.module, self.dim = module, dim
        self.device_ids: list[int] = []
        if cuda.is_available():
            self.device_ids = list(map(_index_of, range(cuda.device_count()) if device_ids is None else device_ids))
            if not self.device_ids or -1 in self.device_ids:
                raise RuntimeError(f"device_ids must name at least one accelerator and nothing else, not {device_ids}")
            self.output_device = self.device_ids[0] if output_device is None else _index_of(output_device)
            self.src_device_obj = torch.device("cuda", self.device_ids[0])
            if len(self.device_ids) == 1:
                module.to(self.src_device_obj)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if not self.device_ids:
            return self.module(*inputs, **kwargs)
        for tensor in itertools.chain(self.module.parameters(), self.module.buffers()):
            if tensor.device != self.src_device_obj:
                raise RuntimeError(f"the module must be on the first of device_ids, {self.src_device_obj}, but has a "
                                   f"parameter or buffer on {tensor.device}. Move it with .to().")
        pieces, keywords = self.scatter(inputs, kwargs, self.device_ids)
        pieces, keywords = pieces or ((),), keywords or ({},)
        if len(self.device_ids) == 1:
            return self.module(*pieces[0], **keywords[0])
        replicas = self.replicate(self.module, self.device_ids[:len(pieces)])
        return self.gather(self.parallel_apply(replicas, pieces, keywords), self.output_device)

    def replicate(self, module: Module, device_ids: Sequence[Any]) -> list[Module]:
        """A copy of the module for each device."""
        return replicate(module, device_ids, not torch.is_grad_enabled())

    def scatter(self, inputs: tuple[Any, ...], kwargs: dict[str, Any] | None, device_ids: Sequence[Any]) -> Any:
        """The positional and the keyword arguments for each device."""
        return scatter_kwargs(inputs, kwargs, device_ids, self.dim)

    def parallel_apply(self, replicas: Sequence[Module], inputs: Sequence[Any], kwargs: Any) -> list[Any]:
        """The output of each copy."""
        return parallel_apply(replicas, inputs, kwargs, self.device_ids[:len(replicas)])

    def gather(self, outputs: Any, output_device: Any) -> Any:
        """The outputs, joined on one device."""
        return gather(outputs, output_device, self.dim)


def data_parallel(module: Module, inputs: Any, device_ids: Sequence[Any] | None = None, output_device: Any = None,
                  dim: int = 0, module_kwargs: dict[str, Any] | None = None) -> Any:
    """One call of a module through `DataParallel`. It needs an accelerator."""
    if not cuda.is_available():
        raise RuntimeError("data_parallel needs an accelerator; call the module itself, or use --virtual-gpus")
    arguments = inputs if isinstance(inputs, tuple) else () if inputs is None else (inputs,)
    return DataParallel(module, device_ids, output_device, dim)(*arguments, **(module_kwargs or {}))
