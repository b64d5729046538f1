"""The step of DDP's start that libraries take by themselves, for a model that they do not wrap."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from torchshim._catalog.missing import module_getattr
from torchshim.distributed._c10d.membership import own_group
from torchshim.distributed._ddp import replicas


def _sync_module_states(module: Any, process_group: Any, broadcast_bucket_size: int, src: int,
                        params_and_buffers_to_ignore: Container[str], broadcast_buffers: bool = True) -> None:
    """Give every rank the parameters and buffers of the group's rank `src`."""
    del broadcast_bucket_size  # it only sets the number of messages
    named = [*module.named_parameters(), *(module.named_buffers() if broadcast_buffers else ())]
    replicas.copy_from(src, (item for name, item in named if name not in params_and_buffers_to_ignore),
                       own_group(process_group))


__getattr__ = module_getattr(__name__)
