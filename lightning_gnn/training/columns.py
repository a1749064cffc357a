"""What `predict` writes of each graph: the target's columns, intervals, and whether the graph is in the domain."""

from typing import Any

import numpy as np

from lightning_gnn.data import Batch
from lightning_gnn.data.features.subtrees import SubtreeLabeller
from lightning_gnn.nn.counts.table import Counts
from lightning_gnn.nn.ensemble import Ensemble

DOMAIN = ("in_domain", "nearest", "similarity")


class Columns:
    def __init__(self, ensemble: Ensemble, label: SubtreeLabeller) -> None:
        self.ensemble, self.label = ensemble, label
        self.counts = ensemble.counts if ensemble.calibrates else None
        self.training_graphs = self.counts.names if self.counts else []
        self.names = [*self._columns(np.zeros((0, ensemble.target.outputs))), *(DOMAIN if self.counts else ())]

    def __call__(self, batch: Batch, predictions: np.ndarray) -> dict[int, tuple[Any, ...]]:
        """The cells under `names`, by position in the dataset, of each graph whose `predictions` [B, K] are finite.

        It is quickest straight after the batch was predicted, while the count models still know its neighbours.
        """
        columns = list(self._columns(np.nan_to_num(predictions)).values())
        if self.counts:
            labels, context = self.label(batch.host)
            similarity, row, near = self.counts.nearest(Counts.of(labels, batch.host.nodes.sizes, context))
            columns.append((near & ~self.label.unseen(batch.host).numpy()).tolist())
            columns += [[self.training_graphs[k] for k in row], similarity.astype(np.float64).round(3).tolist()]
        rows = zip(batch.ids.tolist(), zip(*columns, strict=True), np.isfinite(predictions).all(1), strict=True)
        return {i: cells for i, cells, finite in rows if finite}

    def _columns(self, predictions: np.ndarray) -> dict[str, list[Any]]:
        target, blend = self.ensemble.target, self.ensemble.blend
        intervals = target.intervals(predictions, blend.radius.numpy(force=True)) if blend and self.counts else {}
        return target.columns(predictions) | intervals
