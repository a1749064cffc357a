"""`predict`: one CSV row for each input graph, in the input's order."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lightning_gnn.commands.arguments import Arguments
from lightning_gnn.commands.job import Job
from lightning_gnn.data import GraphLoader, GraphSet, Schema, load
from lightning_gnn.report.spreadsheet import as_text
from lightning_gnn.training.files import write_atomically
from lightning_gnn.training.ranks import gather
from registry.errors import UserError

NODES_PER_BATCH = 8192  # results do not depend on the batch, so it is as large as stays in a CPU's cache


def predict(words: Sequence[str]) -> None:
    job = Job("predict", Arguments.parse(words))
    graphs, output = read_input(job, ("data.batch_size",)), Path(job.options["output"]).expanduser()
    if output.is_dir() or output.resolve() in [
        Path(job.options[key]).expanduser().resolve() for key in ("input", "ckpt_path")
    ]:
        raise UserError(f"--output {output} is a folder, the input or the checkpoint. Name another file.")
    job.start()
    schema, readable = job.model.schema, np.flatnonzero(graphs.sizes)
    probabilities = np.full((len(graphs), len(schema.tasks or schema.classes)), np.nan)
    if len(readable):
        filling = max(1, int(NODES_PER_BATCH / graphs.sizes[readable].mean()))
        batch_size = job.options["data.batch_size"] if "data.batch_size" in job.arguments.typed else filling
        steps = job.trainer.predict(job.model, GraphLoader(graphs, schema.features, readable, batch_size))
        for ids, values in gather([(ids.cpu().numpy(), values.cpu().numpy()) for ids, values in steps or []]):
            probabilities[ids] = values
    if job.trainer.is_global_zero:
        try:
            write_atomically(output, _table(schema, probabilities, graphs.errors))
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
