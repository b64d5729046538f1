"""The files that TensorBoard's embedding projector reads."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format
from tensorboard.plugins.projector import ProjectorConfig

from torchshim._tensor.tensor import Tensor
from torchshim.utils.tensorboard._arrays import as_array, pixels, png, tiled


def _table(rows: Iterable[Iterable[Any]]) -> bytes:
    return "".join("\t".join(map(str, row)) + "\n" for row in rows).encode()


def add_embedding(log_dir: str, tag: str, step: int, mat: Any, labels: Any, header: Sequence[str] | None,
                  images: Any) -> None:
    """Write points (N, D) with their labels and images, and enter them in the run's list of embeddings."""
    points = as_array(mat)
    if points.ndim != 2 or any(item is not None and len(item) != len(points) for item in (labels, images)):
        raise AssertionError(f"an embedding is a matrix with a row for each label and each image, but its shape is "
                             f"{list(points.shape)}")
    folder = f"{step:05}/" + "".join(f"%{ord(letter):02x}" if letter in "%/\\" else letter for letter in tag)
    entry: dict[str, Any] = {"tensor_name": f"{tag}:{step:05}", "tensor_path": f"{folder}/tensors.tsv"}
    files = {entry["tensor_path"]: _table(points.tolist())}
    if labels is not None:
        labels = labels.tolist() if isinstance(labels, Tensor) else labels
        if header and any(len(row) != len(header) for row in labels):
            raise AssertionError(f"each row of metadata needs a value for each of {list(header)}")
        entry["metadata_path"] = f"{folder}/metadata.tsv"
        files[entry["metadata_path"]] = _table([header, *labels] if header else zip(labels))
    if images is not None:
        batch, side = pixels(images, "NCHW"), math.ceil(math.sqrt(len(points)))
        entry["sprite"] = {"image_path": f"{folder}/sprite.png", "single_image_dim": batch.shape[2:0:-1]}
        square = np.pad(batch, [(0, side * side - len(batch)), (0, 0), (0, 0), (0, 0)])
        files[entry["sprite"]["image_path"]] = png(tiled(square, side))
    Path(log_dir, folder).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        Path(log_dir, name).write_bytes(content)
    with Path(log_dir, "projector_config.pbtxt").open("a", encoding="utf-8") as config:
        config.write(text_format.MessageToString(ProjectorConfig(embeddings=[entry])))
