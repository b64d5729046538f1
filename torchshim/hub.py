"""Downloading and caching weights, and the code of published models."""

from __future__ import annotations

import builtins
import hashlib
import os
import re
import shutil
import sys
import urllib.request
import uuid
import zipfile
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import torchshim as torch
from torchshim import _hub_repositories
from torchshim._catalog.records import common, constrained
from torchshim._namespace import populate as _populate

__all__ = ["download_url_to_file", "get_dir", "help", "list", "load", "load_state_dict_from_url", "set_dir"]

common("torch.hub", "Files are downloaded into PyTorch's own cache folder, so the two share them.")

HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")
_SILENCE_SECONDS = 120
_CHUNK_BYTES = 1 << 20


class _Settings:
    folder: str | None = None


def _get_torch_home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return os.path.expanduser(os.environ.get("TORCH_HOME", os.path.join(cache, "torch")))


def get_dir() -> str:
    """The cache folder: the one given to `set_dir`, else `hub` in TORCH_HOME or in ~/.cache/torch."""
    return _Settings.folder or os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Choose the cache folder."""
    _Settings.folder = os.path.expanduser(d)


def download_url_to_file(url: str, dst: str, hash_prefix: str | None = None, progress: bool = True) -> None:
    """Download a file. `dst` changes only once all has arrived, and its SHA-256 starts with `hash_prefix` if given."""
    target = Path(dst).expanduser()
    partial, digest = target.with_name(f"{target.name}.{uuid.uuid4().hex}.partial"), hashlib.sha256()
    try:
        with urllib.request.urlopen(url, timeout=_SILENCE_SECONDS) as source, open(partial, "xb") as file:
            while chunk := source.read(_CHUNK_BYTES):
                file.write(chunk)
                digest.update(chunk)
                if progress:
                    print(f"\r{file.tell() / 1e6:.1f} MB", end="", file=sys.stderr)
            if progress:
                print(file=sys.stderr)
            if file.tell() < int(source.headers.get("Content-Length", 0)):
                raise RuntimeError(f"the download of {url} broke off after {file.tell()} bytes")
        if not digest.hexdigest().startswith(hash_prefix or ""):
            raise RuntimeError(f"invalid hash value: {url} has the SHA-256 {digest.hexdigest()}, not {hash_prefix}...")
        shutil.move(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def load_state_dict_from_url(url: str, model_dir: str | None = None, map_location: Any = None, progress: bool = True,
                             check_hash: bool = False, file_name: str | None = None,
                             weights_only: bool = False) -> dict[str, Any]:
    """Load a `torch.save` file from a URL, or from the cache. With `check_hash`, its name is NAME-SHA256PREFIX.EXT."""
    folder = Path(model_dir or os.path.join(get_dir(), "checkpoints"))
    path = folder / (file_name or os.path.basename(urlparse(url).path))
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        print(f"Fetching {url} into {path}")
        named = HASH_REGEX.search(path.name) if check_hash else None
        download_url_to_file(url, str(path), named[1] if named else None, progress)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if len(archive.namelist()) == 1:  # a checkpoint that was zipped for the download
                path = Path(archive.extract(archive.namelist()[0], folder))
    return torch.load(path, map_location=map_location, weights_only=weights_only)


def _folder(github: str, force_reload: bool, trust_repo: Any, verbose: bool, skip_validation: bool) -> Path:
    def download(url: str, target: str) -> None:
        if not skip_validation and re.fullmatch(r"[0-9a-f]{7,40}|(refs/)?pull/.*", github.partition(":")[2]):
            raise ValueError(f"{github} names a commit, which may be a stranger's in a fork. Name a branch or a tag, "
                             "or pass skip_validation=True.")
        if verbose:
            print(f"Fetching {url}", file=sys.stderr)
        download_url_to_file(url, target, progress=False)

    return _hub_repositories.checkout(Path(get_dir()), github, force_reload, trust_repo, download)


_VALIDATION = "Without `skip_validation`, the reference must be a branch or a tag by its name."


@constrained(differences=_VALIDATION)
def load(repo_or_dir: str, model: str, *args: Any, source: str = "github", trust_repo: Any = "check",
         force_reload: bool = False, verbose: bool = True, skip_validation: bool = False, **kwargs: Any) -> Any:
    """Call the function `model` of a `hubconf.py`, in "OWNER/NAME[:REF]" on GitHub or in a local folder."""
    if source.lower() not in ("github", "local"):
        raise ValueError(f'source must be "github" or "local", not {source!r}')
    folder = (Path(repo_or_dir) if source.lower() == "local"
              else _folder(repo_or_dir, force_reload, trust_repo, verbose, skip_validation))
    with _hub_repositories.hubconf(folder) as module:
        return _hub_repositories.entry_point(module, model)(*args, **kwargs)


@constrained(differences=_VALIDATION)
def list(github: str, force_reload: bool = False, skip_validation: bool = False, trust_repo: Any = "check",
         verbose: bool = True) -> builtins.list[str]:
    """The names that `load` takes for a repository."""
    with _hub_repositories.hubconf(_folder(github, force_reload, trust_repo, verbose, skip_validation)) as module:
        return sorted(name for name, item in vars(module).items() if callable(item) and not name.startswith("_"))


@constrained(differences=_VALIDATION)
def help(github: str, model: str, force_reload: bool = False, skip_validation: bool = False,
         trust_repo: Any = "check") -> str | None:
    """The docstring of one of them."""
    with _hub_repositories.hubconf(_folder(github, force_reload, trust_repo, True, skip_validation)) as module:
        return _hub_repositories.entry_point(module, model).__doc__


_populate(globals())
