"""From a comparison's config to the runs that it needs, each named by a digest of all that shapes its result."""

import hashlib
import inspect
import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from lightning_gnn.commands.arguments import Arguments, Flat, flatten, merge, read_config, section
from lightning_gnn.commands.inheritance import SPLIT
from lightning_gnn.commands.job import Job
from registry import get_pool
from registry.errors import UserError, unknown

SHARED = tuple(f"data.{name}" for name in ("dataset", *SPLIT, "planted"))
_PER_RUN = ("data.fold", "data.split_seed", "seed_everything", "run_dir", "ckpt_path", "trainer.devices")
_NO_EFFECT = ("explain.", "plugins", "data.dataset", "data.split", "trainer.logger", "trainer.enable_progress_bar")
_MEMBER_SEEDS = 10_000  # between the seeds of an ensemble's members


class Block(BaseModel):
    """Options of `fit`, over those of `config`."""

    model_config = ConfigDict(extra="allow")
    config: str | list[str] = []
    candidates: list[dict[str, Any]] = Field(default=[{}], min_length=1)
    ensemble: PositiveInt = 1

    def options(self) -> Flat:
        return flatten(self.model_extra or {})

    def layers(self) -> list[Flat]:
        names = [self.config] if isinstance(self.config, str) else self.config
        return [*(flatten(read_config(name)) for name in names), self.options()]


class Comparison(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    datasets: list[str] | dict[str, Block | None] = Field(min_length=1)
    variants: dict[str, Block | None] = Field(min_length=1)
    options: Block = Block()
    baseline: str | None = None
    seeds: PositiveInt | list[NonNegativeInt] | None = None
    folds: PositiveInt | None = None
    metric: Literal["accuracy", "roc_auc", "average_precision"] | None = None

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
        return comparison

    def keep_datasets(self, names: list[str] | None) -> None:
        for name in set(names or []) - set(self.datasets):
            raise unknown("dataset of this comparison", name, self.datasets)
        blocks = self.datasets if isinstance(self.datasets, dict) else {}
        self.datasets = {name: blocks.get(name) for name in names or self.datasets}

    def repeats(self) -> list[tuple[int, int]]:
        """Each seed and fold. By default, ten seeds, or one if there are folds."""
        seeds = self.seeds or (1 if self.folds else 10)
        return list(
            itertools.product(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds), range(self.folds or 1))
        )


@dataclass(frozen=True)
class Run:
    dataset: str
    variant: str
    seed: int
    fold: int
    candidate: int
    metric: str
    options: Flat
    digest: str


def plan(comparison: Comparison, overrides: Flat) -> list[Run]:
    """Every option and dataset is checked here, before anything trains."""
    datasets = comparison.datasets if isinstance(comparison.datasets, dict) else dict.fromkeys(comparison.datasets)
    runs = []
    for dataset, block in datasets.items():
        common, block = comparison.options, block or Block()
        base = merge(*common.layers(), *block.layers(), {"data.dataset": dataset} | block.options(), overrides)
        if comparison.folds and base.get("data.split", "random") in ("random", "kfold"):
            base |= {"data.split": "kfold", "data.folds": comparison.folds}
        splits = _describe_splits(base, comparison)
        for name, variant in comparison.variants.items():
            blocks = common, block, variant or Block()
            for index, candidate in enumerate(itertools.product(*(each.candidates for each in blocks))):
                choices = [flatten(part) for part in candidate]
                _refuse_own_split(merge(blocks[2].options(), *choices), SHARED, f"The variant {name!r}")
                _refuse_own_split(merge(common.options(), block.options(), overrides), (), "A comparison")
                options = merge(base, *blocks[2].layers(), *choices, overrides)
                options = {k: v for k, v in options.items() if k not in SHARED} | {
                    k: base[k] for k in SHARED if k in base
                }
                recipe = _describe_recipe(options)
                members = range(max(each.ensemble for each in blocks))
                for (seed, fold), member in itertools.product(comparison.repeats(), members):
                    split, metric = splits[seed, fold]
                    weights_seed = seed * (comparison.folds or 1) + fold + member * _MEMBER_SEEDS
                    own = _repeat_options(seed, fold) | {"seed_everything": weights_seed}
                    digest = _digest(recipe, split, own)
                    runs.append(
                        Run(dataset, name, seed, fold, index, comparison.metric or metric, options | own, digest)
                    )
    return sorted(runs, key=lambda run: (run.seed, run.fold))


def _refuse_own_split(options: Flat, shared: tuple[str, ...], who: str) -> None:
    for key in options.keys() & {*shared, *_PER_RUN}:
        raise UserError(f"{who} cannot set {key}: every variant runs on the same splits and seeds, one device each.")


def _repeat_options(seed: int, fold: int) -> Flat:
    return {"data.split_seed": seed} | ({"data.fold": fold} if fold else {})


def _describe_splits(base: Flat, comparison: Comparison) -> dict[tuple[int, int], tuple[str, str]]:
    """For each seed and fold, a digest of the graphs in each part, and the dataset's metric."""
    job = Job("fit", Arguments([], base))
    splits: dict[tuple[int, int], tuple[str, str]] = {}
    for seed, fold in comparison.repeats():
        data = type(job.datamodule)(**section(job.options | _repeat_options(seed, fold), "data"))
        data.setup()
        first_metric = next(iter(splits.values()))[1] if splits else data.schema.metric
        splits[seed, fold] = _digest(data.fingerprint, data.split.to_dict()), first_metric
    return splits


def _describe_recipe(options: Flat) -> str:
    """A digest of the resolved options, and of the code of a pool that is not built in."""
    job = Job("fit", Arguments([], options))
    files = [Path(name) for name in (*job.options["plugins"], job.options.get("model.pretrained")) if name]
    if not job.nodes and not (pool := get_pool(job.options["model.pool.name"])).__module__.startswith("registry."):
        files.append(Path(inspect.getfile(pool)))
    elif not job.options.get("model.pretrained"):
        files = []  # editing a plugin does not outdate the built-in pools that it is compared with
    contents = sorted({hashlib.sha256(path.read_bytes()).hexdigest() for path in files if path.is_file()})
    return _digest({key: value for key, value in job.recipe().items() if not key.startswith(_NO_EFFECT)}, contents)


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
