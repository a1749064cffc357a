"""The choice among one variant's candidates on one split."""

from pathlib import Path

from lightning_gnn.runs.compare import results
from lightning_gnn.runs.compare.splits import Repeat
from lightning_gnn.runs.compare.variants import Trial, Variant


class Selection:
    """Trains every candidate to its end, and takes the best by validation data.

    Attributes:
        pending: The runs that must finish before `advance` is called. There are none once the choice is made.
        chosen: Then, the runs of the chosen candidate: one, or the members of its ensemble.
    """

    def __init__(self, variant: Variant, repeat: Repeat) -> None:
        self.variant, self.repeat = variant, repeat
        self.chosen: list[Trial] = []
        self.pending = self.first_runs()

    def __str__(self) -> str:
        return f"{self.variant.dataset}, {self.variant.name}, seed {self.repeat[0]}, fold {self.repeat[1]}"

    def first_runs(self) -> list[Trial]:
        return [
            self.variant.trial(point, candidate, self.repeat, member)
            for candidate, point in enumerate(self.variant.space.points())
            for member in range(self.variant.members)
        ]

    def advance(self, folder: Path) -> None:
        def merit(members: list[Trial]) -> tuple[float, float]:
            return results.merit([results.read(folder, member) for member in members], members[0].metric)

        size = self.variant.members
        candidates = [self.pending[start : start + size] for start in range(0, len(self.pending), size)]
        self.chosen, self.pending = max(candidates, key=merit) if len(candidates) > 1 else candidates[0], []

    def log(self) -> list[dict[str, object]]:
        """The rows of `trials.csv`."""
        return []
