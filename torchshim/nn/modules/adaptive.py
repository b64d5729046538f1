"""A softmax over very many classes, in which the rare ones share smaller layers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torchshim as torch
from torchshim._tensor.tensor import Tensor, host_array
from torchshim.nn import functional as F
from torchshim.nn.modules.container import ModuleList, Sequential
from torchshim.nn.modules.linear import Linear
from torchshim.nn.modules.module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """The log-probability of each sample's label, and the mean of its negative.

    Classes are numbered from the most frequent. The head scores those below the first cutoff and each later cluster;
    a cluster's own classes are scored through a layer that is `div_value` times narrower than the one before.
    """

    def __init__(self, in_features: int, n_classes: int, cutoffs: Sequence[int], div_value: float = 4.0,
                 head_bias: bool = False, device: Any = None, dtype: Any = None) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if len(self.cutoffs) < 2 or any(low >= high or high != int(high)
                                        for low, high in itertools.pairwise([0, *self.cutoffs])):
            raise ValueError(f"cutoffs should be one or more increasing integers from 1 to n_classes - 1, but got "
                             f"{self.cutoffs[:-1]} for {n_classes} classes")
        self.in_features, self.n_classes, self.div_value, self.head_bias = in_features, n_classes, div_value, head_bias
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (low, high) in enumerate(itertools.pairwise(self.cutoffs), 1):
            width = int(in_features // div_value ** depth)
            self.tail.append(Sequential(Linear(in_features, width, False, device, dtype),
                                        Linear(width, high - low, False, device, dtype)))

    def reset_parameters(self) -> None:
        """Draw the weights of every layer again."""
        for layer in (self.head, *itertools.chain.from_iterable(self.tail)):
            layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        if target_.ndim > 1 or input_.ndim != target_.ndim + 1 or input_.shape[:-1] != target_.shape:
            raise RuntimeError(f"expected an input (N, in_features) with a target (N), or (in_features) with a 0-d "
                               f"one, but got {list(input_.shape)} and {list(target_.shape)}")
        samples, target = input_.reshape(-1, input_.shape[-1]), target_.reshape(-1)
        labels = host_array(target, "the clusters of an adaptive softmax's labels").copy()
        if labels.size and not 0 <= labels.min() <= labels.max() < self.n_classes:
            raise RuntimeError(f"the labels run from {labels.min()} to {labels.max()}, "
                               f"but the classes from 0 to {self.n_classes - 1}")
        in_head, losses = labels.copy(), samples.new_zeros(len(labels))
        for cluster, (low, high) in enumerate(itertools.pairwise(self.cutoffs)):
            (members,) = ((labels >= low) & (labels < high)).nonzero()
            if members.size:
                in_head[members] = self.shortlist_size + cluster
                rows = torch.tensor(members, device=target.device)
                inner = F.cross_entropy(self.tail[cluster](samples[rows]), target[rows] - low, reduction="none")
                losses = losses.index_put((rows,), inner.to(losses.dtype))
        losses = losses + F.cross_entropy(self.head(samples), target.new_tensor(in_head), reduction="none")
        return _ASMoutput(-losses.reshape(target_.shape), losses.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities (N, n_classes) of all the classes."""
        head = F.log_softmax(self.head(input), 1)
        shortlist, *clusters = head.split([self.shortlist_size] + [1] * self.n_clusters, 1)
        return torch.cat([shortlist, *(F.log_softmax(tail(input), 1) + cluster
                                       for tail, cluster in zip(self.tail, clusters))], 1)

    def predict(self, input: Tensor) -> Tensor:
        """The most probable class of each sample."""
        return self.log_prob(input).argmax(1)
