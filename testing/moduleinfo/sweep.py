"""Compare torchshim with every sample in PyTorch's module database, and print the share of entries that agree.

    python -m testing.moduleinfo.sweep                    # everything, under both executors
    python -m testing.moduleinfo.sweep LSTM 'Conv*' --executor interpret --dtypes float32
    python -m testing.moduleinfo.sweep '*Loss' --executor compile --limit 2

Names are shell patterns for class names. Compiling costs 0.1 s or more a sample, so while working use
`--executor interpret`, and `--limit` with `compile`. Known differences are in `known/`.
"""

import argparse
import fnmatch
import sys
import traceback

import torch as pytorch

import torchshim
from testing.moduleinfo import checks, database
from testing.opinfo.checks import describe


def parse():
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=["*"])
    parser.add_argument("--executor", choices=["interpret", "compile", "both"], default="both")
    parser.add_argument("--dtypes", default=",".join(checks.DTYPES))
    parser.add_argument("--limit", type=int, help="the most samples per dtype and mode")
    parser.add_argument("--show", type=int, default=3, help="the failures to print per entry")
    parser.add_argument("--traceback", action="store_true")
    return parser.parse_args()


def verdict(name, args):
    """Check one entry and print its failures. Returns the group that it falls in."""
    if database.layer_class(torchshim, name) is None:
        return "missing"
    failed = excused = False
    for executor in ["interpret", "compile"] if args.executor == "both" else [args.executor]:
        outcome = checks.check(name, executor, args.dtypes.split(","), args.limit)
        failed, excused = failed or outcome.failures, excused or outcome.excused
        if outcome.failures:
            print(f"{name} ({executor}): {len(outcome.failures)} of {outcome.compared} differ")
        # One of each (part, dtype), as they tend to have different causes.
        for failure in list({item[:2]: item for item in outcome.failures}.values())[:args.show]:
            print("   ", describe(failure), flush=True)
            if args.traceback:
                traceback.print_exception(failure[-1], limit=-4, file=sys.stdout)
    return "differ" if failed else "known differences" if excused else "agree"


def main():
    """Run the sweep. The exit status is 1 if anything differs without a known reason."""
    args = parse()
    pytorch.set_num_threads(1)
    names = [name for name in database.ENTRIES if any(fnmatch.fnmatchcase(name, pattern) for pattern in args.names)]
    if not names:
        return f"No entry matches {' '.join(args.names)}. The entries are: {' '.join(database.ENTRIES)}"
    groups = {"agree": [], "known differences": [], "missing": [], "differ": []}
    for name in names:
        groups[verdict(name, args)].append(name)
    for title, members in groups.items():
        print(f"{title}: {len(members)}", *(members if title != "agree" else ()))
    print(f"{len(groups['agree']) / len(names):.1%} of the entries agree on every sample"
          + f" taken (at most {args.limit} per dtype and mode)" * bool(args.limit))
    return bool(groups["differ"])


if __name__ == "__main__":
    sys.exit(main())
