"""A save reaches every name and handle of its file, and the path leads to a whole checkpoint at every moment."""
# pylint: disable=missing-function-docstring

import concurrent.futures
import io
import os
import sys
import tempfile

import pytest

import torchshim
from testing.oracle import agree
from testing.processes import run_script


def read(torch, file):
    file.seek(0)
    return torch.load(io.BytesIO(file.read()))


@pytest.mark.parametrize("make, name", [
    (tempfile.NamedTemporaryFile, lambda file: file.name),
    (tempfile.NamedTemporaryFile, lambda file: f"/dev/fd/{file.fileno()}"),
    (tempfile.TemporaryFile, lambda file: f"/dev/fd/{file.fileno()}"),
    (lambda: os.fdopen(os.memfd_create("saved"), "r+b"), lambda file: f"/proc/self/fd/{file.fileno()}")])
def test_an_open_file_gets_every_save(make, name):
    def program(torch):
        with make() as file:
            found = []
            for size in (3, 5000, 2):
                torch.save(torch.arange(size), name(file))
                found += [read(torch, file), torch.load(name(file))]
            return found

    agree(program)


def test_links_and_readers_get_the_save(tmp_path):
    def program(torch):
        (folder := tmp_path / torch.__name__).mkdir()
        torch.save(torch.zeros(900), folder / "a")
        with open(folder / "a", "rb") as reader:
            torch.save(torch.ones(2), folder / "a")
            seen = read(torch, reader)
        os.link(folder / "a", folder / "b")
        os.symlink("b", folder / "c")
        torch.save(torch.ones(1), folder / "c")
        return seen, [torch.load(folder / name) for name in "abc"], sorted(os.listdir(folder))

    agree(program)


def test_a_file_that_the_parent_holds_gets_a_childs_save(tmp_path):
    with tempfile.NamedTemporaryFile() as file:
        run_script(tmp_path, f"import torch; torch.save(1, {file.name!r}); torch.save(2, {file.name!r})")
        assert read(torchshim, file) == 2


def test_a_pipe_is_written_directly(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_bytes)
        torchshim.save(4, pipe)
    assert torchshim.load(io.BytesIO(received.result())) == 4 and pipe.is_fifo()


@pytest.mark.skipif(os.geteuid(), reason="only root can give a file away")
def test_owner_and_mode_stay_and_the_folder_need_not_be_writable(tmp_path):
    torchshim.save(0, path := tmp_path / "model.pt")
    os.chown(path, 1234, 1234)
    path.chmod(0o666)
    torchshim.save(1, path)
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (1234, 1234, 0o666)
    done = run_script(tmp_path, """
        import os, tempfile, torch
        with tempfile.TemporaryDirectory() as folder:
            torch.save(None, path := f"{folder}/model.pt")
            os.chown(path, 1234, 1234)
            os.chmod(path, 0o666)
            for mode in (0o755, 0o777, 0o1777):
                os.chmod(folder, mode)
                if not os.fork():
                    os.setuid(4321)
                    torch.save(mode, path)
                    os._exit(0)
                os.wait()
                print(torch.load(path) == mode, os.stat(path).st_uid, os.listdir(folder))
        """)
    assert done.stdout == "True 1234 ['model.pt']\n" * 3


@pytest.mark.parametrize("linked", [False, True])
def test_mapped_tensors_keep_their_values(linked, tmp_path):
    torchshim.save(torchshim.arange(5000), path := tmp_path / "a")
    if linked:
        os.link(path, tmp_path / "b")
    mapped = torchshim.load(path, mmap=True)
    torchshim.save(mapped[:2] + 7, path)
    assert mapped.tolist() == list(range(5000))
    assert all(torchshim.load(item).tolist() == [7, 8] for item in tmp_path.iterdir())


def test_the_path_of_a_linked_file_is_whole_at_every_line(tmp_path):
    old, new, path, seen = list(range(3000)), "new", tmp_path / "a", []
    torchshim.save(old, path)
    os.link(path, tmp_path / "b")

    def look(frame, *_):
        if frame.f_globals["__name__"] not in ("torchshim.serialization._replacing", "shutil"):
            return None
        seen.append(path.read_bytes())
        return look

    sys.settrace(look)
    try:
        torchshim.save(new, path)
    finally:
        sys.settrace(None)
    assert [torchshim.load(io.BytesIO(data)) for data in dict.fromkeys(seen)] == [old, new]
