"""Files go from either of PyTorch and torchshim to the other."""
# pylint: disable=missing-function-docstring

import argparse
import collections
import io
import pickle
import pickletools
import tracemalloc
import zipfile

import numpy as np
import pytest
import torch as pytorch

import torchshim
from testing.oracle import assert_same
from testing.processes import run_script

DTYPES = ("bool uint8 uint16 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128 "
          "float8_e4m3fn").split()
both_ways = pytest.mark.parametrize("writer, reader",
                                    [(pytorch, torchshim), (torchshim, pytorch), (torchshim, torchshim)],
                                    ids=["from_pytorch", "to_pytorch", "own"])
both_formats = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "stream"])


def saved(torch, item, zipped=True, **options):
    file = io.BytesIO()
    torch.save(item, file, _use_new_zipfile_serialization=zipped, **options)
    file.seek(0)
    return file


def described(item):
    """Everything about a nest, in a form that both sides share."""
    if isinstance(item, dict):
        return type(item), [(key, described(entry)) for key, entry in item.items()]
    if isinstance(item, list):
        return list(map(described, item))
    if isinstance(item, (torchshim.Tensor, pytorch.Tensor)):
        return (type(item).__name__, repr(item.dtype), item.shape, item.stride(), item.storage_offset(), vars(item),
                item.requires_grad, item.is_meta or item.tolist())
    return repr(item)


def everything(torch, zipped):
    grid, noted = torch.arange(24.0).reshape(2, 3, 4), torch.ones(2, requires_grad=True)
    parameter = torch.nn.Parameter(torch.ones(1))
    noted.note = parameter.note = "kept"
    return collections.OrderedDict(
        # PyTorch's reader of the older format does not know the newer dtypes.
        dtypes=[torch.arange(3).to(getattr(torch, name)) for name in DTYPES if zipped or name[:5] != "uint1"
                and name not in ("uint64", "float8_e4m3fn")],
        views=[grid[1, :, ::2], grid, grid.permute(2, 0, 1), grid[0, 0].expand(2, 4), grid.transpose(0, 2).clone()],
        odd=[torch.tensor(1.5), torch.ones(0, 2), noted, parameter, torch.nn.Parameter(grid * 2, False),
             torch.ones(2, 3, device="meta").t()],
        plain=[None, 1, 2 ** 70, 0.5, 1j, "é", b"\xff", bytearray(b"a"), {1}, (1, 2), collections.Counter("aab"),
               torch.Size([2]), torch.bfloat16, torch.device("cuda:1"), torch.strided])


@both_ways
@both_formats
def test_everything_survives(writer, reader, zipped):
    original = everything(writer, zipped)
    loaded = reader.load(saved(writer, original, zipped))
    assert described(loaded) == described(original)
    loaded["views"][1].zero_()
    assert [bool(item.any()) for item in loaded["views"]] == [False] * 4 + [True]


@both_ways
@pytest.mark.parametrize("protocol", [2, 4])
def test_whole_modules(writer, reader, protocol):
    def build(torch):
        torch.manual_seed(0)
        nn = torch.nn
        model = nn.Sequential(nn.Conv1d(2, 4, 3, padding=1), nn.BatchNorm1d(4), nn.ReLU(), nn.MaxPool1d(1),
                              nn.Dropout(),
                              nn.TransformerEncoderLayer(4, 2, 8, activation="gelu"), nn.Linear(4, 4), nn.LayerNorm(4),
                              nn.Linear(4, 4), nn.GELU(), nn.Softmax(-1), nn.LSTM(4, 3)).eval()
        model[8].weight = model[6].weight
        return {"model": model, "function": torch.relu, "generator": torch.Generator().manual_seed(3)}

    def use(torch, parts):
        model = parts["model"]
        return (model(parts["function"](torch.randn(3, 2, 4, generator=parts["generator"]))), repr(model),
                model[8].weight is model[6].weight, model.state_dict())

    loaded = reader.load(saved(writer, build(writer), pickle_protocol=protocol), weights_only=False)
    results = {side: use(side, loaded if side is reader else build(side)) for side in (torchshim, pytorch)}
    assert_same(results[torchshim], results[pytorch])


@both_ways
def test_whole_modules_with_hooks(writer, reader):
    def build(torch):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.utils.spectral_norm(torch.nn.Linear(3, 4)), torch.nn.LazyLinear(2))
        return model, torch.nn.Linear(1, 1).load_state_dict({}, strict=False)

    def use(torch, model, keys):
        torch.manual_seed(1)
        result = model(torch.ones(2, 3))
        return result, repr(model), repr(keys), repr(model.load_state_dict(model.state_dict()))

    loaded = reader.load(saved(writer, build(writer)), weights_only=False)
    results = {side: use(side, *(loaded if side is reader else build(side))) for side in (torchshim, pytorch)}
    assert_same(results[torchshim], results[pytorch])


def test_a_new_hook_replaces_none_that_was_loaded(tmp_path):
    for line in ("torch.save(torch.nn.utils.spectral_norm(torch.nn.Linear(2, 2)), path)",
                 "layer = torch.load(path, weights_only=False); layer.register_forward_pre_hook(print); "
                 "assert len(layer._forward_pre_hooks) == 2"):
        run_script(tmp_path, f"import torch; path = {str(tmp_path / 'layer.pt')!r}; {line}")


@pytest.mark.parametrize("first, second", [(pytorch, torchshim), (torchshim, pytorch)], ids=["here", "there"])
@pytest.mark.parametrize("kind, options", [("AdamW", {}), ("SGD", {"momentum": 0.9})])
def test_training_resumes_with_the_same_losses(first, second, kind, options):
    def start(torch):
        model = torch.nn.Sequential(torch.nn.Linear(4, 8, bias=False), torch.nn.BatchNorm1d(8), torch.nn.Tanh(),
                                    torch.nn.Linear(8, 3))
        optimizer = getattr(torch.optim, kind)(model.parameters(), lr=0.05, **options)
        return model, optimizer, torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 12)

    def train(torch, model, optimizer, scheduler):
        losses = []
        for _ in range(5):
            loss = torch.nn.functional.cross_entropy(model(torch.randn(16, 4)), torch.randint(3, (16,)))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            scheduler.step()
            losses.append(loss.item())
        return losses

    first.manual_seed(0)
    parts, resumed = start(first), start(second)
    train(first, *parts)
    states, stream = second.load(saved(first, ([part.state_dict() for part in parts], first.get_rng_state())))
    assert states[0]._metadata["1"] == {"version": 2}
    for part, state in zip(resumed, states):
        part.load_state_dict(state)
    second.set_rng_state(stream)
    np.testing.assert_allclose(train(second, *resumed), train(first, *parts), rtol=1e-4)


@both_ways
@pytest.mark.parametrize("protocol", [2, 4])
def test_the_named_results_of_ops(writer, reader, protocol):
    grid = writer.tensor([[2.0, 1], [1, 3]])
    results = [grid.max(0), grid.sort(), writer.linalg.svd(grid)]
    loaded = reader.load(saved(writer, results, pickle_protocol=protocol), weights_only=False)
    assert [(type(item).__name__, described(list(item))) for item in loaded] == [
        (type(item).__name__, described(list(item))) for item in results]


@pytest.mark.parametrize("protocol", [2, 4])
def test_pytorchs_native_functions(protocol):
    def functions(torch):
        return [torch.Tensor.exp, torch.linalg.vector_norm, torch.fft.rfft, torch.special.expit]

    file = saved(pytorch, functions(pytorch), pickle_protocol=protocol)
    assert torchshim.load(file, weights_only=False) == functions(torchshim)


def test_a_named_result_as_the_first_release_pickled_it():
    loaded = pickle.loads(b"\x80\x02ctorchshim.return_types\nmax\nK\x01K\x02\x86\x81.")
    assert (type(loaded), loaded.values, loaded.indices) == (torchshim.return_types.max, 1, 2)


def test_files_name_only_pytorch():
    model = torchshim.nn.Sequential(torchshim.nn.Linear(1, 1))
    item = [model, torchshim.optim.Adam(model.parameters()), everything(torchshim, True), "torchshim.kept"]
    with zipfile.ZipFile(saved(torchshim, item)) as archive:
        texts = [str(argument) for _, argument, _ in pickletools.genops(archive.read("archive/data.pkl"))]
    assert [text for text in texts if "torchshim" in text] == ["torchshim.kept"]


def test_lazy_conjugates_and_other_byte_orders():
    numbers = pytorch.tensor([1 + 2j, 3j])
    for lazy in (numbers.conj(), numbers.conj().imag):
        assert_same(torchshim.load(saved(pytorch, lazy)), lazy)
    file = io.BytesIO()
    with zipfile.ZipFile(saved(pytorch, numbers)) as source, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            data = b"big" if name.endswith("byteorder") else source.read(name)
            target.writestr(name, np.frombuffer(data, "<f4").astype(">f4").tobytes() if "/data/" in name else data)
    assert_same(torchshim.load(io.BytesIO(file.getvalue())), numbers)


def test_files_without_checksums():
    pytorch.serialization.set_crc32_options(False)
    try:
        file = saved(pytorch, pytorch.arange(9.0))
    finally:
        pytorch.serialization.set_crc32_options(True)
    assert_same(torchshim.load(file), pytorch.arange(9.0))


@both_ways
def test_mapping(writer, reader, tmp_path):
    path = tmp_path / "model.pt"
    writer.save([writer.arange(3).byte(), writer.arange(4.0)], path)
    loaded = reader.load(str(path), mmap=True)
    loaded[1].add_(1)
    assert [item.tolist() for item in reader.load(path)] == [[0, 1, 2], [0, 1, 2, 3]]
    torchshim.save("another", path)
    assert [item.tolist() for item in loaded] == [[0, 1, 2], [1, 2, 3, 4]]


@both_ways
def test_the_older_format_can_follow_itself_in_a_stream(writer, reader):
    file = io.BytesIO(b"head" + b"".join(saved(writer, writer.ones(count), False).read() for count in (1, 2)) + b"tail")
    file.seek(4)
    assert [len(reader.load(file)), len(reader.load(file)), file.read()] == [1, 2, b"tail"]


@pytest.mark.parametrize("options, share", [({}, 1.1), ({"mmap": True}, 0.1), ({"map_location": "meta"}, 0.1)])
def test_memory_beyond_the_data_is_small(tmp_path, options, share):
    size, path = 1 << 24, tmp_path / "model.pt"
    weights = torchshim.tensor(np.ones(size, np.uint8))
    tracemalloc.start()
    try:
        torchshim.save(weights, path)
        saving = tracemalloc.get_traced_memory()[1]
        loaded = torchshim.load(path, **options)
        assert saving < 0.1 * size and tracemalloc.get_traced_memory()[1] < share * size and len(loaded) == size
    finally:
        tracemalloc.stop()


def test_map_location(tmp_path):
    done = run_script(tmp_path, f"""
        import torch
        path = {str(tmp_path / "model.pt")!r}
        torch.save([torch.ones(1), torch.ones(2, device="cuda:1")], path)
        for place in (None, "cpu", torch.device("cuda"), {{"cuda:1": "cuda:0"}}, lambda storage, _: storage,
                      lambda storage, _: storage.cuda(1), lambda *_: None, "meta"):
            print(*(item.device for item in torch.load(path, place)))
        """, TORCHSHIM_VIRTUAL_GPUS="2")
    assert done.stdout.splitlines() == ["cpu cuda:1", "cpu cpu", "cuda:0 cuda:0", "cpu cuda:0", "cpu cpu",
                                        "cuda:1 cuda:1", "cpu cuda:1", "meta meta"]
    for torch in (pytorch, torchshim):
        with pytest.raises(RuntimeError, match="map_location"):
            torch.load(tmp_path / "model.pt")
        assert torch.load(tmp_path / "model.pt", "cpu")[1].tolist() == [1, 1]
        storage = torch.ones(1).untyped_storage()
        assert torch.serialization.location_tag(storage) == "cpu"
        assert torch.serialization.default_restore_location(storage, "cpu") is storage


@pytest.mark.parametrize("torch", [pytorch, torchshim])
def test_classes_must_be_allowed(torch):
    options, lists = argparse.Namespace(rate=torch.ones(1)), torch.serialization
    assert lists.get_unsafe_globals_in_checkpoint(saved(torch, options)) == ["argparse.Namespace"]
    before = lists.get_safe_globals()
    with lists.safe_globals([argparse.Namespace]):
        assert torch.load(saved(torch, options)) == options
    with pytest.raises(pickle.UnpicklingError, match="argparse.Namespace"):
        torch.load(saved(torch, options))
    assert torch.load(saved(torch, options), weights_only=False) == options
    assert torch.load(saved(torch, options), pickle_module=pickle, weights_only=False) == options
    try:
        lists.add_safe_globals([(argparse.Namespace, "argparse.Namespace")])
        assert torch.load(saved(torch, options, False)) == options
        lists.clear_safe_globals()
        assert not lists.get_safe_globals()
    finally:
        lists.add_safe_globals(before)


def test_arrays_and_layers_load_once_allowed():
    arrays = [np._core.multiarray._reconstruct, np.ndarray, np.dtype, np.dtypes.Float64DType]
    with torchshim.serialization.safe_globals([*arrays, torchshim.nn.Linear]):
        array, layer = torchshim.load(saved(pytorch, [np.ones(2), pytorch.nn.Linear(2, 3)]))
    assert array.tolist() == [1, 1] and layer(torchshim.ones(2)).shape == (3,)
