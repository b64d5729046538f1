"""datasets and torchdata give PyTorch's batches."""

import pytest

from testing.oracle import assert_same


def test_datasets_formats_and_streams(sides):
    sides.agree("data_sets.formatted")


@pytest.mark.parametrize("stream", [False, True], ids=["indexed", "stream"])
@pytest.mark.parametrize("options", [{}, pytest.param({"num_workers": 2}, marks=pytest.mark.thorough),
                                     {"num_workers": 2, "persistent_workers": True}], ids=str)
def test_stateful_loader_resumes_within_an_epoch(sides, stream, options):
    actual, expected = sides.both("data_sets.resumed", stream, **options)
    assert_same(actual, expected)
    assert_same(actual[2], expected[1])


def test_nodes_load_in_threads(sides):
    assert len(sides.agree("data_sets.graph_of_nodes")) == 3
