"""Bad files get clear errors and run nothing, and a save that fails loses nothing."""
# pylint: disable=missing-function-docstring

import collections
import io
import os
import pickle
import random
import signal
import tracemalloc
import zipfile

import pytest
import torch as pytorch

import torchshim
import torchshim._utils
from testing.processes import run_script
from testing.serialization.test_round_trips import both_formats, described, everything, saved

CALLS = []


class Calls:
    """Pickles as a call."""

    def __init__(self, function, *arguments, state=None):
        self.reduced = function, arguments, state

    def __reduce__(self):
        return self.reduced


def note(*arguments):
    CALLS.append(arguments)


def with_pickle(change, item=None):
    """A checkpoint whose pickle was changed, and whose checksums fit."""
    file = io.BytesIO()
    source = saved(torchshim, torchshim.ones(77) if item is None else item)
    with zipfile.ZipFile(source) as archive, zipfile.ZipFile(file, "w") as target:
        for name in archive.namelist():
            target.writestr(name, change(archive.read(name)) if name.endswith(".pkl") else archive.read(name))
    return io.BytesIO(file.getvalue())


@both_formats
@pytest.mark.parametrize("item", [
    Calls(note), Calls(bytearray, 1 << 40), Calls(torchshim.Tensor, 1 << 40), Calls(torchshim.UntypedStorage, 1 << 40),
    Calls(set, torchshim.ones(1).expand(1 << 40)), Calls(collections.OrderedDict, state={"append": bytearray}),
    Calls(torchshim.device, "cpu", state=(None, {"type": "meta"})),
    Calls(torchshim._api.pickling._rebuild_from_type_v2, bytearray, torchshim.Tensor, (1 << 40,), None),
    Calls(torchshim._utils._rebuild_parameter_with_state, torchshim.ones(1), False, None, {"_offset": 9})])
def test_weights_only_makes_no_other_call(item, zipped):
    with pytest.raises((pickle.UnpicklingError, RuntimeError), match="Weights only load failed|reserved"):
        torchshim.load(saved(torchshim, item, zipped))
    assert not CALLS


def test_the_environment_can_set_weights_only(monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    assert torchshim.load(saved(torchshim, range(2))) == range(2)
    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(pickle.UnpicklingError):
        torchshim.load(saved(torchshim, range(2)), weights_only=False)


@pytest.mark.parametrize("data, error, cause", [
    (b"", EOFError, "empty"), (b"version https://git-lfs.github.com/spec/v1", pickle.UnpicklingError, "LFS"),
    (b"<!DOCTYPE html>", pickle.UnpicklingError, "web page"),
    (pickle.dumps([1]), pickle.UnpicklingError, "plain pickle"),
    (b"\x02" + bytes(7) + b'{"a"}', pickle.UnpicklingError, "safetensors"), (b"junk", pickle.UnpicklingError, "junk")])
def test_foreign_files_are_named(data, error, cause):
    with pytest.raises(error, match=cause):
        torchshim.load(io.BytesIO(data))


@pytest.mark.filterwarnings("ignore")
def test_what_torchshim_lacks_is_named():
    script = io.BytesIO()
    pytorch.jit.save(pytorch.jit.trace(pytorch.nn.ReLU(), pytorch.ones(1)), script)
    with pytest.raises(RuntimeError, match="TorchScript"):
        torchshim.load(io.BytesIO(script.getvalue()))
    for weights_only in (True, False):
        with pytest.raises(pickle.UnpicklingError, match="nested tensor"):
            torchshim.load(saved(pytorch, pytorch.nested.nested_tensor([[1]])), weights_only=weights_only)
    with pytest.raises(pickle.UnpicklingError, match="PackageImporter, which torchshim does not provide"):
        torchshim.load(saved(pytorch, pytorch.package.PackageImporter), weights_only=False)


@both_formats
def test_every_truncation_is_noticed(zipped):
    data = saved(torchshim, {"weight": torchshim.ones(5)}, zipped).read()
    for length in range(20, len(data)):
        with pytest.raises(RuntimeError, match="truncated"):
            torchshim.load(io.BytesIO(data[:length]))


def test_sizes_on_paper_and_flipped_bits():
    huge = b"\x8a\x06" + (1 << 40).to_bytes(6, "little")
    with pytest.raises(RuntimeError, match="should have 4398046511104 bytes, but the file holds 308"):
        torchshim.load(with_pickle(lambda data: data.replace(b"KM", huge)))
    with pytest.raises(RuntimeError, match="outside its storage"):
        torchshim.load(with_pickle(lambda data: data.replace(b"KM\x85", huge + b"\x85")))
    with pytest.raises(RuntimeError, match="checksum"):
        torchshim.load(io.BytesIO(saved(torchshim, torchshim.ones(1)).read().replace(b"\x80?", b"\x81?")))


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        start, other = rng.randrange(len(data)), rng.randrange(len(data))
        data[start:start + rng.choice([0, 1, 1, 1, 4])] = rng.choice([
            rng.randbytes(1), rng.randbytes(1), b"", b"\xff\xff\xff\x7f", data[other:other + rng.randrange(30)]])
    return bytes(data)


@pytest.mark.parametrize("part", ["zip", "stream", "pickle"])
def test_fuzzed_files_load_or_raise_a_listed_error_in_little_memory(part):
    rng, item = random.Random(part), everything(torchshim, False)
    del item["dtypes"]
    data, outcomes = saved(torchshim, item, part == "zip").read(), collections.Counter()
    files = [with_pickle(lambda data: mutated(rng, data), item) if part == "pickle" else io.BytesIO(mutated(rng, data))
             for _ in range(300)]
    tracemalloc.start()
    try:
        for file in files:
            try:
                loaded = torchshim.load(file)
            except (RuntimeError, pickle.UnpicklingError):
                outcomes["refused"] += 1
            else:
                outcomes["loaded"] += 1
                assert part != "zip" or described(loaded) == described(item)
        assert tracemalloc.get_traced_memory()[1] < 1 << 25
    finally:
        tracemalloc.stop()
    assert outcomes["refused"] > 100 and outcomes["loaded"]


@both_formats
def test_a_failed_save_leaves_the_previous_file(tmp_path, zipped):
    path, freed = tmp_path / "model.pt", torchshim.ones(2)
    torchshim.save("previous", path)
    for item, error in ((lambda: 0, Exception), ([freed, freed.view(torchshim.int32)], RuntimeError),
                        ([freed, torchshim.ones(1, device="meta").untyped_storage()], NotImplementedError)):
        with pytest.raises(error):
            torchshim.save(item, path, _use_new_zipfile_serialization=zipped)
    assert torchshim.load(path) == "previous" and os.listdir(tmp_path) == ["model.pt"]


def test_a_killed_save_leaves_the_previous_file(tmp_path):
    path = tmp_path / "model.pt"
    torchshim.save("previous", path)
    done = run_script(tmp_path, f"""
        import resource, signal, torch
        weights = torch.rand(1 << 18)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19))
        torch.save(weights, {str(path)!r})
        """, check=False)
    assert done.returncode == -signal.SIGXFSZ and torchshim.load(path) == "previous"


def test_paths(tmp_path):
    target, link = tmp_path / "target.pt", tmp_path / "link.pt"
    target.touch(0o640)
    link.symlink_to(target)
    torchshim.save(1, link)
    assert link.is_symlink() and torchshim.load(target) == 1 and target.stat().st_mode & 0o777 == 0o640
    for torch in (pytorch, torchshim):
        with pytest.raises(RuntimeError, match="Parent directory"):
            torch.save(1, tmp_path / "absent" / "model.pt")
        with pytest.raises(FileNotFoundError):
            torch.load(tmp_path / "absent.pt")
        with pytest.raises(AttributeError, match="write"):
            torch.save("model.pt", {})
        with pytest.raises(ValueError, match="mmap"):
            torch.load(saved(torch, 1), mmap=True)
