"""The steps of batch normalisation one by one, from which a layer that is synchronised over ranks is built."""

from __future__ import annotations

from torchshim._tensor import dtypes, promotion
from torchshim._tensor.publish import TORCH, public
from torchshim._tensor.tensor import Tensor, alias


def _wide(input: Tensor) -> Tensor:
    if not input.dtype.is_floating_point:
        raise NotImplementedError(f"batch normalisation takes floating tensors, but got {input.dtype}")
    return input.to(promotion.promote_types(input.dtype, dtypes.float32))


def _other_dims(input: Tensor) -> list[int]:
    if input.ndim < 2:
        raise IndexError(f"batch normalisation takes (batch, channels, ...), but got the shape {list(input.shape)}")
    return [0, *range(2, input.ndim)]


def _by_channel(vector: Tensor, input: Tensor) -> Tensor:
    return vector.reshape(input.shape[1], *[1] * (len(_other_dims(input)) - 1))


def _inverse_deviation(variance: Tensor, eps: float) -> Tensor:
    return (variance + eps).rsqrt().where(variance + eps != 0, 0)


def _update(running: tuple[Tensor | None, Tensor | None], momentum: float, mean: Tensor, variance: Tensor,
            count: Tensor | int) -> None:
    for state, new in zip(running, (mean, variance * count / (count - 1))):
        if state is not None:
            alias(state).copy_((1 - momentum) * _wide(alias(state)) + momentum * alias(new))


@public(TORCH)
def batch_norm_update_stats(input: Tensor, running_mean: Tensor | None, running_var: Tensor | None,
                            momentum: float) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance of each channel. The running statistics move towards the batch's."""
    wide, dims = _wide(input), _other_dims(input)
    mean, variance = wide.mean(dims), wide.var(dims, correction=0)
    _update((running_mean, running_var), momentum, mean, variance, input.numel() // (input.shape[1] or 1))
    dtype = (input if running_mean is None else running_mean).dtype
    return mean.to(dtype), variance.to(dtype)


@public(TORCH)
def batch_norm_stats(input: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """The mean and the inverse deviation of each channel, in single precision or more."""
    mean, variance = batch_norm_update_stats(_wide(input), None, None, 0)
    return mean, _inverse_deviation(variance, eps)


@public(TORCH)
def batch_norm_gather_stats_with_counts(input: Tensor, mean: Tensor, invstd: Tensor, running_mean: Tensor | None,
                                        running_var: Tensor | None, momentum: float, eps: float,
                                        counts: Tensor) -> tuple[Tensor, Tensor]:
    """`batch_norm_stats` of a whole batch, from a row of them for each part. The running statistics are updated."""
    if mean.shape != invstd.shape or mean.shape != (counts.numel(), input.shape[1]):
        raise RuntimeError(f"the statistics need a row for each of {counts.numel()} parts and a column for each of "
                           f"{input.shape[1]} channels, but are {list(mean.shape)} and {list(invstd.shape)}")
    counts = counts.reshape(-1, 1).to(_wide(mean).dtype)
    total, filled = counts.sum(), counts > 0
    centre = (mean.where(filled, 0) * counts).sum(0) / total
    variance = ((_wide(invstd) ** -2 - eps + (mean - centre).square()).where(filled, 0) * counts).sum(0) / total
    _update((running_mean, running_var), momentum, centre, variance, total)
    return centre, _inverse_deviation(variance, eps)


@public(TORCH)
def batch_norm_gather_stats(input: Tensor, mean: Tensor, invstd: Tensor, running_mean: Tensor | None,
                            running_var: Tensor | None, momentum: float, eps: float,
                            count: int) -> tuple[Tensor, Tensor]:
    """`batch_norm_gather_stats_with_counts` for parts that each have `count` values in a channel."""
    return batch_norm_gather_stats_with_counts(input, mean, invstd, running_mean, running_var, momentum, eps,
                                               mean.new_full((len(mean),), count, dtype=dtypes.int64))


@public(TORCH, ignored={"eps": "It is part of `invstd` already, and PyTorch does not read it either."})
def batch_norm_elemt(input: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, invstd: Tensor,
                     eps: float) -> Tensor:
    """(input - mean) * invstd * weight + bias, with each vector along the channels."""
    del eps
    scale = invstd if weight is None else invstd * weight
    result = (_wide(input) - _by_channel(mean, input)) * _by_channel(scale, input)
    return (result if bias is None else result + _by_channel(bias, input)).to(input.dtype)


@public(TORCH)
def batch_norm_backward_reduce(grad_out: Tensor, input: Tensor, mean: Tensor, invstd: Tensor, weight: Tensor | None,
                               input_g: bool, weight_g: bool, bias_g: bool) -> tuple[Tensor | None, ...]:
    """By channel, the sums of the gradient and of its product with the centred input; then the parameters' gradients.

    Each of the three flags asks for its part. What is not asked for is None.
    """
    dims, dtype = _other_dims(input), (input if weight is None else weight).dtype
    total, moment = _wide(grad_out).sum(dims), (grad_out * (_wide(input) - _by_channel(mean, input))).sum(dims)
    return (*((total, moment) if input_g else (None, None)), (moment * invstd).to(dtype) if weight_g else None,
            total.to(dtype, copy=True) if bias_g else None)


@public(TORCH)
def batch_norm_backward_elemt(grad_out: Tensor, input: Tensor, mean: Tensor, invstd: Tensor, weight: Tensor | None,
                              sum_dy: Tensor, sum_dy_xmu: Tensor, count: Tensor) -> Tensor:
    """The gradient of the input, from the sums of `batch_norm_backward_reduce` over all parts and from their counts."""
    total = count.sum()
    centre, level, slope, scale = (_by_channel(item, input) for item in (
        mean, sum_dy / total, invstd.square() * sum_dy_xmu / total, invstd if weight is None else invstd * weight))
    return ((_wide(grad_out) - level - (_wide(input) - centre) * slope) * scale).to(input.dtype)
