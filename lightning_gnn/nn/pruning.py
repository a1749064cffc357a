"""A pruner's result as the networks use it. An ensemble's networks share one, so its edges are selected once."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from torch import Tensor

from registry import Graphs, Pruned
from registry.batch.selection import Selection


@dataclass(frozen=True)
class Pruning(Pruned):
    """N' of the N nodes of `whole` are left."""

    whole: Graphs = field(kw_only=True)

    def take(self, h: Tensor) -> Tensor:
        """[N, C] to [N', C]."""
        return h if self._selection is None else self._selection.take(h)

    def with_muted(self, x: Tensor, of_kept: Tensor) -> Graphs:
        """All nodes. Kept ones have `of_kept` [N', C]. Pruned ones have `x` [N, C], and get messages but send none."""
        return self._one_way.replace(x=of_kept if self._selection is None else self._selection.put(of_kept, x))

    def sum_of_pruned(self, h: Tensor) -> Tensor:
        """[N, C] to [B, C]."""
        return self.whole.sum(h * (0 if self.kept is None else ~self.kept[:, None]))

    @cached_property
    def _selection(self) -> Selection | None:
        unchanged = self.kept is None or self.graphs.nodes is self.whole.nodes
        return None if unchanged else self.whole.select(self.kept)  # type: ignore[arg-type]

    @cached_property
    def _one_way(self) -> Graphs:
        """All nodes, with only the edges that leave a kept one."""
        if self._selection is None:
            return self.whole
        return replace(self.whole, adjacency=self._selection.sent(self.whole.adjacency.sparse))
