"""The search of one variant's grids and ranges on one split, with Optuna."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import optuna
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import TrialState

from lightning_gnn.runs.compare import results
from lightning_gnn.runs.compare.comparison import Budget
from lightning_gnn.runs.compare.selection import Selection
from lightning_gnn.runs.compare.space import Point
from lightning_gnn.runs.compare.splits import Repeat
from lightning_gnn.runs.compare.variants import Trial, Variant
from registry.errors import UserError

RANDOM_TRIALS = 8  # before the sampler learns from results

optuna.logging.set_verbosity(optuna.logging.WARNING)


@dataclass
class Attempt:
    point: Point
    asked: optuna.Trial
    run: Trial
    state: str = "pending"  # then `complete`, `stopped` or `diverged`
    curve: list[float] = field(default_factory=list)
    merit: tuple[float, float] = (-np.inf, -np.inf)
    validation: float = np.nan


class Search(Selection):
    """Goes in rounds, each of which depends on the validation scores of the rounds before it and on nothing else.

    So neither the workers nor the order in which runs finish change a choice, and a search resumes by being replayed.
    """

    def __init__(self, variant: Variant, repeat: Repeat, budget: Budget) -> None:
        self.budget, self.attempts = budget, list[Attempt]()
        seed = int(np.random.SeedSequence(repeat).generate_state(1)[0])
        self._sampler, self._by_lot = TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS), RandomSampler(seed + 1)
        self._study = optuna.create_study(direction="maximize", sampler=self._sampler)
        self._every_point = list(variant.space.points()) if variant.space.size <= budget.trials else None
        self._winner: list[Trial] = []
        super().__init__(variant, repeat)

    def first_runs(self) -> list[Trial]:
        return self._next_round()

    def advance(self, folder: Path) -> None:
        if self._winner:
            self.chosen, self.pending = self._winner, []
            return
        for attempt in self.attempts[-len(self.pending) :]:
            self._tell(attempt, results.read(folder, attempt.run))
        self.pending = self._next_round() or self._rest_of_ensemble()
        if not self.pending:
            self.chosen = self._winner

    def log(self) -> list[dict[str, object]]:
        place = {"dataset": self.variant.dataset, "variant": self.variant.name}
        return [
            place
            | {"seed": a.run.seed, "fold": a.run.fold, "candidate": a.run.candidate, "state": a.state}
            | {"val": a.validation, "settings": a.run.settings, "run": a.run.digest}
            for a in self.attempts
            if a.state != "pending"
        ]

    def _next_round(self) -> list[Trial]:
        curves = [attempt.curve for attempt in self.attempts if attempt.state == "complete"]
        medians = np.median(curves, 0).tolist() if curves and self.budget.early_stopping else []
        start, total = len(self.attempts), int(min(self.variant.space.size, self.budget.trials))
        for index in range(start, min(start + self.budget.parallel, total)):
            asked, point = (self._study.ask(), self._every_point[index]) if self._every_point else self._draw()
            self.attempts.append(Attempt(point, asked, self.variant.trial(point, index, self.repeat, medians=medians)))
        return [attempt.run for attempt in self.attempts[start:]]

    def _draw(self) -> tuple[optuna.Trial, Point]:
        """On a grid the sampler comes back to good points. A new one is then drawn by lot, to waste no trial."""
        self._study.sampler = self._sampler
        while True:
            point = self.variant.space.suggest(asked := self._study.ask())
            if all(asked.params != attempt.asked.params for attempt in self.attempts):
                return asked, point
            self._study.tell(asked, state=TrialState.FAIL)
            self._study.sampler = self._by_lot

    def _tell(self, attempt: Attempt, result: results.Result) -> None:
        attempt.state, attempt.curve = result["state"], result["curve"]
        if attempt.state != "diverged":
            attempt.validation = results.score([result], "val", attempt.run.metric)
        if attempt.state == "complete":
            attempt.merit = results.merit([result], attempt.run.metric)
            self._study.tell(attempt.asked, attempt.merit[0])
            return
        if attempt.curve:  # the sampler ranks stopped trials by how far they came
            attempt.asked.report(attempt.curve[-1], len(attempt.curve))
        self._study.tell(attempt.asked, state=TrialState.PRUNED)

    def _rest_of_ensemble(self) -> list[Trial]:
        """A trial trains one model. Only the winner gets the other members."""
        complete = [attempt for attempt in self.attempts if attempt.state == "complete"]
        if not complete:
            raise UserError("The loss is not finite in any trial. Try a lower model.lr, and check the pool.")
        best = max(complete, key=lambda attempt: attempt.merit)
        members = range(1, self.variant.members)
        others = [self.variant.trial(best.point, best.run.candidate, self.repeat, member) for member in members]
        self._winner = [best.run, *others]
        return others
