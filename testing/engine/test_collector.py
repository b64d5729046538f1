"""The engine neither sets off Python's collector nor relies on it."""

import gc
import weakref

import pytest

import torchshim as torch


@pytest.fixture(autouse=True)
def usual_collector():
    threshold = gc.get_threshold()
    yield
    gc.set_threshold(*threshold)
    gc.enable()


def recorded(rounds):
    x = torch.ones(1 << 16)
    for _ in range(rounds):
        x = x + 1
    return x


def collections():
    return sum(item["collections"] for item in gc.get_stats())


def test_a_long_graph_sets_off_no_collection():
    assert recorded(1500)[0] == 1501
    gc.collect()
    before, threshold = collections(), gc.get_threshold()
    result = recorded(1500)
    assert collections() == before
    assert result[0] == 1501 and gc.get_threshold() == threshold


def test_the_users_cycles_are_collected_once_the_graph_has_run():
    class Holder(list):
        """It can be referred to weakly."""

    gc.collect()
    result, holder = recorded(500), Holder()
    holder.append(holder)
    reference = weakref.ref(holder)
    del holder
    assert result[0] == 501
    kept = [[] for _ in range(2 * gc.get_threshold()[0])]
    assert kept and reference() is None


@pytest.mark.parametrize("first", [0, 1234])
def test_the_users_threshold_stands(first):
    result = recorded(100)
    gc.set_threshold(first, 11)
    more = recorded(300)
    assert (result + more)[0] == 402 and gc.get_threshold()[:2] == (first, 11)


def test_tracing_on_symbols_holds_no_tensor():
    gc.disable()
    for size in range(40, 46):
        x = torch.randn(2, 3, size, size + 7, requires_grad=True)
        reference = weakref.ref(x)
        torch.nn.functional.conv2d(x, torch.ones(4, 3, 3, 2), dilation=(3, 2)).sum().backward()
        del x
        assert reference() is None
