"""The data and the plain PyG models that explanations.py explains."""

import zipfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn import Module
from torch.nn.functional import cross_entropy, one_hot
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GIN, global_add_pool
from torch_geometric.utils import to_scipy_sparse_matrix

from lightning_gnn.data.node_sets import NODE_SETS

MUTAGENIC = 0


def published_graph(mirror: Path, name: str) -> Data:
    with np.load(mirror / "explain" / f"{name}.npz") as arrays:
        data = Data(**{key: torch.from_numpy(value) for key, value in arrays.items()})
    motif_edges = to_scipy_sparse_matrix(data.edge_index[:, data.edge_gt], num_nodes=len(data.x))
    component = torch.from_numpy(connected_components(motif_edges)[1]).long()
    data.motif = torch.where(component.bincount()[component] > 1, component, -1)
    return data


def generated_graph(name: str) -> Data:
    data = NODE_SETS[name](0)
    data.train_mask = torch.rand(len(data.x), generator=torch.Generator().manual_seed(0)) < 0.8
    return data


@cache
def molecules(mirror: Path) -> tuple[list[Data], list[Data]]:
    """Mutagenicity's training (80%) and test (10%) molecules. `edge_gt` marks the NO2 and NH2 bonds."""
    with zipfile.ZipFile(mirror / "tu" / "Mutagenicity.zip") as archive:
        edges, graph, labels, atoms = (
            torch.from_numpy(np.loadtxt(archive.open(f"Mutagenicity/Mutagenicity_{name}.txt"), int, delimiter=","))
            for name in ("A", "graph_indicator", "graph_labels", "node_labels")
        )
    truth = torch.from_numpy(np.loadtxt(mirror / "explain" / "Mutagenicity_edge_gt.txt")).bool()
    edges, graph = edges - 1, graph - 1
    sizes, bonds = graph.bincount(), graph[edges[:, 0]].bincount(minlength=len(labels)).tolist()
    columns = one_hot(atoms).float().split(sizes.tolist()), edges.split(bonds), truth.split(bonds), labels
    graphs = [
        Data(x=x, edge_index=(edge_list - first).T, edge_gt=edge_gt, y=y[None])
        for x, edge_list, edge_gt, y, first in zip(*columns, sizes.cumsum(0) - sizes, strict=True)
    ]
    graphs = [graphs[i] for i in torch.randperm(len(graphs), generator=torch.Generator().manual_seed(0))]
    return graphs[: len(graphs) * 8 // 10], graphs[len(graphs) * 9 // 10 :]


class MoleculeGIN(Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.gin = GIN(features, 32, 3, 32, norm="batch_norm", jk="cat")
        self.head = torch.nn.Linear(32, 2)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        return self.head(global_add_pool(self.gin(x, edge_index).relu(), batch))


def untrained_node_model(data: Data, seed: int) -> Module:
    torch.manual_seed(seed)
    return GIN(data.num_features, 20, 3, int(data.y.max()) + 1, norm="batch_norm", jk="cat").eval()


def node_model(data: Data, seed: int, path: Path) -> Module:
    model = untrained_node_model(data, seed)

    def loss(graph: Data) -> Tensor:
        return cross_entropy(model(graph.x, graph.edge_index)[graph.train_mask], graph.y[graph.train_mask])

    return _trained(model, loss, [data], epochs=400, rate=0.01, path=path)


def molecule_model(train: list[Data], seed: int, path: Path) -> Module:
    torch.manual_seed(seed)
    model = MoleculeGIN(train[0].num_features)

    def loss(graphs: Data) -> Tensor:
        return cross_entropy(model(graphs.x, graphs.edge_index, graphs.batch), graphs.y)

    batches = [Batch.from_data_list(train[i : i + 64]) for i in range(0, len(train), 64)]
    return _trained(model, loss, batches, epochs=30, rate=0.005, path=path)


def _trained(
    model: Module, loss: Callable[[Data], Tensor], batches: Sequence[Data], epochs: int, rate: float, path: Path
) -> Module:
    if not path.exists():
        optimizer = torch.optim.Adam(model.train().parameters(), rate, weight_decay=1e-3, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
        for _ in range(epochs):
            for i in torch.randperm(len(batches)).tolist():
                optimizer.zero_grad()
                loss(batches[i]).backward()
                optimizer.step()
            schedule.step()
        torch.save(model.state_dict(), path)
    model.load_state_dict(torch.load(path))
    return model.eval().requires_grad_(False)  # spares GNNExplainer gradients that it does not use
