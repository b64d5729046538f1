"""Planners, readers, writers and stagers of the user's, which run on both sides."""

import dataclasses
import io
import pickle
import threading

import pytest

import torchshim
from testing.checkpoint.sides import BOTH_WAYS, dcp_of, quietly, way
from testing.oracle import agree, submodule
from torchshim.distributed import checkpoint as dcp
from torchshim.distributed.checkpoint import CheckpointException, default_planner, planner, staging
from torchshim.distributed.checkpoint.metadata import ChunkStorageMetadata, MetadataIndex, TensorProperties
from torchshim.distributed.checkpoint.state_dict_saver import AsyncCheckpointerType, AsyncSaveResponse
from torchshim.distributed.checkpoint.utils import find_state_dict_object, find_tensor_shard
from torchshim.testing import assert_close


def state_of(torch, scale=1):
    return {"model": {"weight": torch.arange(12.0).view(3, 4) * scale / 7, "count": torch.tensor(5 * scale)},
            "step": 3 * scale}


def done(torch, result):
    future = submodule(torch, "futures").Future()
    future.set_result(result)
    return future


def in_memory(torch, log):
    """A writer and a reader of one dict, which note each of their steps."""
    module, records = dcp_of(torch), {}

    class Common:
        def reset(self, checkpoint_id=None):
            log.append(("reset", checkpoint_id))

        def prepare_local_plan(self, plan):
            log.append("local")
            return dataclasses.replace(plan, storage_data="local")

        def prepare_global_plan(self, plans):
            log.append([plan.storage_data for plan in plans])
            return plans

        @classmethod
        def validate_checkpoint_id(cls, _):
            return True

    class Writer(Common, module.StorageWriter):
        def set_up_storage_writer(self, is_coordinator):  # pylint: disable=arguments-differ
            log.append(is_coordinator)

        def write_data(self, plan, chosen):
            for item in plan.items:
                log.append((item.index.fqn, item.type.name, item.tensor_storage_size()))
                records[item.index] = chosen.resolve_data(item)
            return done(torch, [dcp_of(torch, "storage").WriteResult(item.index, 1, None) for item in plan.items])

        def finish(self, metadata, results):
            log.append([[item.index.fqn for item in own] for own in results])
            records["index"] = metadata

    class Reader(Common, module.StorageReader):
        def read_metadata(self):  # pylint: disable=arguments-differ
            return records["index"]

        def set_up_storage_reader(self, metadata, is_coordinator, *_, **kwargs):
            log.append((list(metadata.state_dict_metadata), is_coordinator, kwargs["rank"]))

        def read_data(self, plan, chosen):
            for item in plan.items:
                log.append(repr(item))
                if item.type is dcp_of(torch, "planner").LoadItemType.BYTE_IO:
                    chosen.load_bytes(item, io.BytesIO(records[item.storage_index].getvalue()))
                else:
                    chosen.commit_tensor(item, chosen.resolve_tensor(item).copy_(records[item.storage_index]))
            return done(torch, None)

    return Writer(), Reader()


def test_storages_are_called_as_by_pytorch():
    def program(torch):
        writer, reader = in_memory(torch, log := [])
        quietly(torch, "save", state_of(torch), storage_writer=writer, checkpoint_id="first")
        quietly(torch, "load", state := state_of(torch, 0), storage_reader=reader, checkpoint_id="first")
        return state, log

    agree(program)


def halving(torch):
    """Stores the floats in 16 bits, under other names."""

    class Halving(dcp_of(torch).DefaultSavePlanner):
        def set_up_planner(self, state_dict, storage_meta=None, is_coordinator=False):
            super().set_up_planner({f"old_{key}": item for key, item in state_dict.items()}, storage_meta,
                                   is_coordinator)

        def create_local_plan(self):
            plan = super().create_local_plan()
            for item in plan.items:
                if item.tensor_data and item.tensor_data.properties.dtype.is_floating_point:
                    item.tensor_data.properties.dtype = torch.float16
            return plan

        def transform_object(self, write_item, object):  # pylint: disable=redefined-builtin
            found = super().transform_object(write_item, object)
            return found.to(write_item.tensor_data.properties.dtype) if write_item.tensor_data else found

    return Halving()


def doubling(torch):
    """Loads each tensor into a new one, and keeps twice that."""

    class Doubling(dcp_of(torch).DefaultLoadPlanner):
        def resolve_tensor(self, read_item):
            return torch.empty_like(super().resolve_tensor(read_item))

        def commit_tensor(self, read_item, tensor):
            super().resolve_tensor(read_item).copy_(tensor * 2)

    return Doubling()


@pytest.mark.parametrize("writer, reader", BOTH_WAYS, ids=way)
def test_subclasses_of_the_default_planners_go_both_ways(writer, reader, tmp_path):
    quietly(writer, "save", state_of(writer), checkpoint_id=tmp_path, planner=halving(writer))
    state = {f"old_{key}": item for key, item in state_of(reader, 0).items()}
    quietly(reader, "load", state, checkpoint_id=tmp_path, planner=doubling(reader))
    assert state["old_model"]["weight"].tolist() == (state_of(reader)["model"]["weight"].half() * 2).tolist()
    assert (state["old_model"]["count"].item(), state["old_step"]) == (10, 3)


def by_rows(torch):
    """Planners from the bare bases: one saves a matrix row by row, and the other loads a window of it."""
    module, plans, records = dcp_of(torch), dcp_of(torch, "planner"), dcp_of(torch, "metadata")
    defaults = dcp_of(torch, "default_planner")

    def box(offsets, sizes):
        return records.ChunkStorageMetadata(torch.Size(offsets), torch.Size(sizes))

    class Rows(module.SavePlanner):
        matrix = None

        def set_up_planner(self, state_dict, storage_meta=None, is_coordinator=False):
            assert storage_meta.save_id and is_coordinator
            self.matrix = state_dict["matrix"]

        def create_local_plan(self):
            return module.SavePlan([module.WriteItem(
                records.MetadataIndex("matrix", (row, 0)), plans.WriteItemType.SHARD, tensor_data=plans.TensorWriteData(
                    box((row, 0), (1, 4)), records.TensorProperties(), self.matrix.shape)) for row in range(3)])

        def create_global_plan(self, all_plans):
            return defaults.create_default_global_save_plan(all_plans)

        def finish_plan(self, new_plan):
            return new_plan

        def resolve_data(self, write_item):
            return self.matrix[write_item.index.offset[0]][None]

    class Window(module.LoadPlanner):
        window = saved = items = None

        def set_up_planner(self, state_dict, metadata=None, is_coordinator=False):
            assert is_coordinator
            self.window, self.saved = state_dict["window"], metadata.state_dict_metadata["matrix"]

        def create_local_plan(self):
            self.items = dcp_of(torch, "planner_helpers").create_read_items_for_chunk_list(
                "matrix", self.saved, [box((1, 1), (2, 2))])
            return module.LoadPlan(self.items)

        def create_global_plan(self, global_plan):
            return defaults.create_default_global_load_plan(global_plan)

        def finish_plan(self, central_plan):
            return central_plan

        def resolve_tensor(self, read_item):
            return self.window[read_item.dest_offsets[0]][None]

    return Rows(), Window()


def test_planners_of_the_bare_bases(tmp_path):
    def program(torch):
        (rows, window), folder = by_rows(torch), tmp_path / torch.__name__
        index = quietly(torch, "save", {"matrix": state_of(torch)["model"]["weight"]}, checkpoint_id=folder,
                        planner=rows)
        quietly(torch, "load", state := {"window": torch.zeros(2, 2)}, checkpoint_id=folder, planner=window)
        assert all(isinstance(item, dcp_of(torch).ReadItem) for item in window.items)
        return state, repr(index.state_dict_metadata), sorted(map(repr, window.items))

    agree(program)


def test_the_default_plans_by_themselves():
    state = {"weight": torchshim.ones(2, 3), "step": 1, "new": 0}
    local = default_planner.create_default_local_save_plan({"weight": state["weight"], "step": 1}, True)
    assert local.items[0] == dcp.WriteItem(
        MetadataIndex("weight", (0, 0)), planner.WriteItemType.TENSOR,
        tensor_data=planner.TensorWriteData(ChunkStorageMetadata((0, 0), (2, 3)), TensorProperties(), (2, 3)))
    record = dcp.DefaultSavePlanner().transform_object(local.items[1], 1)
    assert local.items[1].bytes_io_data == planner.BytesIOWriteData(len(record.getvalue()))
    index = default_planner.create_default_global_save_plan([local])[1]
    assert default_planner.create_default_local_load_plan(state, index, strict=False).items[0] == dcp.ReadItem(
        planner.LoadItemType.TENSOR, MetadataIndex("weight", (0, 0)), (0, 0), MetadataIndex("weight", (0, 0)), (0, 0),
        (2, 3))
    with pytest.raises(RuntimeError, match="Missing key .*: new"):
        default_planner.create_default_local_load_plan(state, index)
    with pytest.raises(ValueError, match="do not make up"):
        default_planner.create_default_global_save_plan([local, local])
    assert find_state_dict_object(state, MetadataIndex("step")) == 1
    with pytest.raises(ValueError, match="no part of 'weight'"):
        find_tensor_shard(state["weight"], MetadataIndex("weight", (1, 0)))


def test_a_planner_that_drops_a_record_leaves_the_last_checkpoint(tmp_path):
    class Forgetful(dcp.DefaultSavePlanner):
        def finish_plan(self, new_plan):
            return dataclasses.replace(new_plan, items=new_plan.items[1:])

    dcp.save(state_of(torchshim), checkpoint_id=tmp_path)
    with pytest.raises(CheckpointException, match="model.weight"):
        dcp.save(state_of(torchshim, 2), checkpoint_id=tmp_path, planner=Forgetful())
    dcp.load(state := state_of(torchshim, 0), checkpoint_id=tmp_path)
    assert_close(state, state_of(torchshim))


def test_a_writer_that_is_used_again_and_fails_leaves_the_last_checkpoint(tmp_path):
    class Fixed(dcp.FileSystemWriter):
        def reset(self, checkpoint_id=None):
            """It always writes to one folder."""

    class Failing(dcp.DefaultSavePlanner):
        def resolve_data(self, write_item):
            raise OSError("no data")

    dcp.save(state_of(torchshim), storage_writer=(writer := Fixed(tmp_path)))
    with pytest.raises(CheckpointException, match="no data"):
        dcp.save(state_of(torchshim, 2), storage_writer=writer, planner=Failing())
    dcp.load(state := state_of(torchshim, 0), checkpoint_id=tmp_path)
    assert_close(state, state_of(torchshim))


class Pickling(staging.AsyncStager):
    def stage(self, state_dict):
        return pickle.loads(pickle.dumps(state_dict))


@pytest.mark.parametrize("stager, deferred", [
    (None, False), (Pickling(), False), (staging.BlockingAsyncStager(), False), (staging.DefaultStager(), True),
    (staging.DefaultStager(staging.StagingOptions(use_async_staging=False)), False)])
def test_a_save_in_the_background_has_the_state_of_the_call(stager, deferred, tmp_path):
    state, changed = {**state_of(torchshim), "seen": [1]}, threading.Event()

    class Slow(dcp.FileSystemWriter):
        def write_data(self, plan, chosen):  # pylint: disable=arguments-renamed
            assert changed.wait(300)
            return super().write_data(plan, chosen)

    response = dcp.async_save(state, storage_writer=Slow(tmp_path), async_stager=stager,
                              async_checkpointer_type=AsyncCheckpointerType.PROCESS)
    state["model"]["weight"].zero_()
    state["seen"].append(2)
    changed.set()
    assert isinstance(response, AsyncSaveResponse) == deferred
    futures = vars(response) if deferred else {"upload_completion": response}
    assert not deferred or futures["staging_completion"].done()
    assert "seen" in futures["upload_completion"].result().state_dict_metadata
    dcp.load(state, checkpoint_id=tmp_path)
    assert_close(state, {**state_of(torchshim), "seen": [1]})
