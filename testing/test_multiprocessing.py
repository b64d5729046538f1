"""`torch.multiprocessing`: the names that it takes over from Python, and tensors that go to other processes."""

import sys

import pytest

from testing.distributed.jobs import PROGRAMS, RUN
from testing.oracle import agree, submodule
from testing.processes import run, run_script

NAMES = """Array AuthenticationError Barrier BoundedSemaphore BufferTooShort Condition JoinableQueue Lock Manager Pipe
    ProcessError Queue RLock RawArray RawValue Semaphore SimpleQueue TimeoutError Value allow_connection_pickling
    cpu_count current_process freeze_support get_all_start_methods get_logger get_start_method log_to_stderr
    parent_process set_executable set_forkserver_preload set_start_method""".split()


@pytest.mark.parametrize("name", NAMES)
def test_name_is_the_same_object_as_in_pytorch(name):
    agree(lambda torch: getattr(submodule(torch, "multiprocessing"), name))


@pytest.mark.parametrize("start", [RUN, pytest.param([sys.executable], marks=pytest.mark.thorough)],
                         ids=["torchshim", "pytorch"])
def test_writes_of_other_processes_are_seen(start):
    assert run(*start, PROGRAMS / "shared_writes.py").stdout.splitlines() == [
        "[1.0, 2.0] [[2.0, 7.0], [2.0, 7.0]] [[0.5, 0.5]] None True", *["[0, 3, 6] [4.0, 4.0]"] * 2,
        "[[5.0, 15.0], [5.0, 15.0]] [[4.0, 14.0], [4.0, 14.0]]", "[1.0] [1.0] 1"]


def test_a_result_outlives_its_worker_and_many_tensors_can_be_sent(tmp_path):
    done = run_script(tmp_path, """
        import multiprocessing, resource, torch
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        context = multiprocessing.get_context("fork")
        queue = context.Queue()
        (child := context.Process(target=lambda: queue.put(torch.arange(3)))).start()
        child.join()
        print(queue.get().tolist())
        queue.put([torch.ones(1) for _ in range(300)])
        print(sum(queue.get()).item())
        """)
    assert done.stdout == "[0, 1, 2]\n300.0\n"


def test_indexed_writes_of_two_processes_keep_each_others_rows(tmp_path):
    done = run_script(tmp_path, """
        import multiprocessing, torch

        def work(first):
            barrier.wait()
            for row in range(first, 1000, 2):
                index = torch.tensor([row])
                tables[0][index] = 1.0
                tables[1][torch.arange(1000) == row] = 1.0
                tables[2].index_add_(0, index, torch.ones(1, 8))
                tables[3].scatter_(0, index.expand(1, 8), 1.0)
                tables[4].masked_fill_(torch.arange(1000)[:, None] == row, 1.0)

        context, tables = multiprocessing.get_context("fork"), torch.zeros(5, 1000, 8).share_memory_()
        barrier = context.Barrier(2)
        children = [context.Process(target=work, args=(first,)) for first in range(2)]
        for method in ("start", "join"):
            for child in children:
                getattr(child, method)()
        print((tables != 1).sum((1, 2)).tolist())
        """)
    assert done.stdout == "[0, 0, 0, 0, 0]\n"


def test_shared_values_and_locks_serve_a_forked_child():
    def program(torch):
        tools = submodule(torch, "multiprocessing")
        cells = [tools.Value("i"), tools.RawValue("i"), tools.Array("i", 2), tools.RawArray("i", 2)]
        locks = [tools.Lock(), tools.RLock(), tools.Semaphore(), tools.BoundedSemaphore(), tools.Condition()]
        done, barrier, (near, far) = tools.Event(), tools.Barrier(2), tools.Pipe()
        queues = [tools.Queue(), tools.JoinableQueue(), tools.SimpleQueue()]

        def work():
            for lock in locks:
                lock.acquire()
            cells[0].value, cells[1].value, cells[2][1], cells[3][1] = 1, 2, 3, 4
            for queue in queues:
                queue.put(tools.parent_process().pid)
            far.send(tools.current_process().name)
            done.set()
            barrier.wait(300)

        (child := tools.get_context("fork").Process(target=work, name="child")).start()
        assert done.wait(300) and child in tools.active_children()
        seen = [queue.get() for queue in queues], near.recv(), [lock.acquire(False) for lock in locks]
        barrier.wait(300)
        child.join()
        return seen, cells[0].value, cells[1].value, cells[2][:], cells[3][:]

    agree(program)


def test_settings_reach_a_manager_and_its_log(tmp_path):
    done = run_script(tmp_path, """
        import logging, os, sys
        import torch.multiprocessing as tools
        tools.freeze_support()
        tools.allow_connection_pickling()
        tools.set_executable(sys.executable)
        tools.set_forkserver_preload([])
        tools.set_start_method("fork")
        print(tools.get_start_method(), "spawn" in tools.get_all_start_methods(), tools.cpu_count() == os.cpu_count())
        print(tools.log_to_stderr(logging.INFO) is tools.get_logger())
        with tools.Manager() as manager, tools.Pool(1) as pool:
            print(pool.apply(sum, [manager.list([1, 2])]))
        """)
    assert done.stdout == "fork True True\nTrue\n3\n" and "manager serving" in done.stderr
