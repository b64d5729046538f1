"""Damaged checkpoints, wrong state dicts and interrupted saves."""

import errno
import os
import pickle
import threading

import pytest

import torchshim as torch
from testing.processes import run_script
from torchshim.distributed import checkpoint as dcp
from torchshim.distributed.checkpoint import CheckpointException, _index


def state_of(value):
    """A small state dict that is full of one number."""
    return {"first": torch.full((3,), value), "step": value, "second": torch.full((40, 2), value)}


def loaded(folder):
    """The one number in a checkpoint of `state_of`."""
    dcp.load(state := state_of(0), checkpoint_id=folder)
    (value,) = {state["step"], *state["first"].tolist(), *state["second"].flatten().tolist()}
    return value


def shard_in(folder):
    """The one data file."""
    (path,) = folder.glob("*.distcp")
    return path


def edit_index(change):
    """A damage that rewrites the index after `change(index)`."""

    def damage(folder):
        change(index := dcp.FileSystemReader(folder).read_metadata())
        (folder / ".metadata").write_bytes(_index.dumps(index))

    return damage


def last_place(index):
    """Where the last record lies."""
    return list(index.storage_data.values())[-1]


def flip_a_bit(folder):
    data = bytearray(shard_in(folder).read_bytes())
    data[data.rindex(b"\x01\0\0\0\0\0\0\0" * 40)] = 3
    shard_in(folder).write_bytes(data)


@pytest.mark.parametrize("damage, kind, message", [
    (lambda folder: shard_in(folder).unlink(), FileNotFoundError, r"shard .*\.distcp is missing"),
    (lambda folder: os.truncate(shard_in(folder), 900), RuntimeError, r"shard .*\.distcp has 900 bytes"),
    (flip_a_bit, RuntimeError, r"'second' in .*\.distcp: .* checksum"),
    (lambda folder: (folder / ".metadata").unlink(), FileNotFoundError, "no save to it finished"),
    (lambda folder: os.truncate(folder / ".metadata", 300), RuntimeError, r"\.metadata cannot be read"),
    (lambda folder: (folder / ".metadata").write_bytes(pickle.dumps([1])), RuntimeError, r"\.metadata cannot be read"),
    (edit_index(lambda index: setattr(index, "version", "2.0.0")), NotImplementedError, "format version 2.0.0"),
    (edit_index(lambda index: setattr(last_place(index), "relative_path", "../other")), RuntimeError, "outside"),
    (edit_index(lambda index: setattr(last_place(index), "offset", 0)), RuntimeError, "'second'"),
    (edit_index(lambda index: index.state_dict_metadata["second"].chunks.clear()), RuntimeError, "do not make up"),
])
def test_a_damaged_checkpoint_gets_a_clear_error_and_changes_nothing(damage, kind, message, tmp_path):
    dcp.save(state_of(1), checkpoint_id=tmp_path)
    damage(tmp_path)
    with pytest.raises(CheckpointException, match=message) as caught:
        dcp.load(state := state_of(0), checkpoint_id=tmp_path)
    assert isinstance(caught.value.failures[0][0], kind)
    torch.testing.assert_close(state, state_of(0))


class Trap:
    """Makes a folder when it is unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_no_code_from_the_folder_runs(tmp_path):
    with pytest.warns(UserWarning, match="'step' is rebuilt by .*mkdir"):
        dcp.save({"step": Trap(tmp_path / "ran")}, checkpoint_id=tmp_path)
    with pytest.raises(CheckpointException, match="UnpicklingError: 'step' in .*add_safe_globals"):
        dcp.load({"step": 0}, checkpoint_id=tmp_path)
    edit_index(lambda index: setattr(index, "planner_data", Trap(tmp_path / "ran")))(tmp_path)
    with pytest.raises(CheckpointException, match="holds more than a checkpoint's index.*mkdir"):
        dcp.load({}, checkpoint_id=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("wanted, message", [
    ({"second": torch.zeros(2, 40)}, r"Size mismatch for second: the checkpoint has \[40, 2\], .* \[2, 40\]"),
    ({"second": None}, "Size mismatch for second.*NoneType"), ({"third": 0}, "Missing key .*: third")])
def test_a_state_dict_that_does_not_fit_is_left_alone(wanted, message, tmp_path):
    dcp.save(state_of(1), checkpoint_id=tmp_path)
    with pytest.raises(CheckpointException, match=message):
        dcp.load(state := {**state_of(0), **wanted}, checkpoint_id=tmp_path)
    assert not state["first"].any() and not state["step"]


@pytest.mark.parametrize("state, options, kind, message", [
    ({"a.b": 1, "a": {"b": 2}}, {}, CheckpointException, "two entries .* 'a.b'"),
    ({"lock": threading.Lock()}, {}, CheckpointException, "cannot pickle"),
    ({"weight": torch.ones(1, device="meta")}, {}, CheckpointException, "meta device"),
    ([1], {}, CheckpointException, "must be a dict"),
    ({}, {"storage_writer": dcp.FileSystemWriter("unused", overwrite=False)}, CheckpointException, "overwrite=False"),
    ({}, {"planner": dcp.DefaultLoadPlanner()}, TypeError, "must be a SavePlanner"),
    ({}, {"checkpoint_id": None}, RuntimeError, "name the checkpoint's folder"),
    ({}, {"checkpoint_id": "s3://bucket/run"}, ValueError, "folder of the file system"),
])
def test_a_save_that_is_refused_leaves_the_last_checkpoint(state, options, kind, message, tmp_path):
    dcp.save(state_of(1), checkpoint_id=tmp_path)
    with pytest.raises(kind, match=message):
        dcp.save(state, **{"checkpoint_id": tmp_path, **options})
    assert loaded(tmp_path) == 1


def test_a_full_disk_leaves_the_last_checkpoint_and_no_litter(tmp_path, monkeypatch, capsys):
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    dcp.save(state_of(1), checkpoint_id=tmp_path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(CheckpointException, match="No space left"):
        dcp.async_save(state_of(2), checkpoint_id=tmp_path).result()
    assert loaded(tmp_path) == 1 and shard_in(tmp_path) and "async_save did not save" in capsys.readouterr().err


def test_saves_to_one_folder_take_turns(tmp_path):
    threads = [threading.Thread(target=dcp.save, args=[state_of(value)], kwargs={"checkpoint_id": tmp_path})
               for value in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert loaded(tmp_path) in (1, 2, 3) and shard_in(tmp_path)


def test_a_save_that_is_killed_at_any_line_leaves_the_old_checkpoint_or_the_new(tmp_path):
    output = run_script(tmp_path, """
        import itertools, os, pathlib, signal, sys
        import torch
        import torch.distributed.checkpoint as dcp

        folder = pathlib.Path(__file__).with_name("run")

        def held():
            dcp.load(state := {"weight": torch.zeros(4000), "step": 0}, checkpoint_id=folder)
            assert (state["weight"] == state["step"]).all()
            return state["step"]

        def save(step):
            dcp.save({"weight": torch.full((4000,), float(step)), "step": step}, checkpoint_id=folder)

        def trace(frame, event, _):
            if event == "line" and frame.f_lineno not in seen:
                seen.add(frame.f_lineno)
                if len(seen) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
            return trace if frame.f_code.co_filename == dcp.filesystem.__file__ else None

        save(0)
        last, seen, outcomes = held(), set(), ""
        for step in itertools.count(1):
            if not os.fork():
                sys.settrace(trace)
                save(step)
                os._exit(0)
            status, found = os.wait()[1], held()
            assert status in (0, signal.SIGKILL) and found in (last, step)
            outcomes, last = outcomes + ("new " if found == step else "old "), found
            if not status:
                break
        print(outcomes, "files:", len(list(folder.iterdir())))
        """).stdout
    assert output.count("old") > 30 and output.count("new") > 3 and "files: 2" in output and "new old" not in output
