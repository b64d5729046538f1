"""Finding the `hubconf.py` of a folder or of a repository on GitHub, and running it."""

from __future__ import annotations

import contextlib
import importlib.util
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

_TRUSTED_OWNERS = ("facebookincubator", "facebookresearch", "fairinternal", "pytorch")  # as in PyTorch


def _confirm(cache: Path, owner: str, name: str, trust: Any) -> None:
    """Raise unless the user trusts the repository, whose code is about to run."""
    record, entry = cache / "trusted_list", f"{owner}_{name}"
    known = record.exists() and entry in record.read_text("utf-8").split()
    if trust == "check" and (known or owner in _TRUSTED_OWNERS):
        return
    if trust is not True and input(f"The code of {owner}/{name} is about to be downloaded and run. Do you trust it, "
                                   "now and later (y/N)? ").lower() not in ("y", "yes"):
        raise RuntimeError(f"{owner}/{name} is not trusted. Pass trust_repo=True if you do trust it.")
    if not known:
        with record.open("a", encoding="utf-8") as file:
            file.write(f"{entry}\n")


def checkout(cache: Path, repository: str, reload: bool, trust: Any, download: Callable[[str, str], None]) -> Path:
    """The folder in the cache with "OWNER/NAME[:REF]", where REF is a branch or a tag, by default the main branch."""
    path, _, ref = repository.partition(":")
    if path.count("/") != 1:
        raise ValueError(f'a repository is given as "OWNER/NAME" or "OWNER/NAME:REF", not as {repository!r}. '
                         'For a folder, pass source="local".')
    owner, name = path.split("/")
    branches = [ref.replace("/", "_")] if ref else ["main", "master"]
    folders = [cache / f"{owner}_{name}_{branch}" for branch in branches]
    folder = next((item for item in folders if item.exists()), folders[0])
    cache.mkdir(parents=True, exist_ok=True)
    if trust is False or not folder.exists():
        _confirm(cache, owner, name, trust)
    if reload or not folder.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            download(f"https://github.com/{path}/zipball/{ref or 'HEAD'}", f"{scratch}/code.zip")
            with zipfile.ZipFile(f"{scratch}/code.zip") as archive:
                archive.extractall(f"{scratch}/code")
            (top,) = Path(scratch, "code").iterdir()
            shutil.rmtree(folder, ignore_errors=True)
            top.rename(folder)
    return folder


@contextlib.contextmanager
def hubconf(folder: Path) -> Iterator[ModuleType]:
    """The folder's `hubconf.py`, with the folder on the import path for as long as the block lasts."""
    spec: Any = importlib.util.spec_from_file_location("hubconf", folder / "hubconf.py")
    module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(folder))
    try:
        spec.loader.exec_module(module)
        if absent := [name for name in getattr(module, "dependencies", ()) if importlib.util.find_spec(name) is None]:
            raise RuntimeError(f"{folder} needs packages that are not installed: {', '.join(absent)}")
        yield module
    finally:
        sys.path.remove(str(folder))


def entry_point(module: ModuleType, name: str) -> Callable[..., Any]:
    """One of the functions that a `hubconf.py` offers."""
    if not callable(getattr(module, name, None)):
        raise RuntimeError(f"{module.__file__} has no function {name!r}")
    return getattr(module, name)
