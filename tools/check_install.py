"""Install the last commit as a wheel and from its git URL, and run the README's example from another folder.

    python tools/check_install.py python3.11=test python3.13

Each interpreter gets a new environment, with the extra "example" or with the extras after its "=".
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LEAST_ACCURACY = 97


def run(*command, folder):
    """The output of a command that must succeed. It cannot find this checkout on its path."""
    variables = {name: text for name, text in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([str(word) for word in command], cwd=folder, env=variables, capture_output=True, text=True,
                          check=False)
    if done.returncode:
        sys.exit(f"{' '.join(done.args)} exited with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def build_wheel(scratch):
    """A wheel of a clone, which holds no stale build folder. It must have every file of the package."""
    clone = scratch / "clone"
    run("git", "clone", "--quiet", ROOT, clone, folder=scratch)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", scratch, clone, folder=scratch)
    (wheel,) = scratch.glob("*.whl")
    tracked = set(run("git", "ls-files", "torchshim", folder=clone).splitlines())
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if not name.startswith("torchshim-")}
    if packed != tracked:
        sys.exit(f"The wheel lacks {sorted(tracked - packed)}, and should not have {sorted(packed - tracked)}")
    print(f"{wheel.name} holds all {len(tracked)} files of the package", flush=True)
    return wheel


def try_out(environment, folder):
    """Run the installed commands, and return the example's accuracy."""
    command = environment / "bin" / "torchshim"
    shutil.copy(folder.parent / "clone" / "examples" / "digits.py", folder)
    run(command, "info", folder=folder)
    run(command, "run", "--no-python", "sh", "-c", "torchrun --no-python true", folder=folder)  # ours can be executed
    run(command, "check", "digits.py", folder=folder)
    accuracy = float(re.findall(r"accuracy ([\d.]+)%", run(command, "run", "digits.py", folder=folder))[-1])
    if accuracy < LEAST_ACCURACY:
        sys.exit(f"The example reached {accuracy}%, and should reach {LEAST_ACCURACY}%")
    return accuracy


def check(interpreter, extras, wheel):
    """Install each way in turn. The second keeps the dependencies of the first."""
    with tempfile.TemporaryDirectory(dir=wheel.parent) as name:
        folder = Path(name)
        run(interpreter, "-m", "venv", "environment", folder=folder)
        python = folder / "environment" / "bin" / "python"
        version = run(python, "--version", folder=folder).strip()
        # The pip that comes with Python 3.11 takes no name, and so no extras, before a local git URL.
        for way, source in {"wheel": f"{wheel}[{extras}]", "git": f"git+{(wheel.parent / 'clone').as_uri()}"}.items():
            run(python, "-m", "pip", "install", "--no-compile", source, folder=folder)
            print(f"{version}, [{extras}], from {way}: {try_out(folder / 'environment', folder)}%", flush=True)
            run(python, "-m", "pip", "uninstall", "--yes", "torchshim", folder=folder)


def main():
    """Check each interpreter that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("interpreters", metavar="PYTHON[=EXTRAS]", nargs="+")
    targets = [word.partition("=") for word in parser.parse_args().interpreters]
    if absent := [name for name, _, _ in targets if not shutil.which(name)]:
        parser.error(f"there is no interpreter {absent[0]!r}")
    with tempfile.TemporaryDirectory(prefix="torchshim-install-") as scratch:
        wheel = build_wheel(Path(scratch))
        for name, _, extras in targets:
            check(os.path.abspath(shutil.which(name)), extras or "example", wheel)


if __name__ == "__main__":
    main()
