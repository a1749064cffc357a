"""configs/paper.yaml as a practised user of PyG, or of torch-geometric-pool (tgp), would write it: a bare loop."""

import time
from importlib.util import find_spec

import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import scatter, subgraph, to_dense_adj, to_dense_batch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")  # as `fit` chooses
WIDTH = 32
CLUSTERING = {"mincut": "mincut", "diffpool": "diff", "dmon": "dmon", "justbalance": "jb"}  # with tgp's names
DROPPING = {"topk": "topk", "sag": "sag", "asap": "asap", "edge": "ec", "kmis": "kmis"}
READOUTS = {
    "gmt": lambda: (pyg.aggr.GraphMultisetTransformer(WIDTH, 10, heads=4, layer_norm=True), WIDTH),
    "set2set": lambda: (pyg.aggr.Set2Set(WIDTH, 3), 2 * WIDTH),
    "sort": lambda: (pyg.aggr.SortAggregation(30), 30 * WIDTH),
}


def modes(pool, prune):
    """Each way to write the model, those that do not pad first."""
    tgp = ["tgp unpadded", "tgp padded"] if pool in CLUSTERING else ["tgp"] * (pool in DROPPING)
    libraries = (tgp if find_spec("tgp") else []) + ["pyg"] * (pool not in ("justbalance", "kmis"))
    scorings = ["looped MVP", "padded MVP"] if prune == "mvp" else [None]
    return [(library, scoring) for scoring in scorings for library in libraries]


def as_pyg(loader):
    """The very graphs and features that our side trains on."""
    batches = (loader.collate(loader.ids[i : i + 1]) for i in range(len(loader.ids)))
    return [Data(batch.graphs.x, batch.graphs.edge_index.flip(0), y=batch.y) for batch in batches]


class Scoring(nn.Module):
    """MVP, with one normalisation of the edges for all the views."""

    def __init__(self, inputs, padded):
        super().__init__()
        self.padded, self.views = padded, nn.ModuleList()
        for columns in (torch.randperm(max(inputs, 8)) % inputs).tensor_split(8):
            self.views.append(nn.Sequential(nn.Linear(len(columns), 32), nn.Linear(32, 8, bias=False)))
            self.views[-1].register_buffer("columns", columns)
        self.convolve, self.decode = pyg.SimpleConv(), nn.Linear(64, inputs)

    def forward(self, data):
        def mean(values):
            return scatter(values, data.batch, reduce="mean")

        z = torch.cat([view(data.x[:, view.columns]) for view in self.views], 1)
        z = self.convolve(z, *gcn_norm(data.edge_index, num_nodes=len(z))).relu()
        feature_errors = (self.decode(z).relu() - data.x).square().sum(1)
        edge_loss, edge_errors = self._padded(data, z) if self.padded else self._looped(data, z)
        score = 0.6 * edge_errors + 0.4 * feature_errors.detach()
        excess = score - mean(score)[data.batch]
        kept = excess <= 2 * mean(excess.square()).sqrt()[data.batch] + 1e-5
        return kept, edge_loss + mean(feature_errors).mean() / data.num_features

    def _padded(self, data, z):
        z, real = to_dense_batch(z, data.batch)
        a, logits, both = to_dense_adj(data.edge_index, data.batch), z @ z.mT, real[:, None] & real[..., None]
        sums = binary_cross_entropy_with_logits(logits, a, both, reduction="none").sum((1, 2))
        return (sums / real.sum(1) ** 2).mean(), ((logits.detach().sigmoid() - a).square() * both).sum(2)[real]

    def _looped(self, data, z):
        local = data.edge_index - data.ptr[data.batch[data.edge_index[0]]]
        counts = data.batch[data.edge_index[0]].bincount(minlength=data.num_graphs).tolist()
        loss, errors = 0, []
        for codes, (row, column) in zip(z.split(data.ptr.diff().tolist()), local.split(counts, 1), strict=True):
            logits = codes @ codes.T
            a = torch.zeros_like(logits).index_put_((row, column), logits.new_ones(()))
            loss = loss + binary_cross_entropy_with_logits(logits, a)
            errors.append((logits.detach().sigmoid() - a).square().sum(1))
        return loss / data.num_graphs, torch.cat(errors)


class GCS(nn.Module):
    def __init__(self, inputs, dense=False):
        super().__init__()
        self.skip = nn.Linear(inputs, WIDTH, bias=False)
        self.conv = pyg.DenseGCNConv(inputs, WIDTH) if dense else pyg.GCNConv(inputs, WIDTH, add_self_loops=False)

    def forward(self, x, edges, weight=None):
        mixed = self.conv(x, edges, add_loop=False) if x.dim() == 3 else self.conv(x, edges, weight)
        return (mixed + self.skip(x)).relu()


def _tgp(pool, **options):
    from tgp.poolers import get_pooler

    return get_pooler((CLUSTERING | DROPPING)[pool], in_channels=WIDTH, **options)


class Clustering(nn.Module):
    def __init__(self, pool, library):
        super().__init__()
        self.pool, self.library = pool, library
        self.convs = nn.ModuleList(GCS(WIDTH, dense=True) for _ in range(2))
        if library != "pyg":  # the second level has 20 nodes in every graph, so it never needs padding
            layers = [_tgp(pool, k=20, batched=library == "tgp padded"), _tgp(pool, k=10)]
        elif pool == "dmon":
            layers = [pyg.DMoNPooling(WIDTH, k) for k in (20, 10)]
        else:
            layers = [(pyg.DenseGCNConv if pool == "diffpool" else nn.Linear)(WIDTH, k) for k in (20, 10)]
        self.layers = nn.ModuleList(layers)

    def forward(self, x, edges, batch):
        loss, real = 0, None
        if self.library == "pyg":
            (x, real), edges = to_dense_batch(x, batch), to_dense_adj(edges, batch)
        for layer, conv in zip(self.layers, self.convs, strict=True):
            if self.library != "pyg":
                out = layer(x=x, adj=edges, batch=batch)
                x, edges, losses = out.x, out.edge_index, out.get_loss_value()
            elif self.pool == "diffpool":
                x, edges, *losses = pyg.dense_diff_pool(x, edges, layer(x, edges, real), real)
            elif self.pool == "dmon":  # without the small weight, one edgeless graph makes the batch NaN
                _, x, edges, *losses = layer(x, edges + 1e-9, real)
            else:
                x, edges, *losses = pyg.dense_mincut_pool(x, edges + 1e-9, layer(x), real)
            x, loss, real, batch = conv(x, edges), loss + sum(losses), None, None
        return x.mean(1), loss


class Dropping(nn.Module):
    def __init__(self, pool, library):
        super().__init__()
        self.pool, self.library = pool, library
        layers = {
            "topk": lambda: pyg.TopKPooling(WIDTH, 0.8),
            "sag": lambda: pyg.SAGPooling(WIDTH, 0.8, pyg.GCNConv),
            "asap": lambda: pyg.ASAPooling(WIDTH, 0.5),
            "edge": lambda: pyg.EdgePooling(WIDTH),
        }
        options = {"topk": {"ratio": 0.8}, "sag": {"ratio": 0.8, "GNN": pyg.GCNConv}, "asap": {"ratio": 0.5}}
        make = layers.get(pool, nn.Identity) if library == "pyg" else lambda: _tgp(pool, **options.get(pool, {}))
        self.layers = nn.ModuleList(make() for _ in range(2))
        self.convs = nn.ModuleList(GCS(WIDTH) for _ in range(2))
        self.read_out, width = READOUTS[pool]() if pool in READOUTS else (pyg.global_mean_pool, None)
        self.project = nn.Linear(width, WIDTH) if width else nn.Identity()

    def forward(self, x, edges, batch):
        weight = None
        for layer, conv in zip(self.layers, self.convs, strict=True):
            if self.library != "pyg":
                out = layer(x=x, adj=edges, edge_weight=weight, batch=batch)
                x, edges, weight, batch = out.x, out.edge_index, out.edge_weight, out.batch
            elif self.pool == "edge":
                x, edges, batch, _ = layer(x, edges, batch)
            elif self.pool in DROPPING:
                x, edges, weight, batch, *_ = layer(x, edges, weight, batch)
            x = conv(x, edges, weight)
        return self.project(self.read_out(x, batch)), 0


class Model(nn.Module):
    def __init__(self, inputs, classes, pool, library, scoring):
        super().__init__()
        self.prune = scoring and Scoring(inputs, scoring == "padded MVP")
        self.first, self.head = GCS(inputs), nn.Linear(WIDTH, classes)
        self.rest = (Clustering if pool in CLUSTERING else Dropping)(pool, library)

    def forward(self, data):
        x, edges, batch, loss = data.x, data.edge_index, data.batch, 0
        if self.prune:
            kept, loss = self.prune(data)
            x, batch, edges = x[kept], batch[kept], subgraph(kept, edges, relabel_nodes=True)[0]
        summary, pool_loss = self.rest(self.first(x, edges), edges, batch)
        return self.head(summary), loss + pool_loss


def epoch_seconds(model, train, val, limit=float("inf")):
    """One epoch and its validation, or infinity once it has taken `limit` seconds."""
    optimizer, start = torch.optim.Adam(model.to(DEVICE).parameters(), 5e-4), time.perf_counter()
    for training, graphs in ((True, train), (False, val)):
        for data in DataLoader(graphs, 32, shuffle=training):
            with torch.set_grad_enabled(training):
                logits, loss = model(data := data.to(DEVICE))
                loss = loss + cross_entropy(logits, data.y)
            if training:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            if time.perf_counter() - start > limit:
                return float("inf")
    loss.item()  # waits for a GPU
    return time.perf_counter() - start
