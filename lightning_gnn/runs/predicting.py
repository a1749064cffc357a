"""`predict`: a file of predictions, which a stopped command goes on with."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lightning_gnn.data.molecules.graphs import standardising_notes
from lightning_gnn.data.node_module import every_node
from lightning_gnn.data.readers.molecule_files import is_molecule_file
from lightning_gnn.files import file_digest
from lightning_gnn.runs import slurm
from lightning_gnn.runs.base import BaseRun
from lightning_gnn.runs.new_graphs import MoleculeStream, WholeInput
from lightning_gnn.runs.nodes import predict_nodes
from lightning_gnn.runs.partial import PartialFile, partial_file
from lightning_gnn.runs.predictions import require_replaceable
from lightning_gnn.runs.source_files import our_files
from lightning_gnn.runs.streaming import Streamer
from registry.errors import UserError


class Predicting(BaseRun):
    predicted: Counter[str]  # how many `graphs` or nodes there are, and how many of them `failed`

    def predict(self) -> None:
        config, output = self.config, Path(str(self.config.output)).expanduser()
        require_replaceable(output, source := Path(str(config.input)).expanduser())
        if config.nodes:
            predictions = self._predict_nodes(output)
            self.predicted = Counter(graphs=len(predictions), failed=int(np.isnan(predictions).any(1).sum()))
            return
        streamer = Streamer(graphs := self._new_graphs(), self.model.columns())
        trainer, self.predicted = self._trainer_with(streamer), Counter()
        try:
            with ExitStack() as stack:
                if trainer.is_global_zero:
                    streamer.file = stack.enter_context(partial_file(output, self._key(graphs.identity)))
                    self._take_up(streamer.file, graphs.count)
                with closing(streamer.batches(trainer)) as batches, closing(streamer):
                    trainer.predict(self.model, batches, return_predictions=False)
                    streamer.finish()
                if trainer.is_global_zero and self.predicted["graphs"] < graphs.count:
                    raise UserError("A --trainer option, such as limit_predict_batches, left graphs without a row.")
                require_replaceable(output, source)  # it may have been made in the meantime
        except slurm.Requeued:
            raise
        except (SystemExit, KeyboardInterrupt):
            done = f"{self.predicted['graphs']:,} of {graphs.count:,} graphs"
            raise UserError(f"Stopped after {done}. The same command goes on from there.") from None
        for note in standardising_notes(self.predicted["changed"], graphs.count):
            self.say(note)

    def _predict_nodes(self, output: Path) -> np.ndarray:
        """In the graph of `input`, or else in the checkpoint's own."""
        if not (source := self.config.input or self.data.options["dataset"]):
            raise UserError("This run's graph was given in Python. Name a file that holds it with --input.")
        loader = every_node(source, self.model.schema)
        return predict_nodes(self._trainer_with(), self.model, loader, output)

    def _new_graphs(self) -> MoleculeStream | WholeInput:
        config = self.config
        if not config.input:
            raise UserError("`predict` needs --input: a file of molecules, a TU folder or zip, or saved PyG graphs.")
        batch_size = config.data["batch_size"] if "data.batch_size" in config.typed else None
        path, reading = Path(config.input).expanduser().absolute(), self.model.reading(**self._input_columns())
        # What a cell of an extra column means depends on the whole column, as with the comma in 1,250.
        if path.is_file() and is_molecule_file(path) and not reading.extra_columns:
            return MoleculeStream(self.model, path, reading, batch_size)
        return WholeInput(self.model, self._read_input(), batch_size)

    def _take_up(self, file: PartialFile, count: int) -> None:
        self.predicted, before = file.counts, file.counts["graphs"]
        self.has_advanced = lambda: file.counts["graphs"] > before
        if before:
            self.say(f"Going on after {before:,} of {count:,} graphs.")
        elif file.outdated:
            self.say("Starting again, since the input, the checkpoint, the options or the code have changed.")

    def _key(self, identity: object) -> str:
        """A digest of all that the rows depend on. It takes the checkpoint as it was loaded, not its file as it is."""
        config = self.config
        plugins = [file_digest(Path(name)) if Path(name).is_file() else name for name in config.plugins]
        options = config.model, config.trainer.get("precision"), self.model.schema.to_dict()
        digest = hashlib.sha256(repr((identity, options, plugins, _code())).encode())
        for part in _contents(self.model.state_dict()):
            digest.update(part)
        return digest.hexdigest()


@cache
def _code() -> list[str]:
    return [file_digest(path) for path in sorted(our_files())]


def _contents(value: Any) -> Iterator[bytes]:
    if isinstance(value, dict):
        for name, part in value.items():
            yield repr(name).encode()
            yield from _contents(part)
    elif isinstance(value, torch.Tensor):
        yield value.flatten().contiguous().view(torch.uint8).numpy(force=True).tobytes()
    else:
        yield repr(value).encode()
