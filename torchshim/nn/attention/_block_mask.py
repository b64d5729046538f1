"""`BlockMask`: which blocks of the scores are allowed in part or in full."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable
from typing import Any, NoReturn

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._ops.nn import attention_flex
from torchshim._ops.nn.attention_flex import listed_blocks as _dense
from torchshim._tensor.primitives import cast
from torchshim._tensor.tensor import Tensor

MaskMod = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]

DEFAULT_BLOCK_SIZE = 128
SCHEDULING = "It orders the work of PyTorch's own kernels."
_LISTS = ("kv_num_blocks", "kv_indices", "full_kv_num_blocks", "full_kv_indices", "q_num_blocks", "q_indices",
          "full_q_num_blocks", "full_q_indices")
_ORDERS = ("dq_write_order", "dq_write_order_full", "dq_kv_order", "dq_kv_order_spt")


def noop_mask(batch: Tensor, head: Tensor, token_q: Tensor, token_kv: Tensor) -> Tensor:
    """The mask_mod that allows everything."""
    del head, token_q, token_kv
    return batch.new_ones((), dtype=torch.bool)


def _lost_mask_mod(batch: Tensor, head: Tensor, token_q: Tensor, token_kv: Tensor) -> NoReturn:
    raise RuntimeError("a part of a BlockMask counts its positions from 0, so it has no mask_mod. Set its `mask_mod` "
                       "to a function that adds the offsets.")


def as_pair(size: int | tuple[int, int]) -> tuple[int, int]:
    """The rows and the columns of a block."""
    rows, columns = (size, size) if isinstance(size, int) else size
    if min(rows, columns) < 1:
        raise ValueError(f"BLOCK_SIZE must be positive, but is {size}")
    return rows, columns


def listed(blocks: Tensor) -> tuple[Tensor, Tensor]:
    """For each row of a mask of blocks, how many are true; and its columns, with those first."""
    order = blocks.int().argsort(dim=-1, descending=True, stable=True)
    return blocks.sum(-1, dtype=torch.int32), order.int().contiguous()


@constrained(ignored=dict.fromkeys(_ORDERS, SCHEDULING))
class BlockMask:
    """For each row of blocks, the columns that `mask_mod` allows in part (`kv_*`) and in full (`full_kv_*`).

    Each list is a count (B, H, rows) and the columns (B, H, rows, columns), of which so many hold. `q_*` are the same
    lists by column.
    """

    __module__ = "torchshim.nn.attention.flex_attention"

    def __init__(self, seq_lengths: tuple[int, int], kv_num_blocks: Tensor, kv_indices: Tensor,
                 full_kv_num_blocks: Tensor | None, full_kv_indices: Tensor | None, q_num_blocks: Tensor | None,
                 q_indices: Tensor | None, full_q_num_blocks: Tensor | None, full_q_indices: Tensor | None,
                 BLOCK_SIZE: tuple[int, int] = (DEFAULT_BLOCK_SIZE, DEFAULT_BLOCK_SIZE), mask_mod: MaskMod = noop_mask,
                 *, dq_write_order: Tensor | None = None, dq_write_order_full: Tensor | None = None,
                 dq_kv_order: Any = None, dq_kv_order_spt: bool | None = None) -> None:
        if kv_indices.ndim < 2:
            raise RuntimeError(f"kv_indices needs rows and columns, but has the shape {list(kv_indices.shape)}")
        if (full_kv_num_blocks is None) != (full_kv_indices is None):
            raise AssertionError("full_kv_num_blocks and full_kv_indices go together: give both or neither")
        self.seq_lengths, self.BLOCK_SIZE, self.mask_mod = seq_lengths, as_pair(BLOCK_SIZE), mask_mod
        self.kv_num_blocks, self.kv_indices = kv_num_blocks, kv_indices
        self.full_kv_num_blocks, self.full_kv_indices = full_kv_num_blocks, full_kv_indices
        self.q_num_blocks, self.q_indices = q_num_blocks, q_indices
        self.full_q_num_blocks, self.full_q_indices = full_q_num_blocks, full_q_indices
        self.dq_write_order, self.dq_write_order_full = dq_write_order, dq_write_order_full
        self.dq_kv_order, self.dq_kv_order_spt = dq_kv_order, dq_kv_order_spt

    @classmethod
    @constrained(ignored=dict.fromkeys(_ORDERS[:3], SCHEDULING))
    def from_kv_blocks(cls, kv_num_blocks: Tensor, kv_indices: Tensor, full_kv_num_blocks: Tensor | None = None,
                       full_kv_indices: Tensor | None = None, BLOCK_SIZE: int | tuple[int, int] = DEFAULT_BLOCK_SIZE,
                       mask_mod: MaskMod | None = None, seq_lengths: tuple[int, int] | None = None,
                       compute_q_blocks: bool = True, *, dq_write_order: Tensor | None = None,
                       dq_write_order_full: Tensor | None = None, dq_kv_order: Any = None) -> BlockMask:
        """A mask from its lists by row. By default the lengths are those of whole blocks."""
        mask = cls((0, 0), kv_num_blocks, kv_indices, full_kv_num_blocks, full_kv_indices, None, None, None, None,
                   as_pair(BLOCK_SIZE), mask_mod or noop_mask, dq_write_order=dq_write_order,
                   dq_write_order_full=dq_write_order_full, dq_kv_order=dq_kv_order)
        mask.seq_lengths = seq_lengths or (kv_indices.shape[-2] * mask.BLOCK_SIZE[0],
                                           kv_indices.shape[-1] * mask.BLOCK_SIZE[1])
        if compute_q_blocks:
            mask.q_num_blocks, mask.q_indices = listed(_dense(kv_num_blocks, kv_indices, mask._columns()).mT)
            if full_kv_num_blocks is not None and full_kv_indices is not None:
                mask.full_q_num_blocks, mask.full_q_indices = listed(
                    _dense(full_kv_num_blocks, full_kv_indices, mask._columns()).mT)
        return mask

    def _columns(self) -> int:
        return max(self.kv_indices.shape[-1], -(-self.seq_lengths[1] // self.BLOCK_SIZE[1]))

    def _states(self) -> Tensor:
        """How much of each block is allowed, in the terms of `attention_flex`."""
        states = cast(_dense(self.kv_num_blocks, self.kv_indices, self._columns()), torch.int8)
        if self.full_kv_num_blocks is None or self.full_kv_indices is None:
            return states
        return states.masked_fill(_dense(self.full_kv_num_blocks, self.full_kv_indices, self._columns()),
                                  attention_flex.FULL)

    def as_tuple(self, flatten: bool = True) -> tuple[Any, ...]:
        """The lengths, the lists, the orders, the size of a block and the mask_mod. `flatten` spreads the two pairs."""
        lengths, size = (self.seq_lengths, self.BLOCK_SIZE) if flatten else ((self.seq_lengths,), (self.BLOCK_SIZE,))
        return *lengths, *(getattr(self, name) for name in (*_LISTS, *_ORDERS)), *size, self.mask_mod

    @property
    def shape(self) -> tuple[int, ...]:
        """(B, H, query length, key length)."""
        return *self.kv_indices.shape[:-2], *self.seq_lengths

    def numel(self) -> int:
        """The number of scores that the mask stands for."""
        return math.prod(self.shape)

    def sparsity(self) -> float:
        """The percentage of the scores that lie in no listed block."""
        blocks = sum(int(item.sum()) for item in (self.kv_num_blocks, self.full_kv_num_blocks) if item is not None)
        return 100 * (1 - blocks * math.prod(self.BLOCK_SIZE) / self.numel())

    def to_dense(self) -> Tensor:
        """1 for each block that is listed, and 0 for the others."""
        return self._states().bool().int()

    def to(self, device: Any) -> BlockMask:
        """A mask with its lists on a device. The tensors that `mask_mod` captures stay where they are."""
        moved = copy.copy(self)
        vars(moved).update({name: item.to(device) for name, item in vars(self).items() if isinstance(item, Tensor)})
        return moved

    def __getitem__(self, index: Any) -> BlockMask:
        """The blocks of some examples, heads and rows, with every dimension kept. Set its `mask_mod` before use."""
        entries = index if isinstance(index, tuple) else (index,)
        for axis, entry in enumerate(entries):
            if isinstance(entry, int) and not -self.kv_indices.shape[axis] <= entry < self.kv_indices.shape[axis]:
                raise IndexError(f"dimension {axis} of this BlockMask has size {self.kv_indices.shape[axis]}, so index "
                                 f"{entry} is out of bounds")
        entries = tuple(slice(entry, entry + 1 or None) if isinstance(entry, int) else entry for entry in entries)
        lists: Any = [None if item is None else item[entries] for item in self.as_tuple()[2:6]]
        return self.from_kv_blocks(lists[0], lists[1], lists[2], lists[3], self.BLOCK_SIZE, _lost_mask_mod,
                                   self.seq_lengths, self.q_indices is not None)

    def _adjust(self, new_q_len: int, new_kv_len: int) -> BlockMask:
        """The mask for shorter sequences."""
        rows, columns = (-(-length // size) for length, size in zip((new_q_len, new_kv_len), self.BLOCK_SIZE))
        states = self._states()[..., :rows, :columns]
        return from_states(states, self.BLOCK_SIZE, self.mask_mod, (new_q_len, new_kv_len),
                           self.full_kv_indices is not None)

    def to_string(self, grid_size: int | tuple[int, int] = (20, 20), limit: int = 4) -> str:
        """Pictures of the blocks for up to `limit` heads, each of at most `grid_size` cells; -1 shows every block."""
        dense, pictures = self.to_dense().cpu(), []
        most = dense.shape[-2:] if grid_size == -1 else as_pair(grid_size)
        tall, wide = (max(1, -(-count // cells)) for count, cells in zip(dense.shape[-2:], most))
        for index in itertools.islice(itertools.product(*map(range, dense.shape[:-2])), limit):
            lines = ["".join("██" if cell.all() else "░░" if cell.any() else "  " for cell in band.split(wide, 1))
                     for band in dense[index].split(tall)]
            pictures.append("\n".join([str(index), *lines, ""]))
        if math.prod(dense.shape[:-2]) > limit:
            pictures.append("...\nRaise `limit` for more, or index the mask by batch and head")
        return "\n".join(pictures)

    def __str__(self) -> str:
        return f"BlockMask(shape={self.shape}, sparsity={self.sparsity():.2f}%, \n{self.to_string().rstrip(chr(10))}\n)"

    def __repr__(self) -> str:
        fields = {name: getattr(getattr(self, name), "shape", None) for name in _LISTS} | {
            "BLOCK_SIZE": self.BLOCK_SIZE, "shape": self.shape, "sparsity": f"{self.sparsity():.2f}%",
            "mask_mod": getattr(self.mask_mod, "__name__", self.mask_mod)}
        return "BlockMask(\n" + ",\n".join(f"    {name}={item}" for name, item in fields.items()) + "\n)"


def from_states(states: Tensor, size: tuple[int, int], mask_mod: MaskMod, lengths: tuple[int, int],
                separate: bool) -> BlockMask:
    """The way back from `_states`. Unless `separate`, full blocks are listed as partial ones."""
    partial = listed(states == attention_flex.PARTIAL if separate else states != attention_flex.EMPTY)
    full = listed(states == attention_flex.FULL) if separate else (None, None)
    return BlockMask.from_kv_blocks(*partial, full[0], full[1], size, mask_mod, lengths)
