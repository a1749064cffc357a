"""What a model must know of its data. It travels in the checkpoint."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from lightning_gnn.data.features import Features
from lightning_gnn.data.graphset import GraphSet
from lightning_gnn.data.splits import Split

IMBALANCE = 0.7  # accuracy says little once always answering the commonest class scores this much


@dataclass(frozen=True)
class Schema:
    features: Features
    classes: list[str]  # empty for several tasks
    tasks: list[str]  # empty for a single task
    metric: str  # accuracy, roc_auc or average_precision
    class_weights: list[float] | None = None  # of each class, or of each task's positives

    @classmethod
    def fit(cls, graphs: GraphSet, split: Split, features: Features, weight_classes: bool = False) -> "Schema":
        """Choose the metric and the weights from the training labels."""
        y = graphs.y[split.train]
        if graphs.tasks:
            metric = "roc_auc"
            weights = np.maximum((y == 0).sum(0), 1) / np.maximum((y == 1).sum(0), 1)
        else:
            counts = np.bincount(y, minlength=len(graphs.classes))
            imbalanced = counts.max() >= IMBALANCE * len(y)
            # ROC-AUC is undefined on one class, so it could not choose a checkpoint.
            metric = "roc_auc" if imbalanced and graphs.labels_vary(split.val) else "accuracy"
            weights = np.where(counts, len(y) / np.count_nonzero(counts) / np.maximum(counts, 1), 1)
        chosen = weights.tolist() if weight_classes else None
        return cls(features, graphs.classes, graphs.tasks, graphs.metric or metric, chosen)

    @property
    def outputs(self) -> int:
        return len(self.tasks or self.classes)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Schema":
        return replace(cls(**values), features=Features.from_dict(values["features"]))
