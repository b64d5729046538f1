"""Storages, resizing, the typed constructors, and facts about a tensor."""
# pylint: disable=missing-function-docstring

import copy
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import torchshim
from testing.oracle import agree, fail_alike
from testing.processes import run_script

KINDS = ("Float", "Double", "Half", "BFloat16", "Byte", "Char", "Short", "Int", "Long", "Bool")


def test_an_untyped_storage_is_the_bytes_of_its_tensors(executor):  # pylint: disable=unused-argument
    def program(torch):
        base = (torch.arange(6, dtype=torch.int16) + 1).reshape(2, 3).t().clone()
        storage = base[1].untyped_storage()
        before = storage.clone()
        storage[0], storage[2:4] = 9, 1
        window = storage[4:8]
        window.fill_(2)
        return (base, repr(before), list(window), storage.nbytes(), storage.size(), storage[-2], storage.element_size(),
                storage is base.untyped_storage(), storage.device, storage.is_cuda, storage.filename,
                storage.cpu() is storage,
                torch.is_storage(storage), torch.is_storage(base), storage.new().size(),
                copy.deepcopy(storage).tolist(),
                torch.UntypedStorage(12).copy_(before).tolist(), torch.UntypedStorage([1, 2]).tolist())

    agree(program)


def test_a_typed_storage_is_the_elements():
    def program(torch):
        base = torch.arange(4.0)
        storage = base[2:].storage()
        storage[1] = 7
        classes = (torch.FloatStorage, torch.DoubleStorage, torch.HalfStorage, torch.BFloat16Storage, torch.ByteStorage,
                   torch.CharStorage, torch.ShortStorage, torch.IntStorage, torch.LongStorage, torch.BoolStorage,
                   torch.ComplexFloatStorage, torch.ComplexDoubleStorage, torch.Storage)
        return (base, repr(storage), storage.dtype, len(storage), pickle.loads(pickle.dumps(storage)).tolist(),
                [(isinstance(storage, kind), kind([1, 0]).dtype, kind(3).nbytes()) for kind in classes],
                torch.TypedStorage([1, 2], dtype=torch.int8).untyped().tolist(), torch.FloatTensor(storage))

    agree(program)


def test_a_storage_can_be_freed_and_filled_again(executor):  # pylint: disable=unused-argument
    def program(torch):
        weight = torch.ones(2, 3, requires_grad=True)
        loss = (weight * weight).sum()
        storage = weight.untyped_storage()
        freed = storage.resize_(0).nbytes()
        storage.resize_(24)
        weight.data.copy_(torch.arange(3.0))
        loss.backward()
        return freed, weight, weight.grad, storage.resizable()

    agree(program)
    tensor = torchshim.ones(2)
    tensor.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="outside its storage"):
        tensor.tolist()


def test_set_and_resize(executor):  # pylint: disable=unused-argument
    def program(torch):
        base = torch.arange(12.0)
        views = [torch.empty(0).set_(base[3:].view(3, 3)), torch.empty(0).set_(base.untyped_storage()),
                 torch.empty(0).set_(base.untyped_storage(), 2, (2, 2), (1, 4)), torch.ones(2).set_(),
                 torch.empty(0).set_(base.storage(), 1, (2, 3)), base[4:].view(4, 2).t().resize_(2, 3),
                 base[:].resize_as_(torch.ones(1, 2, 2, 2), memory_format=torch.channels_last)]
        grown = base[10:].resize_(5)
        grown[2:] = -1
        base.mul_(2)
        return views, [item.stride() for item in views], grown, [item.is_set_to(base) for item in views]

    agree(program)
    fail_alike(lambda torch: torch.ones(2, requires_grad=True).resize_(3))
    array = np.ones(2)
    fail_alike(lambda torch: torch.from_numpy(array).resize_(3), "cannot be resized")
    fail_alike(lambda torch: torch.ones(2).set_(torch.ones(2).long()))
    fail_alike(lambda torch: torch.ones(2).set_(torch.ones(2).untyped_storage(), -1, (1,), (1,)))


def test_a_private_file_shares_its_memory_with_its_slices(tmp_path):
    path = tmp_path / "numbers"
    path.write_bytes(bytes(range(8)))

    def program(torch):
        tensor = torch.from_file(str(path), False, 8, dtype=torch.uint8)
        before, whole = tensor + 1, tensor.untyped_storage()
        left, right = whole[:5], whole[3:]
        inner, empty = right[1:3], whole[8:]
        tensor.mul_(2)
        left[4] = 99
        seen = [item.tolist() for item in (tensor, left, right, inner, empty)]
        del tensor, whole
        inner[0] = 7
        return before, seen, left.tolist(), right.tolist(), path.read_bytes()

    agree(program)


def test_from_file_writes_to_the_file_only_if_shared(tmp_path):
    def program(torch):
        path = tmp_path / torch.__name__
        torch.from_file(str(path), True, 3).copy_(torch.arange(3.0))
        return torch.from_file(str(path), size=2).add_(1), path.read_bytes(), torch.from_file(str(path))

    agree(program)


def test_slices_of_a_private_file_are_ordinary_values_once_the_whole_is_gone(tmp_path):
    (tmp_path / "weights").write_bytes(bytes(8))
    whole = torchshim.UntypedStorage.from_file(tmp_path / "weights", False, 8)
    halves = whole[:4], whole[4:]
    assert all(half._storage.is_shared() for half in halves)
    del whole
    assert not any(half._storage.is_shared() for half in halves)


def resident_bytes(path):
    """Those of this process's mapping of a file."""
    mappings = Path("/proc/self/smaps").read_text(encoding="utf-8")
    return 1024 * int(re.search(r"Rss: +(\d+)", mappings.partition(str(path))[2])[1])


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2), (1, 2, 0)])
def test_a_private_file_gives_back_the_pages_that_no_slice_lies_on(tmp_path, order):
    path, step = tmp_path / "weights", (4 << 20) + 100
    path.write_bytes(bytes(4 * step))
    whole = torchshim.UntypedStorage.from_file(path, False, 4 * step)
    dropped, kept = [whole, whole[:2 * step + 50], whole[3 * step - 9:]], [whole[step:3 * step], whole[-5:]]
    whole.fill_(7)
    del whole
    for place in order:
        dropped[place] = None
        assert all((torchshim.asarray(item, dtype=torchshim.uint8, copy=True) == 7).all()
                   for item in (*kept, *dropped) if item is not None)
    assert 2 * step <= resident_bytes(path) < 2.1 * step


def test_weights_are_read_from_a_file_as_safetensors_does(tmp_path):
    path = tmp_path / "weights"

    def program(torch):
        path.write_bytes(b"head" + np.arange(6, dtype=np.float32).tobytes())
        storage = torch.UntypedStorage.from_file(str(path), False, 28).untyped()
        weight = torch.asarray(storage[4:28], dtype=torch.uint8).view(dtype=torch.float32).reshape(2, 3)
        result = weight.add_(1).clone()
        unchanged = path.read_bytes()
        shared = torch.UntypedStorage.from_file(str(path), True, 4)
        shared.fill_(65)
        return result, unchanged, path.read_bytes()[:5], shared.filename

    agree(program)
    fail_alike(lambda torch: torch.UntypedStorage.from_file(str(path), False, 29))
    fail_alike(lambda torch: torch.UntypedStorage.from_file(str(tmp_path / "absent"), False, 1))


def test_bytes_viewed_as_another_dtype_are_then_held_as_that():
    weight = torchshim.frombuffer(bytes(8), dtype=torchshim.uint8).view(torchshim.float32)
    assert weight._storage.direct is weight._layout


def test_shared_memory_is_seen_by_child_processes(tmp_path):
    agree(lambda torch: (torch.ones(2).is_shared(), torch.arange(3.0)[1:].share_memory_(),
                         torch.ones(2).share_memory_().is_shared()))
    done = run_script(tmp_path, """
        import multiprocessing, torch

        def work(view):
            view += 1

        if __name__ == "__main__":
            counts = torch.zeros(3).share_memory_()
            for place, method in enumerate(("fork", "spawn")):
                child = multiprocessing.get_context(method).Process(target=work, args=(counts[place:],))
                child.start()
                child.join()
            print(counts)
        """)
    assert done.stdout == "tensor([1., 2., 2.])\n"


def test_pinning_gives_a_marked_copy():
    tensor = torchshim.arange(3.0)
    pinned = tensor.pin_memory()
    tensor.zero_()
    assert pinned.tolist() == [0, 1, 2] and pinned.pin_memory() is pinned
    assert pinned[1:].is_pinned() and not tensor.is_pinned()


def test_typed_constructors():
    def program(torch):
        classes = (torch.FloatTensor, torch.DoubleTensor, torch.HalfTensor, torch.BFloat16Tensor, torch.ByteTensor,
                   torch.CharTensor, torch.ShortTensor, torch.IntTensor, torch.LongTensor, torch.BoolTensor)
        ones = torch.ones(2, requires_grad=True)
        return [(kind([[1, 0]]), kind(2, 3).shape, kind(), kind(np.array([1.0, 0])), kind.dtype, kind.is_cuda,
                 isinstance(ones, kind), isinstance(1, kind), ones.type(kind), ones.type(f"torch.{name}Tensor").type(),
                 ones.type(kind.dtype), torch.typename(kind(1)), getattr(torch.cuda, f"{name}Tensor").is_cuda,
                 kind(1).new([1]), kind(1).new(2, 1).shape, kind(1).new(torch.Size([3])).shape, kind(1).new())
                for kind, name in zip(classes, KINDS)], [
                    ones.type(torch.Tensor) is ones, ones.to("meta").type(), ones.cfloat().type(), torch.typename(1),
                    torch.typename(torch.nn.Parameter), torch.ones(1, dtype=torch.uint16).type(), torch.Tensor([1, 2]),
                    torch.LongTensor([1.7]), torch.FloatTensor(range(3))]

    agree(program)
    fail_alike(lambda torch: torch.LongTensor(torch.ones(2)))
    fail_alike(lambda torch: torch.ones(2).type("torch.Nothing"))
    fail_alike(lambda torch: torch.FloatTensor([1], device="meta"))


def test_the_default_tensor_type():
    def program(torch):
        torch.set_default_tensor_type(torch.DoubleTensor)
        try:
            return torch.ones(1), torch.Tensor([1])
        finally:
            torch.set_default_tensor_type("torch.FloatTensor")

    agree(program)


def test_facts_about_a_tensor():
    def facts(torch, item):
        return (item.is_floating_point(), torch.is_floating_point(item), item.is_complex(), torch.is_complex(item),
                item.is_signed(), torch.is_signed(item), torch.numel(item), item.element_size(), item.itemsize,
                item.nbytes,
                item.is_sparse, item.is_sparse_csr, item.is_quantized, item.is_nested, item.is_mkldnn, item.is_xpu,
                item.is_mps, item.is_xla, item.is_ipu, item.is_maia, item.is_mtia, item.is_vulkan, item.get_device(),
                torch.get_device(item), item.is_same_size(item.mT), torch.is_same_size(item, item), item.is_inference(),
                torch.is_inference(item), item.dense_dim(), item.sparse_dim(), item.to_dense() is item,
                item.dim_order(),
                item.output_nr, item.layout in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr,
                                                torch.sparse_bsc, torch.jagged))

    agree(lambda torch: [facts(torch, item) for item in (
        torch.ones(2, 3, requires_grad=True), torch.ones(4, 3, 2, dtype=torch.uint8).permute(1, 2, 0)[:, :, ::2],
        torch.ones(2, 1, 3, 3, dtype=torch.cdouble), torch.ones(2, 3, 1, 4).to(memory_format=torch.channels_last),
        torch.ones(0, 2, dtype=torch.bool))])
    agree(lambda torch: (torch.tensor([0.5]).is_nonzero(), torch.is_nonzero(torch.tensor(0))))
    fail_alike(lambda torch: torch.ones(2).is_nonzero())
    fail_alike(lambda torch: torch.is_floating_point(1.0))


def test_limits_of_dtypes():
    def program(torch):
        floats = [torch.finfo(dtype) for dtype in (
            torch.half, torch.bfloat16, torch.float, torch.double, torch.cfloat, float, torch.float8_e4m3fn,
            torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e8m0fnu)] + [torch.finfo()]
        whole = [torch.iinfo(dtype)
                 for dtype in (torch.uint8, torch.int8, torch.short, torch.int, torch.long, torch.uint64)]
        return ([repr((info, info.bits, info.min, info.max, info.dtype)) for info in floats + whole],
                [repr((info.eps, info.tiny, info.smallest_normal, info.resolution)) for info in floats],
                torch.finfo() == torch.finfo(torch.float32))

    agree(program)
    assert torchshim.finfo(torchshim.float8_e5m2fnuz).eps == 0.25
    fail_alike(lambda torch: torch.finfo(torch.long))
    fail_alike(lambda torch: torch.iinfo(torch.bool))


def test_eight_bit_floats_round_as_pytorch(executor):  # pylint: disable=unused-argument
    agree(lambda torch: [(torch.linspace(-100, 100, 57).to(dtype).float(), dtype.is_signed, dtype.itemsize)
                         for dtype in (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz,
                                       torch.float8_e5m2fnuz)])


@pytest.mark.filterwarnings("ignore:.*was resized")
def test_an_output_that_is_resized_keeps_its_memory():
    def program(torch):
        base, array, empty = torch.zeros(8), np.zeros(4, np.float32), torch.empty(0)
        twin, square = empty[:], torch.arange(4.0).view(2, 2)
        outputs = [torch.add(square, 1, out=out) for out in (base[1:1], torch.from_numpy(array), empty, base[6:])]
        return outputs, base, array, twin.resize_(4)

    agree(program)
