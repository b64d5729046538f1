"""torch_geometric's quick-start jobs, on made-up graphs."""

import copy
import io

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric import EdgeIndex, Index, nn, transforms, utils
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

NODE_MODELS = {"GCN": lambda: (nn.GCNConv(12, 16), nn.GCNConv(16, 3)),
               "GAT": lambda: (nn.GATConv(12, 4, heads=4), nn.GATConv(16, 3)),
               "SAGE": lambda: (nn.SAGEConv(12, 16), nn.SAGEConv(-1, 3, aggr="max"))}


def graph(nodes, edges, dtype=None):
    pairs = utils.to_undirected(utils.remove_self_loops(torch.randint(nodes, (2, edges)))[0], num_nodes=nodes)
    return Data(x=torch.randn(nodes, 12, dtype=dtype), edge_index=pairs, y=torch.randint(3, (nodes,)))


def adjacency(data, form):
    if form == "pairs":
        return data.edge_index
    if form == "EdgeIndex":
        return EdgeIndex(data.edge_index, sparse_size=(data.num_nodes,) * 2).sort_by("col", stable=True).values
    return transforms.ToSparseTensor(layout=getattr(torch, form))(data).adj_t


def classify_nodes(model, form, steps=3, nodes=60, dtype="float32", device="cpu"):
    """The losses and the last scores of a two-layer network, whose graph is given in one of several forms."""
    data, layers = graph(nodes, 3 * nodes, getattr(torch, dtype)), torch.nn.ModuleList(NODE_MODELS[model]())
    edges, features = adjacency(data, form).to(device), data.x.to(device)
    optimizer, losses = torch.optim.SGD(layers.to(features).parameters(), 0.1, momentum=0.9), []
    for _ in range(steps):
        optimizer.zero_grad()
        scores = layers[1](layers[0](features, edges).tanh(), edges)
        losses.append(F.cross_entropy(scores, data.y.to(device)))
        losses[-1].backward()
        optimizer.step()
    return losses, scores


def classify_graphs(form, workers=0):
    """Training on shuffled batches of graphs of different sizes."""
    graphs = [graph(5 + size, 12) for size in range(10)]
    for item in graphs:
        item.y, item.edge_index = item.y[:1], adjacency(item, form)
    model = nn.GraphSAGE(12, 16, 2, 3)
    optimizer, seen = torch.optim.Adam(model.parameters(), 0.01), []
    for batch in DataLoader(graphs, batch_size=4, shuffle=True, num_workers=workers):
        optimizer.zero_grad()
        loss = F.cross_entropy(nn.global_mean_pool(model(batch.x, batch.edge_index), batch.batch), batch.y)
        loss.backward()
        optimizer.step()
        seen.append((loss, repr(batch), type(batch.edge_index).__name__, repr(batch[1].edge_index)))
    return seen


def index_types():
    """What `EdgeIndex` and `Index` know of themselves after each op, and their products."""
    edges = EdgeIndex([[0, 1, 1, 2], [1, 0, 2, 1]], sparse_size=(3, 3), sort_order="row", is_undirected=True)
    index, file = Index([0, 1, 1, 2], dim_size=3, is_sorted=True), io.BytesIO()
    edges.fill_cache_().validate()
    torch.save([edges, index], file)
    features, weights = torch.randn(3, 2, requires_grad=True), torch.rand(4)
    products = [edges.matmul(features), edges.matmul(features, weights, reduce="mean"), edges @ features.detach(),
                edges.flip(0).matmul(features, transpose=True), edges.matmul(features.detach(), reduce="max"),
                torch.sparse.mm(edges, features.detach(), "mean"), features[index], features.index_select(0, edges[1])]
    sum(item.square().sum() for item in products).backward()
    squared, values = edges.matmul(edges)
    results = [edges.clone(), edges.int(), edges.float(), edges.flip(0), edges[:, 1:3], edges[:, edges[0] != 1],
               edges[0], *edges, edges + 2, edges.clone().sub_(0), torch.cat([edges, edges + 3], dim=1), edges.t(),
               edges.narrow(1, 0, 2), edges.index_select(1, index), edges.sort_by("col").values, edges.get_csc(),
               edges.sparse_narrow(0, 1, 2), edges.to_sparse_csr(), EdgeIndex(edges.to_sparse_coo()), index.flip(0),
               index.flip(0).sort().values, index[1:], index + index, 1 + index, index[index], index.get_indptr(),
               copy.deepcopy(edges), torch.load(io.BytesIO(file.getvalue())), utils.degree(edges[0]),
               utils.add_self_loops(edges)[0], edges.tolist(), np.array(index)]
    return list(map(repr, results)), products, features.grad, squared.to_dense(values)
