"""Runs a launcher for each line of its input. A fork spares it the import, which takes far longer than it does."""

import importlib
import json
import os
import signal
import sys
import traceback
from pathlib import Path

import torchshim.cli


def run(entry, words, variables, folder, name):
    """Run a module's `main`, and leave its output and at last its status in files."""
    os.chdir(folder)
    os.environ.update(variables)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, kind in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{name}.{kind}", os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    if not (pid := os.fork()):
        sys.exit(importlib.import_module(f"{torchshim.__name__}.{entry}").main(words))
    for kind, value in (("pid", lambda: pid), ("status", lambda: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))):
        Path(f"{name}.new").write_text(str(value()), "utf-8")
        os.rename(f"{name}.new", f"{name}.{kind}")
    os._exit(0)


if __name__ == "__main__":
    sys.excepthook = traceback.print_exception
    for number in (signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    for line in sys.stdin:
        if not os.fork():
            run(*json.loads(line))
