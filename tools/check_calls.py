"""Check that a run of the tests called every name that SupportedList.md would call supported.

`python -m tools.check_calls RECORD` reads what tools/startup/sitecustomize.py wrote, and exits 1 if one is lacking.
"""

import inspect
import sys
from pathlib import Path

from tools import tested_names
from tools.startup.sitecustomize import SUPPORTED, function_of
from torchshim._catalog.survey import counterpart, survey

NEVER_MADE = {"torch.dtype", "torch.layout", "torch.memory_format"}  # programs use only the constants of these classes


def identity(item):
    """What the paths to one name have in common."""
    return item if inspect.isclass(item) else function_of(item)


def never_called(record):
    """The full names that could have been seen in a record, and are not in it."""
    seen = set()
    for path in set(record.read_text("utf-8").split()):
        namespace, _, name = path.rpartition(".")
        seen.add(identity(tested_names.member(counterpart(namespace), name)))
    return {f"{namespace.name}.{name}" for namespace in survey() for name, item in namespace.supported.items()
            if function_of(item) and identity(item) not in seen} - NEVER_MADE


def main():
    """Name the offenders."""
    if not SUPPORTED:
        print("Calls are recorded only on Python 3.11, so SupportedList.md was not checked against them.")
        return
    absent = never_called(Path(sys.argv[1]))
    listing = tested_names.UNCALLED.relative_to(Path(__file__).parents[1])
    if stale := sorted(tested_names.uncalled() - absent):
        print(f"These were called, and can leave {listing}:", *stale, sep="\n")
    if offenders := sorted(absent - tested_names.untested(survey())):
        sys.exit("\n".join([f"The tests seem to call these, and did not. Test each, or add its line to {listing}:",
                            *offenders]))
    print("The tests called every function and constructor that counts as supported.")


if __name__ == "__main__":
    main()
