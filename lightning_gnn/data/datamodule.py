"""The LightningDataModule: a dataset, its split, and features fitted on the training part."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule

from lightning_gnn.data.features import Features
from lightning_gnn.data.graphset import NO_NODES, GraphSet
from lightning_gnn.data.loader import GraphLoader
from lightning_gnn.data.planting import plant
from lightning_gnn.data.schema import Schema
from lightning_gnn.data.sources import TABLES, load, local_path
from lightning_gnn.data.splits import KINDS, PARTS, Split, make_split
from registry.errors import UserError

FOLDS = 10
LISTED = 20  # how many left-out graphs a note names
RANGES = {"batch_size": (1, np.inf), "folds": (2, np.inf), "split_seed": (0, np.inf), "planted": (0, 1)}


class GraphDataModule(LightningDataModule):
    """Graphs to classify.

    Args:
        dataset: `motifs` (generated), a TU name, an `ogbg-mol*` name, or a path: a TU folder or zip, a CSV of SMILES,
            or saved PyG graphs. In Python, a list of PyG `Data` too.
        split: `random` (stratified 81/9/10), `kfold`, `scaffold`, `official` (OGB's), or a JSON file.
        fold: Which fold tests, from 0, with `kfold` or a file of folds.
        folds: How many folds `kfold` makes.
        split_seed: Seeds the split and the planted nodes, and nothing else.
        batch_size: Graphs per step and device, at most.
        even_batches: Give all training steps the same number of graphs, within one. A last step of a few graphs
            upsets batch normalisation just before each validation.
        smiles_column: A CSV's column of molecules, if it is not `smiles`.
        label_columns: A CSV's column of classes, if it is not `label`; or a list of yes-or-no columns.
        weight_classes: Weight the loss so that rare classes count as much as common ones.
        planted: Add this share of spurious nodes, each with random labels and three random edges.
        degree: Give the model each node's degree, one-hot.
        clustering: Give the model each node's clustering coefficient.
        attributes: Give the model the attributes of nodes and edges, standardised.
        labels: Give the model the labels of nodes and edges, one-hot.
    """

    loader_class = GraphLoader

    # Set by `setup`.
    graphs: GraphSet
    split: Split
    schema: Schema
    fingerprint: str
    notes: list[str]

    def __init__(
        self,
        dataset: str | Sequence[Any] = "motifs",
        split: str = "random",
        fold: int = 0,
        folds: int = FOLDS,
        split_seed: int = 0,
        batch_size: int = 32,
        smiles_column: str | None = None,
        label_columns: str | list[str] | None = None,
        weight_classes: bool = False,
        planted: float = 0.0,
        degree: bool = True,
        clustering: bool = True,
        attributes: bool = True,
        labels: bool = True,
        even_batches: bool = True,
    ) -> None:
        super().__init__()
        if isinstance(dataset, str | os.PathLike):
            dataset = str(local_path(dataset) or dataset)
        if split not in KINDS and Path(split).is_file():
            split = str(Path(split).absolute())
        self._dataset = dataset
        self.options: dict[str, Any] = {
            "dataset": dataset if isinstance(dataset, str) else None,  # graphs in memory stay out of checkpoints
            "split": str(split),
            "fold": fold,
            "folds": folds,
            "split_seed": split_seed,
            "batch_size": batch_size,
            "smiles_column": smiles_column,
            "label_columns": label_columns,
            "weight_classes": weight_classes,
            "planted": planted,
            "degree": degree,
            "clustering": clustering,
            "attributes": attributes,
            "labels": labels,
            "even_batches": even_batches,
        }
        for name, (low, high) in RANGES.items():
            if not low <= self.options[name] <= high:
                bounds = f"at least {low}" if high == np.inf else f"between {low} and {high}"
                raise UserError(f"--data.{name} must be {bounds}, not {self.options[name]}.")
        self._saved: dict[str, Any] | None = None
        self._loaders: dict[str, GraphLoader] = {}

    def setup(self, stage: str | None = None) -> None:
        if self._loaders:
            return
        if self._dataset is None:
            raise UserError(
                "This run's graphs were given in Python. Pass them again, or name a file with --data.dataset."
            )
        options = self.options
        original = load(self._dataset, options["smiles_column"], options["label_columns"])
        self.fingerprint, self.notes = original.fingerprint, _notes(original) + _idle_options(options)
        self.graphs = plant(original, options["planted"], options["split_seed"]) if options["planted"] else original
        if self._saved:
            self._adopt(self._saved)
            return
        split = make_split(original, options["split"], options["fold"], options["folds"], options["split_seed"])
        switches = {name: options[name] for name in ("degree", "clustering", "attributes", "labels")}
        features = Features.fit(self.graphs, split.train, **switches)
        self._use(split, Schema.fit(self.graphs, split, features, options["weight_classes"]))

    def train_dataloader(self) -> GraphLoader:
        return self._loader("train")

    def val_dataloader(self) -> GraphLoader:
        return self._loader("val")

    def test_dataloader(self) -> GraphLoader:
        return self._loader("test")

    predict_dataloader = test_dataloader

    def state_dict(self) -> dict[str, Any]:
        self.setup()
        return {
            "options": dict(self.options),
            "split": {part: torch.tensor(getattr(self.split, part)) for part in PARTS},  # lists would save slowly
            "split_description": self.split.description,
            "schema": self.schema.to_dict(),
            "fingerprint": self.fingerprint,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over a checkpoint's split and schema, so that its test graphs stay unseen and its columns in place."""
        self._saved = state_dict
        if self._loaders:
            self._adopt(state_dict)

    def _adopt(self, state: dict[str, Any]) -> None:
        if state["fingerprint"] != self.fingerprint:
            trained, given = (options["dataset"] or "graphs in memory" for options in (state["options"], self.options))
            cause = f"{given} has changed since" if trained == given else f"{given} differs from {trained}, on which"
            raise UserError(
                f"{cause} the checkpoint was trained, so its split does not apply. Use `predict` to score other data."
            )
        split, schema = Split.from_dict(state["split"], state["split_description"]), Schema.from_dict(state["schema"])
        if not self._loaders or (self.split.to_dict(), self.schema) != (split.to_dict(), schema):
            self._use(split, schema)

    def _use(self, split: Split, schema: Schema) -> None:
        self.split, self.schema = split, schema
        make = partial(self.loader_class, self.graphs, schema.features, batch_size=self.options["batch_size"])
        even = self.options.get("even_batches", False)  # every batch of nodes is normalised over its whole graph
        self._loaders = {
            "train": make(split.train, shuffle=True, even=even),
            "val": make(split.val),
            "test": make(split.test),
        }

    def _loader(self, part: str) -> GraphLoader:
        self.setup()
        return self._loaders[part]


def _notes(graphs: GraphSet) -> list[str]:
    """What was left out and why, and what looks like a slip."""
    faults = [f"graph {i}: {reason}" for i, reason in graphs.errors.items() if reason != NO_NODES]
    unlabelled = [f"graph {i}" for i in np.flatnonzero(~graphs.labelled & (graphs.sizes > 0))]
    notes = []
    if empty := len(graphs.errors) - len(faults):
        notes.append(f"Left out {empty} of {len(graphs)} graphs that have no nodes.")
    for why, names in (("cannot be read", faults), ("have no label", unlabelled)):
        if names:
            more = f"; and {len(names) - LISTED} more" if len(names) > LISTED else ""
            notes.append(
                f"Left out {len(names)} of {len(graphs)} graphs that {why}: {'; '.join(names[:LISTED])}{more}."
            )
    counts = np.bincount(graphs.y[graphs.labelled & (graphs.sizes > 0)]) if graphs.classes else np.empty(0)
    if rare := [repr(name) for name, count in zip(graphs.classes, counts, strict=False) if 0 < count < len(PARTS)]:
        notes.append(f"These classes have too few graphs to be in every part; check for typos: {', '.join(rare)}.")
    if graphs.self_loops:
        notes.append(f"Dropped {graphs.self_loops} self-loops.")
    return notes


def _idle_options(options: dict[str, Any]) -> list[str]:
    from_table = Path(options["dataset"] or "").suffix.lower() in TABLES
    idle = {
        "folds needs --data.split kfold": options["folds"] != FOLDS and options["split"] != "kfold",
        "smiles_column needs a CSV file": options["smiles_column"] and not from_table,
        "label_columns needs a CSV file": options["label_columns"] and not from_table,
    }
    return [f"--data.{reason}, and has no effect here." for reason, holds in idle.items() if holds]
