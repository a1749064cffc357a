"""From a comparison's config to its variants on each dataset, and a selection for each of them on each split."""

from collections.abc import Iterator
from dataclasses import dataclass

from lightning_gnn.runs.compare import pools
from lightning_gnn.runs.compare.comparison import Block, Comparison
from lightning_gnn.runs.compare.selection import Selection
from lightning_gnn.runs.compare.splits import Repeat, Splits
from lightning_gnn.runs.compare.variants import Candidates, Trial, Variant, refuse_own_split
from lightning_gnn.runs.config import RunConfig
from lightning_gnn.runs.layers import Flat, merge


@dataclass(frozen=True)
class Plan:
    comparison: Comparison
    variants: list[Variant]  # of every dataset
    selections: list[Selection]  # split by split, so that a comparison that is cut short has whole splits

    def __iter__(self) -> Iterator[Trial]:
        """The runs that are pending. At first these are all runs but the later rounds of searches."""
        return (trial for selection in self.selections for trial in selection.pending)

    def notes(self) -> list[str]:
        """What the user is told before the runs, and under the table."""
        return [*self._pool_notes(), *self._search_notes()]

    def _pool_notes(self) -> Iterator[str]:
        tested = [variant for variant in self.variants if variant.tests_pool]
        if not tested:
            return
        around = {v.name: keys for v in tested for config in v.examples if (keys := pools.bypasses(config))}
        exceptions = "; ".join(f"{variant} ({', '.join(keys)})" for variant, keys in around.items())
        unless = f", except as the config asks in {exceptions}" if around else ""
        yield f"The variants differ in their pool, so all information passes through the pool{unless}."
        if controls := dict.fromkeys(variant.name for variant in tested if variant.candidates.pool):
            yield f"Added as controls, with the baseline's other options: {', '.join(controls)}."

    def _search_notes(self) -> Iterator[str]:
        if not (budget := self.comparison.search):
            return
        yield f"Each variant gets {budget.trials} trials on each split, and validation data chooses among them."
        if fewer := dict.fromkeys(f"{v.name} ({v.space.size})" for v in self.variants if v.space.size < budget.trials):
            yield f"These have fewer settings to try: {', '.join(fewer)}."


def plan(comparison: Comparison, overrides: Flat) -> Plan:
    """The options and datasets are checked here, before anything trains."""
    variants = [
        variant
        for dataset, block in comparison.blocks().items()
        for variant in _variants(comparison, dataset, block, overrides)
    ]
    selections = [_selection(variant, repeat) for repeat in sorted(comparison.repeats()) for variant in variants]
    return Plan(comparison, variants, selections)


def _variants(comparison: Comparison, dataset: str, block: Block, overrides: Flat) -> list[Variant]:
    common = comparison.options
    refuse_own_split(merge(common.options(), block.options(), overrides), (), "A comparison")
    base = merge(*common.layers(), *block.layers(), {"data.dataset": dataset} | block.options(), overrides)
    if comparison.folds and base.get("data.split", "random") in ("random", "kfold"):
        base |= {"data.split": "kfold", "data.folds": comparison.folds}
    variants = {
        name: Candidates.of(name, base, (common, block, variant or Block()), overrides)
        for name, variant in comparison.variants.items()
    }
    options = {name: list(map(each.options, each.space.examples())) for name, each in variants.items()}
    base_config = RunConfig.of(base)
    tests_pool = not base_config.nodes and pools.differ(options.values())
    if tests_pool and comparison.controls:
        for name, pool in pools.missing_controls(options).items():
            variants[name] = variants[str(comparison.baseline)].as_control(name, pool)
    splits = Splits(base_config, comparison.repeats(), comparison.metric)
    return [Variant(candidates, dataset, comparison, splits, tests_pool) for candidates in variants.values()]


def _selection(variant: Variant, repeat: Repeat) -> Selection:
    if not variant.budget:
        return Selection(variant, repeat)
    from lightning_gnn.runs.compare.search import Search  # only a search waits for Optuna's import

    return Search(variant, repeat, variant.budget)
