"""Import every module of popular packages on torchshim, and show those that fail here but not on PyTorch.

    python tools/survey_libraries.py [--environment FOLDER] [PACKAGE ...]

Run it with the interpreter of .venv, which has PyTorch. The packages, by default those of survey_requirements.txt, are
installed into an environment without PyTorch. Importing runs their code, so name only packages that you trust.
"""

import argparse
import collections
import importlib
import importlib.metadata
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import traceback
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
REQUIREMENTS = ROOT / "tools" / "survey_requirements.txt"
PINS = ROOT / "testing" / "libraries" / "requirements.txt"  # for the torchvision that belongs to our version of torch
NOT_LIBRARY = {"__main__", "setup", "test", "tests"}
SECONDS_A_PACKAGE = 900
# Some packages look for updates, or install what they lack, as they are imported.
OFFLINE = {"HF_HUB_OFFLINE": "1", "PIP_NO_INDEX": "1", "YOLO_AUTOINSTALL": "false", "MPLBACKEND": "agg"}


def modules_of(package, site):
    """The dotted name of each Python module that a distribution has installed."""
    (distribution,) = importlib.metadata.distributions(name=package, path=[site])
    paths = (file.with_suffix("").parts for file in distribution.files if file.suffix == ".py")
    return sorted(".".join(parts).removesuffix(".__init__") for parts in paths
                  if all(part.isidentifier() and part not in NOT_LIBRARY for part in parts))


def refuse_network(event, _):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        raise OSError("the survey allows no use of the network")


def import_each(report, modules):
    """In a process of its own: write a line for each module, with its error or null."""
    sys.addaudithook(refuse_network)
    sys.argv[1:] = []
    with open(report, "w", encoding="utf-8") as file:
        for module in modules:
            failure = None
            try:
                importlib.import_module(module)
            except (Exception, SystemExit) as error:  # pylint: disable=broad-exception-caught
                failure = traceback.format_exception_only(error)[-1].strip().partition("\n")[0]
            print(json.dumps([module, failure]), file=file, flush=True)


def failures(command, modules):
    """The error of each module that does not import in the process that `command` starts."""
    with tempfile.TemporaryDirectory() as folder:
        (report := Path(folder, "report")).touch()
        variables = {**os.environ, **OFFLINE, "HOME": folder, "PYTHONPATH": str(ROOT)}
        try:
            subprocess.run([*command, report, *modules], cwd=folder, env=variables, stdin=subprocess.DEVNULL,
                           capture_output=True, timeout=SECONDS_A_PACKAGE, check=False)
        except subprocess.TimeoutExpired:
            pass
        found = dict(map(json.loads, report.read_text("utf-8").splitlines()))
    return {module: error for module in modules if (error := found.get(module, "the process ended or hung before it"))}


def survey(package, python, site):
    """Print a package's line and its gaps. Returns whether it has none."""
    program = "import sys, tools.survey_libraries as tool; tool.import_each(sys.argv[1], sys.argv[2:])"
    oracle = f"from testing.libraries.worker import show_libraries_to_pytorch as show; show({site!r}); {program}"
    modules = modules_of(package, site)
    ours = failures([python, "-c", f"import torchshim; torchshim.alias(); {program}"], modules)
    theirs = failures([sys.executable, "-c", oracle], list(ours)) if ours else {}
    gaps = collections.defaultdict(list)
    for module in sorted(ours.keys() - theirs.keys()):
        gaps[ours[module]].append(module)
    print(f"{package}: {len(modules) - len(ours)} of {len(modules)} modules import, "
          f"and {len(theirs)} fail on PyTorch too", flush=True)
    for error, names in gaps.items():
        print(f"    {names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}: {error}")
    return not gaps and len(ours) < len(modules)


def install(folder, requirements):
    """The interpreter of an environment that has torchshim and the packages, and neither PyTorch nor MPI."""
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    pip = ["-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([python, *pip, "--editable", ROOT], check=True)
    subprocess.run([python, "-m", "torchshim", "run", *pip, "--constraint", PINS, *requirements], check=True)
    return python


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help="as pip takes it, such as lpips==0.1.4")
    parser.add_argument("--environment", type=Path, default=ROOT / ".venv-survey", metavar="FOLDER")
    parser.add_argument("--installed", action="store_true", help="take the environment as it is")
    options = parser.parse_args()
    requirements = options.packages or re.findall(r"(?m)^[^#\s]+", REQUIREMENTS.read_text("utf-8"))
    folder = options.environment.resolve()
    python = folder / "bin" / "python" if options.installed else install(folder, requirements)
    site = sysconfig.get_path("purelib", "venv", vars={"base": folder})
    whole = sum(survey(re.match(r"[\w.-]+", item)[0], python, site) for item in requirements)
    print(f"{whole} of {len(requirements)} packages import whole")
    return whole < len(requirements)


if __name__ == "__main__":
    sys.exit(main())
