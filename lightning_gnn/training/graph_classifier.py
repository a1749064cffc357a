"""The LightningModule for whole graphs."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from lightning_gnn.data import Batch, GraphDataModule, GraphLoader, GraphSet, Reading, Schema, load
from lightning_gnn.data.features.subtrees import SubtreeLabeller
from lightning_gnn.data.sources import Source
from lightning_gnn.explain.black_box import untouched
from lightning_gnn.nn import Backbone, GraphNetwork, Output
from lightning_gnn.nn.ensemble import Ensemble
from lightning_gnn.nn.pooling import set_progress
from lightning_gnn.training import recipe
from lightning_gnn.training.checkpoints import read_checkpoint
from lightning_gnn.training.columns import Columns
from lightning_gnn.training.compiling import Compile, Compiler
from lightning_gnn.training.counting import member_scores, prepare
from lightning_gnn.training.epoch import Evaluation
from lightning_gnn.training.lineage import Lineage
from lightning_gnn.training.migration import migrate
from lightning_gnn.training.model import Model
from lightning_gnn.training.ranks import gather
from registry import PRUNERS, Choice, Graphs, Pruner
from registry.errors import UserError
from registry.options import validate

if TYPE_CHECKING:
    import pandas as pd

    from lightning_gnn.explain import TraP2

SECOND_STAGE = ("pool", "backbone", "members", "subtree_models", "calibrate")  # what it takes over from the first
NODES_PER_BATCH = 8192  # predictions do not depend on the batch, so it is as large as stays in a CPU's cache


class GraphClassifier(Model):
    """Any pool behind a pruner, trained on the task's loss + reconstruction + pool loss. It predicts values too.

    Args:
        pool: A registered pool's name, a dict of `name` and options, a class or an instance; or a list of those,
            one for each level. `auto` is MinCut within the default ensemble. Name one to get one network alone.
        prune: A pruner in any of those forms, such as `MVP(views=4)`. `auto` is MVP, with the pruned nodes still read
            out. One that you name prunes as told.
        backbone: The options of the network around the pool.
        cross_entropy_weight: The weight of the task's loss.
        reconstruction_weight: The weight of the pruner's losses.
        pool_weight: The weight of the pool's losses.
        pretrained: A checkpoint to start a second stage from, with its backbone, pool and split.
        freeze_backbone: In a second stage, train the pruner alone.
        members: How many networks the model has. `auto` is three, or one if a pool is named.
        subtree_models: Add a kernel model and a forest on subtree counts. `auto` does so for several networks, unless
            a pool is named.
        calibrate: Calibrate probabilities, give intervals for values, and flag new graphs that are out of domain.
        compile: Compile the training step, which takes half a minute or more and needs a C++ compiler. `auto` does so
            on a CPU, for a run that is long enough to repay it.
    """

    task = "graph"
    network: Ensemble

    def __init__(
        self,
        pool: Any = "auto",
        prune: Any = "auto",
        backbone: Mapping[str, Any] | None = None,
        cross_entropy_weight: NonNegativeFloat = 1.0,
        reconstruction_weight: NonNegativeFloat = 1.0,
        pool_weight: NonNegativeFloat = 1.0,
        pretrained: str | Path | None = None,
        freeze_backbone: bool = False,
        members: PositiveInt | Literal["auto"] = "auto",
        subtree_models: bool | Literal["auto"] = "auto",
        calibrate: bool = True,
        compile: Compile = "auto",
        **kwargs: Any,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "kwargs", "__class__")}
        super().__init__(**kwargs)
        if freeze_backbone and not pretrained:
            raise UserError("--model.freeze_backbone needs --model.pretrained: random weights are not worth keeping.")
        given["pretrained"] = pretrained and str(Path(pretrained).expanduser().absolute())
        options = recipe.settle(validate("the model", GraphClassifier, given))
        self.default_pruner = isinstance(prune, str) and prune == "auto"
        self.prune = PRUNERS.choose(options["prune"])
        self.save_hyperparameters(options | {"pool": None, "prune": self.prune.spec(), "backbone": None})
        self.compiler = Compiler()
        self.pool = self.choose_pool(options["pool"])
        self.backbone = self.choose_backbone(Backbone, options["backbone"])

    def parts(self) -> list[Choice]:
        return [*super().parts(), self.prune]

    def build_network(self) -> Ensemble:
        options, self.label, self.prepared = self.hparams, SubtreeLabeller(self.schema.features), False
        networks = [self._build_member(index) for index in range(options["members"])]
        # The pruner draws its weights last, so that one seed gives the same backbone with any pruner.
        pruner, features = self.prune.build(), self.schema.features
        if pruner is self.prune.instance and next(pruner.parameters(), None) is not None:
            pruner = copy.deepcopy(pruner)  # its weights may be another model's
        networks[0].pruner = pruner.build(features.width, features.modalities)
        if not any(parameter.requires_grad for parameter in networks[0].parameters()):
            raise UserError(f"With the backbone frozen, the pruner {self.prune.name!r} leaves nothing to train.")
        return Ensemble(networks, self.schema.target, options["subtree_models"], options["calibrate"])

    def _build_member(self, index: int) -> GraphNetwork:
        features, backbone = self.schema.features, self.backbone
        # A pool or convolution may have been given as an instance, which only the first member gets.
        pool, conv = copy.deepcopy((self.pool, self.conv)) if index else (self.pool, self.conv)
        subtrees = recipe.SUBTREES[index % len(recipe.SUBTREES)] if backbone.subtrees == "varied" else backbone.subtrees
        backbone = replace(backbone, conv=conv, subtrees=subtrees)
        network = GraphNetwork(features.width, features.edge_width, self.schema.outputs, backbone, pool, Pruner())
        return network.requires_grad_(False) if self.hparams["freeze_backbone"] else network

    def forward(self, batch: Batch) -> Output:
        if not isinstance(batch, Batch):
            raise UserError(
                "A GraphClassifier computes its own features, so it cannot be called on PyG graphs. Give them to its "
                "`predict` or `explain`, or to a GraphDataModule."
            )
        subtrees = self.label(batch.host) if self.network.needs_subtrees else None
        return self.network(batch.graphs, subtrees, batch.held_out)

    def run(self, graphs: Graphs) -> Output:
        return self.network(graphs, self.label(graphs.to("cpu")) if self.network.needs_subtrees else None)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit" and not self.prepared:
            prepare(self.network, self.label, self.trainer.datamodule, self.trainer.strategy.broadcast(self.epoch_seed))  # type: ignore[attr-defined]
            self.prepared = True

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """What the defaults make of a model is for its checkpoint to say, since they differ between versions."""
        stored = migrate(checkpoint)["hyper_parameters"]
        shape = {name: stored[name] for name in ("members", "subtree_models", "calibrate")}
        inputs = {name: stored["backbone"][name] for name in ("subtrees", "read_pruned")}
        if self.default_pruner:
            self.prune, shape["prune"] = PRUNERS.choose(stored["prune"]), stored["prune"]
        shape["backbone"] = self.hparams["backbone"] | inputs
        if any(self.hparams[name] != value for name, value in shape.items()):
            self.save_hyperparameters(shape)
            self.backbone = replace(self.backbone, **inputs)
            self.build(Schema.from_dict(checkpoint["lightning_gnn"]["schema"]))
        super().on_load_checkpoint(checkpoint)
        self.prepared = True

    def review(self, found: Evaluation, final: bool) -> Evaluation:
        """Each validation during training fits the blend anew, so that every checkpoint is a whole model."""
        blend, term = self.network.blend, self.objective.term
        if blend is None or found.members is None or self.training:
            return super().review(found, final)
        if not final and not self.trainer.sanity_checking:
            self.network.fit_blend(found.members, found.y)
            outputs = blend(found.members.to(self.device))
            change = self.objective(outputs, found.y.to(self.device)).mean().item() - found.metrics[term]
            found.outputs = outputs.cpu()
            found.metrics[term] += change
            found.metrics["loss"] += self.loss_weights[term] * change
        if final:
            found.metrics |= member_scores(self.network, self.objective.score, found)
        return super().review(found, final)

    def reading(self, **columns: Any) -> Reading:
        """How new graphs are read: as the training graphs were, but for the `columns` that are named otherwise."""
        named = {option: name for option, name in columns.items() if name is not None}
        if isinstance(named.get("label_columns"), str):
            named["label_columns"] = [named["label_columns"]]
        return replace(self.schema.reading, split_column=None, **named)

    def read(self, source: Source, labelled: bool = False, **columns: Any) -> GraphSet:
        graphs = load(source, self.reading(**columns), self.schema.target if labelled else None)
        self.schema.features.check(graphs)
        return graphs

    def loader(self, graphs: GraphSet, batch_size: int | None = None, labelled: bool = False) -> GraphLoader:
        """Batches of the graphs that could be read, for `Trainer.predict`; or of those with labels, for `test`."""
        ids = np.flatnonzero((graphs.sizes > 0) & (graphs.target.known(graphs.y) | (not labelled)))
        filling = max(1, NODES_PER_BATCH * len(ids) // max(int(graphs.sizes[ids].sum()), 1))
        return GraphLoader(graphs, self.schema.features, ids, batch_size or filling)

    def in_order(self, graphs: GraphSet, steps: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
        """[G, outputs] from what `predict_step` gave on every rank. A graph that could not be read gets NaN."""
        predictions = torch.full((len(graphs), self.schema.target.outputs), torch.nan, dtype=torch.float64)
        for ids, values in gather([(ids.cpu(), values.cpu()) for ids, values in steps]):
            predictions[ids] = values
        return predictions

    def predict(self, source: Source, smiles_column: str | None = None) -> Tensor:
        """Probabilities or values [G, outputs] for a list of PyG `Data`, or any path that a dataset can have."""
        return self._predict(self.read(source, smiles_column=smiles_column))

    @torch.no_grad()
    def _predict(self, graphs: GraphSet) -> Tensor:
        with untouched(self, self.device, seed=0):
            return self.in_order(graphs, (self.predict_step(batch.to(self.device)) for batch in self.loader(graphs)))

    def columns(self) -> Columns:
        """What `predict` writes of each graph."""
        return Columns(self.network, self.label)

    def table(self, source: Source, smiles_column: str | None = None) -> "pd.DataFrame":
        """The columns of `predict`'s file, as a data frame with a row for each graph that could be read."""
        return self.frame(self.read(source, smiles_column=smiles_column))

    @torch.no_grad()
    def frame(self, graphs: GraphSet) -> "pd.DataFrame":
        import pandas as pd

        columns, rows = self.columns(), dict[int, tuple[Any, ...]]()
        with untouched(self, self.device, seed=0):
            for batch in self.loader(graphs):
                if batch.weight:  # or it only fills a rank's step
                    rows |= columns(batch, self.predict_step(batch.to(self.device))[1].double().numpy(force=True))
        return pd.DataFrame.from_dict(dict(sorted(gather(list(rows.items())))), "index", columns=columns.names)

    def explain(
        self, source: Source, trap2: "TraP2 | None" = None, task: str | None = None, smiles_column: str | None = None
    ) -> list[dict[str, Any]]:
        """An entry as in `explanations.json` for each graph of `source`."""
        from lightning_gnn.explain import TraP2
        from lightning_gnn.training import explanations

        graphs = self.read(source, smiles_column=smiles_column)
        with untouched(self, self.device, seed=0):
            return explanations.explain(self, graphs, range(len(graphs)), trap2 or TraP2(), task)

    def attach(self, data: GraphDataModule, stage: str) -> None:
        if self.hparams["pretrained"] and self.lineage is None:
            self._start_from(read_checkpoint(self.hparams["pretrained"]))
        super().attach(data, stage)
        self.network.first.require_size(int(data.graphs.sizes.max()))

    def _start_from(self, checkpoint: dict[str, Any]) -> None:
        first, saved = checkpoint["hyper_parameters"], checkpoint["lightning_gnn"]
        theirs, ours = (
            {name: options[name] for name in SECOND_STAGE} | options["backbone"] | {"backbone": None, "dropout": None}
            for options in (first, self.hparams)
        )
        if differing := [f"{name}={value}" for name, value in theirs.items() if ours.get(name) != value]:
            raise UserError(
                f"A second stage needs the network of the pretrained one, which has {', '.join(differing)}."
            )
        self.build(Schema.from_dict(saved["schema"]))
        weights = checkpoint["state_dict"]
        if first["prune"] != self.hparams["prune"]:
            weights = {name: value for name, value in weights.items() if ".pruner." not in name}
        self.load_state_dict(weights, strict=False)
        self.lineage, self.prepared = Lineage(**saved["lineage"]), True

    def start_training(self) -> None:
        super().start_training()
        for network in self.network:
            network.train(not self.hparams["freeze_backbone"])  # a frozen backbone keeps its batch statistics too
            network.pruner.train()
        self.compiler.stop()  # that of an earlier fit, which was interrupted

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        for network in self.network:
            set_progress(network.pools, self.progress)
        self.compiler.start_epoch(self)

    def train_step(self, batch: Batch) -> Tensor:
        loss = self.compiler.train(self, batch, self.epochs["train"])
        return super().train_step(batch) if loss is None else loss

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        with self.compiler.threads():
            super().optimizer_step(*args, **kwargs)

    def on_train_end(self) -> None:
        self.compiler.stop()
