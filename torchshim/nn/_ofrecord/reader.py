"""Reading batches of records, and taking numbers and bytes out of them."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.nn._ofrecord import parts
from torchshim.nn._ofrecord.batches import EXTENSION, NAME, Batch, Spread, expect, positive, seed_for
from torchshim.nn.modules.module import Module


@constrained(extension=EXTENSION, ignored=NAME)
class OFRecordReader(Module):
    """Each call gives the next batch of records, without end. The ranks divide the part files among them.

    batch_size: this rank's samples, or with `placement` those of all ranks.
    part_name_suffix_length: the digits to which the files' numbers are padded with zeros.
    random_shuffle: draw each record at random from the next `shuffle_buffer_size`.
    shuffle_after_epoch: deal out the files anew after each round.
    """

    def __init__(self, ofrecord_dir: str | os.PathLike[str], batch_size: int = 1, data_part_num: int = 1,
                 part_name_prefix: str = "part-", part_name_suffix_length: int = -1, random_shuffle: bool = False,
                 shuffle_buffer_size: int = 1024, shuffle_after_epoch: bool = False, random_seed: int = -1,
                 device: Any = None, placement: Any = None, sbp: Any = None, name: str | None = None) -> None:
        super().__init__()
        del name
        self.ofrecord_dir, self.batch_size, self.data_part_num = ofrecord_dir, batch_size, data_part_num
        self._spread = spread = Spread(positive(batch_size, "batch_size"), device, placement, sbp)
        if positive(data_part_num, "data_part_num") < spread.shards:
            raise ValueError(f"{spread.shards} ranks need part files of their own, but there are {data_part_num}")
        self._room = positive(shuffle_buffer_size, "shuffle_buffer_size") if random_shuffle else 0
        self._generator = spread.generator(seed_for(random_seed)) if random_shuffle else None
        self._waiting: list[parts.Stored] = []
        folder = os.path.abspath(ofrecord_dir)
        paths = [os.path.join(folder, part_name_prefix + str(number).zfill(part_name_suffix_length))
                 for number in range(data_part_num)]
        self._cursor = parts.Cursor(paths, spread.shard, spread.shards, shuffle_after_epoch)
        for path in (paths if shuffle_after_epoch else self._cursor.parts()) if spread.rows else ():
            if not os.path.isfile(path):
                names = sorted(os.listdir(folder))
                raise FileNotFoundError(f"there is no part file {path}. The folder has {len(names)} entries, such as "
                                        f"{names[:3]}; check data_part_num, part_name_prefix and "
                                        "part_name_suffix_length.")

    def forward(self) -> Batch:
        rows = self._spread.rows
        if self._generator is None or not rows:
            stored = self._cursor.take(rows)
        else:
            self._waiting += self._cursor.take(self._room - len(self._waiting))
            stored = self._cursor.take(rows)
            for row, place in enumerate(self._generator.integers(self._room, size=rows)):
                stored[row], self._waiting[place] = self._waiting[place], stored[row]
        return Batch("records", [item.parsed() for item in stored], [item.origin for item in stored], self._spread)

    def extra_repr(self) -> str:
        return f"{os.fspath(self.ofrecord_dir)!r}, batch_size={self.batch_size}, data_part_num={self.data_part_num}"


@constrained(extension=EXTENSION, ignored=NAME)
class OFRecordRawDecoder(Module):
    """One feature of each record, as a tensor of [batch, *shape]. Bytes count as signed numbers.

    dim1_varying_length: fill a short feature up with zeros.
    truncate: do so, and cut a long one. `auto_zero_padding` is its older name.
    """

    def __init__(self, blob_name: str, shape: Sequence[int], dtype: torch.dtype, dim1_varying_length: bool = False,
                 truncate: bool = False, auto_zero_padding: bool = False, name: str | None = None) -> None:
        super().__init__()
        del name
        self.blob_name, self.shape, self.dtype = blob_name, tuple(shape), dtype
        self.dim1_varying_length, self.truncate = dim1_varying_length, truncate or auto_zero_padding

    def _row(self, features: Any, origin: str) -> np.ndarray:
        values, size = parts.values_of(features, self.blob_name, origin), math.prod(self.shape)
        if isinstance(values, bytes):
            values = np.frombuffer(values, np.uint8 if self.dtype is torch.uint8 else np.int8)
        if len(values) != size and not (self.truncate or self.dim1_varying_length and len(values) < size):
            raise ValueError(f"the feature {self.blob_name!r} of {origin} has {len(values)} values, and the shape "
                             f"{self.shape} needs {size}. truncate=True cuts it, or fills it up with zeros.")
        values = values[:size]
        if len(values) and not self.dtype.is_floating_point and self.dtype is not torch.bool:
            limits = torch.iinfo(self.dtype)
            if not limits.min - 1 < values.min().item() <= values.max().item() < limits.max + 1:
                raise OverflowError(f"the feature {self.blob_name!r} of {origin} has values that {self.dtype} cannot "
                                    "hold")
        return np.pad(values, (0, size - len(values))) if len(values) < size else values

    def forward(self, input: Batch) -> Tensor:
        batch = expect(input, "records", self)
        wide = np.float64 if self.dtype.is_floating_point or self.dtype is torch.bool else np.int64
        rows = [self._row(*pair).astype(wide) for pair in zip(batch.items, batch.origins)]
        return batch.spread.tensor(rows, self.shape, wide, self.dtype)


@constrained(extension=EXTENSION, ignored=NAME)
class OFRecordBytesDecoder(Module):
    """One feature of each record, as a batch of byte strings. Its `numpy()` gives an array of uint8 for each."""

    def __init__(self, blob_name: str, name: str | None = None) -> None:
        super().__init__()
        del name
        self.blob_name = blob_name

    def forward(self, input: Batch) -> Batch:
        batch = expect(input, "records", self)
        return batch.holding("byte strings", [np.frombuffer(parts.bytes_of(features, self.blob_name, origin), np.uint8)
                                              for features, origin in zip(batch.items, batch.origins)])
