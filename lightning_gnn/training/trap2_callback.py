"""The callback that explains the best checkpoint once training ends."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer
from pydantic import NonNegativeInt

from lightning_gnn.data import GraphDataModule, GraphSet
from lightning_gnn.explain import TraP2
from lightning_gnn.training.checkpoints import best_copy
from lightning_gnn.training.classifier import Classifier
from lightning_gnn.training.explanations import explain, spread_over_classes, task_index
from lightning_gnn.training.publishing import publish
from lightning_gnn.training.tally import Evaluation
from registry.errors import UserError


class TraP2Callback(Callback):
    """Explain test graphs with TraP2 after training, and write `explanations.json` and `report.html`.

    Args:
        graphs: How many test graphs, or nodes, to explain, taking each predicted class in turn. 0 explains none.
        ids: The positions of the graphs, or nodes, to explain in place of those.
        task: Which of several tasks to explain. By default, the first.
        preset: `default`, or `paper` for the published procedure.
        seed: Fixes the probes.
        folder: Where the files go. By default, beside the checkpoints.
        **settings: Any of TraP2's `Settings`.
    """

    def __init__(
        self,
        graphs: NonNegativeInt = 12,
        ids: list[NonNegativeInt] | None = None,
        task: str | None = None,
        preset: str = "default",
        seed: NonNegativeInt = 0,
        folder: str | Path | None = None,
        **settings: Any,
    ) -> None:
        self.graphs, self.ids, self.task, self.folder = graphs, ids, task, folder
        self.trap2 = TraP2(preset, seed, **settings)
        self.explanations: list[dict[str, Any]] = []

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not isinstance(pl_module, Classifier):
            raise UserError("TraP2Callback explains a GraphClassifier or NodeClassifier. For other models use TraP2.")
        task_index(pl_module.schema.tasks, self.task)  # a misspelt task should not cost the whole training

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, Classifier)
        self.explain_test(trainer, best_copy(trainer, pl_module), trainer.datamodule)  # type: ignore[attr-defined]

    def explain_test(self, trainer: Trainer, model: Classifier, data: GraphDataModule) -> None:
        with trainer.precision_plugin.forward_context():
            test = model.evaluate(data.test_dataloader())
        task = task_index(model.schema.tasks, self.task)
        predicted = test.logits.argmax(1) if task is None else (test.logits[:, task] > 0).long()
        self.run(trainer, model, data.graphs, spread_over_classes(test.ids, predicted, self.graphs), test)

    def run(
        self, trainer: Trainer, model: Classifier, graphs: GraphSet, ids: Sequence[int], test: Evaluation | None = None
    ) -> None:
        """Explain `ids`, unless the user chose others, and publish them beside the scores of `test`."""
        ids = ids if self.ids is None else self.ids
        progress = trainer.progress_bar_callback is not None and len(ids) > 0
        self.explanations = explain(model, graphs, ids, self.trap2, self.task, progress)
        if trainer.is_global_zero:
            folder = self.folder or getattr(trainer.checkpoint_callback, "dirpath", None) or trainer.default_root_dir
            publish(trainer, Path(folder), model, graphs, self.explanations, test)
