"""The table of training graphs with the models on it, as one module whose state a checkpoint holds."""

import json
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightning_gnn.nn.blend import Blend
from lightning_gnn.nn.counts import kernel
from lightning_gnn.nn.counts.forest import Forest
from lightning_gnn.nn.counts.table import Counts, Rows, Table
from lightning_gnn.targets import Target

MODELS: dict[str, Any] = {"kernel": kernel.Kernel, "forest": Forest}
OUTSIDE = 0.05  # the fraction of held-out graphs that lie too far from the others to be in the domain
SAMPLED = 1000  # graphs, to find that distance


class CountModels(nn.Module):
    """Its arrays are no buffers, so they stay on the CPU and are not sent to every rank at every step."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target = target
        self.table: Table | None = None
        self.models: dict[str, Any] = {}
        self.state: dict[str, Any] = {}  # `names`, `least_similarity`, and each model's `calibration` and `held_out`
        self._latest: tuple[Counts, np.ndarray, np.ndarray] | None = None  # a batch, and `_nearest` of it

    def fit(
        self, counts: Counts, y: np.ndarray, names: list[str], validating: np.ndarray, predict: bool, seed: int
    ) -> None:
        """On the training and validation graphs. Without `predict`, only the table and the domain are fitted."""
        self._latest = None
        self.table, rows = table, _ = Table.fit(counts)
        first = np.unique(rows, return_index=True)[1]
        sample = np.unique(rows[validating] if validating.any() else rows)[:SAMPLED]
        least = np.quantile(self._nearest(table.own[sample], sample)[0], OUTSIDE, method="lower")
        self.state = {"names": json.dumps([names[i] for i in first]), "least_similarity": float(least)}

        labels = _mean_by_row(self.target.regressand(y), rows)
        for name, kind in MODELS.items():
            if predict and (name != "kernel" or len(table.keys) <= kernel.MOST_GRAPHS):
                self.models[name], held_out = kind.fit(table, labels, seed)
                outputs, calibration = self.target.from_regressed(torch.from_numpy(held_out)), Blend(self.target, [1.0])
                calibration.fit(outputs[rows, None], torch.from_numpy(y), freedom=1.0)
                self.state[name] = {"held_out": outputs.float(), "scale": calibration.scale, "shift": calibration.shift}

    def forward(self, counts: Counts, held_out: bool) -> Tensor:
        """Each model's outputs [B, models, K]. If `held_out`, a graph that they were fitted on is left out of them."""
        assert self.table is not None
        found = self.table.find(counts) if held_out else np.full(len(counts.sizes), -1)
        new, outputs = np.flatnonzero(found < 0), []
        estimates = self._estimate(counts, new) if len(new) else {}
        for name in self.models:
            state = self.state[name]
            values = state["held_out"][found]
            if estimates:
                values[new] = self.target.from_regressed(torch.from_numpy(estimates[name])).float()
            outputs.append(values * state["scale"] + state["shift"])
        return torch.stack(outputs, 1)

    def _estimate(self, counts: Counts, new: np.ndarray) -> dict[str, np.ndarray]:
        """Each model's estimates for the graphs at `new`. The kernel's similarities also show the nearest graphs."""
        assert self.table is not None
        rows = self.table.rows(counts)[new]
        estimates = {"forest": self.models["forest"].predict(self.table, rows)}
        if "kernel" in self.models:
            blocks = [
                (self.models["kernel"].predict_block(self.table, block, similarity), *_largest(similarity))
                for block, similarity in self.table.similarities(rows)
            ]
            estimates["kernel"], similarity, row = map(np.concatenate, zip(*blocks, strict=True))
            self._latest = (counts, similarity, row) if len(new) == len(counts.sizes) else None
        return estimates

    def nearest(self, counts: Counts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each graph's similarity to the most similar one in the table, that one's row, and whether it is near: [B]."""
        assert self.table is not None
        if self._latest and self._latest[0].has_tokens_of(counts):
            _, similarity, row = self._latest
        else:
            similarity, row = self._nearest(self.table.rows(counts))
        own, context = self.table.own.context, self.table.standardized(counts.context)
        beyond = (context < own.min(0) - 1) | (context > own.max(0) + 1)  # by a deviation
        return similarity, row, (similarity >= self.state["least_similarity"]) & ~beyond.any(1)

    @property
    def names(self) -> list[str]:
        """Of the table's rows."""
        return json.loads(self.state["names"])

    def _nearest(self, rows: Rows, but: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        assert self.table is not None
        found, start = [], 0
        for _, similarity in self.table.similarities(rows):
            if but is not None:
                similarity[range(len(similarity)), but[start : (start := start + len(similarity))]] = 0
            found.append(_largest(similarity))
        similarities, nearest = map(np.concatenate, zip(*found, strict=True))
        return similarities, nearest

    def get_extra_state(self) -> dict[str, Any]:
        parts = {"table": self.table, **self.models} if self.table else {}
        arrays = {
            key: {f.name: torch.from_numpy(getattr(part, f.name)) for f in fields(part)} for key, part in parts.items()
        }
        return {"arrays": arrays, "state": self.state}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._latest = None
        arrays = {key: {name: t.cpu().numpy() for name, t in part.items()} for key, part in state["arrays"].items()}
        self.table = Table(**arrays.pop("table")) if arrays else None
        self.models, self.state = {key: MODELS[key](**part) for key, part in arrays.items()}, state["state"]


def _largest(similarity: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Of each row [b]: the value, and the first column that has it. NumPy is several times as quick at this."""
    columns = (values := similarity.numpy()).argmax(1)
    return values[np.arange(len(values)), columns], columns


def _mean_by_row(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """[n, K] from [B, K]. Where a row has no label, it gets the column's mean."""
    known = ~np.isnan(labels)
    sums, counts = np.zeros((2, rows.max() + 1, labels.shape[1]))
    np.add.at(sums, rows, np.nan_to_num(labels))
    np.add.at(counts, rows, known)
    return np.where(counts, sums / counts.clip(min=1), sums.sum(0) / counts.sum(0).clip(min=1))
