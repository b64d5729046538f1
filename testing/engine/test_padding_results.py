"""Results that stay padded between graphs are ordinary tensors, and checks on values see only true elements."""

import copy
import io
import multiprocessing
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch as pytorch

import torchshim
from testing.oracle import assert_same
from testing.padding import agree_when_padded, padding
from torchshim._engine.ir.padded import Padded
from torchshim._engine.runtime import policy, recorder


def numbers(torch, length):
    return torch.tensor(np.arange(3 * length * 4, dtype=np.float32).reshape(3, length, 4) % 17)


def left_padded(device, dtype):
    """Twice `numbers` of length 13, as a result that lies in a larger array."""
    for length in (11, 14, 13):
        result = (numbers(torchshim, length).to(device) * 2).to(dtype)
        recorder.flush("a test")
    assert isinstance(result._storage.value.data, Padded)
    return result


def written(write):
    def use(torch, x):
        before = x.clone()
        write(torch, x)
        return before, x

    return use


def through_numpy(_, x):
    x = x.cpu()
    array = x.numpy()
    array[:, -1] = 7
    x[0] += 1
    return x, array, array.strides


def saved(torch, x):
    file = io.BytesIO()
    torch.save({"whole": x, "view": x[1:, -2:]}, file)
    file.seek(0)
    return pytorch.load(file, map_location="cpu")["view"].tolist(), file.seek(0), torch.load(file)


def stepped(torch, x):
    parameter = torch.nn.Parameter(x)
    parameter.grad = x.clone()
    torch.optim.SGD([parameter], 0.25, momentum=0.5).step()
    return parameter


def in_a_thread(_, x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: (x.sum(1), x.add_(1).tolist())).result()


USES = {
    "tolist": lambda torch, x: x.tolist(), "item": lambda torch, x: x[-1, -1, -1].item(),
    "print": lambda torch, x: re.findall(r"\d+\.", str(x)), "numpy": through_numpy, "save": saved, "step": stepped,
    "asarray": lambda torch, x: np.asarray(x.cpu()), "thread": in_a_thread,
    "iterate": lambda torch, x: list(x[2]), "views": lambda torch, x: (x.view(-1)[-5:], x.mT.contiguous(), x[:, -1]),
    "bytes": lambda torch, x: (x.untyped_storage().nbytes(), x.view(torch.uint8), x.untyped_storage().tolist()),
    "to": lambda torch, x: (x.to("cpu", copy=True), x.double(), x.to("meta").shape),
    "copies": lambda torch, x: (copy.deepcopy(x), pickle.loads(pickle.dumps(x)), torch.tensor(x.tolist())),
    "dlpack": lambda torch, x: (torch.from_dlpack(x), np.from_dlpack(x.cpu())),
    "shapes that depend on values": lambda torch, x: (x[x > 20], x.nonzero(), x.unique()),
    "equal": lambda torch, x: (torch.equal(x, x.clone()), torch.allclose(x, x + 1)),
    "index": lambda torch, x: torch.arange(40, device=x.device)[x.long()],
    "element": written(lambda torch, x: x.__setitem__((2, 12, 3), -1)), "add": written(lambda torch, x: x.add_(1)),
    "row": written(lambda torch, x: x[:, -1].zero_()), "mask": written(lambda torch, x: x.__setitem__(x > 20, 0)),
    "indexed": written(lambda torch, x: x.__setitem__((torch.tensor([0, 2]), torch.tensor([12, 0])), 5)),
    "resize": written(lambda torch, x: x.resize_(5, 7)), "pointer": written(lambda torch, x: x.data_ptr()),
    "shared": written(lambda torch, x: x.share_memory_()), "out": written(lambda torch, x: torch.neg(x, out=x)),
}


@pytest.mark.parametrize("afterwards", ["auto", pytest.param("compile", marks=pytest.mark.thorough)])
def test_what_users_do_with_a_padded_result(afterwards, device):
    with padding():
        for name, use in USES.items():
            tensor = left_padded(device, torchshim.float32)
            with policy.using_executor(afterwards):
                assert_same(use(torchshim, tensor), use(pytorch, numbers(pytorch, 13) * 2), where=name)


@pytest.mark.parametrize("dtype", ["int64", "bool", "bfloat16", "complex64"])
def test_a_padded_result_of_another_dtype_moves_between_devices(dtype, device, gpu):
    with padding():
        tensor = left_padded(device, getattr(torchshim, dtype))
        expected = (numbers(pytorch, 13) * 2).to(getattr(pytorch, dtype))
        assert_same([tensor.to(gpu), tensor.cpu(), tensor.to(gpu)[:, -1]], [expected, expected, expected[:, -1]])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_a_padded_result():
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with padding():
        tensor = left_padded("cpu", torchshim.float32)
        child = context.Process(target=lambda: sender.send((tensor.add_(1) * 1).tolist()), daemon=True)
        child.start()
        assert receiver.poll(120) and receiver.recv() == (numbers(pytorch, 13) * 2 + 1).tolist()
        child.join()


def test_a_cache_grows_through_several_capacities(device):
    caches = {}

    def token(torch, where, length):
        if length == 5 or length > 20:  # the first round, and those that only trace
            caches[torch] = torch.randn(2, length - 1, 4).to(where)
        query = torch.randn(2, 1, 4).to(where)
        cache = caches[torch] = torch.cat([caches[torch], query], 1)
        return (query @ cache.mT).softmax(-1) @ cache, cache[:, -2:] * 1

    agree_when_padded(device, token, [(length,) for length in range(5, 20)], learning=3)


def looked_up(device, length, bad):
    """Add to some totals, look up pending indices of which the last is `bad`, and add again. Give what is left."""
    totals, table = torchshim.zeros(4, device=device), numbers(torchshim, length)[0].to(device)
    places = torchshim.tensor([*range(length - 1), bad], dtype=torchshim.float32).to(device)
    recorder.flush("a test")
    totals += table.sum(0)
    rows, other = torchshim.nn.functional.embedding(places.long(), table), table * 3
    totals += rows.sum(0)
    try:
        recorder.synchronize("a test")
    except IndexError as error:
        with pytest.raises(IndexError, match="depends on an operation that failed"):
            rows.tolist()
        return str(error), totals.tolist(), other.tolist()
    return rows.tolist(), totals.tolist(), other.tolist()


def test_a_bad_index_raises_only_among_the_true_elements_and_loses_nothing(device):
    """13 and 15 lie within the padded table."""
    with padding() as watch:
        for length, bad in [(11, 0), (14, 0), (12, 11), (13, 13), (10, 9), (12, 15), (16, 16), (9, -1), (15, 3)]:
            with policy.using_executor("interpret"):
                expected = looked_up(device, length, bad)
            assert isinstance(expected[0], str) != (0 <= bad < length)
            watch.forget()
            runs = torchshim.report().padded_runs
            assert looked_up(device, length, bad) == expected
            if length != 11:
                assert watch.padded and not watch.cold
                assert isinstance(expected[0], str) or torchshim.report().padded_runs == runs + watch.padded
