"""Check and time torchshim on a GPU, and write a report. Start it through tools/test-gpu.

    tools/test-gpu                            # everything
    tools/test-gpu samples tests ranks        # only the checks
    tools/test-gpu speed --only gpt124m mlp   # only some rows of the table
    tools/test-gpu --virtual --only mlp       # a rehearsal on a virtual GPU, against PyTorch's CPU

All runs of the table warm up side by side and are then timed one at a time, while the others wait.
"""

import argparse
import concurrent.futures
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.compare import same
from torchshim._ranks.environment import LOOPBACK, free_port

PARTS = ("samples", "tests", "ranks", "speed")
TESTS = ("testing/devices/test_training.py", "testing/engine/test_hot_loops.py",
         "testing/engine/test_verification.py", "testing/devices/test_unheard_checks.py",
         "testing/devices/test_random_laws.py", "testing/nn/test_long_attention.py")
# The arguments of benchmarks/workload.py. Only a model that trains at fixed shapes is also given to torch.compile.
FIXED = {"gpt124m": "gpt124m --steps 40",
         **{f"resnet50-{batch}": f"resnet50 --steps 40 --batch {batch}" for batch in (1, 4, 16)},
         "mlp": "mlp --steps 400", "gpt": "gpt --steps 100"}
ROWS = {**FIXED, "ragged": "ragged --steps 6", "decode": "decode --steps 12"}
SHIM = (sys.executable, "-m", "torchshim", "run")
COUNT = "import torchshim; print(max(1, torchshim.cuda.device_count()))"
DESCRIBE = """
import jax, platform, torch, os
print(f"{jax.devices()[0].device_kind}, {os.cpu_count()} CPU cores, Python {platform.python_version()},",
      f"JAX {jax.__version__}, PyTorch {torch.__version__}")
"""


def start(args, name, command, **variables):
    """A process whose errors go to a log."""
    with open(args.logs / f"{name}.log", "w", encoding="utf-8") as log:
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True,
                                env={**os.environ, **variables})


def finish(process, deadline, line=None):
    """What a process prints until it ends, or is ended at the deadline."""
    try:
        return process.communicate(line, max(1, deadline - time.monotonic()))[0]
    except subprocess.TimeoutExpired:
        process.kill()
        return process.communicate()[0] + "\nstopped at the time limit"


def checks(args):
    """Run the op samples and the tests side by side. Gives the report's lines, and whether all passed."""
    commands, shards = {}, max(1, os.cpu_count() - len(TESTS))
    for shard in range(shards if "samples" in args.parts else 0):
        commands[f"samples-{shard}"] = ["testing.opinfo.sweep", *args.ops, "--device=cuda", "--executor=interpret",
                                        "--dtypes=float32", "--limit=1", f"--shard={shard}/{shards}"]
    for path in TESTS if "tests" in args.parts else ():
        commands[Path(path).stem] = ["pytest", "-q", "--tb=short", "-p", "no:cacheprovider", path,
                                     "-k", "cuda or test_training or test_unheard or test_random"]
    deadline = time.monotonic() + args.limit
    processes = {name: start(args, name, [sys.executable, "-u", "-m", *words]) for name, words in commands.items()}
    with concurrent.futures.ThreadPoolExecutor(len(processes)) as pool:
        outputs = dict(zip(processes, pool.map(lambda process: finish(process, deadline), processes.values())))
    counts, lines = dict.fromkeys(("agree", "known differences", "missing", "differ"), 0), []
    for name, text in outputs.items():
        for line in text.splitlines():
            title, _, rest = line.partition(": ")
            if title in counts:
                counts[title] += int(rest.split()[0])
        if processes[name].returncode or not name.startswith("samples"):
            lines += [f"## {name}: exit status {processes[name].returncode}", "```", text.strip(), "```"]
    if "samples" in args.parts:
        lines += ["## Entries of op_db", ", ".join(f"{title}: {count}" for title, count in counts.items())]
    return lines, not any(process.returncode for process in processes.values())


def ranks(args):
    """Run the tests of "nccl" in a job with a rank for each GPU, and in one of two ranks if there are more."""
    found = 2 if args.virtual else int(subprocess.check_output([sys.executable, "-c", COUNT], text=True))
    lines, good = [], True
    for count in sorted({min(found, 2), found}):
        job = {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count), "MASTER_ADDR": LOOPBACK,
               "MASTER_PORT": str(free_port()), "TORCHSHIM_VIRTUAL_GPUS": str(count * args.virtual)}
        command = [sys.executable, "-u", "-m", "pytest", "-qx", "--tb=short", "-p", "no:cacheprovider", "-m",
                   "not thorough" if args.virtual else "", "testing/distributed/accelerators"]
        processes = [start(args, f"rank-{rank}-of-{count}", command, RANK=str(rank), LOCAL_RANK=str(rank), **job)
                     for rank in range(count)]
        deadline = time.monotonic() + 2 * args.limit
        for rank, process in enumerate(processes):
            text = finish(process, deadline)
            if process.returncode or not rank:
                lines += [f"## nccl, rank {rank} of {count}: exit status {process.returncode}", "```",
                          text.strip(), "```"]
            good = good and not process.returncode
    return lines, good


def measure(args):
    """The figures of each (row, side) whose run finished."""
    ours = ["benchmarks/workload.py", "--pause", "--device=cuda"]
    theirs = [sys.executable, *ours[:2], "--device=cpu" if args.virtual else "--device=cuda"]
    sides = {"torchshim": [*SHIM, *ours], "eager": theirs, "compile": [*theirs, "--compile"]}
    processes = {(row, side): start(args, f"{row}-{side}", [*command, *ROWS[row].split()])
                 for row in args.only for side, command in sides.items()
                 if side != "compile" or row in FIXED and not args.no_compile}
    with concurrent.futures.ThreadPoolExecutor(len(processes)) as pool:
        warming = {pool.submit(process.stdout.readline): process for process in processes.values()}
        for late in concurrent.futures.wait(warming, args.limit).not_done:
            warming[late].kill()
    figures = {}
    for key, process in processes.items():
        with contextlib.suppress(ValueError):
            figures[key] = json.loads(finish(process, time.monotonic() + args.limit / 4, "\n"))
    return figures


def speed(args):
    """The table of speeds, and whether torchshim gave PyTorch's values in every row."""
    figures, good = measure(args), True
    lines = ["## Speed", "| Workload | Against eager | Against `torch.compile` | Step ms, eager / compile / torchshim "
             "| Warm-up s | Values |", "|---|--:|--:|--:|--:|---|"]
    for row in args.only:
        eager, _, ours = sides = [figures.get((row, side)) for side in ("eager", "compile", "torchshim")]
        # Both sides convolve in TF32 by default, which has the digits of a 16-bit float.
        half = row.startswith(("gpt124", "resnet"))
        agree = bool(eager and ours) and same(row, eager["values"], ours["values"], half)
        ratios = [f"{item['step_ms'] / ours['step_ms']:.3g}" if item and ours else "-" for item in sides[:2]]
        steps = " / ".join(f"{item['step_ms']:.2f}" if item else "-" for item in sides)
        warm = " / ".join(f"{item['total_s'] - item['step_ms'] * len(item['values']) / 1e3:.0f}" if item else "-"
                          for item in sides)
        verdict = "same" if agree else "DIFFER" if eager and ours else "FAILED"
        lines.append(f"| {row} | {' | '.join(ratios)} | {steps} | {warm} | {verdict} |")
        good = good and agree
    return lines, good


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS), help="the rows of the table")
    parser.add_argument("--ops", nargs="+", default=["*"], help="patterns for op_db's names")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--virtual", action="store_true")
    parser.add_argument("--limit", type=float, default=240, help="seconds for the checks, and for warming up")
    parser.add_argument("--report", type=Path, default=Path("build/gpu/report.md"), help="logs go beside it")
    args = parser.parse_args()
    if not set(args.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    args.logs = args.report.parent
    args.logs.mkdir(parents=True, exist_ok=True)
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TORCHSHIM_CACHE_DIR=cache, XLA_PYTHON_CLIENT_PREALLOCATE="false",
                          TORCHSHIM_VIRTUAL_GPUS=str(int(args.virtual)))
        describing = start(args, "machine", [sys.executable, "-c", DESCRIBE])
        results = [part(args) for part, names in ((checks, PARTS[:2]), (ranks, ["ranks"]), (speed, ["speed"]))
                   if set(names) & set(args.parts)]
    lines = ["# torchshim on a GPU", describing.communicate()[0], *(line for part, _ in results for line in part),
             f"\nThis took {time.monotonic() - began:.0f} s."]
    args.report.write_text("\n".join(lines) + "\n", "utf-8")
    print(*lines, sep="\n")
    return not all(good for _, good in results)


if __name__ == "__main__":
    sys.exit(main())
