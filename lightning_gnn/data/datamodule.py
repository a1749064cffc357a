"""The LightningDataModule: a dataset, its split, and features fitted on the training part."""

import os
from dataclasses import fields as dataclass_fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from lightning import LightningDataModule
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from lightning_gnn.data import remarks
from lightning_gnn.data.features import Features
from lightning_gnn.data.features.inputs import OPTIONS as FEATURE_OPTIONS
from lightning_gnn.data.format_1 import READING
from lightning_gnn.data.graphset import GraphSet
from lightning_gnn.data.loader import GraphLoader
from lightning_gnn.data.planting import plant
from lightning_gnn.data.reading import Featurizer, Reading
from lightning_gnn.data.schema import Schema
from lightning_gnn.data.sources import load, resolve
from lightning_gnn.data.splits import FOLDS, KINDS, PARTS, Split, make_split
from lightning_gnn.targets import Kind, Target
from registry.errors import UserError
from registry.options import plain, validate

Columns = Annotated[int, Field(ge=0, le=256)]


class GraphDataModule(LightningDataModule):
    """Graphs and their labels.

    Args:
        dataset: `motifs` (generated), a registered dataset, a TU name, an OGB name, or a path: a TU folder or
            zip, a file of molecules, or saved PyG graphs. In Python, PyG graphs too.
        split: `random` (stratified 81/9/10), `kfold`, `scaffold`, `official` (OGB's), a JSON file, or `all` for a
            final model, which trains on every graph and has no score.
        fold: Which fold tests, from 0, with `kfold` or a file of folds.
        folds: How many folds `kfold` makes.
        split_seed: Seeds the split and the planted nodes, and nothing else.
        batch_size: Graphs per step and device, at most. By default, from 32 to 256 as the training part grows.
        smiles_column: A table's column of molecules, if it is not `smiles`.
        label_columns: A table's column of labels, if it is not `label`; or a list of columns.
        weight_classes: Weight the loss so that rare classes count as much as common ones; or a list of the weights.
        planted: Add this fraction of spurious nodes, each with random labels and three random edges.
        degree: Give the model each node's degree, one-hot.
        clustering: Give the model each node's clustering coefficient.
        attributes: Give the model the attributes of nodes and edges, standardised.
        labels: Give the model the labels of nodes and edges, one-hot.
        target: What the labels are: `classes`, `tasks` (yes or no, several) or `values` (regression).
        split_column: A column, or a field of PyG graphs, that says `train`, `val` or `test`. It is then the split.
        id_column: A column, or a field of PyG graphs, that names each graph.
        featurizer: The features of atoms and bonds: `rdkit`, or `ogb`, which `auto` takes for OGB's datasets.
        standardize: Reduce each molecule to its neutral parent. Turn it off to model salts or mixtures.
        directed: Give the model each edge's direction. By default, if some edges are listed both ways and some not.
        edge_weights: Give the model the weights of PyG graphs' edges.
        fields: More fields of PyG graphs' nodes or edges, such as `pos`, to use as attributes.
        group_twins: Keep graphs that are identical up to node order in one part of a drawn split.
        random_walk: Give the model each node's return probabilities for random walks of up to this many steps.
        laplacian: Give the model this many columns of Laplacian encodings (heat-kernel diagonals).
        extra_columns: More inputs, one number or word for each graph: a table's columns, fields of PyG graphs, or the
            positions of TU graph attributes.
        format_1: Read files as version 0.2.0 did. Its checkpoints and configs set this.
    """

    loader_class = GraphLoader

    # Set by `setup`.
    graphs: GraphSet
    split: Split
    schema: Schema
    fingerprint: str
    digests: np.ndarray  # int64 [G]: equal for graphs that the model cannot tell apart, before any planting
    leaked: int  # test graphs that have a duplicate in training
    notes: list[str]  # sentences to print before training
    summary: dict[str, str]  # titled lines for the closing summary

    def __init__(
        self,
        dataset: Any = "motifs",
        split: str = "random",
        fold: NonNegativeInt = 0,
        folds: Annotated[int, Field(ge=2)] = FOLDS,
        split_seed: NonNegativeInt = 0,
        batch_size: PositiveInt | None = None,
        smiles_column: str | None = None,
        label_columns: str | list[str] | None = None,
        weight_classes: bool | list[NonNegativeFloat] = False,
        planted: Annotated[float, Field(ge=0, le=1)] = 0.0,
        degree: bool = True,
        clustering: bool = True,
        attributes: bool = True,
        labels: bool = True,
        target: Kind = "auto",
        split_column: str | None = None,
        id_column: str | None = None,
        featurizer: Featurizer = "auto",
        standardize: bool = True,
        directed: bool | None = None,
        edge_weights: bool = True,
        fields: str | list[str] | None = None,
        group_twins: bool = True,
        random_walk: Columns = 0,
        laplacian: Columns = 0,
        extra_columns: str | NonNegativeInt | list[str | NonNegativeInt] | None = None,
        format_1: bool = False,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "dataset", "__class__")}
        super().__init__()
        if isinstance(split, str | os.PathLike):
            is_file = split not in KINDS and Path(split).is_file()
            given["split"] = str(Path(split).absolute() if is_file else split)
        if split_column is not None and split != "random":
            raise UserError(f"--data.split_column gives the split, so it cannot go with --data.split {split}.")
        self._dataset = resolve(dataset)
        self.options: dict[str, Any] = {
            "dataset": self._dataset
            if isinstance(self._dataset, str | dict)
            else None,  # graphs stay out of checkpoints
            **plain(GraphDataModule, validate("the data", GraphDataModule, given, ["dataset"])),
        }
        self._saved: dict[str, Any] | None = None
        self._loaders: dict[str, GraphLoader] = {}

    def __str__(self) -> str:
        """Lightning's own would read the dataset."""
        text = f"{type(self).__name__}({_name(self.options['dataset'])})"
        if not self._loaders:
            return text
        return f"{text}: {', '.join(f'{len(getattr(self.split, part)):,} {part}' for part in PARTS)}"

    @property
    def batch_size(self) -> int:
        if self.options["batch_size"]:
            return self.options["batch_size"]
        if not hasattr(self, "split"):
            self.setup()
        return int(np.clip(2 ** np.round(np.log2(len(self.split.train)) / 2 + 0.5), 32, 256))

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        self.options["batch_size"] = size
        for loader in self._loaders.values():
            loader.batch_size = size

    def setup(self, stage: str | None = None) -> None:
        if self._loaders:
            return
        if self._dataset is None:
            raise UserError(
                "This run's graphs were given in Python. Pass them again, or name a file with --data.dataset."
            )
        saved = Schema.from_dict(self._saved["schema"]) if self._saved else None
        self._read(saved)
        self.fingerprint = self._samples.fingerprint
        if self._saved:
            self._adopt(self._saved)
            return
        split, features = self._fit()
        y, weight_classes = self._samples.y, self.options.get("weight_classes", False)
        scored = split.val if split.holds_out else split.train  # the labels that settle the metric
        target = self._samples.target.fit(y[split.train], y[scored], weight_classes)
        self._use(split, Schema(features, target, self.graphs.reading))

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
        if not self._loaders:
            return
        if state_dict["fingerprint"] == self.fingerprint:
            self._adopt(state_dict)
        else:  # the same files may give the checkpoint's graphs, if they are read as they were then
            self._loaders = {}
            self.setup()

    def read_as(self, schema: Schema) -> None:
        """Read and split the graphs as a trained model's were, where today's defaults would do otherwise."""
        theirs = {name: getattr(schema.reading, name) for name in READING} | {"group_twins": False}
        if schema.reading.format_1 and any(self.options.get(name, value) != value for name, value in theirs.items()):
            self.options |= theirs
            self._loaders = {}

    def _read(self, saved: Schema | None) -> None:
        """Set `graphs`, and `_samples`: what the split divides."""
        options = self.options
        target: str | Target = saved.target if saved else options["target"]
        self.graphs = self._samples = load(self._dataset, saved.reading if saved else _reading(options), target)
        if options["planted"]:
            self.graphs = plant(self._samples, options["planted"], options["split_seed"])

    def _fit(self) -> tuple[Split, Features]:
        options = self.options
        kind = options["split"] if options["split_column"] is None else "given"
        digests = self._samples.visible_digests(options["labels"], options["attributes"])
        twins = digests if options["group_twins"] else None
        split = make_split(self._samples, kind, options["fold"], options["folds"], options["split_seed"], twins)
        return split, Features.fit(self.graphs, split.train, **{name: options[name] for name in FEATURE_OPTIONS})

    def _adopt(self, state: dict[str, Any]) -> None:
        if state["fingerprint"] != self.fingerprint:
            trained, given = (_name(options["dataset"]) for options in (state["options"], self.options))
            cause = f"{given} has changed since" if trained == given else f"{given} differs from {trained}, on which"
            raise UserError(
                f"{cause} the checkpoint was trained, so its split does not apply. "
                "Use `test --input` or `predict` for other data."
            )
        split, schema = Split.from_dict(state["split"], state["split_description"]), Schema.from_dict(state["schema"])
        if not self._loaders or (self.split.to_dict(), self.schema) != (split.to_dict(), schema):
            self._use(split, schema)

    def _use(self, split: Split, schema: Schema) -> None:
        self.split, self.schema = split, schema
        samples = self._samples
        y = samples.y[samples.labelled & (samples.sizes > 0)]
        self.notes = [*self.graphs.notes, *schema.target.notes(y), *remarks.feature_notes(schema.features)]
        self.summary = {"Labels": schema.target.describe(y)}
        if schema.features.extra_columns:
            self.summary["Inputs"] = remarks.extra_inputs(schema.features)
            self.notes += remarks.extra_notes(self.graphs, schema.features)
        self._review()
        if unused := remarks.unused(self.graphs, schema.features):
            self.summary["Unused"] = "; ".join(unused)
        make = partial(self.loader_class, self.graphs, schema.features, batch_size=self.batch_size)
        self._loaders = {
            "train": make(split.train, shuffle=True, even=True),
            "val": make(split.val, held_out=True),
            "test": make(split.test),
        }

    def _review(self) -> None:
        """Count the twins, and note what the split and the options leave out."""
        samples, split = self._samples, self.split
        self.digests = self.schema.features.digests(samples)
        self.leaked = int(np.isin(self.digests[split.test], self.digests[split.train]).sum())
        self.notes += (
            remarks.left_out(samples) + remarks.split_notes(samples, split) + remarks.idle_options(self.options)
        )
        if repeats := remarks.repeats(samples, self.digests):
            if split.holds_out:
                repeats += f"; {self.leaked:,} of {len(split.test):,} test graphs have a duplicate in training"
            self.summary["Duplicates"] = repeats
            self.notes.append(f"{repeats}.")
            if split.holds_out and not self.leaked and 2 * len(np.unique(self.digests)) <= len(samples):
                self.notes.append("Copies of a graph stay in one part, unless --data.group_twins is false.")

    def _loader(self, part: str) -> GraphLoader:
        self.setup()
        return self._loaders[part]


def _name(dataset: str | dict[str, Any] | None) -> str:
    return str(dataset or "graphs in memory")


def _reading(options: dict[str, Any]) -> Reading:
    values = {field.name: options[field.name] for field in dataclass_fields(Reading) if field.name in options}
    for name in ("label_columns", "fields", "extra_columns"):
        if isinstance(values[name], str | int):
            values[name] = [values[name]]
    values["fields"] = values["fields"] or []
    values["extra_columns"] = list(dict.fromkeys(map(str, values["extra_columns"] or [])))
    return Reading(**values)
