"""Batches whose samples are no rows of a tensor, and how a batch lies on the ranks."""

from __future__ import annotations

import importlib
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import torchshim as torch
from torchshim import _deferred, env, sbp as sbps
from torchshim._ops.global_tensors import spelling
from torchshim._tensor.tensor import Tensor

EXTENSION = "It is OneFlow's; see docs/ofrecord.md."
NAME = {"name": "It only labels an operator in OneFlow's graphs."}


def library(module: str, package: str) -> Any:
    """A module that only these classes need."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"reading OFRecords needs the package {package}: pip install {package}") from error


def positive(value: int, name: str) -> int:
    """An argument that counts something."""
    if operator.index(value) < 1:
        raise ValueError(f"{name} must be at least 1, but is {value}")
    return operator.index(value)


class Spread:
    """Which of a batch's `size` samples this rank has: `rows` of them, from the `shard`th of `shards` streams."""

    def __init__(self, size: int, device: Any = None, placement: Any = None, sbp: Any = None) -> None:
        self.size, self.device, self.placement = size, torch.device(device or "cpu"), placement
        self.sbp = tuple(sbp) if isinstance(sbp, (tuple, list)) else (sbp,)
        self.rows, self.shard, self.shards = size, env.get_rank(), env.get_world_size()
        if placement is None and sbp is None:
            return
        if placement is None or sbp is None or device is not None:
            raise ValueError("a global batch needs both `placement` and `sbp`, and takes no `device`")
        if not set(self.sbp) <= {sbps.split(0), sbps.broadcast}:
            raise ValueError(f"a batch of samples lies as split(0) or broadcast, not as {self.sbp}")
        mesh, placements = self._geometry()
        self.shard, self.shards = 0, 1
        for axis, item in enumerate(self.sbp):
            if item != sbps.broadcast:
                self.shard = self.shard * mesh.size(axis) + spelling("_geometry").position(mesh)[axis]
                self.shards *= mesh.size(axis)
        self.rows = 0 if mesh._coordinate is None else spelling("_geometry").local_shape((size,), mesh, placements)[0]

    @classmethod
    def of(cls, tensor: Tensor) -> Spread:
        """How a tensor's rows lie."""
        where = (None, tensor.placement, tensor.sbp) if tensor.is_global else (tensor.device,)
        return cls(len(tensor), *where)

    def _geometry(self) -> tuple[Any, Any]:
        mesh = spelling()._mesh_for(self.placement)
        return mesh, spelling()._placements_for(self.sbp, mesh, 1)

    def tensor(self, rows: Sequence[Any], shape: Sequence[int], dtype: Any, as_type: Any = None) -> Tensor:
        """The batch as a tensor, from this rank's rows. `dtype` is NumPy's, and `as_type` ours if that differs."""
        piece = torch.tensor(np.asarray(rows, dtype).reshape(len(rows), *shape), dtype=as_type, device="cpu")
        if self.placement is None:
            return piece.to(self.device)
        (mesh, placements), whole = self._geometry(), (self.size, *shape)
        own_shape = spelling("_geometry").local_shape(whole, mesh, placements)
        piece = spelling("_dtensor").on_mesh_device(piece, mesh, own_shape)
        return spelling("_dtensor").from_piece(piece, mesh, placements, whole)

    def generator(self, seed: int) -> np.random.Generator:
        """Random numbers that differ between shards. The ranks that hold one shard of a global batch draw alike."""
        seeds = [seed]
        if self.placement is not None:
            _deferred.module("distributed").broadcast_object_list(seeds)
        return np.random.default_rng([seeds[0], self.shard])


def seed_for(given: int | None) -> int:
    """A module's seed. Unless it is given, it follows from `manual_seed`."""
    return int(torch.randint(1 << 62, (), device="cpu")) if given is None or given < 0 else given


class Batch:
    """This rank's records, or its arrays of any shapes. `origins` says where each comes from, for errors."""

    def __init__(self, kind: str, items: list[Any], origins: list[str], spread: Spread) -> None:
        self.kind, self.items, self.origins, self.spread = kind, items, origins, spread

    def holding(self, kind: str, items: list[Any]) -> Batch:
        """The same samples in another form."""
        return Batch(kind, items, self.origins, self.spread)

    @property
    def shape(self) -> torch.Size:
        """The number of samples; of a global batch, on all ranks."""
        return torch.Size([self.spread.size])

    def __len__(self) -> int:
        return self.spread.size

    def numpy(self) -> list[np.ndarray]:
        """An array for each of this rank's samples."""
        if self.kind == "records":
            raise TypeError("records have no arrays yet. Pass them to a decoder, such as nn.OFRecordRawDecoder.")
        return [np.array(item) for item in self.items]

    def __repr__(self) -> str:
        return f"<a batch of {self.spread.size} {self.kind}>"


def expect(batch: Any, kind: str, module: object) -> Batch:
    """A module's input, if it is a batch of that kind."""
    if not isinstance(batch, Batch) or batch.kind != kind:
        sources = {"records": "OFRecordReader", "byte strings": "OFRecordBytesDecoder", "pictures": "an image decoder"}
        raise TypeError(f"{type(module).__name__} takes the {kind} that {sources[kind]} gives, but got "
                        f"{batch if isinstance(batch, Batch) else type(batch).__name__}")
    return batch
