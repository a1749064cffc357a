"""`predict`: one CSV row for each input graph, in the input's order."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lightning_gnn.commands.arguments import Arguments
from lightning_gnn.commands.job import Job
from lightning_gnn.data import GraphSet, Schema, load
from lightning_gnn.files import write_atomically
from lightning_gnn.report.spreadsheet import as_text
from lightning_gnn.training import GraphClassifier
from registry.errors import UserError


def predict(words: Sequence[str]) -> None:
    job = Job("predict", Arguments.parse(words))
    graphs, output = read_input(job, ("data.batch_size",)), Path(job.options["output"]).expanduser()
    if output.is_dir() or output.resolve() in [
        Path(job.options[key]).expanduser().resolve() for key in ("input", "ckpt_path")
    ]:
        raise UserError(f"--output {output} is a folder, the input or the checkpoint. Name another file.")
    job.start()
    model = job.model
    assert isinstance(model, GraphClassifier)
    loader = model.loader(graphs, job.options["data.batch_size"] if "data.batch_size" in job.arguments.typed else None)
    steps: Any = job.trainer.predict(model, loader) if len(loader) else None
    probabilities = model.in_order(graphs, steps or []).numpy()
    if job.trainer.is_global_zero:
        try:
            write_atomically(output, _table(model.schema, probabilities, graphs.errors))
        except OSError as error:
            raise UserError(f"Cannot write {output}: {error.strerror}.") from None
        failed = int(np.isnan(probabilities).any(1).sum())
        print(f"Wrote {len(graphs)} rows to {output}" + (f"; {failed} have only an error." if failed else "."))


def read_input(job: Job, also_used: Sequence[str] = ()) -> GraphSet:
    """The graphs of `--input`."""
    if job.nodes:
        raise UserError(
            "This checkpoint classifies the nodes of its own graph. Use `test`, or `explain --explain.ids`."
        )
    if not job.options["input"]:
        raise UserError(f"`{job.command}` needs --input: a TU folder or zip, a CSV of SMILES, or saved PyG graphs.")
    for key in job.arguments.typed.keys() - {"data.smiles_column", *also_used}:
        if key.startswith("data."):
            raise UserError(f"--{key} has no effect on the graphs of --input.")
    graphs = load(job.options["input"], job.options["data.smiles_column"], labelled=False)
    job.model.schema.features.check(graphs)
    return graphs


def _table(schema: Schema, probabilities: np.ndarray, errors: dict[int, str]) -> str:
    """With several tasks, `prediction` lists those that are more likely than not."""
    if schema.tasks:
        answers = [as_text("; ".join(np.compress(row, schema.tasks))) for row in probabilities > 0.5]
    else:
        answers = np.array([as_text(name) for name in schema.classes])[probabilities.argmax(1)].tolist()
    rows = zip(answers, probabilities.round(6).tolist(), np.isnan(probabilities).any(1).tolist(), strict=True)
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["graph", "prediction", *(f"p_{name}" for name in schema.tasks or schema.classes), "error"])
    writer.writerows(
        [i, *[""] * (1 + len(row)), as_text(errors.get(i, "the model gave no finite result"))]
        if failed
        else [i, answer, *row, ""]
        for i, (answer, row, failed) in enumerate(rows)
    )
    return text.getvalue()
