"""`torchshim check`."""

import json
import textwrap

import pytest

from testing.processes import ROOT
from torchshim import cli

PROGRAM = 'import torch as th\n# é\nname = "é"; th.miopen_batch_norm()\n'


@pytest.fixture(name="check")
def check_command(capsys):
    def check(*words):
        status = cli.main(["check", "--json", *map(str, words)])
        return status, json.loads(capsys.readouterr().out)

    return check


def notebook(*cells, **metadata):
    return json.dumps({"nbformat": 4, "metadata": metadata, "cells": [
        {"cell_type": "markdown" if cell.startswith("Text") else "code", "source": cell.splitlines(keepends=True)}
        for cell in cells]})


# Each line that has a finding says so in a comment: its severity, its name and any argument.
MARKED = {
    "imports": """
        import torch.package  # error torch.package
        import torch.nn.functional as F, torchshim as shim
        from torch import nn, miopen_rnn as q  # error torch.miopen_rnn
        from torch.utils.bundled_inputs import load  # error torch.utils.bundled_inputs
        from torch.nn import *
        from .torch import anything
        import torchvision.sparse
        load(q, anything.miopen_batch_norm)
        shim.miopen_batch_norm  # error torch.miopen_batch_norm
        F.reluu  # error torch.nn.functional.reluu
        Linear(3, 4, biass=True)  # error torch.nn.Linear biass
        layers = nn
        layers.Lineer  # error torch.nn.Lineer
    """,
    "arguments": """
        import torch
        torch.gather(x, 0, y, sparse_grad=False)
        torch.gather(x, 0, y, sparse_grad=flag)  # warning torch.gather sparse_grad
        torch.Tensor.to_dense(x, 8)  # error torch.Tensor.to_dense dtype
        torch.Tensor.to_dense(*sizes, 8, **more)
        torch.sum(x, axis=0, keepdims=True, out=y), torch.zeros(2, dtype=torch.int8, device="cpu")
        torch.nn.Linear(3, 4, biass=False)  # error torch.nn.Linear biass
        torch.sort(x, stable=True)  # note torch.sort stable
        torch.svd(x)  # note torch.svd
    """,
    "inert": """
        import torch
        torch.set_num_interop_threads(2)  # warning torch.set_num_interop_threads
        isinstance(x, torch.cuda.CUDAGraph)  # note torch.cuda.CUDAGraph
        torch.jit.load(x)  # error torch.jit.load
        @torch.jit.ignore  # warning torch.jit.ignore
        def f(): ...
    """,
    "methods": """
        import torch
        from torch.utils.tensorboard import SummaryWriter
        x = torch.ones(3).relu()[0] * 2
        x.to_mkldnn()  # error torch.Tensor.to_mkldnn
        x.lu(False)  # error torch.Tensor.lu pivot
        x.my_own_attribute
        def f(y: torch.Tensor, table):
            y.mtia()  # error torch.Tensor.mtia
            table.values(), table.rename(), table.coalesce()
            table.to_padded_tensor()  # warning torch.Tensor.to_padded_tensor
        writer = SummaryWriter()
        writer.add_graph(x)  # error torch.utils.tensorboard.SummaryWriter.add_graph
        if flag:
            x = {}
        x.mtia()
    """,
    "shadows": """
        def early():
            return th.miopen_batch_norm  # error torch.miopen_batch_norm
        import torch as th
        def parameter(th): return th.a
        def local():
            th.b
            th = 0.5
        def nested(th):
            return lambda: th.c
        [th.d for th in things], (lambda *th: th.e)
        class Holder:
            th = 1
            th.f
            def method(self):
                th.g  # error torch.g
        def inner_import():
            import torch
        torch.h
        from torch import nn
        for nn in things:
            nn.i
        th.mine = 1
        th.mine
        "th.j"  # th.k
    """,
    "guards": """
        from typing import TYPE_CHECKING
        try:
            import torch
            from torch import package  # warning torch.package
        except ImportError:
            torch = package = None
        package.PackageImporter
        torch.miopen_rnn  # error torch.miopen_rnn
        torch.miopen_rnn  # torchshim: ignore
        if hasattr(torch, "miopen_rnn"):
            torch.miopen_rnn  # warning torch.miopen_rnn
        if torch.cuda.is_available():
            torch.miopen_rnn  # error torch.miopen_rnn
        if TYPE_CHECKING:
            from torch.package import PackageImporter
        def f(x: torch.miopen_rnn): ...  # error torch.miopen_rnn
    """,
    "lazy annotations": """
        from __future__ import annotations
        import torch
        def f(x: torch.miopen_rnn = torch.mkldnn_rnn_layer) -> torch.miopen_rnn: ...  # error torch.mkldnn_rnn_layer
    """,
}


@pytest.mark.parametrize("name", MARKED)
def test_findings_are_those_marked(check, tmp_path, name):
    source = textwrap.dedent(MARKED[name])
    (tmp_path / "a.py").write_text(source, "utf-8")
    status, report = check(tmp_path)
    marks = [(number, *line.partition("  # ")[2].split()) for number, line in enumerate(source.splitlines(), 1)]
    assert [(item["line"], item["severity"], item["name"], *filter(None, [item["argument"]]))
            for item in report["findings"]] == [mark for mark in marks if {"error", "warning", "note"} & {*mark}]
    assert status == 1


@pytest.mark.parametrize("content, line", [
    (PROGRAM.encode("utf-8-sig"), 3), (PROGRAM.replace("\n", "\r\n").encode(), 3),
    (PROGRAM.replace("\n", "\r").encode(), 3), (f"# -*- coding: cp1252 -*-\n{PROGRAM}".encode("cp1252"), 4),
    (f"\f\n{PROGRAM.rstrip()}".encode(), 4)])
def test_source_as_editors_save_it(check, tmp_path, content, line):
    (tmp_path / "script").write_bytes(content)
    (finding,) = check(tmp_path / "script")[1]["findings"]
    assert (finding["line"], finding["column"], finding["kind"]) == (line, 13, "missing")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_notebook_with_magics(check, tmp_path, encoding):
    (tmp_path / "a.ipynb").write_text(notebook(
        "Text: torch.a", "%matplotlib inline\r\n!echo don't (\\\r\n  stop\r\nimport torch\r\npip install x",
        "%%bash\ntorch.b", "%%time\nfiles = !ls\nif files:\n    !rm x\n    torch.c\ntorch.ones?",
        'text = """\n%time torch.d\n"""\n%timeit -n 3 torch.h\nrest = (7\n% torch.f)', "def broken(:", "",
        "  await torch.g"), encoding)
    status, report = check(tmp_path)
    assert [(item["cell"], item["line"], item["name"]) for item in report["findings"]] == [
        (4, 5, "torch.c"), (5, 4, "torch.h"), (5, 6, "torch.f"), (8, 1, "torch.g")]
    assert status == 2 and [(item["cell"], item["line"]) for item in report["unread"]] == [(6, 1)]


def test_unreadable_files_are_reported_and_passed_over(check, tmp_path):
    files = {"a.py": b"print 'old'\n", "b.py": PROGRAM.encode("utf-16"), "c.py": PROGRAM.encode("cp1252"),
             "d.ipynb": b"{", "e.ipynb": b"[]", "f.py": b"x = " + b"1 + " * 900 + b"1", "g.py": PROGRAM.encode()}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "empty").mkdir()
    status, report = check(tmp_path, tmp_path / "absent.py", tmp_path / "empty")
    causes = ["no Python file", "cannot parse", "UTF-16", "coding line", "JSON", "format 4", "too deeply", "No such"]
    assert [cause in item["message"] for cause, item in zip(causes, report["unread"], strict=True)] == [True] * 8
    assert status == 2 and [item["file"] for item in report["findings"]] == [str(tmp_path / "g.py")]


def test_folders_are_searched_without_environments(check, tmp_path):
    for name in ("src/deep/a.py", ".git/b.py", "env/lib/c.py", "env/pyvenv.cfg", "notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(PROGRAM, "utf-8")
    (tmp_path / "r.ipynb").write_text(notebook("x <- 1 $", kernelspec={"language": "R"}), "utf-8")
    _, report = check(tmp_path, tmp_path / "src" / "deep" / "a.py")
    assert (report["files"], len(report["findings"]), report["unread"]) == (2, 1, [])


def test_text_and_exit_status(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.py").write_text("import torch\ntorch.set_num_interop_threads(1)\ntorch.svd(x)\nraise SystemExit",
                                   "utf-8")
    assert cli.main(["check", "a.py"]) == 0
    first, second, total = capsys.readouterr().out.splitlines()
    assert first.startswith("a.py:2:1: warning: torch.set_num_interop_threads: It is inert.")
    assert second.startswith("a.py:3:1: note: torch.svd: The signs") and total == "1 file: 0 errors, 1 warning, 1 note"
    assert cli.main(["check", "--strict", "--quiet", "."]) == 1
    assert "note" not in capsys.readouterr().out


def test_programs_that_run_have_no_error(check):
    status, report = check(ROOT / "examples" / "digits.py", ROOT / "benchmarks" / "models.py", "--strict")
    assert status == 0 and report["files"] == 2
