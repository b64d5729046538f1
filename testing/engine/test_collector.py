"""Recording does not set off Python's cycle collector, and leaves the program's settings as they were."""

import gc

import pytest

import torchshim as torch
from torchshim._engine.runtime import recorder


@pytest.fixture(name="threshold")
def threshold_fixture():
    recorder.flush("the test")
    before = gc.get_threshold()
    gc.set_threshold(700, *before[1:])
    yield gc.get_threshold()
    gc.set_threshold(*before)


def long_graph():
    total = torch.ones(3, requires_grad=True)
    for _ in range(500):
        total = total * 1.5 / 1.5
    return total


def test_a_long_graph_sets_off_no_collection(threshold):
    long_graph().tolist()
    gc.collect()
    before = gc.get_stats()
    total = long_graph()
    assert gc.get_stats() == before
    assert total.tolist() == [1, 1, 1] and gc.get_threshold() == threshold


@pytest.mark.parametrize("chosen", [0, 123])
def test_a_threshold_that_the_program_sets_meanwhile_is_kept(threshold, chosen):
    first = long_graph()
    gc.set_threshold(chosen)
    (first + long_graph()).tolist()
    assert gc.get_threshold() == (chosen, *threshold[1:])
