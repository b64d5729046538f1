"""`torchshim check` on programs that fail inside the libraries that they use."""

import json
import textwrap

import pytest

from torchshim import cli

MISSING, PRIVATE = "torch._C._jit_pass_inline", "torch.nn.modules.module._has_any_global_hook"
LIBRARY = {
    "shelf/__init__.py": """
        raise SystemExit("a library is never run")
        from . import basics
        from .models import *
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            from .lazy import *
    """,
    "shelf/basics.py": """
        import torch, shelf
        def helper(x, exact=False):
            if exact:
                return torch.miopen_rnn
            return torch.mkldnn_rnn_layer
        def direct(x):
            return torch.miopen_batch_norm(x)
    """,
    "shelf/models.py": """
        import torch
        from .basics import direct as renamed
        class Base(torch.nn.Module):
            def __init__(self):
                torch.nn.Linear(2, 2, biass=True)
            def fit(self):
                self.step()
        class Model(Base):
            def __init__(self):
                super().__init__()
            def forward(self, x):
                return renamed(x)
            def save(self, x: torch.Tensor):
                x._lazy_clone()
    """,
    "shelf/lazy/__init__.py": "if TYPE_CHECKING:\n    from .one import *\n    from .two import *",
    "shelf/lazy/one.py": f"import torch\nclass One:\n    setting = {MISSING}",
    "shelf/lazy/two.py": "import torch.package\nclass Two: ...",
    "shelf/private.py": "from torch.nn.modules.module import _has_any_global_hook, _gone_in_this_version",
    "shelf/ready.py": """
        import contextlib, torch
        try:
            import torch.package
        except ImportError:
            pass
        else:
            torch.miopen_rnn
        with contextlib.suppress(AttributeError):
            torch.miopen_rnn
        if hasattr(torch, "miopen_rnn"):
            torch.miopen_rnn
        if __name__ == "__main__":
            torch.miopen_rnn
        def never_called(x: "torch.miopen_rnn"):
            torch.miopen_rnn
    """,
    "shelf/versions.py": """
        import torch
        if torch.__version__ >= "2.1":
            torch.miopen_convolution
        if is_torch_available():
            torch.miopen_rnn
        try:
            from torch import mkldnn_rnn_layer
        except ImportError:
            from torch import miopen_ctc_loss
    """,
    "outer.py": "import shelf.private",
    "broken.py": "def (",
}


@pytest.fixture(name="check")
def check_command(tmp_path, monkeypatch, capsys):
    for name, text in LIBRARY.items():
        (path := tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), "utf-8")
    monkeypatch.syspath_prepend(tmp_path / "site")

    def check(source, *words):
        (tmp_path / "train.py").write_text(source.replace("; ", "\n"), "utf-8")
        status = cli.main(["check", "--json", *map(str, words), str(tmp_path / "train.py")])
        return status, json.loads(capsys.readouterr().out)["findings"]

    return check


@pytest.mark.parametrize("source, expected", [
    ("import shelf, broken, absent, shelf.ready; shelf.basics.helper(x); shelf.Model.mro(); shelf.nothing()", []),
    ("import os; import outer", [f"2 error {PRIVATE}"]),
    ("import outer; import shelf.private", [f"1 error {PRIVATE}"]),
    ("try:;     import outer; except ImportError: pass", [f"2 warning {PRIVATE}"]),
    ("import outer  # torchshim: ignore", []),
    ("from shelf import One", [f"1 error {MISSING}"]),
    ("import shelf; x = shelf.Two", ["2 error torch.package"]),
    ("import shelf.versions", ["1 warning torch.miopen_convolution", "1 error torch.miopen_rnn",
                               "1 error torch.miopen_ctc_loss"]),
    ("from shelf.basics import direct; direct(x)", ["2 error torch.miopen_batch_norm"]),
    ("import shelf; model = shelf.Model(); model(x); model.save(x); model.fit()",
     ["2 error torch.nn.Linear", "3 error torch.miopen_batch_norm", "4 error torch.Tensor._lazy_clone"])])
def test_errors_in_a_library_show_at_the_line_that_leads_there(check, source, expected):
    status, findings = check(source)
    assert [f"{item['line']} {item['severity']} {item['name']}" for item in findings] == expected
    assert status == any("error" in item for item in expected)


def test_the_librarys_line_is_named_and_following_can_be_left_out(check, tmp_path):
    (finding,) = check("from shelf import One")[1]
    assert finding["via"] == f"{tmp_path}/site/shelf/lazy/one.py:3"
    assert finding["message"].startswith(f"shelf.One needs it, at {finding['via']}. PyTorch has it")
    assert check("from shelf import One", "--no-libraries") == (0, [])


def test_a_neighbour_is_followed_unless_it_is_checked_itself(check, tmp_path):
    (tmp_path / "model.py").write_text(f"import torch\n{MISSING}", "utf-8")
    assert [(item["file"][-8:], item["line"]) for words in ((), (tmp_path / "model.py",))
            for item in check("import model", *words)[1]] == [("train.py", 1), ("model.py", 2)]


def test_private_names_and_methods_are_known_to_be_pytorchs(check):
    names = [MISSING, "torch._dynamo.guards", "torch.Tensor._lazy_clone", "torch.optim.SGD._patch_step_function"]
    _, findings = check(f"import torch; {MISSING}; import torch._dynamo.guards; torch.ones(1)._lazy_clone(); "
                        "torch.optim.SGD(x)._patch_step_function(); torch._no_such_name")
    assert [(item["name"], item["message"][:11]) for item in findings if item["severity"] == "error"] == [
        *((name, "PyTorch has") for name in names), ("torch._no_such_name", "torchshim d")]
