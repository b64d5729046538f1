"""How a tensor lies along one dimension of a mesh."""

from __future__ import annotations

import dataclasses

__all__ = ["Partial", "Placement", "Replicate", "Shard"]


class Placement:
    """The base of `Shard`, `Replicate` and `Partial`."""

    def is_shard(self, dim: int | None = None) -> bool:
        """Whether this is a `Shard`, and of the tensor dimension `dim` if that is given."""
        return isinstance(self, Shard) and dim in (None, self.dim)

    def is_replicate(self) -> bool:
        """Whether this is `Replicate`."""
        return isinstance(self, Replicate)

    def is_partial(self, reduce_op: str | None = None) -> bool:
        """Whether this is a `Partial`, and with `reduce_op` if that is given."""
        return isinstance(self, Partial) and reduce_op in (None, self.reduce_op)


@dataclasses.dataclass(frozen=True)
class Shard(Placement):
    """Each rank holds one chunk of the tensor's dimension `dim`. The last chunks may be short or empty."""

    dim: int

    @staticmethod
    def local_shard_size_and_offset(curr_local_size: int, num_chunks: int, rank: int) -> tuple[int, int]:
        """The length and the start of one of the chunks of a dimension."""
        length = -(-curr_local_size // num_chunks)
        start = min(rank * length, curr_local_size)
        return min(length, curr_local_size - start), start

    def __str__(self) -> str:
        return f"S({self.dim})"


@dataclasses.dataclass(frozen=True, repr=False)
class _StridedShard(Placement):
    """Dimension `dim` is cut into `split_factor` blocks, and each rank holds one chunk of every block.

    It describes shards of shards: with `[_StridedShard(0, split_factor=tp), Shard(0)]` on a mesh (dp, tp), the
    tensor-parallel cut comes first.
    """

    dim: int
    split_factor: int = dataclasses.field(kw_only=True)

    def __repr__(self) -> str:
        return f"_StridedShard(dim={self.dim}, sf={self.split_factor})"

    def __str__(self) -> str:
        return f"_S({self.dim}, {self.split_factor})"


@dataclasses.dataclass(frozen=True)
class Replicate(Placement):
    """Each rank holds the same values."""

    def __str__(self) -> str:
        return "R"


@dataclasses.dataclass(frozen=True, repr=False)
class Partial(Placement):
    """Each rank holds a term, and the tensor is their "sum", "avg", "max", "min" or "product"."""

    reduce_op: str = "sum"

    def __post_init__(self) -> None:
        if self.reduce_op not in ("sum", "avg", "max", "min", "product"):
            raise ValueError(f"reduce_op must be 'sum', 'avg', 'max', 'min' or 'product', not {self.reduce_op!r}")

    def __repr__(self) -> str:
        return f"Partial({self.reduce_op})"

    def __str__(self) -> str:
        return f"P({self.reduce_op})"
