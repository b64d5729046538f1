"""The format. A part file is a row of records, each a protocol buffer after its length in 8 little-endian bytes."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from torchshim.nn._ofrecord.batches import library

# A feature is one of these lists, whose fields are numbered from 1 in this order.
_LISTS = ("bytes", "float", "double", "int32", "int64")
_LENGTH_BYTES = 8


@functools.cache
def _record_class() -> Any:
    descriptors, pools, factory = (library(f"google.protobuf.{name}", "protobuf")
                                   for name in ("descriptor_pb2", "descriptor_pool", "message_factory"))
    schema = descriptors.FileDescriptorProto(name="ofrecord.proto")
    feature = schema.message_type.add(name="Feature", oneof_decl=[{"name": "kind"}])
    record = schema.message_type.add(name="Record", field=[
        {"name": "feature", "number": 1, "label": "LABEL_REPEATED", "type_name": "FeatureEntry"}])
    record.nested_type.add(name="FeatureEntry", options={"map_entry": True}, field=[
        {"name": "key", "number": 1, "type": "TYPE_STRING"}, {"name": "value", "number": 2, "type_name": "Feature"}])
    for number, kind in enumerate(_LISTS, 1):
        schema.message_type.add(name=f"List_{kind}", field=[
            {"name": "value", "number": 1, "label": "LABEL_REPEATED", "type": f"TYPE_{kind.upper()}"}])
        feature.field.add(name=kind, number=number, type_name=f"List_{kind}", oneof_index=0)
    pool = pools.DescriptorPool()
    pool.Add(schema)
    return factory.GetMessageClass(pool.FindMessageTypeByName("Record"))


class Stored(NamedTuple):
    """A record as it lies in its file."""

    origin: str
    content: bytes

    def parsed(self) -> Any:
        """Its features, by name."""
        try:
            features = _record_class().FromString(self.content).feature
        except library("google.protobuf.message", "protobuf").DecodeError:
            features = None
        if not features:
            raise ValueError(f"{self.origin} cannot be parsed. The file is damaged, or holds no OFRecords.")
        return features


def values_of(features: Any, name: str, origin: str) -> np.ndarray | bytes:
    """A feature's numbers, or its one byte string."""
    if name not in features:
        raise KeyError(f"{origin} has no feature {name!r}, only {sorted(features)}")
    if (kind := features[name].WhichOneof("kind")) is None:
        raise ValueError(f"the feature {name!r} of {origin} holds no list")
    values = getattr(features[name], kind).value
    if kind != "bytes":
        return np.array(values, np.float32 if kind == "float" else kind)
    if len(values) != 1:
        raise ValueError(f"the feature {name!r} of {origin} holds {len(values)} byte strings, and must hold one")
    return values[0]


def bytes_of(features: Any, name: str, origin: str) -> bytes:
    """A feature that must be a byte string."""
    if not isinstance(found := values_of(features, name, origin), bytes):
        raise TypeError(f"the feature {name!r} of {origin} holds numbers, not bytes. Use OFRecordRawDecoder.")
    return found


class Cursor:
    """A place in the endless round through one shard's part files. It keeps no file open, so it can be copied."""

    def __init__(self, paths: Sequence[str], shard: int, shards: int, reorder: bool) -> None:
        self._paths, self._shard, self._shards, self._reorder = paths, shard, shards, reorder
        self._epoch, self._offset = 0, 0
        self._left = self.parts()

    def parts(self) -> list[str]:
        """The shard's files in this epoch. Their order depends on no seed, since every rank must find the same."""
        count = len(self._paths)
        order = np.random.default_rng(self._epoch).permutation(count) if self._reorder and self._epoch else range(count)
        return [self._paths[index] for index in np.array_split(order, self._shards)[self._shard]]

    def take(self, count: int) -> list[Stored]:
        """The next records. After an error, the place is where it was."""
        found: list[Stored] = []
        before, barren = (self._epoch, self._offset, self._left), 0
        try:
            while len(found) < count:
                known = len(found)
                self._read(found, count)
                barren = 0 if len(found) > known else barren + 1
                if barren > len(self._paths) * (50 if self._reorder else 1) + 1:
                    raise ValueError(f"this rank's part files hold no records: {', '.join(self.parts())}")
        except BaseException:
            self._epoch, self._offset, self._left = before
            raise
        return found

    def _read(self, found: list[Stored], count: int) -> None:
        with open(path := self._left[0], "rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(self._offset)
            while len(found) < count and self._offset != size:
                origin = f"the record at byte {self._offset} of {path}"
                length, room = int.from_bytes(file.read(_LENGTH_BYTES), "little"), size - self._offset - _LENGTH_BYTES
                if not 0 < length <= room:
                    raise ValueError(f"{origin} claims {length} bytes, and {max(room, 0)} are left. The file is cut "
                                     "short or damaged, or holds no OFRecords.")
                found.append(Stored(origin, file.read(length)))
                self._offset += _LENGTH_BYTES + length
        if self._offset == size:
            self._offset, self._left = 0, self._left[1:]
            if not self._left:
                self._epoch += 1
                self._left = self.parts()
