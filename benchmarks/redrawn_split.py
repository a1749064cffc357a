"""What a second stage gains from nothing but a new split, with no pruning anywhere.

    python -m benchmarks.redrawn_split [DATASET] [SEEDS]

The product refuses to do this, so the weights are copied by hand.
"""

import logging
import sys
import tempfile
import warnings

import lightning
import pandas as pd

from lightning_gnn import GraphClassifier, GraphDataModule
from lightning_gnn.commands.arguments import read_config
from lightning_gnn.training.checkpoints import Patience, best_copy

EPOCHS = 200


def stage(data, start_from=None):
    """The best model of one stage, and its test accuracy."""
    model = GraphClassifier(**read_config("paper")["model"] | {"prune": "none"})
    if start_from:
        data.load_state_dict(data.state_dict() | {"schema": start_from.schema.to_dict()})
        model.build(start_from.schema)
        model.load_state_dict(start_from.state_dict())
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(max_epochs=EPOCHS, callbacks=[Patience(50)], default_root_dir=folder, **quiet)
        trainer.fit(model, data)
        best = best_copy(trainer, model)
    return best, best.evaluate(data.test_dataloader()).figures["accuracy"]


def trial(dataset, seed):
    lightning.seed_everything(seed, verbose=False)
    own, redrawn = GraphDataModule(dataset, split_seed=seed), GraphDataModule(dataset, split_seed=1000 + seed)
    first, accuracy = stage(own)
    scores = {"one_stage": accuracy, "same_split": stage(own, first)[1], "redrawn_split": stage(redrawn, first)[1]}
    return {
        "seed": seed,
        **scores,
        "test_graphs_trained_on": pd.Series(redrawn.split.test).isin(own.split.train).mean(),
    }


if __name__ == "__main__":
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    dataset, seeds = [*sys.argv[1:], *["PROTEINS", "10"][len(sys.argv) - 1 :]]
    print(
        pd.DataFrame(trial(dataset, seed) for seed in range(int(seeds))).to_csv(index=False, float_format="%.4f"),
        end="",
    )
