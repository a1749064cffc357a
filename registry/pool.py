"""The contract between a pool and the model around it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import reduce
from types import SimpleNamespace
from typing import Any, ClassVar

import torch
from torch import Tensor

from registry.batch.adjacency import SparseAdjacency
from registry.batch.graphs import Graphs
from registry.batch.origin import Origin, trace_back
from registry.batch.segments import Segments
from registry.errors import UserError


@dataclass(frozen=True)
class Pooled:
    """A pool's smaller graphs, and its auxiliary losses by name, each with one value per graph: [B]."""

    graphs: Graphs
    losses: dict[str, Tensor] = field(default_factory=dict)
    source: Segments | None = field(default=None, kw_only=True, repr=False)
    """The N nodes that `assignment` and `lift` lead back to. Calling a pool sets it to those of its input."""

    @property
    def assignment(self) -> Tensor:
        """S as a sparse COO tensor [N, N']: each node's share in each pooled node. A dropped node's row is empty."""
        x = self.graphs.x
        dtype = torch.promote_types(x.dtype, torch.float32)
        factors = [step.matrix().coo(step.size, dtype) for step in self._steps()]
        if not factors:
            rows = torch.arange(len(x) + 1, device=x.device)
            return SparseAdjacency(rows, rows[:-1]).coo(len(x), dtype)
        return reduce(lambda later, earlier: torch.sparse.mm(earlier, later).coalesce(), factors)

    def lift(self, h: Tensor) -> Tensor:
        """S h: from the pooled nodes [N', ...] back to the input's [N, ...]. A dropped node gets zeros."""
        if len(h) != len(self.graphs.x):
            raise UserError(f"lift needs one row for each of the {len(self.graphs.x)} pooled nodes, not {len(h)}.")
        for step in self._steps():
            h = step.matrix().plain_times(h)
        return h

    @property
    def can_lift(self) -> bool:
        """False if the pool built its graphs by hand, and did not say which nodes went where."""
        return trace_back(self.graphs.nodes, self.graphs.origin, self.source) is not None

    def _steps(self) -> list[Origin]:
        steps = trace_back(self.graphs.nodes, self.graphs.origin, self.source)
        if steps is None:
            raise UserError(
                "The pool's assignment is unknown, since it built its graphs without keep or coarsen. "
                "Have it return Pooled(result.pooled_from(graphs, s))."
            )
        return steps


class Pool(torch.nn.Module, ABC):
    """Maps `Graphs` with x [N, channels] to smaller ones with x [N', channels].

    The model passes `channels` to the constructor, and `level` (from 0) and `edge_features` (their width, or 0) if it
    takes them. Every other argument is an option that users set, and needs a type and a default.
    """

    readout: ClassVar[bool] = False
    """Whether it returns one node per graph. The model then runs it once, after the last convolution."""

    keeps_edge_features: bool | None = None
    """Whether its result has edge features. If it does not say, later layers take them, as zeros if they are gone."""

    uses_node_order: ClassVar[bool] = False
    """Whether its result depends on the nodes' order by design, which the check then allows."""

    max_nodes: int | None = None
    """The largest graph that it accepts, if its cost grows faster than the graph. The class must set a default."""

    stores_progress: ClassVar[bool] = False
    """Whether `progress` is saved with the weights, so that evaluation sees it as training left it."""

    citation: ClassVar[str] = ""

    reads_progress = False  # so far. A compiled step would keep the first value

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._clock = SimpleNamespace(progress=0.0)  # it moves on without the pool counting as changed
        if self.stores_progress:
            self.stored_progress: Tensor = torch.nn.Buffer(torch.zeros(()))

    @property
    def progress(self) -> float:
        """How much of training is done, from 0 to 1. In evaluation it is 1, unless the pool `stores_progress`."""
        self.reads_progress = True
        if self.stores_progress:
            return float(self.stored_progress)
        return self._clock.progress if self.training else 1.0

    @progress.setter
    def progress(self, fraction: float) -> None:
        self._clock.progress = fraction
        if self.stores_progress:
            self.stored_progress.fill_(fraction)

    def require_size(self, nodes: int) -> None:
        """Refuse a graph of more than `max_nodes` nodes."""
        # Where only the instance has a `max_nodes`, it is an option with a meaning of its own.
        if type(self).max_nodes is not None and self.max_nodes is not None and nodes > self.max_nodes:
            raise UserError(
                f"The pool {type(self).__name__} takes graphs of up to {self.max_nodes:,} nodes, since its cost grows "
                f"faster than the graph, but one has {nodes:,}. Raise its `max_nodes`, or choose another pool."
            )

    @abstractmethod
    def forward(self, graphs: Graphs) -> Pooled: ...

    def __call__(self, graphs: Graphs, *args: Any, **kwargs: Any) -> Pooled:
        if self.max_nodes is not None:
            self.require_size(int(graphs.nodes.sizes.max()))
        pooled = super().__call__(graphs, *args, **kwargs)
        if not (isinstance(pooled, Pooled) and isinstance(pooled.graphs, Graphs)):
            raise UserError(f"The pool {type(self).__name__} must return Pooled(graphs), with a Graphs in it.")
        pooled = replace(pooled, source=graphs.nodes)
        if self.readout and not pooled.can_lift:
            return replace(pooled, graphs=pooled.graphs.pooled_from(graphs, graphs.batch))
        return pooled
