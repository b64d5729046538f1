"""`SummaryWriter`: the event files, read back by TensorBoard, hold what PyTorch's hold."""

import importlib
import io
import sys

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.util.tensor_util import make_ndarray

import torchshim
from testing.oracle import agree, fail_alike, submodule
from testing.processes import run_script
from torchshim.utils.tensorboard import FileWriter, SummaryWriter, summary


def picture(content):
    return np.asarray(Image.open(io.BytesIO(content)))


def payload(value):
    kind = value.WhichOneof("value")
    if kind == "image":
        return value.image.height, value.image.width, value.image.colorspace, picture(value.image.encoded_image_string)
    if kind == "tensor":
        array = make_ndarray(value.tensor)
        return str(array.dtype), array.shape, array.tolist() if array.dtype == object else array
    if kind == "histo":
        return [np.array(getattr(value.histo, field.name)) for field in value.histo.DESCRIPTOR.fields]
    return kind and str(getattr(value, kind))


def contents(folder):
    """Every file below a folder, with event files decoded and named for their folder alone."""
    found = {}
    for path in sorted(item for item in folder.rglob("*") if item.is_file()):
        if "tfevents" in path.name:
            found.setdefault(str(path.parent.relative_to(folder)), []).extend(
                (event.step, event.wall_time == 5, str(event.session_log),
                 [(value.tag, str(value.metadata.plugin_data), payload(value)) for value in event.summary.value])
                for event in LegacyEventFileLoader(str(path)).Load())
        else:
            found[str(path.relative_to(folder))] = (
                picture(path.read_bytes()) if path.suffix == ".png" else path.read_text("utf-8"))
    return found


CALLS = {
    "scalar": lambda torch, w: [w.add_scalar("train loss/é", item, step, walltime=5) for step, item in enumerate(
        [1, 0.1, np.float32(2), torch.ones(1, 1, requires_grad=True) / 3, torch.tensor(1.5).bfloat16(), float("nan")])],
    "new style": lambda torch, w: [w.add_scalar("a", 0.1, torch.tensor(3), None, True, wide) for wide in (False, True)],
    "scalars": lambda torch, w: w.add_scalars("a/b", {"train": 1.0, "test": torch.tensor(2)}, 4),
    "text": lambda torch, w: w.add_text("note", "naïve **text**", 1),
    "tensor": lambda torch, w: [w.add_tensor("t", item) for item in (torch.rand(2, 3), torch.arange(3))],
    "histogram": lambda torch, w: [w.add_histogram("h", torch.rand(9, 9) - 0.3, 2, bins, None, most) for bins, most in (
        ("tensorflow", None), ("tensorflow", 40), ("auto", None), (10, 3), (10, 5))],
    "raw histogram": lambda torch, w: w.add_histogram_raw("h", 0, 2, 3, 3, 5, [1, 2], [2, 1]),
    "image": lambda torch, w: [w.add_image("i", torch.rand(shape) * 1.5 - 0.2, dataformats=axes) for axes, shape in (
        ("CHW", (3, 4, 5)), ("CHW", (1, 4, 5)), ("HWC", (4, 5, 4)), ("WH", (4, 5)))],
    "images": lambda torch, w: [w.add_images("i", (torch.rand(count, 1, 2, 3) * 255).byte()) for count in (3, 11)],
    "audio": lambda torch, w: w.add_audio("a", torch.rand(1, 50) * 2 - 1, 1, 8000),
    "curve": lambda torch, w: w.add_pr_curve("c", torch.rand(50) > 0.5, torch.rand(50), 1, 11, np.arange(50.0)),
    "raw curve": lambda torch, w: w.add_pr_curve_raw("c", *np.arange(18.0).reshape(6, 3), 2, 3),
    "layouts": lambda torch, w: [w.add_custom_scalars_multilinechart(["a", "b"]),
                                 w.add_custom_scalars_marginchart(["a", "b", "c"], "x", "y")],
    "hparams": lambda torch, w: w.add_hparams({"lr": 0.1, "kind": "sgd", "on": True, "none": None, "size": 3},
                                              {"accuracy": torch.tensor(0.5)}, {"kind": ["sgd", "adam"]}, "trial", 7),
    "embedding": lambda torch, w: [
        w.add_embedding(torch.rand(5, 2), list("abcde"), torch.rand(5, 3, 2, 2), 3, "a/b"),
        w.add_embedding(torch.rand(2, 2), [[1, "x"], [2, "y"]], metadata_header=["number", "letter"])],
    "after closing": lambda torch, w: [w.close(), w.add_scalar("a", 1)],
}


@pytest.mark.parametrize("name", CALLS)
def test_files_hold_what_pytorchs_do(tmp_path, name):
    def program(torch):
        with submodule(torch, "utils.tensorboard").SummaryWriter(tmp_path / torch.__name__, purge_step=2) as writer:
            CALLS[name](torch, writer)
            writer.flush()
            found = contents(writer.get_logdir())
        assert len(found) > 1 or len(found["."]) > 3
        return found

    agree(program)


@pytest.mark.parametrize("call", [
    lambda torch, w: w.add_scalar("a", torch.ones(2)), lambda torch, w: w.add_histogram("a", torch.ones(0)),
    lambda torch, w: w.add_image("a", torch.ones(2, 2)), lambda torch, w: w.add_image("a", torch.ones(5, 5, 3)),
    lambda torch, w: w.add_hparams({"a": [1]}, {}), lambda torch, w: w.add_hparams({"a": 1}, {}, {"a": ["x"]}),
    lambda torch, w: w.add_embedding(torch.ones(2, 2), ["a"]), lambda torch, w: w.add_audio("a", torch.ones(2, 9))])
def test_bad_data_raises(tmp_path, call):
    def program(torch):
        with submodule(torch, "utils.tensorboard").SummaryWriter(tmp_path) as writer:
            call(torch, writer)

    fail_alike(program)


def test_figure_is_drawn_and_closed(tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot", reason="Matplotlib is no dependency")

    def program(torch):
        figure, axes = pyplot.subplots(figsize=(1, 1))
        axes.plot([1, 3, 2])
        with submodule(torch, "utils.tensorboard").SummaryWriter(tmp_path / torch.__name__) as writer:
            writer.add_figure("f", figure)
        return contents(tmp_path / torch.__name__), pyplot.get_fignums()

    agree(program)


def test_file_writer_takes_summaries_and_graphs_are_refused(tmp_path):
    writer = FileWriter(tmp_path)
    writer.add_summary(summary.scalar("a", torchshim.tensor(2.0)), 3, 5)
    writer.close()
    assert contents(tmp_path)["."][-1] == (3, True, "", [("a", "", "2.0")])
    with SummaryWriter(tmp_path) as logger, pytest.raises(NotImplementedError, match="TorchScript"):
        logger.add_graph(torchshim.nn.ReLU(), torchshim.ones(1))


def test_an_unclosed_writer_loses_nothing_and_pytorch_stays_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_script(tmp_path, """
        import sys
        from torchshim.utils.tensorboard import SummaryWriter
        writer = SummaryWriter(comment="-trial", max_queue=1000)
        for step in range(500):
            writer.add_scalar("a", step, step)
        assert "torch" not in sys.modules
    """, aliased=False)
    (folder,) = (tmp_path / "runs").glob("*-trial")
    assert [event[0] for event in contents(folder)["."][1:]] == list(range(500))


def test_without_the_library_the_import_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    monkeypatch.delitem(sys.modules, "torchshim.utils.tensorboard")
    with pytest.raises(ImportError, match=r'pip install "\.\[tensorboard\]"'):
        importlib.import_module("torchshim.utils.tensorboard")
