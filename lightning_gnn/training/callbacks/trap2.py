"""The callback that explains the best checkpoint once training ends."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from lightning import Callback, Trainer
from pydantic import NonNegativeInt, PositiveFloat

from lightning_gnn.data import GraphSet
from lightning_gnn.explain.black_box import untouched
from lightning_gnn.training.as_pyg import AsPyG
from lightning_gnn.training.callbacks.checkpoints import load_best
from lightning_gnn.training.epoch import Evaluation
from lightning_gnn.training.model import Model
from registry.errors import UserError

# Every command imports this class for its options, so what brings in PyG and W&B is imported where it is used.
if TYPE_CHECKING:
    from lightning_gnn.explain import TraP2

TOTAL_SECONDS, LEAST_SECONDS = 120, 10  # for all the explanations, and for each


class TraP2Callback(Callback):
    """Explain the model after training, and write `explanations.json`, `substructures.csv` and the report.

    Args:
        graphs: How many test graphs, or nodes, to explain, taking each predicted class in turn. 0 explains none.
        ids: The positions of the graphs, or nodes, to explain in place of those.
        task: Which of several tasks or values to explain. By default, the first.
        preset: `default`, or `paper` for the published procedure.
        seed: Fixes the probes.
        folder: Where the files go. By default, beside the checkpoints.
        after: `fit` explains the best checkpoint. `test` and `predict` explain the model and graphs of that call.
        substructures: How many of the substructures that raise the prediction to list, and of those that lower it.
        total_seconds: The time budget of all the explanations, in equal shares. `auto` is two minutes, but at least ten
            seconds for each, unless `seconds` is set. None sets no limit.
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
        after: Literal["fit", "test", "predict"] = "fit",
        substructures: NonNegativeInt = 6,
        total_seconds: PositiveFloat | Literal["auto"] | None = "auto",
        **settings: Any,
    ) -> None:
        from lightning_gnn.explain import TraP2

        self.graphs, self.ids, self.task, self.folder, self.after = graphs, ids, task, folder, after
        self.trap2 = TraP2(preset, seed, **settings)
        self.substructures, self.total_seconds = substructures, total_seconds
        if total_seconds == "auto" and ("seconds" in settings or self.trap2.settings.seconds is None):
            self.total_seconds = None
        self.explanations: list[dict[str, Any]] = []

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        """A mistake should not cost the whole training."""
        if not isinstance(pl_module, Model):
            raise UserError("TraP2Callback explains a GraphClassifier or NodeClassifier. For other models use TraP2.")
        pl_module.schema.target.task(self.task)
        if "://" in str(self._folder(trainer)):
            raise UserError(f"TraP2Callback needs a folder on this machine, not {self._folder(trainer)}.")

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.after == "fit":
            load_best(trainer, best := copy.deepcopy(pl_module))
            best, data = best.to(trainer.strategy.root_device).eval(), trainer.datamodule  # type: ignore[attr-defined]
            if not data.split.holds_out:
                return self._explain(trainer, best, data.graphs, self.evenly_spaced(data.split.train))
            with trainer.precision_plugin.forward_context():
                test = best.evaluate(data.test_dataloader())
            test.metrics |= best.interval(test)
            self._explain_test(trainer, best, data.graphs, test)

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.after == "test":
            self._explain_test(trainer, pl_module, trainer.test_dataloaders.graphset, pl_module.evaluations["test"])  # type: ignore[union-attr]

    def on_predict_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.after == "predict":
            graphs = trainer.predict_dataloaders.graphset  # type: ignore[union-attr]
            self._explain(trainer, pl_module, graphs, range(len(graphs))[: self.graphs])

    def evenly_spaced(self, ids: np.ndarray) -> list[int]:
        """For a final model, which has no test graphs. Datasets are often sorted by class."""
        return ids[np.linspace(0, len(ids), min(self.graphs, len(ids)), endpoint=False, dtype=int)].tolist()

    def _explain_test(self, trainer: Trainer, model: Model, graphs: GraphSet, test: Evaluation) -> None:
        from lightning_gnn.training.explanations import spread_over_classes

        target = model.schema.target
        predicted = target.sides(test.outputs, target.task(self.task))
        self._explain(trainer, model, graphs, spread_over_classes(test.ids, predicted, self.graphs), test)

    def _explain(
        self, trainer: Trainer, model: Model, graphs: GraphSet, ids: Sequence[int], test: Evaluation | None = None
    ) -> None:
        """Explain `ids`, unless the user chose others, and publish them beside the scores of `test`."""
        from lightning_gnn.training.explanations import explain
        from lightning_gnn.training.publishing import publish
        from lightning_gnn.training.substructures import survey

        ids = ids if self.ids is None else self.ids
        progress = trainer.progress_bar_callback is not None and len(ids) > 0
        with torch.inference_mode(False):  # the paper's surrogate is fitted by gradient
            self.explanations = explain(model, graphs, ids, self._budgeted(len(ids)), self.task, progress)
        if trainer.is_global_zero:
            adapter, view = AsPyG(model, self.task), None
            with untouched(adapter, model.device, self.trap2.seed):
                if test and len(ids) and self.substructures and model.task == "graph":
                    view = survey(adapter, graphs, test, self.substructures, self.trap2.seed)
                publish(trainer, Path(self._folder(trainer)), adapter, graphs, self.explanations, test, view)

    def _budgeted(self, count: int) -> "TraP2":
        """The explainer for each of `count` graphs. Its share is the same on any number of ranks."""
        if self.total_seconds is None or not count:
            return self.trap2
        share = (
            max(TOTAL_SECONDS / count, LEAST_SECONDS) if self.total_seconds == "auto" else self.total_seconds / count
        )
        trap2 = copy.copy(self.trap2)
        trap2.settings = replace(trap2.settings, seconds=min(share, trap2.settings.seconds or share))
        return trap2

    def _folder(self, trainer: Trainer) -> str | Path:
        return self.folder or getattr(trainer.checkpoint_callback, "dirpath", None) or trainer.default_root_dir
