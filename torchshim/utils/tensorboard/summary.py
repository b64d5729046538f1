"""The `Summary` message for each kind of data."""
# The classes of protocol buffers are made at import, where pylint cannot see them.
# pylint: disable=no-name-in-module,no-member

from __future__ import annotations

import io
import numbers
import warnings
import wave
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary, SummaryMetadata
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.hparams import api_pb2, plugin_data_pb2
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.pr_curve import metadata as curve_metadata
from tensorboard.plugins.text import metadata as text_metadata
from tensorboard.util.tensor_util import make_tensor_proto

from torchshim._catalog.records import constrained
from torchshim.utils.tensorboard._arrays import as_array, pixels, png, tiled

__all__ = ["audio", "custom_scalars", "histogram", "histogram_raw", "hparams", "image", "pr_curve", "pr_curve_raw",
           "scalar", "tensor_proto", "text"]

_MOST_THRESHOLDS = 127
_IMAGES_IN_A_ROW = 8


def _summary(tag: str, **fields: Any) -> Summary:
    return Summary(value=[{"tag": tag, **fields}])


def _plugin(name: str) -> SummaryMetadata:
    return SummaryMetadata(plugin_data={"plugin_name": name})


def _number(item: Any) -> float:
    array = as_array(item)
    if array.size != 1:
        raise AssertionError(f"a scalar has one element, but this has the shape {list(array.shape)}")
    return float(array.item())


@constrained(ignored={"collections": "PyTorch does not use it either."})
def scalar(name: str, tensor: Any, collections: Any = None, new_style: bool = False,
           double_precision: bool = False) -> Summary:
    """One number. With `new_style` it is stored as a tensor, which may have `double_precision`."""
    del collections
    if not new_style:
        return _summary(name, simple_value=_number(tensor))
    stored = np.array(_number(tensor), np.float64 if double_precision else np.float32)
    return _summary(name, tensor=make_tensor_proto(stored), metadata=_plugin("scalars"))


def tensor_proto(tag: str, tensor: Any) -> Summary:
    """A whole tensor."""
    return _summary(tag, tensor=make_tensor_proto(as_array(tensor)), metadata=_plugin("tensor"))


def text(tag: str, text: str) -> Summary:  # pylint: disable=redefined-outer-name
    """Markdown."""
    return _summary(f"{tag}/text_summary", tensor=make_tensor_proto([text.encode()]),
                    metadata=text_metadata.create_summary_metadata("", ""))


def histogram_raw(name: str, min: Any, max: Any, num: Any, sum: Any, sum_squares: Any,
                  bucket_limits: Any, bucket_counts: Any) -> Summary:
    """A histogram from its figures, with the upper edge and the count of each bucket."""
    figures = dict(zip(("min", "max", "num", "sum", "sum_squares"), map(_number, (min, max, num, sum, sum_squares))))
    limits, counts = as_array(bucket_limits).tolist(), as_array(bucket_counts).tolist()
    if len(limits) != len(counts):
        raise ValueError(f"each bucket has one limit and one count, but got {len(limits)} and {len(counts)}")
    return _summary(name, histo=HistogramProto(**figures, bucket_limit=limits, bucket=counts))


def histogram(name: str, values: Any, bins: Any, max_bins: int | None = None) -> Summary:
    """The histogram of `values` over NumPy's `bins`, of which neighbours are merged to come near `max_bins`."""
    flat = as_array(values).astype(np.float64).ravel()
    counts, edges = np.histogram(flat, bins)
    if not counts.any():
        raise ValueError(f"the histogram {name!r} is empty: none of its {flat.size} values lies in a bin")
    if max_bins is not None and len(counts) > max_bins:
        starts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    first, last = np.flatnonzero(counts)[[0, -1]]
    # A bucket is stored by its upper edge, so an empty one in front gives the first its lower edge.
    return histogram_raw(name, flat.min(), flat.max(), flat.size, flat.sum(), flat @ flat, edges[first:last + 2],
                         [0, *counts[first:last + 1]])


@constrained(unsupported={"rescale": "Resize the tensor first."})
def image(tag: str, tensor: Any, rescale: float = 1, dataformats: str = "NCHW") -> Summary:
    """An image, or a batch as a grid."""
    del rescale
    batch = pixels(tensor, dataformats)
    picture = tiled(batch, min(len(batch), _IMAGES_IN_A_ROW))
    height, width, channels = picture.shape
    return _summary(tag, image={"height": height, "width": width, "colorspace": channels,
                                "encoded_image_string": png(picture)})


def audio(tag: str, tensor: Any, sample_rate: int = 44100) -> Summary:
    """One channel of samples between -1 and 1."""
    samples = as_array(tensor).squeeze()
    if samples.ndim != 1:
        raise AssertionError(f"audio has one channel, but this has the shape {list(samples.shape)}")
    if np.abs(samples).max() > 1:
        warnings.warn(f"the audio {tag!r} has samples beyond -1 and 1, which were clipped")
    buffer = io.BytesIO()
    with wave.Wave_write(buffer) as file:
        file.setparams((1, 2, sample_rate, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype(np.int16).tobytes())
    return _summary(tag, audio={"sample_rate": sample_rate, "num_channels": 1, "length_frames": len(samples),
                                "encoded_audio_string": buffer.getvalue(), "content_type": "audio/wav"})


@constrained(ignored={"weights": "The counts already hold them."})
def pr_curve_raw(tag: str, tp: Any, fp: Any, tn: Any, fn: Any, precision: Any, recall: Any,
                 num_thresholds: int = 127, weights: Any = None) -> Summary:
    """A precision-recall curve from its counts at each threshold."""
    del weights
    rows = np.array([as_array(row) for row in (tp, fp, tn, fn, precision, recall)], np.float32)
    return _summary(tag, tensor=make_tensor_proto(rows),
                    metadata=curve_metadata.create_summary_metadata("", "", min(num_thresholds, _MOST_THRESHOLDS)))


def pr_curve(tag: str, labels: Any, predictions: Any, num_thresholds: int = 127, weights: Any = None) -> Summary:
    """The precision-recall curve of probabilities against labels of 0 and 1."""
    count, truth = min(num_thresholds, _MOST_THRESHOLDS), as_array(labels).astype(np.float64)
    levels, mass = np.floor(as_array(predictions) * (count - 1)), 1.0 if weights is None else as_array(weights)
    shares = [(share * mass)[(levels >= 0) & (levels < count)] for share in (truth, 1 - truth)]
    levels = levels[(levels >= 0) & (levels < count)].astype(int)
    hits, alarms = (np.bincount(count - 1 - levels, share, count).cumsum()[::-1] for share in shares)
    return pr_curve_raw(tag, hits, alarms, alarms[0] - alarms, hits[0] - hits, hits / np.maximum(hits + alarms, 1e-7),
                        hits / max(hits[0], 1e-7), count)


def custom_scalars(layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> Summary:
    """Charts of several scalars: {category: {title: ("Multiline" or "Margin", tags)}}."""

    def chart(title: str, kind: str, tags: Sequence[str]) -> dict[str, Any]:
        if kind != "Margin":
            return {"title": title, "multiline": {"tag": tags}}
        if len(tags) != 3:
            raise AssertionError(f"a margin chart takes a value, a lower and an upper bound, but got {tags}")
        return {"title": title, "margin": {"series": [dict(zip(("value", "lower", "upper"), tags))]}}

    message = layout_pb2.Layout(category=[
        {"title": category, "chart": [chart(title, *content) for title, content in charts.items()]}
        for category, charts in layout.items()])
    return _summary("custom_scalars__config__", tensor=make_tensor_proto(message.SerializeToString()),
                    metadata=_plugin("custom_scalars"))


def _hyperparameter(name: str, item: Any) -> tuple[Any, int]:
    """The value as it is stored, and TensorBoard's name for its type."""
    if isinstance(item, str):
        return item, api_pb2.DATA_TYPE_STRING
    if isinstance(item, numbers.Real) or hasattr(item, "shape"):
        return _number(item), api_pb2.DATA_TYPE_FLOAT64
    raise ValueError(f"the hyperparameter {name!r} must be a number, a string, a bool or a tensor, not {item!r}")


def hparams(hparam_dict: Any = None, metric_dict: Any = None,
            hparam_domain_discrete: Any = None) -> tuple[Summary, Summary, Summary]:
    """The three messages of a trial: the experiment's columns, the trial's settings, and its end."""
    domains = {} if hparam_domain_discrete is None else hparam_domain_discrete
    if not all(isinstance(item, dict) for item in (hparam_dict, metric_dict, domains)):
        raise TypeError("hparam_dict, metric_dict and hparam_domain_discrete must be dictionaries")
    for name, choices in domains.items():
        if name not in hparam_dict or not isinstance(choices, list) or not all(
                isinstance(choice, type(hparam_dict[name])) for choice in choices):
            raise TypeError(f"the domain of {name!r} must be a list of values of the type of hparam_dict[{name!r}]")
    columns, settings = [], plugin_data_pb2.SessionStartInfo()
    for name, given in hparam_dict.items():
        if given is not None:
            stored, kind = _hyperparameter(name, given)
            setattr(settings.hparams[name], "string_value" if isinstance(stored, str) else "number_value", stored)
            columns.append(api_pb2.HParamInfo(name=name, type=kind))
            if name in domains:
                columns[-1].domain_discrete.extend(_hyperparameter(name, choice)[0] for choice in domains[name])
    parts = {"experiment": {"hparam_infos": columns, "metric_infos": [{"name": {"tag": tag}} for tag in metric_dict]},
             "session_start_info": settings, "session_end_info": {"status": api_pb2.STATUS_SUCCESS}}
    experiment, start, end = (_summary(f"_hparams_/{key}", metadata=hparams_metadata.create_summary_metadata(
        plugin_data_pb2.HParamsPluginData(**{key: part}))) for key, part in parts.items())
    return experiment, start, end
