"""What takes a process of its own to show: the disk cache, signals, and the limits on memory, mappings and threads."""

import signal
import subprocess
import sys
import textwrap

import pytest

from testing.processes import run_script

START = """
import io, os, resource, signal, sys, time
import numpy as np, torch
from torch import nn
def peak_mb(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
def pages(column): return int(open("/proc/self/statm").read().split()[column])
torch.manual_seed(0)
"""


@pytest.fixture(name="printed")
def printed_fixture(tmp_path):
    """The words that a program prints. The runs of one test share a cache."""
    return lambda source, **variables: run_script(tmp_path, START + textwrap.dedent(source), **variables,
                                                  TORCHSHIM_CACHE_DIR=str(tmp_path / "cache")).stdout.split()


def test_the_cache_tells_programs_apart_by_their_unused_inputs(printed):
    program = """
        a, b = (torch.rand(2_000_000, requires_grad=True) for _ in range(2))
        y, kept = a @ b, int(os.environ["KEPT"])
        y.item()
        for _ in range(12):
            gradient = torch.autograd.grad(y, (a, b), retain_graph=True)[kept].numpy()
        print(np.array_equal(gradient, (b, a)[kept].detach().numpy()), torch.report().compilations[0].from_disk)
        """
    assert [printed(program, KEPT=kept) for kept in "010"] == [["True", "False"]] * 2 + [["True", "True"]]


@pytest.mark.parametrize("ending", ["save()", "raise TimeoutError"])
def test_a_signal_handler_may_save_or_raise_at_any_moment(printed, ending):
    assert printed(f"""
        model = nn.Sequential(nn.Linear(64, 96), nn.ReLU(), nn.Linear(96, 10))
        optimizer, x, y = torch.optim.Adam(model.parameters(), 1e-4), torch.randn(128, 64), torch.randint(10, (128,))
        fired = []
        def step():
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        def save():
            torch.save([model.state_dict(), optimizer.state_dict()], io.BytesIO())
        def handler(*_):
            fired.append(True)
            {ending}
        while torch.report().compiled_runs < 10:
            step()
        signal.signal(signal.SIGALRM, handler)
        for delay in np.random.default_rng(0).uniform(0.0001, 0.002, 600):
            fired.clear()
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while not fired:
                    step()
            except TimeoutError:
                save()
        print(all(bool(weight.isfinite().all()) for weight in model.parameters()))
        """) == ["True"]


@pytest.mark.parametrize("elsewhere", [False, True])
def test_ctrl_c_ends_a_compilation(elsewhere, tmp_path):
    (tmp_path / "script.py").write_text(textwrap.dedent(f"""
        import signal, threading, jax, torchshim as torch
        from torchshim._engine.runtime import policy, programs
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def endless(*_):
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # as deaf as XLA's compiler
            print("compiling", flush=True)
            threading.Event().wait()
        with policy.using_executor("compile"):
            (torch.ones(3) + 1).tolist()
            jax.stages.Lowered.compile = endless
            if {elsewhere}:  # than in the wait for the compiler
                programs._finish = lambda _: threading.Event().wait()
            (torch.ones(4) + 1).tolist()
        """), "utf-8")
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True) as child:
        try:
            assert child.stdout.readline() == "compiling\n"
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()


@pytest.mark.parametrize("rows, spare_mb", [(60000, 400), (16384, 20)], ids=["interpreted", "compiled"])
def test_training_goes_on_after_running_out_of_memory(printed, rows, spare_mb):
    assert printed(f"""
        model = nn.Sequential(nn.Linear(16, 1024), nn.BatchNorm1d(1024), nn.ReLU(), nn.Linear(1024, 4))
        optimizer = torch.optim.Adam(model.parameters())
        def step(rows):
            optimizer.zero_grad()
            loss = model(torch.randn(rows, 16)).square().mean()
            loss.backward()
            optimizer.step()
            return loss.item()
        for _ in range(6):
            step(16384)
        time.sleep(0.5)  # XLA frees a step's scratch space after the step
        resource.setrlimit(resource.RLIMIT_AS, (pages(0) * 4096 + ({spare_mb} << 20), resource.RLIM_INFINITY))
        taken = []
        try:
            while {rows} == 16384:  # the blocks that the last step has freed
                taken.append(np.empty(8 << 20, np.uint8))
        except MemoryError:
            taken.pop()
        try:
            step({rows})
        except torch.OutOfMemoryError:
            print("caught")
        taken.clear()
        torch.save(model.state_dict(), io.BytesIO())
        print(np.isfinite(step(2048)))
        """) == ["caught", "True"]


def test_a_python_loop_over_small_tensors_is_not_compiled_before_that_can_pay(printed):
    assert printed("""
        cell, data = nn.LSTMCell(1, 51), torch.randn(16, 100)
        optimizer = torch.optim.SGD(cell.parameters(), 0.1)
        for _ in range(60):
            state, outputs = None, []
            for column in data.split(1, dim=1):
                state = cell(column, state)
                outputs.append(state[0][:, :1])
            optimizer.zero_grad()
            (torch.cat(outputs, 1) - data).square().mean().backward()
            optimizer.step()
        print(all(item.operations < 100 for item in torch.report().compilations))
        """) == ["True"]


def test_programs_are_dropped_before_the_limit_on_mappings(printed):
    assert printed("""
        import mmap
        from torchshim._engine.runtime import policy, programs
        def count(): return len(open("/proc/self/maps").readlines())
        def run(length):
            x = torch.rand(length, 8)
            with policy.using_executor("compile"):
                for _ in range(8):
                    x = x.softmax(0).softmax(1)
                return round(x.sum().item())
        run(1)
        limit = min(int(open("/proc/sys/vm/max_map_count").read()), 65530)
        open("limit", "w").write(str(limit))
        programs.mappings._LIMIT = programs.mappings.Path("limit")
        taken = [mmap.mmap(-1, 4096) for _ in range(limit - count() - 1000)]
        print(all(run(length) == length and count() < limit for length in range(2, 26)), torch.report().compiles,
              len(programs._programs) < 20)
        """.replace('"limit"', 'os.path.join(os.path.dirname(__file__), "limit")')) == ["True", "25", "True"]


def test_memory_is_given_back_or_never_taken(printed):
    assert printed("""
        before, layer, total = peak_mb(), nn.Linear(3072, 10), 0
        with torch.no_grad():
            for number in range(300):
                total = total + layer(torch.from_numpy(np.full((256, 3072), number, np.float32))).sum()
        total.item()
        print(peak_mb() - before < 400)
        for size in (200, 1500):
            before, array = pages(1), np.ones(size << 20, np.uint8)
            del array
            print(pages(1) - before < 100 << 8)
        """) == ["True"] * 3


def test_one_thread_means_one(printed):
    assert printed("""
        import threadpoolctl
        from torchshim._engine.backends.xla import clients
        from torchshim._engine.runtime import policy, programs
        clients.core_count = lambda: 4
        x = torch.ones(1024, 1024)
        for threads in (1, 3):
            torch.set_num_threads(threads)
            print(*{(x @ x).mean().item() for _ in range(10)},
                  list(programs.schedules.values())[-1].target.threads,
                  all(pool["num_threads"] <= threads for pool in threadpoolctl.threadpool_info()))
        """) == ["1024.0", "1", "True", "1024.0", "3", "True"]


def test_a_forked_worker_may_ask_for_devices(printed):
    assert printed("""
        class Answers(torch.utils.data.Dataset):
            def __len__(self): return 1
            def __getitem__(self, _): return torch.cuda.device_count()
        layer = nn.Linear(512, 512)
        for _ in range(20):
            layer(torch.ones(512, 512)).sum().item()
        print(next(iter(torch.utils.data.DataLoader(Answers(), num_workers=1))).item() == torch.cuda.device_count())
        """) == ["True"]


def test_a_fork_inherits_no_work_of_xlas_threads(printed):
    """One of them may hold the lock that JAX takes at every collection."""
    assert printed("""
        import gc, jax
        square, matrix = jax.jit(lambda x: x @ x), jax.numpy.ones((900, 900))
        square(matrix).block_until_ready()
        hooked = lambda: any(item.__module__.startswith("jax") for item in gc.callbacks)
        result = square(matrix)
        if not os.fork():
            print(result.is_ready(), hooked(), flush=True)
            os._exit(0)
        os.wait()
        print(hooked())
        """) == ["True", "False", "True"]


def test_importing_changes_nothing_for_the_process(tmp_path):
    assert run_script(tmp_path, """
        import ctypes, gc, os, signal, sys, threading, jax, numpy
        def state():
            return (gc.get_threshold(), list(map(signal.getsignal, signal.valid_signals())), dict(os.environ),
                    threading.active_count(), dict(jax.config.values), numpy.geterr(), sys.getswitchinterval())
        before = state()
        import torchshim, torchshim.nn, torchshim.optim, torchshim.distributed
        from torchshim._engine.backends.cpu import allocator
        from torchshim._engine.backends.xla import private
        print(state() == before, allocator._tunable.cache_info().currsize, private.has_started())
        """, aliased=False).stdout.split() == ["True", "0", "False"]
