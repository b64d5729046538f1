"""`hub.load` runs a `hubconf.py` from a folder, or from a repository that it downloads once."""

import io
import sys
import urllib.request
import zipfile

import pytest

import torchshim
from testing.oracle import agree, fail_alike

HUBCONF = '''
dependencies = ["numpy"]
from hub_case_widths import WIDTH as _WIDTH

def row(fill=1):
    """A row."""
    return [fill] * _WIDTH
'''
FILES = {"hubconf.py": HUBCONF, "hub_case_widths.py": "WIDTH = 2"}


@pytest.fixture(name="fetched", autouse=True)
def serve_repository(monkeypatch, tmp_path):
    """The addresses that were asked for. Each is answered here, with an archive of FILES."""
    asked = []

    def answer(url, **_):
        asked.append(url)
        response = io.BytesIO()
        with zipfile.ZipFile(response, "w") as archive:
            for name, text in FILES.items():
                archive.writestr(f"top/{name}", text)
        response.seek(0)
        response.headers = {}
        return response

    monkeypatch.setattr(urllib.request, "urlopen", answer)
    monkeypatch.setattr(torchshim.hub._Settings, "folder", str(tmp_path / "cache"))
    yield asked
    sys.modules.pop("hub_case_widths", None)


def test_local_folder(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, "utf-8")
    agree(lambda torch: (torch.hub.load(str(tmp_path), "row", fill=3, source="local"), str(tmp_path) in sys.path))
    fail_alike(lambda torch: torch.hub.load(str(tmp_path), "column", source="local"))
    (tmp_path / "hubconf.py").write_text("dependencies = ['no_such_package']\nrow = list", "utf-8")
    fail_alike(lambda torch: torch.hub.load(str(tmp_path), "row", source="local"), match="no_such_package")


def test_repository_is_downloaded_once_into_pytorchs_place(fetched, tmp_path):
    assert torchshim.hub.load("some/models:v1", "row", 5, trust_repo=True) == [5, 5]
    assert (torchshim.hub.list("some/models:v1"), torchshim.hub.help("some/models:v1", "row")) == (["row"], "A row.")
    assert fetched == ["https://github.com/some/models/zipball/v1"]
    assert sorted(path.name for path in (tmp_path / "cache").iterdir()) == ["some_models_v1", "trusted_list"]
    assert torchshim.hub.load("some/models:v1", "row", force_reload=True) == [1, 1] and len(fetched) == 2


def test_nothing_is_downloaded_without_trust(fetched, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: "")
    with pytest.raises(RuntimeError, match="not trusted"):
        torchshim.hub.load("some/models", "row")
    with pytest.raises(ValueError, match="may be a stranger's"):
        torchshim.hub.load("pytorch/vision:0123abc", "row")
    assert not fetched
