"""Tracebacks show the user's frames."""

import re
import sys
import threading

import pytest

import torchshim as torch
from testing.processes import run_script
from torchshim import _tracebacks

SCRIPT = """
    import {} as torch
    class Net(torch.nn.Module):
        def forward(self, x):
            return torch.nn.Linear(3, 2)(x)
    Net()(torch.ones(4))
"""


def frames(text):
    return re.findall(r'File ".*?([^/]+)", line \d+, in (\S+)', text)


def mismatch():
    return torch.ones(2, 3) @ torch.ones(2, 3)


@pytest.fixture(name="shown")
def shown_by_the_hook(capsys, monkeypatch):
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    monkeypatch.setattr(threading, "excepthook", threading.__excepthook__)
    _tracebacks.install()

    def shown(function):
        with pytest.raises(Exception) as caught:
            function()
        whole = caught.value.__traceback__
        sys.excepthook(caught.type, caught.value, whole)
        assert caught.value.__traceback__ is whole
        return capsys.readouterr().err

    return shown


@pytest.mark.parametrize("name", ["torch", "torchshim"])
def test_only_the_scripts_frames_are_shown(tmp_path, name):
    done = run_script(tmp_path, SCRIPT.format(name), aliased=name == "torch", check=False)
    assert frames(done.stderr) == [("script.py", "<module>"), ("script.py", "forward")]
    assert done.returncode == 1 and done.stderr.splitlines()[-1].startswith("RuntimeError")
    assert "TORCHSHIM_TRACEBACK=full" in done.stderr


@pytest.mark.thorough
def test_an_error_of_pythons_own_looks_as_it_does_without_torchshim(tmp_path):
    for source in ("def broken(:", "import json\njson.loads('')"):
        ours, plain = (run_script(tmp_path, source, aliased=aliased, check=False) for aliased in (True, False))
        assert (ours.returncode, ours.stderr) == (plain.returncode, plain.stderr)


def test_a_setting_shows_every_frame(shown, monkeypatch):
    monkeypatch.setenv("TORCHSHIM_TRACEBACK", "full")
    assert ("dispatch.py", "dispatch") in frames(shown(mismatch))
    monkeypatch.setenv("TORCHSHIM_TRACEBACK", "long")
    with pytest.raises(ValueError, match="short or full"):
        _tracebacks.install()


def test_causes_and_groups_are_shortened_too(shown):
    def grouped():
        try:
            mismatch()
        except RuntimeError as error:
            raise ExceptionGroup("all", [error]) from error

    assert {file for file, _ in frames(shown(grouped))} == {"test_tracebacks.py"}


def test_threads_and_loader_workers(shown, capsys):
    thread = threading.Thread(target=mismatch)
    thread.start()
    thread.join()
    assert frames(capsys.readouterr().err)[-1] == ("test_tracebacks.py", "mismatch")
    text = shown(lambda: list(torch.utils.data.DataLoader([0], num_workers=1, collate_fn=lambda _: mismatch())))
    assert {file for file, _ in frames(text)} == {"test_tracebacks.py"} and frames(text)[-1][1] == "mismatch"
