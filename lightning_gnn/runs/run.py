"""Running a config: `fit`, `validate`, `test`, `predict` or `explain`."""

from collections.abc import Callable
from typing import Any

from lightning_gnn.runs import slurm
from lightning_gnn.runs.config import RunConfig
from lightning_gnn.runs.fitting import Fitting
from lightning_gnn.runs.predicting import Predicting


class Run(Fitting, Predicting):
    """A config's model and data, with a method for each command.

    Attributes:
        model: After `fit`, it has the best checkpoint's weights.
        folder: Where the files are.
        metrics: What `metrics.json` holds.
        explanations: What `explanations.json` holds.
    """


def run(config: RunConfig, say: Callable[[str], Any] = print) -> Run:
    """Carry out the config's command. `say` gets the notes about the data."""
    started: Run | None = None
    with slurm.requeueing(lambda: started is not None and started.has_advanced()):
        started = Run(slurm.continued(config), say)
        getattr(started, config.command)()
    return started
