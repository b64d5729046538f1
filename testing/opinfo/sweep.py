"""Compare torchshim with every sample in PyTorch's operator database, and print the share of entries that agree.

    python -m testing.opinfo.sweep                        # everything, under both executors
    python -m testing.opinfo.sweep add 'linalg.*' --executor interpret --dtypes float32,int64
    python -m testing.opinfo.sweep 'nn.functional.conv*' --executor compile --limit 2

Names are shell patterns for op_db's names; a name also takes its variants. Compiling costs 40 ms or more a sample, so
while working use `--executor interpret`, and `--limit` with `compile`. Known differences are in `known/`.
"""

import argparse
import fnmatch
import sys
import traceback

import torch as pytorch

import torchshim
from testing.opinfo import checks, database


def parse():
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=["*"])
    parser.add_argument("--executor", choices=["interpret", "compile", "both"], default="both")
    parser.add_argument("--device", default="cpu", help="where torchshim computes")
    parser.add_argument("--dtypes", default=",".join(checks.DTYPES))
    parser.add_argument("--limit", type=int, help="the most samples per dtype")
    parser.add_argument("--shard", default="0/1", help="I/N: take every N-th entry, from the I-th")
    parser.add_argument("--show", type=int, default=3, help="the failures to print per entry")
    parser.add_argument("--traceback", action="store_true")
    return parser.parse_args()


def main():
    """Run the sweep. The exit status is 1 if anything differs without a known reason."""
    args = parse()
    pytorch.set_num_threads(1)
    database.Ours.device, torchshim.backends.cudnn.allow_tf32 = args.device, False
    torchshim.set_default_device(args.device)
    names = [name for name, info in database.ENTRIES.items()
             if any(fnmatch.fnmatchcase(item, pattern) for pattern in args.names for item in (name, info.name))]
    start, step = map(int, args.shard.split("/"))
    groups = {"agree": [], "known differences": [], "missing": [], "differ": []}
    for name in names[start::step]:
        if database.function(torchshim, database.ENTRIES[name]) is None:
            groups["missing"].append(name)
            continue
        executors = ["interpret", "compile"] if args.executor == "both" else [args.executor]
        outcomes = [checks.check(name, executor, args.dtypes.split(","), args.limit) for executor in executors]
        for executor, outcome in zip(executors, outcomes):
            if outcome.failures:
                print(f"{name} ({executor}): {len(outcome.failures)} of {outcome.compared} differ", flush=True)
            # One of each (part, dtype) first, as they tend to have different causes.
            for failure in list({item[:2]: item for item in outcome.failures}.values())[:args.show]:
                print("   ", checks.describe(failure))
                if args.traceback:
                    traceback.print_exception(failure[-1], limit=-4, file=sys.stdout)
        groups["differ" if any(item.failures for item in outcomes) else
               "known differences" if any(item.excused for item in outcomes) else "agree"].append(name)
    for title, members in groups.items():
        print(f"{title}: {len(members)}", *(members if title != "agree" else ()))
    print(f"{len(groups['agree']) / max(1, len(names[start::step])):.1%} of the entries agree on every sample")
    return bool(groups["differ"])


if __name__ == "__main__":
    sys.exit(main())
