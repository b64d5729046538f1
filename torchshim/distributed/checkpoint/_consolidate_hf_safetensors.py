"""From the ranks' safetensors files, which hold boxes, to Hugging Face's, which hold whole tensors."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import os
import pathlib
import re
import uuid
from collections.abc import Collection, Iterator, Mapping
from typing import IO, Any

from torchshim._catalog.records import constrained
from torchshim.distributed.checkpoint import _boxes, _safetensors
from torchshim.distributed.checkpoint._team import Team, group_for
from torchshim.distributed.checkpoint.metadata import Metadata

_OWN_FILE = re.compile(r"(shard-\d+-)?model-\d+-of-\d+\.safetensors")
_INDEX = "model.safetensors.index.json"
_THREADS = {"num_threads": "It only tunes PyTorch's speed."}


def file_names(names: Collection[str], numbers: Mapping[str, int] | None) -> dict[str, str]:
    """The file of each tensor."""
    numbers = numbers or dict.fromkeys(names, 1)
    if absent := [name for name in names if name not in numbers]:
        raise ValueError(f"fqn_to_index_mapping has no file for {', '.join(absent[:5])}")
    count = max(numbers.values(), default=1)
    return {name: f"model-{numbers[name]:05}-of-{count:05}.safetensors" for name in names}


@contextlib.contextmanager
def draft(folder: pathlib.Path, name: str, token: str) -> Iterator[IO[bytes]]:
    """A file that `publish` will give its name."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / f".{name}.{token}.tmp", "xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def drafts(folder: pathlib.Path, token: str) -> list[pathlib.Path]:
    """The files of a save that have no names yet."""
    return sorted(folder.glob(f".*.safetensors*.{token}.tmp"))


def discard(folder: pathlib.Path, token: str) -> None:
    """Delete those files."""
    for path in drafts(folder, token):
        path.unlink(missing_ok=True)


def publish(folder: pathlib.Path, token: str, names: Collection[str]) -> None:
    """Name the drafts. The files that they replace go first, so that no reader finds old and new ones mixed."""
    targets = {path: folder / path.name[1:].removesuffix(f".{token}.tmp") for path in drafts(folder, token)}
    for path in [path for path in folder.iterdir() if _OWN_FILE.fullmatch(path.name)]:
        with contextlib.suppress(RuntimeError):  # what cannot be read may be somebody else's
            if path in targets.values() or _safetensors.places_in(path).keys() <= set(names):
                path.unlink()
    for path, target in targets.items():
        os.replace(path, target)


def join(source: Metadata, folder: pathlib.Path, numbers: Mapping[str, int] | None, token: str, team: Team) -> None:
    """Write whole tensors and their index. The ranks take the files in turn, and hold one tensor at a time."""
    entries: dict[str, Any] = source.state_dict_metadata

    def write() -> dict[str, str]:
        files = file_names(entries, numbers)
        for own in sorted(set(files.values()))[team.rank::team.size]:
            with draft(folder, own, token) as file:
                _safetensors.write(file, {name: (entry.properties.dtype, _boxes.whole(entry.size)) for name, entry
                                          in entries.items() if files[name] == own},
                                   functools.partial(_safetensors.whole, source))
        return files

    try:
        files = team.privately(write)
        team.first(lambda: _publish_whole(entries, files, folder, token))
    finally:
        discard(folder, token)


def _publish_whole(entries: Mapping[str, Any], files: Mapping[str, str], folder: pathlib.Path, token: str) -> None:
    """Add the index to drafts that hold whole tensors, and name them."""
    size = sum(math.prod(entry.size) * entry.properties.dtype.itemsize for entry in entries.values())
    with draft(folder, _INDEX, token) as file:
        file.write(json.dumps({"metadata": {"total_size": size}, "weight_map": files}, indent=2).encode())
    publish(folder, token, entries)


def index_of_folder(folder: Any) -> Metadata:
    """The tensors in a folder's safetensors files."""
    if not (paths := sorted(pathlib.Path(folder).glob("*.safetensors"))):
        raise FileNotFoundError(f"{folder} holds no .safetensors file")
    return _safetensors.index_of(paths)


def _consolidate(input_dir: Any, output_dir: Any, numbers: Mapping[str, int], team: Team) -> None:
    source = team.privately(lambda: index_of_folder(input_dir))
    join(source, pathlib.Path(output_dir), numbers, team.first(lambda: uuid.uuid4().hex), team)


@constrained(ignored=_THREADS)
def consolidate_safetensors_files(input_dir: Any, output_dir: Any, fqn_to_index_mapping: Mapping[str, int],
                                  num_threads: int = 1) -> None:
    """Join the ranks' files in one process. The mapping gives each tensor's file a number, from 1."""
    del num_threads
    _consolidate(input_dir, output_dir, fqn_to_index_mapping, Team(None, "joining safetensors files"))


@constrained(ignored=_THREADS)
def consolidate_safetensors_files_on_every_rank(input_dir: Any, output_dir: Any,
                                                fqn_to_index_mapping: Mapping[str, int], num_threads: int = 1,
                                                process_group: Any = None) -> None:
    """As `consolidate_safetensors_files`, where the ranks of a group share the work."""
    del num_threads
    _consolidate(input_dir, output_dir, fqn_to_index_mapping,
                 Team(group_for(process_group, False), "joining safetensors files"))
