"""`validate`, `test` and `explain`, on a checkpoint's own graphs or on others."""

from typing import Any

import lightning
import numpy as np

from lightning_gnn.data import GraphLoader
from lightning_gnn.runs import inheritance
from lightning_gnn.runs.base import BaseRun
from lightning_gnn.training import TraP2Callback
from lightning_gnn.training.callbacks.recorder import Recorder
from registry.errors import UserError


class Evaluating(BaseRun):
    def validate(self) -> None:
        trainer = self._trainer_with(recorder := Recorder(self.folder, {}))
        with self._logged():
            trainer.validate(self.model, datamodule=self.data, verbose=False)
        self.metrics = recorder.metrics

    def test(self) -> None:
        trainer = self._trainer_with(recorder := Recorder(self.folder, {}))
        graphs: dict[str, Any] = {"datamodule": self.data}
        if self.input is not None:
            graphs = {"dataloaders": (loader := self.model.loader(self.input, labelled=True))}
            if not len(loader):
                raise UserError(f"No graph of {self.config.input} has both nodes and a label.")
            if (seen := self._training_digests()) is not None:
                recorder.metrics["test/seen"] = int(
                    np.isin(self.model.schema.features.digests(self.input)[loader.ids], seen).sum()
                )
        with self._logged():
            trainer.test(self.model, **graphs, verbose=False)
        self.metrics = recorder.metrics

    def explain(self) -> None:
        options: dict[str, Any] = self.config.explain | {"folder": self.folder, "after": "test"}
        if self.input is not None:  # all of the file, unless a number was asked for
            count = options["graphs"] if "explain.graphs" in self.config.typed else len(self.input)
            options |= {"after": "predict", "graphs": count}
            if not self.input.sizes.any():
                raise UserError(f"No graph of {self.config.input} can be read: {self.input.errors[0]}.")
        trainer = self._trainer_with(explainer := TraP2Callback(**options))
        with self._logged():
            if self.input is None and not self.data.split.holds_out:
                self._explain_training_graphs(trainer, explainer)
            elif self.input is None:
                trainer.test(self.model, datamodule=self.data, verbose=False)
            else:
                trainer.predict(self.model, self.model.loader(self.input), return_predictions=False)
        self.explanations = explainer.explanations

    def _explain_training_graphs(self, trainer: lightning.Trainer, explainer: TraP2Callback) -> None:
        """A final model has no others."""
        train = self.data.split.train
        if explainer.ids is None:
            explainer.ids = explainer.evenly_spaced(train)
        explainer.after = "predict"
        one_batch = GraphLoader(self.data.graphs, self.model.schema.features, train[:1], batch_size=1)
        trainer.predict(self.model, one_batch, return_predictions=False)

    def _training_digests(self) -> np.ndarray | None:
        """A checkpoint of format 1 has none, so they come from its dataset, if that is still there."""
        if self.model.lineage.digests is None:
            try:
                self.data.load_state_dict(inheritance.data_state(self.config.checkpoint or {}))
                self.model.attach(self.data, "fit")
            except UserError:
                return None
        return self.model.lineage.digests.numpy()
