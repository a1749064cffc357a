"""What the user is told of a dataset: notes before training, and the titled lines of the closing summary."""

from pathlib import Path
from typing import Any

import numpy as np

from lightning_gnn.data.edges import counted
from lightning_gnn.data.features import Features
from lightning_gnn.data.graphset import NO_NODES, GraphSet
from lightning_gnn.data.readers.extras import MISSING
from lightning_gnn.data.readers.molecule_files import is_molecule_file
from lightning_gnn.data.sources import is_registered
from lightning_gnn.data.splits import FOLDS, PARTS, Split
from lightning_gnn.data.splits.coverage import categories
from lightning_gnn.data.subtrees import RowHasher, mix

LISTED = 20  # how many left-out graphs a note names


def left_out(graphs: GraphSet) -> list[str]:
    """Which graphs are in no part, and why."""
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
    return notes


def split_notes(graphs: GraphSet, split: Split) -> list[str]:
    """What the split leaves out, and what it cannot measure or teach."""
    notes, parts = [], [getattr(split, part) for part in PARTS]
    if spare := np.count_nonzero(graphs.labelled & (graphs.sizes > 0)) - sum(map(len, parts)):
        notes.append(f"Left out {spare} of {len(graphs)} graphs that the split puts in no part.")
    codes = categories(graphs.target, graphs.y[np.concatenate(parts)])
    common = np.flatnonzero(np.bincount(codes.ravel())[1:] >= len(PARTS)) + 1
    for name, own in zip(PARTS, np.split(codes, [len(parts[0]), len(parts[0]) + len(parts[1])]), strict=True):
        lacking = np.count_nonzero(np.bincount(own.ravel(), minlength=codes.max() + 1)[common] == 0)
        if lacking and len(own):
            notes.append(f"The {name} part has no graph of {lacking} of the classes, or of the tasks' answers.")
    return notes


def repeats(graphs: GraphSet, digests: np.ndarray) -> str | None:
    """How many graphs repeat another, and how often their labels differ although their extra columns do not."""
    usable = graphs.labelled & (graphs.sizes > 0)
    counts = np.unique(digests[usable], return_counts=True)[1]
    if (counts == 1).all():
        return None
    if graphs.extras:
        digests = mix(digests.view(np.uint64)) + RowHasher(graphs.extras)(slice(None))
    conflicts = graphs.target.conflicts(graphs.y[usable], digests[usable])
    return (
        f"{(counts - 1).sum():,} of {usable.sum():,} graphs repeat another, "
        f"in {counted((counts > 1).sum(), 'group')}, {conflicts:,} with conflicting labels"
    )


def extra_inputs(features: Features) -> str:
    """How each extra column was read."""
    extras = features.extras
    texts = [f"{name} (text, {counted(len(values), 'value')})" for name, values in extras.texts.vocabulary.items()]
    return ", ".join([*(f"{name} (numbers)" for name in extras.numbers), *texts])


def extra_notes(graphs: GraphSet, features: Features) -> list[str]:
    """Which graphs have an extra column that is empty, or that holds a label which training did not see."""
    if graphs.extras is None:
        return []
    notes, extras = [], features.extras

    def note(marked: np.ndarray, what: str, outcome: str) -> None:
        if len(ids := np.flatnonzero(marked & (graphs.sizes > 0))):
            notes.append(f"{len(ids):,} of {len(graphs):,} graphs, first graph {ids[0]}, have {what}. {outcome}.")

    for name, values in zip(extras.numbers, graphs.extras.attributes.T, strict=True):
        flag = ", and a flag that says so" if name in extras.gaps else ""
        note(np.isnan(values), f"no {name!r}", f"They get the training mean, {extras.numbers[name][0]:.4g}{flag}")
    for (name, labels), codes in zip(graphs.extras.vocabulary.items(), graphs.extras.labels.T, strict=True):
        seen = set(extras.texts.vocabulary[name])
        unseen = [code for code, label in enumerate(labels) if label not in seen and name not in extras.texts.shared]
        shown = ", ".join(repr(labels[code]) for code in unseen[:LISTED] if labels[code] != MISSING) or "none"
        note(np.isin(codes, unseen), f"a {name!r} that training did not see ({shown})", "The model is told of none")
    return notes


def unused(graphs: GraphSet, features: Features) -> list[str]:
    """All of the input that a model with these features does not see."""
    found = list(graphs.unused)
    for kind, given, used in (("node", graphs.nodes, features.nodes), ("edge", graphs.edges, features.edges)):
        if given.labels.size and not used.vocabulary:
            names = f" ({', '.join(given.vocabulary)})" if list(given.vocabulary) != ["label"] else ""
            found.append(f"the {kind} labels{names}")
        if given.attributes.size and not used.mean:
            found.append(f"the {kind} attributes")
    if graphs.weights is not None and graphs.reading.edge_weights and not features.weights:
        found.append("the edge weights")
    return found


def feature_notes(features: Features) -> list[str]:
    notes = [
        f"The {kind}s' {name!r} has too many values for a column each, so all but the commonest share {count} columns."
        for kind, encoding in (("node", features.nodes), ("edge", features.edges))
        for name, count in encoding.shared.items()
    ]
    if features.weights and not features.weights.positive:
        notes.append(
            "Some edge weights are not positive, so the weights are an edge feature only, and scale no message."
        )
    return notes


def idle_options(options: dict[str, Any]) -> list[str]:
    """The options that were set, and that this dataset or split does not use."""
    dataset = options["dataset"]
    is_pyg = dataset is None or is_registered(dataset) or Path(dataset).suffix.lower() in (".pt", ".pth")
    is_table = not is_pyg and is_molecule_file(Path(dataset))
    idle = {
        "folds needs --data.split kfold": options["folds"] != FOLDS and options["split"] != "kfold",
        "smiles_column needs a file of molecules": options["smiles_column"] and not is_table,
        "label_columns needs a file of molecules": options["label_columns"] and not is_table,
        "id_column needs a file of molecules, or PyG graphs": options["id_column"] and not (is_table or is_pyg),
        "fields needs PyG graphs": options["fields"] and not is_pyg,
        "directed needs TU or PyG graphs": options["directed"] and (is_table or str(dataset).startswith("ogbg-")),
    }
    return [f"--data.{reason}, and has no effect here." for reason, holds in idle.items() if holds]
