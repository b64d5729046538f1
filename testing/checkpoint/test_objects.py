"""Entries that are no tensors: what was saved loads, and the folder still runs no code."""
# pylint: disable=missing-function-docstring,missing-class-docstring

import argparse
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import pathlib
import pickle
import random
import types
import uuid

import numpy as np
import pytest

import torchshim
from testing.checkpoint.sides import BOTH_WAYS, dcp_of, quietly, way
from testing.serialization.test_failures import Calls
from torchshim.distributed import checkpoint as dcp

EVENTS = []
Best = collections.namedtuple("Best", "step loss")


class Phase(enum.Enum):
    WARM = "warm"


@dataclasses.dataclass(frozen=True)
class Settings:
    rate: float
    phase: Phase


class Meter:
    __slots__ = ("total",)

    def __init__(self, total):
        EVENTS.append("made")
        self.total = total


class Reopening:
    def __init__(self, position):
        self.position = position

    def __setstate__(self, state):
        self.position = state["position"]


class Cleaner:
    def __del__(self):
        EVENTS.append("deleted")


def values():
    return [np.cos(0.5), np.int64(3), np.bool_(True), np.float16(2), np.str_("a"), np.datetime64("2020-01-01"),
            np.arange(6.0).reshape(2, 3).T, np.array([None, "a"]), np.zeros(2, "i4,f8"), np.dtype("f4"), np.float32,
            np.random.RandomState(1).get_state(), np.random.RandomState(1), np.random.default_rng(1), random.Random(1),
            [np.float32(1), 2], range(3), slice(1, 2), collections.deque([1.5], 4), (collections.defaultdict(list),),
            datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC), datetime.timedelta(2), decimal.Decimal("0.1"),
            fractions.Fraction(1, 3), uuid.UUID(int=5), pathlib.Path("runs/a"), b"", frozenset([1]), 1 << 80,
            argparse.Namespace(rate=0.1, out=pathlib.Path("a")), types.SimpleNamespace(a=1), Best(1, np.float32(2)),
            Phase.WARM, Settings(0.1, Phase.WARM), Meter(4)]


def alike(first, second):
    return type(first) is type(second) and pickle.dumps(pickle.loads(pickle.dumps(first))) == pickle.dumps(
        pickle.loads(pickle.dumps(second)))


@pytest.mark.parametrize("writer, reader", [(torchshim, torchshim), *BOTH_WAYS], ids=way)
def test_data_loads_into_placeholders(writer, reader, tmp_path):
    saved = {str(place): value for place, value in enumerate(values())}
    quietly(writer, "save", saved, checkpoint_id=tmp_path)
    loaded = dict.fromkeys(saved)
    EVENTS.clear()
    quietly(reader, "load", loaded, checkpoint_id=tmp_path)
    assert not EVENTS and not [value for name, value in saved.items() if not alike(loaded[name], value)]


def test_data_survives_the_conversions(tmp_path):
    utils, loaded = dcp_of(torchshim, "format_utils"), {"rate": 0.0}
    dcp.save({"rate": np.cos(0.5)}, checkpoint_id=tmp_path / "first")
    utils.dcp_to_torch_save(tmp_path / "first", tmp_path / "file")
    utils.torch_save_to_dcp(tmp_path / "file", tmp_path / "second")
    dcp.load(loaded, checkpoint_id=tmp_path / "second")
    assert alike(loaded["rate"], np.cos(0.5))


def test_other_objects_load_in_the_place_of_their_own_kind(tmp_path):
    with pytest.warns(UserWarning, match="is rebuilt by"):
        dcp.save({"reader": Reopening(7), "rule": functools.partial(max, 3)}, checkpoint_id=tmp_path)
    loaded = {"reader": Reopening(0), "rule": functools.partial(max, 0)}
    dcp.load(loaded, checkpoint_id=tmp_path)
    assert (loaded["reader"].position, loaded["rule"](1)) == (7, 3)
    with pytest.raises(dcp.CheckpointException, match="Reopening.*add_safe_globals"):
        dcp.load({"reader": None}, checkpoint_id=tmp_path)


@pytest.mark.filterwarnings("ignore:.*is rebuilt by")
@pytest.mark.parametrize("item", [
    Calls(Meter, 1), Calls(np.ndarray, (1,), "O", bytes(8)), Calls(list, range(1 << 40)), Cleaner(),
    Calls(np.random.PCG64(0).__reduce__()[0], Meter),
    Calls(np.dtype, "O8", False, True, state=(3, "|", None, None, None, -1, -1, 0))])
def test_data_is_no_way_to_make_other_calls(item, tmp_path):
    dcp.save({"item": item}, checkpoint_id=tmp_path)
    EVENTS.clear()
    with pytest.raises(dcp.CheckpointException, match="Weights only load failed"):
        dcp.load({"item": None}, checkpoint_id=tmp_path)
    assert not EVENTS
