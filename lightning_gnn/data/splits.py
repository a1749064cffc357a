"""Which graphs train, validate and test."""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from lightning_gnn.data.download import Unavailable, fetch
from lightning_gnn.data.graphset import GraphSet
from lightning_gnn.data.molecules import scaffolds
from registry.errors import UserError, unknown

KINDS = ("random", "kfold", "scaffold", "official")
PARTS = ("train", "val", "test")


@dataclass(frozen=True, eq=False)
class Split:
    """Positions in the dataset, from 0."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    description: str

    def to_dict(self) -> dict[str, list[int]]:
        return {part: getattr(self, part).tolist() for part in PARTS}

    @classmethod
    def from_dict(cls, parts: dict[str, Any], description: str) -> "Split":
        train, val, test = (np.asarray(parts[part], dtype=np.int64) for part in PARTS)
        return cls(train, val, test, description)


def make_split(graphs: GraphSet, kind: str, fold: int = 0, folds: int = 10, seed: int = 0) -> Split:
    """Split the graphs that have nodes and a label. `kind` is one of KINDS, or a JSON file."""
    usable = graphs.labelled & (graphs.sizes > 0)
    ids, rng = np.flatnonzero(usable), np.random.default_rng(seed)
    if fold and kind in KINDS and kind != "kfold":
        raise UserError(f"The {kind} split has no folds. Use --data.split kfold, or a file of folds, with --data.fold.")
    if kind == "random":
        parts, description = _stratified(graphs, ids, 0, 10, rng), f"stratified random 81/9/10, seed {seed}"
    elif kind == "kfold":
        _check_fold(fold, folds)
        parts, description = (
            _stratified(graphs, ids, fold, folds, rng),
            f"stratified fold {fold} of {folds}, seed {seed}",
        )
    elif kind == "scaffold":
        parts, description = _by_scaffold(graphs, ids, rng), f"scaffold 81/9/10, seed {seed}"
    elif kind == "official":
        if graphs.official is None:
            raise UserError("Only OGB's datasets have an official split. Use random, kfold, scaffold or a JSON file.")
        parts, description = [np.flatnonzero(graphs.official == k) for k in range(3)], "official scaffold split"
    else:
        parts, description = _from_file(_find_file(kind), fold, len(graphs))
    train, val, test = (np.sort(part[usable[part]]) for part in parts)
    split = Split(train, val, test, description)
    _check_learnable(graphs, split, len(ids))
    return split


def _check_fold(fold: int, folds: int) -> None:
    if not 0 <= fold < folds:
        raise UserError(f"There is no fold {fold}: --data.fold goes from 0 to {folds - 1} here.")


def _check_learnable(graphs: GraphSet, split: Split, usable: int) -> None:
    for part in PARTS:
        if not len(getattr(split, part)):
            raise UserError(
                f"The split ({split.description}) leaves its {part} part empty: "
                f"{usable} of the {len(graphs)} graphs have nodes and a label."
            )
    if not graphs.labels_vary(split.train):
        raise UserError(
            f"The training graphs ({len(split.train)}) all have the same label. Training needs two classes."
        )


def _stratified(graphs: GraphSet, ids: np.ndarray, fold: int, folds: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Deal the graphs out class by class, which works however rare a class is. A tenth of the rest validates."""
    ids = rng.permutation(ids)
    strata = graphs.y[ids]
    if graphs.tasks:  # a graph goes with the rarest task for which it is positive
        positive = strata == 1
        strata = np.where(positive.any(1), np.where(positive, positive.sum(0), np.inf).argmin(1), -1)
    ids = ids[strata.argsort(kind="stable")]
    rest = np.delete(ids, slice(fold, None, folds))
    tenth = slice(fold % max(min(len(rest), 10), 1), None, 10)
    return [np.delete(rest, tenth), rest[tenth], ids[fold::folds]]


def _by_scaffold(graphs: GraphSet, ids: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Whole scaffolds go to the first part with room, commonest first, so that the test sees rare ones."""
    if graphs.smiles is None:
        raise UserError("A scaffold split needs molecules: an ogbg-mol* dataset or a CSV of SMILES.")
    ids = rng.permutation(ids)
    groups = defaultdict(list)
    for i, scaffold in zip(ids.tolist(), scaffolds([graphs.smiles[i] for i in ids]), strict=True):
        groups[scaffold].append(i)
    parts: list[list[int]] = [[], [], []]
    rooms = (0.81 * len(ids), max(0.09 * len(ids), 1))
    for group in sorted(groups.values(), key=len, reverse=True):
        fits = (part for part, room in zip(parts, rooms, strict=False) if not part or len(part) + len(group) <= room)
        next(fits, parts[2]).extend(group)
    if not parts[2]:
        raise UserError(f"The molecules have too few scaffolds ({len(groups)}) to fill three parts. Use another split.")
    return [np.array(part, dtype=np.int64) for part in parts]


def _find_file(name: str) -> Path:
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix.lower() != ".json":
        raise unknown("split", name, KINDS, "A JSON file is accepted too.")
    if path.is_absolute() or ".." in path.parts:
        raise UserError(f"There is no split file {path}.")
    try:
        return fetch(path.as_posix())
    except Unavailable as error:
        raise UserError(f"There is no split file {path}. {error}") from error


def _from_file(path: Path, fold: int, count: int) -> tuple[list[np.ndarray], str]:
    """A run's split.json, a list of those, or the folds of Errica et al. (2020)."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read as JSON: {error}") from error
    folds = content if isinstance(content, list) and content else [content]
    _check_fold(fold, len(folds))
    try:
        parts = folds[fold] | folds[fold].get("model_selection", [{}])[0]
        lists = [parts["train"], parts["val"] if "val" in parts else parts["validation"], parts["test"]]
    except (AttributeError, LookupError, TypeError) as error:
        raise UserError(
            f'{path} must hold {{"train": [...], "val": [...], "test": [...]}}, or a list of folds.'
        ) from error
    arrays = {part: _positions(values, f"{path}: {part}", count) for part, values in zip(PARTS, lists, strict=True)}
    for one, other in combinations(PARTS, 2):
        if len(shared := np.intersect1d(arrays[one], arrays[other])):
            raise UserError(f"{path}: {one} and {other} overlap in {len(shared)} graphs, such as {shared[0]}.")
    return list(arrays.values()), f"fold {fold} of {path.name}" if len(folds) > 1 else f"from {path.name}"


def _positions(values: Any, where: str, count: int) -> np.ndarray:
    if not isinstance(values, list):
        raise UserError(f"{where} must be a list of positions.")
    for value in values:
        if type(value) is not int or not 0 <= value < count:
            raise UserError(f"{where} lists {value!r}, but the dataset's positions go from 0 to {count - 1}.")
    if len(set(values)) < len(values):
        raise UserError(f"{where} lists a graph more than once.")
    return np.array(values, dtype=np.int64)
