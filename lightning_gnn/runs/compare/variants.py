"""One variant on one dataset: from a point of its candidates to runs, each named by all that shapes its result."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lightning_gnn.runs.compare import digests, pools
from lightning_gnn.runs.compare.comparison import Block, Comparison
from lightning_gnn.runs.compare.space import Point, Space
from lightning_gnn.runs.compare.splits import Repeat, Splits, repeat_options
from lightning_gnn.runs.config import RunConfig
from lightning_gnn.runs.inheritance import SPLIT
from lightning_gnn.runs.layers import Flat, merge
from registry.errors import UserError

SHARED = tuple(f"data.{name}" for name in ("dataset", *SPLIT, "planted", "target", "label_columns"))
_PER_RUN = ("data.fold", "data.split_seed", "seed_everything", "run_dir", "ckpt_path", "trainer.devices")
_SHAPES = 4  # among many splits, whose features differ in their number of columns
_MEMBER_SEEDS = 10_000  # between the seeds of an ensemble's members


@dataclass(frozen=True)
class Trial:
    """One run of a comparison."""

    digest: str
    dataset: str
    variant: str
    seed: int
    fold: int
    candidate: int
    settings: str | None  # what sets this candidate apart, if the variant has others
    metric: str
    config: RunConfig
    code: str  # the digests that the worker must find again
    data: str
    medians: list[float] | None  # in a search, the validation scores to reach as it trains, or none
    repeats: float  # about how many runs share its compiled code


@dataclass(frozen=True)
class Candidates:
    """The ways to run a variant on a dataset."""

    name: str
    base: Flat  # the options of the comparison and the dataset
    layers: list[Flat]  # the variant's
    overrides: Flat
    space: Space
    members: int
    pool: str | None = None  # of a control

    @classmethod
    def of(cls, name: str, base: Flat, blocks: tuple[Block, Block, Block], overrides: Flat) -> "Candidates":
        """`blocks` are the comparison's, the dataset's and the variant's."""
        space = Space.of(*(block.candidates for block in blocks))
        for point in space.examples():
            refuse_own_split(merge(blocks[2].options(), *point), SHARED, f"The variant {name!r}")
        return cls(name, base, blocks[2].layers(), overrides, space, max(block.ensemble for block in blocks))

    def as_control(self, name: str, pool: str) -> "Candidates":
        return replace(self, name=name, pool=pool, space=self.space.without(pools.is_of_pool))

    def options(self, point: Point) -> Flat:
        options = merge(self.base, *self.layers, *point, self.overrides)
        options = {key: value for key, value in options.items() if not _is_among(key, SHARED)}
        options |= {key: value for key, value in self.base.items() if _is_among(key, SHARED)}
        return pools.without_pool(options) | {pools.POOL: self.pool} if self.pool else options

    def settings(self, point: Point) -> str:
        """In words, the options in effect that come from `point`."""
        options = self.options(point)
        return ", ".join(f"{key}={_short(options[key])}" for key in merge(*point) if key in options)


class Variant:
    """Checks every candidate's options as it is made, or for grids and ranges those of the space's examples."""

    def __init__(
        self, candidates: Candidates, dataset: str, comparison: Comparison, splits: Splits, tests_pool: bool
    ) -> None:
        self.candidates, self.dataset, self.splits, self.tests_pool = candidates, dataset, splits, tests_pool
        self.name, self.space, self.members = candidates.name, candidates.space, candidates.members
        self._folds, self._repeats = comparison.folds or 1, len(comparison.repeats())
        self.budget = comparison.search if self.space.size > 1 else None
        self._hashes: dict[Path, str] = {}  # the code as it is now, even for trials that are drawn after an edit
        self._prepared: dict[str, tuple[RunConfig, str]] = {}
        points = list(self.space.examples())
        self.examples = [self._prepare(point)[0] for point in points]
        self.has_choice = len(set(map(candidates.settings, points))) > 1
        for key, span in self.space.ranges():  # from 0 to 1 is no choice of two, where the option takes any number
            if any(isinstance(config.options().get(key), float) for config in self.examples):
                span.min = float(span.min)

    @property
    def runs(self) -> int:
        """How many runs it has on this dataset, over all splits."""
        if self.budget:
            return self._repeats * (int(min(self.space.size, self.budget.trials)) + self.members - 1)
        return self._repeats * int(self.space.size) * self.members

    def config(self, point: Point) -> RunConfig:
        """What all runs of a candidate share. They differ in their split and seed."""
        options = self.candidates.options(point)
        return RunConfig.of(pools.through_pool(options) if self.tests_pool else options)

    def trial(
        self, point: Point, candidate: int, repeat: Repeat, member: int = 0, medians: list[float] | None = None
    ) -> Trial:
        (config, code), (seed, fold) = self._prepare(point), repeat
        data = self.splits.digests(config, self.name)[repeat]
        weights_seed = seed * self._folds + fold + member * _MEMBER_SEEDS
        config = config.replace(repeat_options(seed, fold) | {"seed_everything": weights_seed})
        digest = digests.digest(digests.of_options(config), code, data)
        if medians is not None:
            digest = digests.digest(digest, medians)
        settings = (self.candidates.settings(point) or "the variant's own") if self.has_choice else None
        repeats = self._repeats / min(self._repeats, _SHAPES) * (1 if self.budget else self.members)
        place = (self.dataset, self.name, seed, fold, candidate)
        return Trial(digest, *place, settings, self.splits.metric, config, code, data, medians, repeats)

    def _prepare(self, point: Point) -> tuple[RunConfig, str]:
        """The point's config, and the digest of its code."""
        if (key := repr(point)) not in self._prepared:
            config = self.config(point)
            self.splits.digests(config, self.name)
            self._prepared[key] = config, digests.of_code(config, self._hashes)
        return self._prepared[key]


def refuse_own_split(options: Flat, shared: tuple[str, ...], who: str) -> None:
    for key in options:
        if _is_among(key, (*shared, *_PER_RUN)):
            raise UserError(
                f"{who} cannot set {key}: every variant runs on the same splits and seeds, one device each."
            )


def _is_among(key: str, keys: tuple[str, ...]) -> bool:
    return ".".join(key.split(".")[:2]) in keys


def _short(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value
