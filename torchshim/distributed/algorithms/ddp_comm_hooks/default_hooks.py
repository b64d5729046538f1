"""The standard communication hooks. Each takes a process group (None for the default) and a bucket."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchshim._namespace import populate as _populate
from torchshim._tensor import dtypes
from torchshim._tensor.tensor import Tensor
from torchshim.distributed import GradBucket, all_reduce, get_world_size
from torchshim.futures import Future

__all__ = ["allreduce_hook", "bf16_compress_hook", "bf16_compress_wrapper", "fp16_compress_hook",
           "fp16_compress_wrapper"]

_Hook = Callable[[Any, GradBucket], Future[Tensor]]


def allreduce_hook(process_group: Any, bucket: GradBucket) -> Future[Tensor]:
    """Average the bucket, as DDP does without a hook."""
    share = bucket.buffer().div_(get_world_size(process_group))
    all_reduce(share, group=process_group)
    future: Future[Tensor] = Future()
    future.set_result(share)
    return future


def _compressing(hook: _Hook, dtype: dtypes.dtype) -> _Hook:
    def compressed(state: Any, bucket: GradBucket) -> Future[Tensor]:
        original = bucket.buffer().dtype
        bucket.set_buffer(bucket.buffer().to(dtype))
        return hook(state, bucket).then(lambda future: future.value().to(original))

    return compressed


def fp16_compress_wrapper(hook: _Hook) -> _Hook:
    """A hook that runs `hook` on the bucket in float16."""
    return _compressing(hook, dtypes.float16)


def bf16_compress_wrapper(hook: _Hook) -> _Hook:
    """A hook that runs `hook` on the bucket in bfloat16."""
    return _compressing(hook, dtypes.bfloat16)


def fp16_compress_hook(process_group: Any, bucket: GradBucket) -> Future[Tensor]:
    """Average the bucket in float16."""
    return fp16_compress_wrapper(allreduce_hook)(process_group, bucket)


def bf16_compress_hook(process_group: Any, bucket: GradBucket) -> Future[Tensor]:
    """Average the bucket in bfloat16."""
    return bf16_compress_wrapper(allreduce_hook)(process_group, bucket)


_populate(globals())
