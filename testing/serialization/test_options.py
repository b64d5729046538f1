"""The settings and helpers of `torch.serialization`, and writing single records."""

import importlib
import io
import mmap
import os
import types
import warnings
import zipfile

import pytest
import torch as pytorch

import torchshim
from testing.oracle import agree, fail_alike

both_ways = pytest.mark.parametrize("writer, reader", [(torchshim, pytorch), (pytorch, torchshim)])


def saved(torch, item, **options):
    file = io.BytesIO()
    torch.save(item, file, **options)
    return io.BytesIO(file.getvalue())


@both_ways
def test_file_without_checksums_loads(writer, reader):
    try:
        writer.serialization.set_crc32_options(False)
        assert writer.serialization.get_crc32_options() is False
        file = saved(writer, writer.arange(5.0))
    finally:
        writer.serialization.set_crc32_options(True)
    assert reader.load(file).tolist() == [0, 1, 2, 3, 4]
    for source, checked in ((file, False), (saved(writer, writer.arange(5.0)), True)):
        with zipfile.ZipFile(source) as archive:
            assert bool(archive.getinfo("archive/data/0").CRC) == checked


@pytest.mark.parametrize("order", ["NATIVE", "LITTLE", "BIG"])
@pytest.mark.parametrize("recorded", [False, True])
def test_byte_order_is_assumed_only_where_none_is_recorded(order, recorded):
    with zipfile.ZipFile(saved(pytorch, pytorch.tensor([1, 2], dtype=pytorch.int16))) as source:
        with zipfile.ZipFile(file := io.BytesIO(), "w") as target:
            for name in source.namelist():
                if recorded or not name.endswith("byteorder"):
                    target.writestr(name, source.read(name))

    def program(torch):
        tools = torch.serialization
        try:
            tools.set_default_load_endianness(tools.LoadEndianness[order])
            return torch.load(io.BytesIO(file.getvalue())), tools.get_default_load_endianness()
        finally:
            tools.set_default_load_endianness(None)

    agree(program)


@both_ways
def test_skipped_data_can_be_filled_in_later(writer, reader):
    with writer.serialization.skip_data():
        content = bytearray(saved(writer, {"w": writer.full((3,), 7, dtype=writer.uint8), "n": 5}).getvalue())
    assert reader.load(io.BytesIO(content))["w"].tolist() == [0, 0, 0]
    start = pytorch.PyTorchFileReader(io.BytesIO(content)).get_record_offset("data/0")
    content[start:start + 3] = b"\1\2\3"
    assert reader.load(io.BytesIO(content))["w"].tolist() == [1, 2, 3]
    with reader.serialization.skip_data():
        loaded = reader.load(io.BytesIO(content))
    assert (loaded["w"].shape, loaded["n"]) == ((3,), 5)
    assert reader is pytorch or loaded["w"].tolist() == [0, 0, 0]
    assert reader.load(saved(writer, writer.ones(2))).tolist() == [1, 1]


def test_registered_package_tags_and_restores_by_priority(monkeypatch):
    monkeypatch.setattr(pytorch.serialization, "_package_registry", list(pytorch.serialization._package_registry))
    monkeypatch.setattr(torchshim.serialization._locations, "_packages", [])

    def program(torch):
        seen = []
        torch.serialization.register_package(11, lambda storage: "late", lambda storage, tag: None)
        torch.serialization.register_package(
            5, lambda storage: "vault" if storage.nbytes() == 8 else None,
            lambda storage, tag: seen.append(tag) or (storage.fill_(0) if tag == "vault" else None))
        return torch.load(saved(torch, [torch.ones(2), torch.ones(3)])), seen

    agree(program)


def test_changed_source_of_a_module_warns(tmp_path, monkeypatch):
    path = tmp_path / "edited_model.py"
    path.write_text(present := "class Model:\n    dump_patches = False\n", "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    kind = importlib.import_module("edited_model").Model

    def warned(source):
        class Pickler(pytorch.serialization.pickle._Pickler):
            def save(self, obj, save_persistent_id=True):
                if obj == "the class":
                    self.save_pers(("module", kind, str(path), source))
                else:
                    super().save(obj, save_persistent_id)

        file = saved(pytorch, "the class", _use_new_zipfile_serialization=False, pickle_module=types.SimpleNamespace(
            Pickler=Pickler, dump=pytorch.serialization.pickle.dump, __name__="pickle"))
        for torch in (torchshim, pytorch):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                assert torch.load(io.BytesIO(file.getvalue()), weights_only=False) is kind
            yield [item.category for item in caught].count(torch.serialization.SourceChangeWarning)

    assert [*warned(present), *warned("class Model:\n    old = 1\n")] == [0, 0, 1, 1]


def test_helpers_agree():
    def program(torch):
        tools, module = torch.serialization, types.SimpleNamespace(__version__="0.10.2", __name__="tool")
        with tools.mkdtemp() as folder:
            there = os.path.isdir(folder)
        return (there, os.path.exists(folder), str(tools.StorageType("LongStorage")), tools.get_default_mmap_options(),
                tools.normalize_storage_type(torch.cuda.HalfStorage) is torch.HalfStorage,
                [tools.check_module_version_greater_or_equal(module, item) for item in [(0, 9), (0, 10, 3), (0,)]])

    agree(program)


@pytest.mark.parametrize("call", [
    lambda tools: tools.set_default_load_endianness("big"), lambda tools: tools.set_default_mmap_options(99),
    lambda tools: tools.StorageType("Odd"), lambda tools: tools.validate_cuda_device("cuda:7"),
    lambda tools: tools.check_module_version_greater_or_equal(
        types.SimpleNamespace(__version__="x", __name__="x"), (1,))])
def test_bad_arguments_raise(call):
    fail_alike(lambda torch: call(torch.serialization))


def test_what_cannot_be_done_raises():
    with pytest.raises(NotImplementedError, match="write through"):
        torchshim.serialization.set_default_mmap_options(mmap.MAP_SHARED)
    with torchshim.serialization.skip_data(), pytest.raises(RuntimeError, match="zip format only"):
        saved(torchshim, torchshim.ones(1), _use_new_zipfile_serialization=False)


def test_index_of_a_saved_accelerator(gpu):
    assert torchshim.serialization.validate_cuda_device(f"{gpu}:0") == 0


@both_ways
def test_checkpoint_written_record_by_record_loads(writer, reader, tmp_path):
    tensor, path = writer.arange(4.0), str(tmp_path / "model.pt")
    pickled = writer.PyTorchFileReader(saved(writer, [tensor, tensor + 1])).get_record("data.pkl")
    file = writer.PyTorchFileWriter(path)
    file.write_record("data.pkl", pickled, len(pickled))
    file.write_record("data/0", tensor.untyped_storage(), 16)
    file.write_record("data/1", tensor.data_ptr(), 16)
    assert (file.archive_name(), file.get_all_written_records()) == ("model", {"data.pkl", "data/0", "data/1"})
    with pytest.raises(RuntimeError):
        file.write_record("data/0", b"", 0)
    file.write_end_of_file()
    assert [item.tolist() for item in reader.load(path)] == [[0, 1, 2, 3]] * 2
