"""The LightningModule for graph classification."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from lightning_gnn.data import Batch, GraphDataModule, GraphLoader, GraphSet, Schema, load
from lightning_gnn.data.sources import Source
from lightning_gnn.explain import TraP2
from lightning_gnn.explain.black_box import untouched
from lightning_gnn.nn import Backbone, GraphNetwork, Output, Pruner, build_pruner
from lightning_gnn.training import explanations
from lightning_gnn.training.checkpoints import read_checkpoint
from lightning_gnn.training.classifier import Classifier
from lightning_gnn.training.lineage import Lineage
from lightning_gnn.training.ranks import gather
from registry import get_pool, registered_pools
from registry.errors import UserError
from registry.options import plain, validate
from registry.table import origin, resolve_pool

NODES_PER_BATCH = 8192  # predictions do not depend on the batch, so it is as large as stays in a CPU's cache


class GraphClassifier(Classifier):
    """Any registered pool behind a pruner, trained on cross-entropy + reconstruction + pool loss.

    Args:
        pool: A registered pool's name, or a dict of `name` and options.
        prune: A pruner's name, a dict of `name` and options, or a pruner such as `MVP(views=4)`.
        backbone: The options of the network around the pool.
        cross_entropy_weight: The weight of the task loss.
        reconstruction_weight: The weight of MVP's losses.
        pool_weight: The weight of the pool's losses.
        pretrained: A checkpoint to start a second stage from, with its backbone, pool and split.
        freeze_backbone: In a second stage, train the pruner alone.
    """

    task = "graph"
    network: GraphNetwork

    def __init__(
        self,
        pool: str | Mapping[str, Any] = "mincut",
        prune: str | Mapping[str, Any] | Pruner = "mvp",
        backbone: Mapping[str, Any] | None = None,
        cross_entropy_weight: NonNegativeFloat = 1.0,
        reconstruction_weight: NonNegativeFloat = 1.0,
        pool_weight: NonNegativeFloat = 1.0,
        pretrained: str | Path | None = None,
        freeze_backbone: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        weights = {"cross_entropy": cross_entropy_weight, "reconstruction": reconstruction_weight, "pool": pool_weight}
        if not all(weight >= 0 for weight in weights.values()):
            raise UserError(f"A loss cannot have a negative weight: {weights}.")
        if freeze_backbone and not pretrained:
            raise UserError("--model.freeze_backbone needs --model.pretrained: random weights are not worth keeping.")
        self.loss_weights = {name: float(weight) for name, weight in weights.items()}
        self.backbone = Backbone(**validate("the backbone", Backbone, backbone or {}))
        self.hparams.update(
            {f"{name}_weight": weight for name, weight in self.loss_weights.items()},
            pool=resolve_pool(pool),
            prune=build_pruner(prune).spec(),
            backbone=plain(Backbone, vars(self.backbone)),
            pretrained=pretrained and str(Path(pretrained).expanduser().absolute()),
            freeze_backbone=freeze_backbone,
        )

    def build_network(self, inputs: int, outputs: int) -> GraphNetwork:
        features = self.schema.features
        # The pruner draws its weights last, so that one seed gives the same backbone with any pruner.
        network = GraphNetwork(inputs, features.edge_width, outputs, self.backbone, self.hparams["pool"], Pruner())
        network.requires_grad_(not self.hparams["freeze_backbone"])
        network.pruner = build_pruner(self.hparams["prune"]).build(inputs, features.modalities)
        if not any(parameter.requires_grad for parameter in network.parameters()):
            raise UserError(f"With the backbone frozen, the pruner {network.pruner.name!r} leaves nothing to train.")
        return network

    def forward(self, batch: Batch) -> Output:
        if not isinstance(batch, Batch):
            raise UserError(
                "A GraphClassifier computes its own features, so it cannot be called on PyG graphs. Give them to its "
                "`predict` or `explain`, or to a GraphDataModule."
            )
        return self.network(batch.graphs)

    def loader(self, graphs: GraphSet, batch_size: int | None = None) -> GraphLoader:
        """Batches of the graphs that could be read, for `Trainer.predict`."""
        readable = np.flatnonzero(graphs.sizes)
        filling = max(1, NODES_PER_BATCH * len(readable) // max(int(graphs.sizes.sum()), 1))
        return GraphLoader(graphs, self.schema.features, readable, batch_size or filling)

    def in_order(self, graphs: GraphSet, steps: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
        """[G, outputs] from what `predict_step` gave on every rank. A graph that could not be read gets NaN."""
        probabilities = torch.full((len(graphs), self.schema.outputs), torch.nan, dtype=torch.float64)
        for ids, values in gather([(ids.cpu(), values.cpu()) for ids, values in steps]):
            probabilities[ids] = values
        return probabilities

    @torch.no_grad()
    def predict(self, source: Source, smiles_column: str | None = None) -> Tensor:
        """Probabilities [G, classes or tasks] for a list of PyG `Data`, or any path that a dataset can have."""
        graphs = load(source, smiles_column, labelled=False)
        with untouched(self, self.device, seed=0):
            return self.in_order(graphs, (self.predict_step(batch.to(self.device)) for batch in self.loader(graphs)))

    def explain(
        self, source: Source, trap2: TraP2 | None = None, task: str | None = None, smiles_column: str | None = None
    ) -> list[dict[str, Any]]:
        """An entry as in `explanations.json` for each graph of `source`."""
        graphs = load(source, smiles_column, labelled=False)
        with untouched(self, self.device, seed=0):
            return explanations.explain(self, graphs, range(len(graphs)), trap2 or TraP2(), task)

    def attach(self, data: GraphDataModule, training: bool) -> None:
        if self.hparams["pretrained"] and self.lineage is None:
            self._start_from(read_checkpoint(self.hparams["pretrained"]))
        super().attach(data, training)

    def _start_from(self, checkpoint: dict[str, Any]) -> None:
        first, saved = checkpoint["hyper_parameters"], checkpoint["lightning_gnn"]
        for part in ("backbone", "pool"):
            theirs, ours = (dict(options.get(part, {}), dropout=None) for options in (first, self.hparams))
            if differing := [f"{name}={value}" for name, value in theirs.items() if ours.get(name) != value]:
                raise UserError(f"The pretrained checkpoint needs the same {part}, which has {', '.join(differing)}.")
        self.build(Schema.from_dict(saved["schema"]))
        weights = checkpoint["state_dict"]
        if first["prune"] != self.hparams["prune"]:
            weights = {name: value for name, value in weights.items() if not name.startswith("network.pruner.")}
        self.load_state_dict(weights, strict=False)
        self.lineage = Lineage(**saved["lineage"])

    def on_train_start(self) -> None:
        super().on_train_start()
        self.network.train(not self.hparams["freeze_backbone"])  # a frozen backbone keeps its batch statistics too
        self.network.pruner.train()

    def training_step(self, batch: Batch, index: int) -> Tensor:
        loss = super().training_step(batch, index)
        if self.trainer.world_size > 1:  # DDP fails on a parameter without a gradient, which a plugin may have
            loss = loss + 0 * sum(parameter.sum() for parameter in self.network.pools.parameters())
        return loss

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["lightning_gnn"]["pool_origin"] = origin(get_pool(self.hparams["pool"]["name"]))

    @classmethod
    def from_checkpoint(cls, checkpoint: dict[str, Any], **options: Any) -> Self:
        require_pool(checkpoint)
        return super().from_checkpoint(checkpoint, **options)


def require_pool(checkpoint: dict[str, Any]) -> None:
    """A checkpoint names its pool, but only the user may import it."""
    pool = checkpoint["hyper_parameters"].get("pool")
    if pool and pool["name"] not in registered_pools():
        raise UserError(
            f"The checkpoint uses the pool {pool['name']!r}, which is not registered. If you trust its code, pass "
            f"--plugins '[{checkpoint['lightning_gnn']['pool_origin']}]', or import it first in Python."
        )
