"""Writing summaries to event files."""
# pylint: disable=no-name-in-module,no-member  # the classes of protocol buffers are made at import

from __future__ import annotations

import atexit
import os
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from torchshim._catalog.records import constrained
from torchshim.utils.tensorboard import _projector
from torchshim.utils.tensorboard import summary as summaries

__all__ = ["FileWriter", "SummaryWriter"]

# TensorFlow's edges: each is a tenth above the one before, from 1e-12 to 1e20, on both sides of zero.
_EDGES = np.cumprod([1e-12, *[1.1] * 773])
_DEFAULT_BINS = np.concatenate([-_EDGES[::-1], [0], _EDGES])


class FileWriter:
    """One event file, written by a background thread. What is still queued is written when the program ends."""

    def __init__(self, log_dir: Any, max_queue: int = 10, flush_secs: float = 120, filename_suffix: str = "") -> None:
        self.event_writer = EventFileWriter(str(log_dir), max_queue, flush_secs, filename_suffix)
        atexit.register(self.close)

    def get_logdir(self) -> str:
        """The file's folder."""
        return self.event_writer.get_logdir()

    def add_event(self, event: Event, step: Any = None, walltime: float | None = None) -> None:
        """Queue an `Event` message, by default with the present time."""
        event.wall_time = time.time() if walltime is None else walltime
        if step is not None:
            event.step = int(step)
        self.event_writer.add_event(event)

    def add_summary(self, summary: Any, global_step: Any = None, walltime: float | None = None) -> None:
        """Queue a `Summary` message."""
        self.add_event(Event(summary=summary), global_step, walltime)

    def flush(self) -> None:
        """Wait until everything is in the file."""
        self.event_writer.flush()

    def close(self) -> None:
        """Flush, and close the file."""
        atexit.unregister(self.close)
        self.event_writer.close()


def _absent(name: str, why: str) -> Callable[..., Any]:
    @constrained(inert=f"Calling it raises. {why}")
    def method(self: SummaryWriter, *args: Any, **kwargs: Any) -> NoReturn:
        """Not provided."""
        raise NotImplementedError(f"torchshim does not provide SummaryWriter.{name}. {why}")

    return method


class SummaryWriter:
    """Logs data for TensorBoard in `log_dir`, by default runs/DATE_HOST with `comment` added.

    `purge_step` hides what an earlier run in the folder logged from that step on. Every method takes tensors or NumPy
    arrays, the step on the horizontal axis, and a time other than the present.
    """

    def __init__(self, log_dir: Any = None, comment: str = "", purge_step: int | None = None, max_queue: int = 10,
                 flush_secs: float = 120, filename_suffix: str = "") -> None:
        now = time.strftime("%b%d_%H-%M-%S")
        self.log_dir = log_dir or os.path.join("runs", f"{now}_{socket.gethostname()}{comment}")
        self.purge_step, self.max_queue, self.flush_secs = purge_step, max_queue, flush_secs
        self.filename_suffix = filename_suffix
        self.file_writer: FileWriter | None = None
        self.all_writers: dict[str, FileWriter] = {}
        self._get_file_writer()

    def _writer_for(self, folder: str) -> FileWriter:
        if folder not in self.all_writers:
            self.all_writers[folder] = FileWriter(folder, self.max_queue, self.flush_secs, self.filename_suffix)
        return self.all_writers[folder]

    def _get_file_writer(self) -> FileWriter:  # libraries call it by this name
        self.file_writer = self._writer_for(str(self.log_dir))
        if self.purge_step is not None:
            self.file_writer.add_event(Event(file_version="brain.Event:2"), self.purge_step)
            self.file_writer.add_event(Event(session_log={"status": SessionLog.START}), self.purge_step)
            self.purge_step = None
        return self.file_writer

    def _add(self, summary: Any, step: Any = None, walltime: float | None = None) -> None:
        self._get_file_writer().add_summary(summary, step, walltime)

    def get_logdir(self) -> Any:
        """The run's folder."""
        return self.log_dir

    def add_scalar(self, tag: str, scalar_value: Any, global_step: Any = None, walltime: float | None = None,
                   new_style: bool = False, double_precision: bool = False) -> None:
        """Log a number."""
        self._add(summaries.scalar(tag, scalar_value, None, new_style, double_precision), global_step, walltime)

    def add_scalars(self, main_tag: str, tag_scalar_dict: Mapping[str, Any], global_step: Any = None,
                    walltime: float | None = None) -> None:
        """Log numbers that share a chart. Each goes to a run of its own, below this one."""
        walltime = time.time() if walltime is None else walltime
        for tag, number in tag_scalar_dict.items():
            writer = self._writer_for(f"{self.log_dir}/{main_tag.replace('/', '_')}_{tag}")
            writer.add_summary(summaries.scalar(main_tag, number), global_step, walltime)

    def add_tensor(self, tag: str, tensor: Any, global_step: Any = None, walltime: float | None = None) -> None:
        """Log a whole tensor."""
        self._add(summaries.tensor_proto(tag, tensor), global_step, walltime)

    def add_text(self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None) -> None:
        """Log Markdown."""
        self._add(summaries.text(tag, text_string), global_step, walltime)

    def add_histogram(self, tag: str, values: Any, global_step: Any = None, bins: Any = "tensorflow",
                      walltime: float | None = None, max_bins: int | None = None) -> None:
        """Log a histogram. `bins` is "tensorflow", for a logarithmic scale, or what `numpy.histogram` takes."""
        bins = _DEFAULT_BINS if isinstance(bins, str) and bins == "tensorflow" else bins
        self._add(summaries.histogram(tag, values, bins, max_bins), global_step, walltime)

    def add_histogram_raw(self, tag: str, min: Any, max: Any, num: Any, sum: Any, sum_squares: Any, bucket_limits: Any,
                          bucket_counts: Any, global_step: Any = None, walltime: float | None = None) -> None:
        """Log a histogram that is already counted."""
        self._add(summaries.histogram_raw(tag, min, max, num, sum, sum_squares, bucket_limits, bucket_counts),
                  global_step, walltime)

    def add_image(self, tag: str, img_tensor: Any, global_step: Any = None, walltime: float | None = None,
                  dataformats: str = "CHW") -> None:
        """Log an image of uint8, or of numbers from 0 to 1."""
        self._add(summaries.image(tag, img_tensor, dataformats=dataformats), global_step, walltime)

    def add_images(self, tag: str, img_tensor: Any, global_step: Any = None, walltime: float | None = None,
                   dataformats: str = "NCHW") -> None:
        """Log a batch of images as a grid."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(self, tag: str, figure: Any, global_step: Any = None, close: bool = True,
                   walltime: float | None = None) -> None:
        """Log a Matplotlib figure, or a list of them, as an image."""
        # pylint: disable=import-outside-toplevel,import-error  # whoever has a figure has Matplotlib
        from matplotlib import pyplot
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        pictures = []
        for item in figure if isinstance(figure, list) else [figure]:
            canvas = FigureCanvasAgg(item)
            canvas.draw()
            pictures.append(np.array(canvas.buffer_rgba())[..., :3])
            if close:
                pyplot.close(item)
        self.add_image(tag, np.stack(pictures), global_step, walltime, "NHWC")

    def add_audio(self, tag: str, snd_tensor: Any, global_step: Any = None, sample_rate: int = 44100,
                  walltime: float | None = None) -> None:
        """Log one channel of samples between -1 and 1."""
        self._add(summaries.audio(tag, snd_tensor, sample_rate), global_step, walltime)

    def add_pr_curve(self, tag: str, labels: Any, predictions: Any, global_step: Any = None, num_thresholds: int = 127,
                     weights: Any = None, walltime: float | None = None) -> None:
        """Log the precision-recall curve of probabilities against labels of 0 and 1."""
        self._add(summaries.pr_curve(tag, labels, predictions, num_thresholds, weights), global_step, walltime)

    @constrained(ignored={"weights": "The counts already hold them."})
    def add_pr_curve_raw(self, tag: str, true_positive_counts: Any, false_positive_counts: Any,
                         true_negative_counts: Any, false_negative_counts: Any, precision: Any, recall: Any,
                         global_step: Any = None, num_thresholds: int = 127, weights: Any = None,
                         walltime: float | None = None) -> None:
        """Log a precision-recall curve that is already counted."""
        self._add(summaries.pr_curve_raw(tag, true_positive_counts, false_positive_counts, true_negative_counts,
                                         false_negative_counts, precision, recall, num_thresholds, weights),
                  global_step, walltime)

    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> None:
        """Lay out charts of several scalars: {category: {title: ("Multiline" or "Margin", tags)}}."""
        self._add(summaries.custom_scalars(layout))

    def add_custom_scalars_multilinechart(self, tags: Sequence[str], category: str = "default",
                                          title: str = "untitled") -> None:
        """Lay out one chart with a line for each tag."""
        self.add_custom_scalars({category: {title: ("Multiline", tags)}})

    def add_custom_scalars_marginchart(self, tags: Sequence[str], category: str = "default",
                                       title: str = "untitled") -> None:
        """Lay out one chart of a value, its lower bound and its upper bound."""
        self.add_custom_scalars({category: {title: ("Margin", tags)}})

    def add_hparams(self, hparam_dict: dict[str, Any], metric_dict: dict[str, Any], hparam_domain_discrete: Any = None,
                    run_name: str | None = None, global_step: Any = None) -> None:
        """Log a trial's settings and results, in a run below this one that is named for the time by default."""
        messages = summaries.hparams(hparam_dict, metric_dict, hparam_domain_discrete)
        with SummaryWriter(os.path.join(self.log_dir, run_name or str(time.time()))) as trial:
            for message in (*messages, *(summaries.scalar(tag, number) for tag, number in metric_dict.items())):
                trial._add(message, global_step)

    @constrained(differences="The folder must be local. A tensor of labels is written as plain numbers.")
    def add_embedding(self, mat: Any, metadata: Any = None, label_img: Any = None, global_step: Any = None,
                      tag: str = "default", metadata_header: Sequence[str] | None = None) -> None:
        """Log points (N, D) for the projector, with a label and an image (N, C, H, W) for each."""
        if "://" in str(self.log_dir):
            raise NotImplementedError(f"add_embedding writes to local folders only, not to {self.log_dir}")
        _projector.add_embedding(self.log_dir, tag, int(global_step or 0), mat, metadata, metadata_header, label_img)

    add_graph = _absent("add_graph", "It needs a TorchScript trace.")
    add_onnx_graph = _absent("add_onnx_graph", "ONNX is out of scope.")
    add_video = _absent("add_video", "Log the frames with add_images.")
    add_mesh = _absent("add_mesh", "Log the vertices with add_embedding or add_tensor.")
    add_image_with_boxes = _absent("add_image_with_boxes", "Draw the boxes first, and call add_image.")

    def flush(self) -> None:
        """Wait until everything is on disk."""
        for writer in self.all_writers.values():
            writer.flush()

    def close(self) -> None:
        """Flush, and close the files. Logging again opens a new one."""
        while self.all_writers:
            self.all_writers.popitem()[1].close()
        self.file_writer = None

    def __enter__(self) -> SummaryWriter:
        return self

    def __exit__(self, *failure: Any) -> None:
        self.close()
