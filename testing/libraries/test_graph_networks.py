"""torch_geometric."""

import pytest

FORMS = ["pairs", "EdgeIndex", "sparse_coo", "sparse_csr"]


def test_a_convolution_on_a_sparse_adjacency_and_the_index_types(sides):
    sides.agree("graph_networks.classify_nodes", "GCN", "sparse_csr")
    sides.agree("graph_networks.index_types")


@pytest.mark.thorough
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("model", ["GCN", "GAT", "SAGE"])
def test_node_classification(sides, model, form):
    sides.agree("graph_networks.classify_nodes", model, form)


@pytest.mark.thorough
@pytest.mark.parametrize("model, form, dtype", [("GCN", "sparse_csr", "float32"), ("GAT", "EdgeIndex", "float64")])
def test_a_graph_of_coras_size_trains_until_it_is_compiled(sides, model, form, dtype):
    """In float32, GAT's rectifiers tip one way or the other by rounding, and the runs part by 1e-4."""
    sides.agree("graph_networks.classify_nodes", model, form, steps=100, nodes=2708, dtype=dtype)


@pytest.mark.thorough
@pytest.mark.parametrize("form, workers", [("pairs", 0), ("pairs", 1), ("EdgeIndex", 0), ("EdgeIndex", 1)])
def test_batches_of_graphs(sides, form, workers):
    sides.agree("graph_networks.classify_graphs", form, workers)
