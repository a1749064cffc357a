"""A comparison's config."""

import itertools
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError, field_validator

from lightning_gnn.runs.compare import space
from lightning_gnn.runs.config import read_layers
from lightning_gnn.runs.layers import Flat, flatten
from registry.errors import UserError, unknown


class Block(BaseModel):
    """Options of `fit`, over those of `config`."""

    model_config = ConfigDict(extra="allow")
    config: str | list[str] = []
    candidates: list[dict[str, Any]] = Field(default=[{}], min_length=1)
    ensemble: PositiveInt = 1

    @field_validator("candidates", mode="before")
    @classmethod
    def _as_list(cls, candidates: Any) -> Any:
        return [candidates] if isinstance(candidates, dict) else candidates

    def options(self) -> Flat:
        options, spans = space.separate(self.model_extra or {})
        for key in spans:
            raise UserError(f"The grid or range of {key} belongs under `candidates`.")
        return flatten(options)

    def layers(self) -> list[Flat]:
        names = [self.config] if isinstance(self.config, str) else self.config
        return [read_layers(*names)[0], self.options()]


class Budget(BaseModel):
    """What the search of one variant on one split may spend. It is the same for all variants."""

    model_config = ConfigDict(extra="forbid")
    trials: PositiveInt = 20
    parallel: PositiveInt = 4
    early_stopping: bool = True


class Comparison(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    datasets: list[str] | dict[str, Block | None] = Field(min_length=1)
    variants: dict[str, Block | None] = Field(min_length=1)
    options: Block = Block()
    baseline: str | None = None
    seeds: PositiveInt | list[NonNegativeInt] | None = None
    folds: PositiveInt | None = None
    metric: str | None = None
    controls: bool = True
    search: Budget | None = None
    files: list[str] = []

    @classmethod
    def read(cls, content: dict[str, Any]) -> "Comparison":
        for key in content.keys() - cls.model_fields.keys():
            raise unknown("key of a comparison", key, cls.model_fields, "Options of `fit` go under `options`.")
        try:
            comparison = cls(**content)
        except ValidationError as error:
            first = error.errors()[0]
            raise UserError(f"The comparison's {'.'.join(map(str, first['loc']))}: {first['msg'].lower()}.") from None
        comparison.baseline = comparison.baseline or next(iter(comparison.variants))
        if comparison.baseline not in comparison.variants:
            raise unknown("baseline", comparison.baseline, comparison.variants)
        blocks = [comparison.options, *comparison.blocks().values(), *filter(None, comparison.variants.values())]
        if any(space.separate(candidate)[1] for block in blocks for candidate in block.candidates):
            comparison.search = comparison.search or Budget()
        return comparison

    def blocks(self) -> dict[str, Block]:
        """Each dataset's own options."""
        own = self.datasets if isinstance(self.datasets, dict) else {}
        return {name: own.get(name) or Block() for name in self.datasets}

    def keep_datasets(self, names: list[str] | None) -> None:
        for name in set(names or []) - set(self.datasets):
            raise unknown("dataset of this comparison", name, self.datasets)
        blocks = self.blocks()
        self.datasets = {name: blocks[name] for name in names or self.datasets}

    def repeats(self) -> list[tuple[int, int]]:
        """Each seed and fold. By default, ten seeds, or one if there are folds."""
        seeds = self.seeds or (1 if self.folds else 10)
        return list(
            itertools.product(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds), range(self.folds or 1))
        )
