"""An ensemble's passes over whole datasets: fitting what rests on subtree counts, and scoring the members."""

import math

import numpy as np
import torch

from lightning_gnn.data import Batch, GraphDataModule, GraphLoader, GraphSet
from lightning_gnn.data.features.subtrees import SubtreeLabeller
from lightning_gnn.nn.counts.table import Counts
from lightning_gnn.nn.ensemble import Ensemble
from lightning_gnn.targets.metrics import Scorer
from lightning_gnn.training.epoch import Evaluation
from lightning_gnn.training.objective import named
from lightning_gnn.training.sample import costs
from registry.errors import UserError

NODES = 2**15  # at a time
MOST_NODES = 2**21  # in the graphs that are counted, which bounds the memory, the checkpoint and each prediction's time


def prepare(ensemble: Ensemble, label: SubtreeLabeller, data: GraphDataModule, seed: int) -> None:
    """Choose the embedded labels on the training graphs, and fit the count models on the validation graphs too."""
    if not ensemble.embeds and ensemble.counts is None:
        return
    train, val = _sample(data, seed)
    if (count := len(train) + len(val)) < (whole := len(data.split.train) + len(data.split.val)):
        data.summary["Subtrees"] = f"counted in a random {count:,} of the {whole:,} training and validation graphs"
    try:
        _fit(ensemble, label, data, train, val, seed)
    except MemoryError as error:
        raise UserError(
            f"There is not enough memory for the subtree counts of {count:,} graphs. One network needs none with "
            "--model.members 1 --model.calibrate false."
        ) from error


def _sample(data: GraphDataModule, seed: int) -> list[np.ndarray]:
    """The training and the validation graphs; or, if they have over MOST_NODES nodes, an equal share of each."""
    parts, rng = [data.split.train, data.split.val], np.random.default_rng(seed)
    share = MOST_NODES / sum(data.graphs.sizes[ids].sum() for ids in parts)
    if share >= 1:
        return parts
    return [np.sort(rng.permutation(ids)[: math.ceil(share * len(ids))]) for ids in parts]


def _fit(
    ensemble: Ensemble, label: SubtreeLabeller, data: GraphDataModule, train: np.ndarray, val: np.ndarray, seed: int
) -> None:
    loader = data.train_dataloader()
    ids = np.concatenate([train, val])
    counts = Counts.join([_count(label, batch) for batch in _batches(loader, ids)])
    if ensemble.embeds:  # a label's first occurrence in a graph is the token of the same number
        tokens, graphs = np.unique(counts.tokens[: counts.sizes[: len(train)].sum()], return_counts=True)
        labels = np.unique(np.concatenate([label(batch.host)[0].unique() for batch in _batches(loader, train)]))
        for network in ensemble:
            if network.embed is not None:
                network.embed.fit(torch.from_numpy(labels), torch.from_numpy(graphs[tokens.searchsorted(labels)]))
    if ensemble.counts is not None:
        validating = np.arange(len(ids)) >= len(train)
        ensemble.fit_counts(counts, data.graphs.y[ids], _names(data.graphs, ids), validating, seed)


def member_scores(ensemble: Ensemble, score: Scorer, found: Evaluation) -> dict[str, float]:
    """As `members/NAME/METRIC`, with each member's weight as one more."""
    assert ensemble.blend is not None and found.members is not None
    weights = dict(zip(ensemble.names, ensemble.blend.weights.tolist(), strict=True))
    scores: dict[str, float] = {}
    for name, outputs in ensemble.parts(found.members).items():
        weight = {"weight": weights[name]} if name in weights else {}
        scores |= named(f"members/{name}", score(outputs, found.y) | weight)
    return scores


def _batches(loader: GraphLoader, ids: np.ndarray) -> "map[Batch]":
    """All of `ids` in order, on every rank."""
    starts = np.unique(costs(loader.graphset, ids).cumsum() // NODES, return_index=True)[1]
    return map(loader.collate, np.split(ids, starts[1:]) if len(ids) else [])


def _count(label: SubtreeLabeller, batch: Batch) -> Counts:
    labels, context = label(batch.host)
    return Counts.of(labels, batch.host.nodes.sizes, context)


def _names(graphs: GraphSet, ids: np.ndarray) -> list[str]:
    names = graphs.ids or graphs.smiles
    return [names[i] if names else f"graph {i}" for i in ids]
