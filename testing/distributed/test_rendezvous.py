"""From a URL to a store, and a breakpoint on one rank."""

import subprocess
import sys
import urllib.parse
import uuid

import pytest

from testing.distributed.jobs import own_network
from testing.oracle import agree, fail_alike
from testing.processes import run_script


def test_a_file_gives_a_store_once(tmp_path):
    def program(torch):
        meetings = torch.distributed.rendezvous(f"file://{tmp_path / torch.__name__}", 0, 3)
        store, rank, size = next(meetings)
        store.set("key", "value")
        with pytest.raises(RuntimeError):
            next(meetings)
        return type(store).__name__, store.get("key"), rank, size

    agree(program)
    fail_alike(lambda torch: torch.distributed.rendezvous("nowhere://"))
    fail_alike(lambda torch: torch.distributed.register_rendezvous_handler("env", print))


def test_a_handler_of_the_programs_own():
    def program(torch):
        def handler(url, **_):
            parts = urllib.parse.urlparse(url)
            yield torch.distributed.HashStore(), parts.netloc, dict(urllib.parse.parse_qsl(parts.query))

        torch.distributed.register_rendezvous_handler(scheme, handler)
        return next(torch.distributed.rendezvous(f"{scheme}://cluster?job=7", 2, 4))[1:]

    scheme = f"s{uuid.uuid4().hex}"
    agree(program)


def test_init_process_group_asks_the_handler(tmp_path):
    done = run_script(tmp_path, """
        import torch.distributed as dist
        from torch.distributed.rendezvous import register_rendezvous_handler

        def handler(url, timeout):
            print(url, timeout)
            yield dist.HashStore(), 0, 1

        register_rendezvous_handler("own", handler)
        dist.init_process_group("gloo", "own://here", rank=0)
        print(dist.get_world_size(), callable(dist.rendezvous))
        """)
    assert done.stdout.splitlines() == ["own://here?rank=0 0:30:00", "1 True"]


BREAKING = """
import pathlib, sys
import torch.distributed as dist, torch.multiprocessing as mp

def work(rank):
    dist.init_process_group("gloo")
    mark = pathlib.Path(__file__).with_name("mark")
    for step in range(2):
        dist.breakpoint(1, skip=1)
    print(f"rank {rank} reads {mark.read_text()}.")

if __name__ == "__main__":
    mp.spawn(work, nprocs=2)
"""


@pytest.mark.thorough
def test_the_other_ranks_wait_at_a_breakpoint(tmp_path):
    (script := tmp_path / "script.py").write_text(BREAKING, "utf-8")
    typed = "import time; time.sleep(1)\nmark.write_text(f'step {step} of rank {rank}')\ncontinue\n"
    done = subprocess.run([*(own_network() or ()), sys.executable, "-m", "torchshim", "run", script], input=typed,
                          capture_output=True, text=True, timeout=300, check=False)
    assert not done.returncode and done.stdout.count("reads step 1 of rank 1.") == 2, done.stdout + done.stderr
