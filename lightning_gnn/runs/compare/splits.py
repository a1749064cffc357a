"""The splits of one dataset, which all of a comparison's variants share."""

from dataclasses import fields

from lightning_gnn.data import GraphDataModule, Reading
from lightning_gnn.runs.compare import digests
from lightning_gnn.runs.config import RunConfig
from lightning_gnn.runs.groups import classes_of
from lightning_gnn.runs.layers import Flat
from lightning_gnn.targets.metrics import Scorer
from registry.errors import UserError

_SHAPE_DATA = (*(field.name for field in fields(Reading)), "labels", "attributes")  # the last two decide what twins are

Repeat = tuple[int, int]  # a seed and a fold


def repeat_options(seed: int, fold: int) -> Flat:
    return {"data.split_seed": seed} | ({"data.fold": fold} if fold else {})


class Splits:
    """Draws each repeat's split as `config` does, and settles the dataset's metric."""

    def __init__(self, config: RunConfig, repeats: list[Repeat], metric: str | None) -> None:
        self._splits: dict[Repeat, str] = {}
        self._digests: dict[str, dict[Repeat, str]] = {_reading(config): {}}
        for repeat in repeats:
            data = _set_up(config, repeat)
            if not data.split.holds_out:
                raise UserError("A comparison needs test graphs, and --data.split all leaves none.")
            self._splits[repeat] = digests.digest(data.split.to_dict())
            self._digests[_reading(config)][repeat] = digests.of_data(data)
            metric = metric or data.schema.target.metric
        self.metric = str(metric)
        Scorer(data.schema.target, [self.metric]).sign(self.metric)

    def digests(self, config: RunConfig, variant: str) -> dict[Repeat, str]:
        """Of each repeat's data and split. A variant may read the data otherwise, if its splits stay the same."""
        if (reading := _reading(config)) not in self._digests:
            self._digests[reading] = {}
            for repeat, split in self._splits.items():
                data = _set_up(config, repeat)
                if digests.digest(data.split.to_dict()) != split:
                    raise UserError(
                        f"The variant {variant!r} reads the data so that other graphs are copies, or are left out, and "
                        "so gets other splits. Give the splits in a file, or set data.group_twins to false."
                    )
                self._digests[reading][repeat] = digests.of_data(data)
        return self._digests[reading]


def _reading(config: RunConfig) -> str:
    return repr([config.data.get(name) for name in _SHAPE_DATA])


def _set_up(config: RunConfig, repeat: Repeat) -> GraphDataModule:
    data = classes_of(config.nodes)[1](**config.replace(repeat_options(*repeat)).data)
    data.setup()
    return data
