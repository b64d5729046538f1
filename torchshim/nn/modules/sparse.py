"""Embedding tables."""

from __future__ import annotations

from typing import Any, Self

import torchshim as torch
from torchshim._ops.nn.embedding import padding_row
from torchshim._tensor.tensor import Tensor
from torchshim.nn import functional as F, init
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter

__all__ = ["Embedding", "EmbeddingBag"]


class _Table(Module):  # pylint: disable=abstract-method
    def __init__(self, shape: tuple[int, int], padding_idx: int | None, max_norm: float | None, norm_type: float,
                 scale_grad_by_freq: bool, sparse: bool, given: Tensor | None, device: Any, dtype: Any) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = shape
        self.padding_idx = padding_row(padding_idx, self.num_embeddings)
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        if given is None:
            self.weight = Parameter(torch.empty(shape, device=device, dtype=dtype))
            self.reset_parameters()
        elif given.shape == shape:
            self.weight = Parameter(given, given.is_floating_point() or given.is_complex())
        else:
            raise AssertionError(f"the given weight is {list(given.shape)}, "
                                 f"but the layer's sizes call for {list(shape)}")

    def reset_parameters(self) -> None:
        """Draw the table from the standard normal distribution, with zeros in the padding row."""
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            with torch.no_grad():
                self.weight[self.padding_idx].zero_()

    def _settings(self, **defaults: Any) -> str:
        changed = [f"{name}={getattr(self, name)!r}" for name, item in defaults.items() if getattr(self, name) != item]
        return ", ".join([f"{self.num_embeddings}, {self.embedding_dim}", *changed])

    @classmethod
    def _around(cls: Any, embeddings: Tensor, **options: Any) -> Any:
        if embeddings.ndim != 2:
            raise AssertionError("from_pretrained takes a matrix with one row for each id, "
                                 f"but got a {embeddings.ndim}D tensor")
        options.update(num_embeddings=embeddings.shape[0], embedding_dim=embeddings.shape[1], _weight=embeddings)
        return cls(**options)


class Embedding(_Table):
    """A learnt vector for each id: from ids (*) to (*, embedding_dim). The row `padding_idx` gets no gradient."""

    def __init__(self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None,
                 max_norm: float | None = None, norm_type: float = 2.0, scale_grad_by_freq: bool = False,
                 sparse: bool = False, _weight: Tensor | None = None, _freeze: bool = False, device: Any = None,
                 dtype: Any = None) -> None:
        super().__init__((num_embeddings, embedding_dim), padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse,
                         _weight, device, dtype)
        self.weight.requires_grad_(not _freeze)

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq,
                           self.sparse)

    def extra_repr(self) -> str:
        return self._settings(padding_idx=None, max_norm=None, norm_type=2, scale_grad_by_freq=False, sparse=False)

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, padding_idx: int | None = None,
                        max_norm: float | None = None, norm_type: float = 2.0, scale_grad_by_freq: bool = False,
                        sparse: bool = False) -> Self:
        """A layer whose table shares the memory of `embeddings`, and is not trained if `freeze`."""
        return cls._around(embeddings, _freeze=freeze, padding_idx=padding_idx, max_norm=max_norm, norm_type=norm_type,
                           scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)


class EmbeddingBag(_Table):
    """The "sum", "mean" or "max" of the learnt vectors in each bag: a row of ids, or a run that starts at an offset."""

    def __init__(self, num_embeddings: int, embedding_dim: int, max_norm: float | None = None, norm_type: float = 2.0,
                 scale_grad_by_freq: bool = False, mode: str = "mean", sparse: bool = False,
                 _weight: Tensor | None = None, include_last_offset: bool = False, padding_idx: int | None = None,
                 device: Any = None, dtype: Any = None) -> None:
        super().__init__((num_embeddings, embedding_dim), padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse,
                         _weight, device, dtype)
        self.mode, self.include_last_offset = mode, include_last_offset

    def forward(self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None) -> Tensor:
        return F.embedding_bag(input, self.weight, offsets, self.max_norm, self.norm_type, self.scale_grad_by_freq,
                               self.mode, self.sparse, per_sample_weights, self.include_last_offset, self.padding_idx)

    def extra_repr(self) -> str:
        return self._settings(max_norm=None, norm_type=2, scale_grad_by_freq=False, mode=None, padding_idx=None)

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, max_norm: float | None = None,
                        norm_type: float = 2.0, scale_grad_by_freq: bool = False, mode: str = "mean",
                        sparse: bool = False, include_last_offset: bool = False,
                        padding_idx: int | None = None) -> Self:
        """A layer whose table shares the memory of `embeddings`, and is not trained if `freeze`."""
        layer = cls._around(embeddings, max_norm=max_norm, norm_type=norm_type, scale_grad_by_freq=scale_grad_by_freq,
                            mode=mode, sparse=sparse, include_last_offset=include_last_offset, padding_idx=padding_idx)
        return layer.requires_grad_(not freeze)
