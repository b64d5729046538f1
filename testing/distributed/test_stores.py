"""The stores, futures, and what `init_process_group` refuses."""

import threading
from datetime import timedelta

import pytest

import torchshim
from testing.oracle import agree, fail_alike, pytorch
from torchshim import distributed as dist
from torchshim._ranks.environment import free_port

SHORT = timedelta(seconds=0.05)


@pytest.fixture(name="make", params=["hash", "file", "tcp", "prefix"])
def store_maker(request, tmp_path):
    """Makes a store on either side. PyTorch's TCP store listens on every interface, so its HashStore stands in."""

    def make(torch):
        c10d = torch.distributed
        if request.param == "file":
            return c10d.FileStore(str(tmp_path / torch.__name__), 1)
        if request.param == "tcp" and torch is not pytorch:
            return c10d.TCPStore("127.0.0.1", 0, 1, True)
        return c10d.PrefixStore("part", c10d.HashStore()) if request.param == "prefix" else c10d.HashStore()

    return make


def test_keys_and_counters(make):
    def program(torch):
        store = make(torch)
        store.set("a", "one")
        store.multi_set(["b", "c"], [b"\xff\n\0", ""])
        store.append("a", " more")
        store.wait(["a", "b"])
        assert isinstance(store, torch.distributed.Store)
        return (store.get("a"), store.multi_get(["b", "c"]), store.add("n", 2), store.add("n", -5), store.get("n"),
                store.compare_set("a", "other", "two"), store.compare_set("a", "one more", "two"),
                store.compare_set("new", "", "made"), store.check(["a", "n"]), store.check(["a", "z"]),
                store.delete_key("c"), store.check(["c"]), store.clone().get("a"), store.timeout)

    agree(program)


def test_listing_and_queues(make):
    def program(torch):
        store = make(torch) if torch is torchshim else torch.distributed.HashStore()  # its FileStore has no queues
        store.set("a", "1")
        found = [store.list_keys(), store.num_keys(), store.delete_key("z"), store.has_extended_api()]
        for value in ("x", "y"):
            store.queue_push("q", value)
        found += [store.queue_len("q"), store.queue_pop("q"), store.queue_pop("q", False)]
        with pytest.raises(torch.distributed.QueueEmptyError):
            store.queue_pop("q", False)
        return found

    agree(program)


def test_waiting(make):
    store = make(torchshim)
    threading.Timer(0.05, store.set, ("late", "value")).start()
    assert store.get("late") == b"value"
    with pytest.raises(dist.DistStoreError, match="refused add"):
        store.add("late", 1)
    with pytest.raises(dist.DistStoreError, match="timeout.*never"):
        store.wait(["never"], SHORT)
    store.set_timeout(SHORT)
    with pytest.raises(dist.DistStoreError, match="timeout.*never"):
        store.get("never")


def test_tcp_clients_and_their_errors():
    server = dist.TCPStore("127.0.0.1", 0, 2, True, wait_for_workers=False)
    dist.TCPStore(server.host, server.port).set("large", "x" * 1_000_000)
    assert len(server.get("large")) == 1_000_000
    with pytest.raises(dist.DistNetworkError, match="must be free"):
        dist.TCPStore("127.0.0.1", server.port, is_master=True)
    with pytest.raises(dist.DistNetworkError, match="could not connect"):
        dist.TCPStore("127.0.0.1", free_port(), timeout=SHORT)
    with pytest.raises(dist.DistStoreError, match="1 of 2 have connected"):
        dist.TCPStore("127.0.0.1", 0, 2, True, SHORT)


def test_a_file_that_is_no_store_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes\n")
    with pytest.raises(dist.DistStoreError, match="not the file of a store"):
        dist.FileStore(str(tmp_path / "notes"), 1)
    assert (tmp_path / "notes").read_text() == "my notes\n"


@pytest.mark.parametrize("call", [
    lambda c10d: c10d.get_rank(), lambda c10d: c10d.barrier(), lambda c10d: c10d.destroy_process_group(),
    lambda c10d: c10d.init_process_group("gloo"), lambda c10d: c10d.init_process_group("gloo", "web://x", None, 1, 0),
    lambda c10d: c10d.init_process_group("gloo", "env://", store=c10d.HashStore()),
    lambda c10d: c10d.init_process_group("gloo", store=c10d.HashStore()),
    lambda c10d: c10d.init_process_group("gloo", timeout=5, store=c10d.HashStore(), rank=0, world_size=1)])
def test_calls_without_a_job(call):
    fail_alike(lambda torch: call(torch.distributed))
    assert not dist.is_initialized() and dist.group.WORLD is None


def test_bad_places_and_backends():
    for message, options in {"Invalid backend 'glue'": {"backend": "glue", "rank": 0}, "rank=1": {"rank": 1}}.items():
        with pytest.raises(ValueError, match=message):
            dist.init_process_group(store=dist.HashStore(), world_size=1, **options)


def test_backend_names():
    agree(lambda torch: [(c10d.Backend("GLOO"), c10d.Backend.NCCL, c10d.is_gloo_available(), c10d.is_ucc_available(),
                          c10d.get_default_backend_for_device("cuda"), c10d.is_backend_available("gloo"),
                          c10d.supports_complex(c10d.ReduceOp.MAX), repr(c10d.ReduceOp.SUM),
                          [kind.__name__ for kind in c10d.DistBackendError.__mro__]) for c10d in [torch.distributed]])
    assert dist.is_nccl_available() and dist.is_hccl_available() and dist.is_xccl_available()
    assert dist.is_mpi_available()


def test_mpi_is_not_offered_to_ranks_that_another_launcher_started(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert not dist.is_mpi_available() and not dist.is_backend_available("mpi")


def test_futures():
    def program(torch):
        first, second, seen = torch.futures.Future(), torch.futures.Future(), []
        following, both = first.then(lambda done: done.value() + 1), torch.futures.collect_all([first, second])
        first.add_done_callback(lambda done: seen.append(done.wait()))
        first.set_result(1)
        seen += [both.done(), following.wait()]
        second.set_result(5)
        return seen, [item.wait() for item in both.wait()], torch.futures.wait_all([first, second])

    def failing(torch):
        future = torch.futures.Future()
        future.set_exception(KeyError("lost"))
        future.then(lambda done: done.value()).wait()

    agree(program)
    fail_alike(failing, match="lost")
