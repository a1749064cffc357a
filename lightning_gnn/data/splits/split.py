"""A split, drawn or given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lightning_gnn.data.graphset import NO_NODES, GraphSet
from lightning_gnn.data.splits.coverage import categories, cover
from lightning_gnn.data.splits.dealing import TEST, TRAIN, VAL, stratified, with_validation
from lightning_gnn.data.splits.files import PARTS, check_fold, find_file, read_file
from lightning_gnn.data.splits.scaffold import by_scaffold, scaffold_groups
from registry.errors import UserError

KINDS = ("random", "kfold", "scaffold", "official", "all")
FOLDS = 10


@dataclass(frozen=True, eq=False)
class Split:
    """Positions in the dataset, from 0."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    description: str

    @property
    def holds_out(self) -> bool:
        """Whether any graph validates or tests. None does for a final model, which trains on all."""
        return bool(len(self.val) or len(self.test))

    def to_dict(self) -> dict[str, list[int]]:
        return {part: getattr(self, part).tolist() for part in PARTS}

    @classmethod
    def from_dict(cls, parts: dict[str, Any], description: str) -> "Split":
        train, val, test = (np.asarray(parts[part], dtype=np.int64) for part in PARTS)
        return cls(train, val, test, description)


def make_split(
    graphs: GraphSet, kind: str, fold: int = 0, folds: int = 10, seed: int = 0, twins: np.ndarray | None = None
) -> Split:
    """Split the graphs that have nodes and a label.

    `kind` is one of KINDS, a JSON file, or `given` for `graphs.parts`. Whatever is drawn keeps graphs with the same
    entry in `twins` [G] together.
    """
    usable = graphs.labelled & (graphs.sizes > 0)
    twins = np.arange(len(graphs)) if twins is None else twins
    if fold and kind in (*KINDS, "given") and kind != "kfold":
        raise UserError(f"The {kind} split has no folds. Use --data.split kfold, or a file of folds, with --data.fold.")
    if not usable.any():
        raise UserError(f"There is nothing to split: {_count_usable(graphs, usable)}.")
    rng = np.random.default_rng(seed)
    if kind in ("official", "given"):
        parts, description = _given(graphs, kind, usable, twins, rng)
    elif kind == "all":
        none = np.empty(0, dtype=np.int64)
        parts, description = [np.arange(len(graphs)), none, none], "all graphs train"
    elif kind in KINDS:
        ids = rng.permutation(np.flatnonzero(usable))
        drawn, description = _draw(graphs, ids, twins[ids], kind, fold, folds, rng)
        parts, description = [ids[drawn == part] for part in range(3)], f"{description}, seed {seed}"
    else:
        parts, description = read_file(find_file(kind, KINDS), fold, len(graphs))
    train, val, test = (np.sort(part[usable[part]]) for part in parts)
    split = Split(train, val, test, description)
    _check_learnable(graphs, split, usable, twins, ("train",) if kind == "all" else PARTS)
    return split


def _draw(
    graphs: GraphSet, ids: np.ndarray, groups: np.ndarray, kind: str, fold: int, folds: int, rng: np.random.Generator
) -> tuple[np.ndarray, str]:
    """The part of each graph at `ids`, which are in random order."""
    target, y = graphs.target, graphs.y[ids]
    if kind == "scaffold":
        if graphs.smiles is None:
            raise UserError("A scaffold split needs molecules: an ogbg-mol* dataset or a file of molecules.")
        groups = scaffold_groups([graphs.smiles[i] for i in ids], groups)
        parts, description = by_scaffold(groups), "scaffold 81/9/10"
    elif kind == "kfold":
        check_fold(fold, folds)
        parts = stratified(target.strata(y), groups, fold, folds, rng, rotating=True)
        description = f"stratified fold {fold} of {folds}"
    else:
        parts = stratified(target.strata(y), groups, 0, 10, rng, rotating=False)
        description = "stratified random 81/9/10"
    # The folds' test parts stay as dealt, so that each graph tests exactly once.
    cover(parts, groups, categories(target, y), (TRAIN, VAL) if kind == "kfold" else (TRAIN, VAL, TEST))
    return parts, description


def _given(
    graphs: GraphSet, kind: str, usable: np.ndarray, twins: np.ndarray, rng: np.random.Generator
) -> tuple[list[np.ndarray], str]:
    if graphs.parts is None and kind == "official":
        raise UserError("Only OGB's datasets have an official split. Use random, kfold, scaffold or a JSON file.")
    if graphs.parts is None:
        raise UserError("--data.split_column needs a table of molecules, or PyG graphs with such a field.")
    description = f"official {graphs.official} split" if kind == "official" else f"as in {graphs.reading.split_column}"
    parts = graphs.parts.copy()
    if VAL not in parts[usable] and TRAIN in parts[usable]:
        ids = rng.permutation(np.flatnonzero(usable & (parts == TRAIN)))
        target, y = graphs.target, graphs.y[ids]
        drawn = with_validation(target.strata(y), twins[ids], rng)
        cover(drawn, twins[ids], categories(target, y), (TRAIN, VAL))
        parts[ids], description = drawn, f"{description}, with a tenth of train to validate"
    return [np.flatnonzero(parts == part) for part in range(3)], description


def _check_learnable(
    graphs: GraphSet, split: Split, usable: np.ndarray, twins: np.ndarray, needed: Sequence[str]
) -> None:
    hint = ""
    if (distinct := len(np.unique(twins[usable]))) < usable.sum():
        hint = (
            f" Identical graphs stay in one part, and the {usable.sum()} graphs are copies of only {distinct}. "
            "--data.group_twins false lets copies into different parts."
        )
    for part in needed:
        if not len(getattr(split, part)):
            raise UserError(
                f"The split ({split.description}) leaves its {part} part empty: {_count_usable(graphs, usable)}.{hint}"
            )
    if not graphs.target.varies(graphs.y[split.train]):
        hint = hint if graphs.target.varies(graphs.y[usable]) else ""
        raise UserError(
            f"The training graphs ({len(split.train)}) all have the same label, so there is nothing to learn.{hint}"
        )


def _count_usable(graphs: GraphSet, usable: np.ndarray) -> str:
    faults = (f" (graph {i}: {reason})" for i, reason in graphs.errors.items() if reason != NO_NODES)
    return f"{usable.sum()} of the {len(graphs)} graphs can be read and have nodes and a label{next(faults, '')}"
