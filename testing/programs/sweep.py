"""Run seeded random programs interpreted, compiled and on PyTorch, and print those that differ.

    python -m testing.programs.sweep --seeds 0:2000
    python -m testing.programs.sweep --seeds 17:18 --executor compile --print
    python -m testing.programs.sweep --seeds 0:500 --executor padded

A failing program is cut down to the lines that its fault needs. The programs run in a child process, which is replaced
after a crash or a hang.
"""

import argparse
import collections
import multiprocessing
import signal
import sys
from typing import NamedTuple

import torch as pytorch

from testing.programs import changing, comparison
from testing.programs.generator import generate


class Failure(NamedTuple):
    """What went wrong with the program of a seed. `kind` is "differs", "crashes" or "hangs"."""

    seed: int
    executor: str
    kind: str
    detail: str
    source: str

    def __str__(self):
        return f"# seed {self.seed}, {self.executor}: {self.detail}\n{self.source}\n"


def program_of(seed, executors):
    """The program that a seed gives these executors."""
    return changing.generate(seed) if comparison.PADDED in executors else generate(seed)


def work(connection, seeds, executors):
    """In the child: announce each run, so that it can be named if it never ends, and send each failure."""
    pytorch.set_num_threads(1)
    for seed in seeds:
        connection.send(("starts", Failure(seed, "PyTorch", "", "", "")))
        program = program_of(seed, executors)
        for executor in executors:
            connection.send(("starts", Failure(seed, executor, "", "", str(program))))
            if found := comparison.fault_in(program, executor):
                shorter, found = comparison.shrunk(program, executor, found)
                connection.send(("fails", Failure(seed, executor, "differs", " ".join(found), str(shorter))))
    connection.send(("ends", None))


def failures(seeds, executors=comparison.EXECUTORS, timeout=300, worker=work):
    """The failures among a range of seeds. One executor has `timeout` seconds for a program."""
    context = multiprocessing.get_context("spawn")
    while seeds:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=worker, args=(sender, seeds, executors), daemon=True)
        child.start()
        sender.close()
        running = None
        try:
            while receiver.poll(timeout if running else None):
                event, failure = receiver.recv()
                if event == "ends":
                    return
                if event == "fails":
                    yield failure
                running = failure
            yield running._replace(kind="hangs", detail=f"no result after {timeout} s")
        except EOFError:
            child.join()
            if running is None or child.exitcode >= 0:
                raise RuntimeError(f"The sweep's own code failed, after {running}") from None
            yield running._replace(kind="crashes", detail=f"killed by {signal.Signals(-child.exitcode).name}")
        finally:
            child.kill()
            child.join()
        seeds = range(running.seed + 1, seeds.stop)


def main():
    """Run the sweep. The exit status is 1 if any program fails."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="0:200", help="A:B, from A up to but without B")
    parser.add_argument("--executor", choices=[*comparison.EXECUTORS, "both", comparison.PADDED], default="both",
                        help=f"{comparison.PADDED!r} draws other programs, and runs each at several sizes")
    parser.add_argument("--timeout", type=float, default=300, help="the seconds after which a program counts as hung")
    parser.add_argument("--print", action="store_true", help="first print every program whole")
    args = parser.parse_args()
    seeds = range(*map(int, args.seeds.split(":")))
    executors = comparison.EXECUTORS if args.executor == "both" else [args.executor]
    for seed in seeds if args.print else ():
        print(f"# seed {seed}\n{program_of(seed, executors)}\n")
    counts, failed = collections.Counter(), set()
    for failure in failures(seeds, executors, args.timeout):
        print(failure, flush=True)
        counts[f"{failure.executor} {failure.kind}"] += 1
        failed.add(failure.seed)
    print(f"{len(seeds)} programs: {len(seeds) - len(failed)} agree",
          *(f"{title}: {count}" for title, count in sorted(counts.items())), sep=", ")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
