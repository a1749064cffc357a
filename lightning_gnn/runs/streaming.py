"""One pass of a Trainer over the chunks of an input, whose rows are written as they come."""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

from lightning import Callback, Trainer
from torch import Tensor
from tqdm import tqdm

from lightning_gnn.data import Batch
from lightning_gnn.runs.new_graphs import Chunk, MoleculeStream, WholeInput
from lightning_gnn.runs.partial import PartialFile
from lightning_gnn.runs.predictions import header_csv, rows_csv
from lightning_gnn.training.columns import Columns
from lightning_gnn.training.ranks import gather


@dataclass
class _Waiting:
    chunk: Chunk
    steps: int  # still to be predicted
    answers: dict[int, tuple[Any, ...]] = field(default_factory=dict)


class Streamer(Callback):
    """The ranks take the chunks in turn. The first has the `file`, and gets a chunk's rows from each in every round."""

    file: PartialFile | None = None

    def __init__(self, source: MoleculeStream | WholeInput, columns: Columns) -> None:
        self.source, self.columns = source, columns
        self.waiting: deque[_Waiting] = deque()  # Lightning fetches a batch ahead
        self.bar = tqdm(disable=True)

    def batches(self, trainer: Trainer) -> Generator[Batch, None, None]:
        done = trainer.strategy.broadcast(self.file.counts["graphs"] if self.file else 0)
        hidden = not self.file or trainer.progress_bar_callback is None
        self.bar = tqdm(desc="Predicting", total=self.source.count, initial=done, unit="graph", disable=hidden)
        for chunk in self.source.chunks(done, trainer.global_rank, trainer.world_size):
            steps = chunk.steps()
            self.waiting.append(_Waiting(chunk, len(steps)))
            self._write_finished()
            yield from map(chunk.loader.collate, steps)

    def on_predict_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: tuple[Tensor, Tensor], batch: Batch, *args: Any, **kwargs: Any
    ) -> None:
        oldest = self.waiting[0]
        oldest.answers |= self.columns(batch, outputs[1].double().numpy(force=True))
        oldest.steps -= 1
        self._write_finished()

    def finish(self) -> None:
        """A rank that had one chunk fewer still has a round to take part in."""
        while self._round([]):
            pass

    def close(self) -> None:
        self.bar.close()

    def _write_finished(self) -> None:
        while self.waiting and not self.waiting[0].steps:
            oldest = self.waiting.popleft()
            chunk, answers, count = oldest.chunk, oldest.answers, len(oldest.chunk.positions)
            text = rows_csv(chunk.rows, chunk.offset, answers, chunk.loader.graphset.errors, len(self.columns.names))
            self._round([(text, {"graphs": count, "failed": count - len(answers), "changed": chunk.changed})])

    def _round(self, own: list[tuple[str, dict[str, int]]]) -> bool:
        parts = gather(own)
        if self.file:
            for text, counts in parts:
                header = "" if self.file.counts else header_csv(self.columns.names, self.source.header)
                self.file.append(header + text, counts)
                self.bar.update(counts["graphs"])
        return bool(parts)
