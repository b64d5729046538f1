"""Large kernels of cold graphs run in parts on several threads, and give what they give whole."""

import math
import random
import threading
import time

import numpy as np
import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients, to_numpy
from testing.processes import run_script
from torchshim._engine.backends.cpu import parts, workers
from torchshim._engine.runtime import policy


@pytest.fixture(name="shared")
def shared_fixture(monkeypatch):
    """The number of parts of each kernel that has had some, on three threads."""
    counts, share = [], workers.share
    monkeypatch.setattr(workers, "count", lambda: 3)
    monkeypatch.setattr(workers, "share", lambda work, count: counts.append(count) or share(work, count))
    monkeypatch.setattr(parts._Stage, "_needs_blas_threads", lambda *_: False)
    with policy.using_executor("interpret"):
        yield counts


def _last(images):
    return images.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


_CASES = {
    "layer_norm": (lambda F, x, w, b: F.layer_norm(x, (384,), w / 8, b), (7, 221, 384), (384,), (384,)),
    "one long row of the batch": (lambda F, x: F.softmax(x, -1), (1, 5, 500, 400)),
    "softmax over the batch": (lambda F, x: F.log_softmax(x, 0), (300, 3000)),
    "attention": (lambda F, q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True), *[(5, 6, 150, 16)] * 3),
    "a shared mask": (lambda F, q, mask: F.scaled_dot_product_attention(q, q / 4, q, mask), (6, 6, 150, 8), (150, 150)),
    "batch_norm": (lambda F, x, w: F.batch_norm(_last(x), None, None, w / 64, training=True), (9, 16, 64, 64), (16,)),
    "group_norm": (lambda F, x: F.group_norm(x, 4), (9, 16, 64, 64)),
    "max_pool2d": (lambda F, x: F.max_pool2d(_last(x), 3, 2, 1), (5, 16, 96, 96)),
    "avg_pool2d": (lambda F, x: F.avg_pool2d(x, 3, 1, 1), (7, 32, 96, 96)),
    "conv2d": (lambda F, x, w: F.conv2d(x / 64, w / 4, padding=1), (6, 16, 64, 64), (16, 16, 3, 3)),
    "broadcast operands": (lambda F, x, y: F.softplus(x).addcmul(y, y).lerp(y, 0.25), (700, 800), (800,)),
    "a norm": (lambda F, x: x.norm(), (1500, 1100)),
}


@pytest.mark.parametrize("name", _CASES)
def test_kernels_of_real_sizes(shared, name):
    function, *shapes = _CASES[name]
    agree_with_gradients(lambda torch, *inputs: function(torch.nn.functional, *inputs), *shapes,
                         dtype="float64")  # the gradients of weights are sums of thousands of terms
    assert shared


@pytest.mark.parametrize("seed", range(12))
def test_convolutions_in_tiny_parts(shared, monkeypatch, seed):
    monkeypatch.setattr(parts, "_PART", 8)
    monkeypatch.setattr(parts, "LEAST_COST", 0)
    monkeypatch.setattr(parts, "_PASSES", 0)
    draw = random.Random(seed)
    count, groups, transposed = draw.choice([1, 2, 2, 3]), draw.choice([1, 1, 2]), seed % 3 == 0
    stride, padding, dilation, taps = ([draw.randint(low, 2 + (low > 0)) for _ in range(count)] for low in (1, 0, 1, 1))
    name = f"conv{'_transpose' * transposed}{count}d"
    agree_with_gradients(lambda torch, image, weight: getattr(torch, name)(
        image, weight / 4, stride=stride, padding=padding, dilation=dilation, groups=groups),
                         (5, 4, *[draw.randint(8, 11) for _ in taps]), (4, 4 // groups, *taps))
    assert shared


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "int32", "int16"])
def test_choosing_between_large_arrays_keeps_every_bit(dtype):
    def program(torch):
        values = torch.randint(-800, 800, (90, 100)) / 8
        if "float" in dtype:
            values[0, :4] = torch.tensor([math.nan, math.inf, -math.inf, -0.0])
        values, mask = values.to(getattr(torch, dtype)), torch.rand(90, 100) < 0.5
        chosen = [torch.where(mask, values, 0), torch.where(mask, 3, values), torch.where(mask, values[0], values),
                  torch.where(mask.T, values.T, -0.0 if "float" in dtype else 1), values.masked_fill(mask[0], 0)]
        return chosen, [item.signbit() & (item == 0) for item in chosen]

    with policy.using_executor("interpret"):
        agree(program, (0, 0))


def test_compiled_chunks_of_arrays_that_lie_in_any_order():
    def program(torch):
        results = []
        for length in range(30, 40):
            x = _last(torch.randn(3, 16, length, 411)).requires_grad_()
            result = torch.nn.functional.gelu(x[:, :, 1:] if length == 38 else x)
            result.backward(_last(result.detach()) if length % 2 else result.detach().contiguous())
            results += [result.sum(), result, x.grad]
            results[-3].item()
        return results[-8:-6] + results[-5:-3] + results[-2:]

    torchshim.report(reset=True)
    agree(program)
    assert "compiled by itself" in str(torchshim.report())


def test_the_bits_do_not_depend_on_which_thread_is_quicker(shared, monkeypatch):
    x, weight = torchshim.randn(9, 16, 64, 64), torchshim.randn(16, requires_grad=True)
    results, share = [], workers.share
    for slow in (None, 0, 1):
        monkeypatch.setattr(workers, "share", lambda work, count, slow=slow: share(
            lambda number: (time.sleep(0.02 * (number == slow)), work(number)), count))
        output = torchshim.nn.functional.batch_norm(x, None, None, weight, training=True)
        results.append([to_numpy(item).tobytes() for item in (output, *torchshim.autograd.grad(output, weight, x))])
    assert shared and results[0] == results[1] == results[2]


def test_an_error_on_another_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(workers, "count", lambda: 2)
    taken = threading.Event()

    def work(number):
        if not number:
            assert taken.wait(60)
            return
        taken.set()
        raise MemoryError

    with pytest.raises(MemoryError):
        workers.share(work, 2)
    done = np.zeros(50)
    workers.share(lambda number: done.__setitem__(number, done[number] + 1), len(done))
    assert (done == 1).all()


def test_parts_in_a_signal_handler_a_forked_child_and_at_the_end(tmp_path):
    done = run_script(tmp_path, """
        import atexit, os, signal, torch

        x = torch.randn(3000, 400)
        total = lambda: round(x.softmax(1).sum().item())
        atexit.register(lambda: print(total()))
        heard = []
        signal.signal(signal.SIGALRM, lambda *_: heard.append(total()))
        for round_ in range(12):
            signal.setitimer(signal.ITIMER_REAL, 0.0005 * (round_ + 1))
            assert total() == 3000
            while len(heard) <= round_:
                pass
        print(*set(heard), flush=True)
        if not (child := os.fork()):
            print(total(), flush=True)
            os._exit(0)
        os.waitpid(child, 0)
    """, TORCHSHIM_EXECUTOR="interpret")
    assert done.stdout.split() == ["3000"] * 3
