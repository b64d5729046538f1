"""One side of `torchshim verify`, in a process of its own. Its one argument is the job, as JSON."""

from __future__ import annotations

import argparse
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import json
import sys
from typing import Any

from torchshim import _engine
from torchshim._alias import alias
from torchshim._commands.run import run_program
from torchshim._commands.verify.randomness import align_randomness
from torchshim._commands.verify.sides import Comparer, Recorder, Side
from torchshim._commands.verify.watching import Watcher
from torchshim._commands.verify.whole_steps import WholeSteps
from torchshim._ranks.ending import die_with_parent
from torchshim._tracebacks import starts_program


class _ReverseAlias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Makes `import torchshim` give PyTorch, for scripts that name torchshim."""

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        """A spec for each module of torchshim's."""
        del path, target
        return importlib.machinery.ModuleSpec(fullname, self) if fullname.partition(".")[0] == "torchshim" else None

    def exec_module(self, module: Any) -> None:
        """Put PyTorch's module in its place."""
        sys.modules[module.__name__] = importlib.import_module(module.__name__.replace("torchshim", "torch", 1))


def _load_pytorch(side: Side) -> Any:
    if importlib.util.find_spec("torch") is None:
        side.stop(problem="`torchshim verify` needs PyTorch in the same environment. Run `pip install torch==2.13.0`.")
    torch: Any = importlib.import_module("torch")
    for name in [name for name in sys.modules if name.partition(".")[0] == "torchshim"]:
        del sys.modules[name]
    sys.meta_path.insert(0, _ReverseAlias())
    torch.alias = lambda: None
    return torch


@starts_program
def main(job: argparse.Namespace) -> None:
    """Run the script under watch. The process ends when the verdict is written."""
    die_with_parent()
    side: Side
    if job.side == "PyTorch":
        side = Recorder(job)
        side.torch = _load_pytorch(side)
    else:
        alias()
        side = (Comparer if job.side == "torchshim" else WholeSteps)(job)
        side.torch = sys.modules["torchshim"]
    Watcher(side).install()
    align_randomness(side, job.seed)
    try:
        run_program(job.program, job.arguments, job.module)
    except SystemExit as request:
        if request.code not in (None, 0):
            raise
    _engine.synchronize("the end of the program")
    side.finish()


if __name__ == "__main__":
    main(argparse.Namespace(**json.loads(sys.argv[1])))
