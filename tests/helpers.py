"""Generated graphs, as dense (x, adjacency) pairs and as batches."""

import numpy as np
import torch

from registry import Graphs


def random_graph(nodes, channels, degree=3, dtype=torch.float32):
    upper = (torch.rand(nodes, nodes) < degree / nodes).triu(1)
    return torch.randn(nodes, channels, dtype=dtype), (upper | upper.T).to(dtype)


def batch_of(graphs, edge_features=0):
    """As a loader would give it. An edge's features follow from its two nodes, so not from the batch."""
    xs, adjacencies = zip(*graphs, strict=True)
    x, edges = torch.cat(xs), torch.block_diag(*adjacencies)
    row, column = edges.nonzero().T
    rowptr = torch.searchsorted(row.contiguous(), torch.arange(len(x) + 1))
    edge_attr = (x[row] + x[column])[:, :edge_features] if edge_features else None
    return Graphs.from_csr(x, rowptr, column.contiguous(), np.array([len(x) for x in xs]), edge_attr)
