"""Where a batch's nodes came from: the record that `keep` and `coarsen` leave, from which assignments are made."""

from dataclasses import dataclass

import torch
from torch import Tensor

from registry.batch.adjacency import SparseAdjacency
from registry.batch.linear import row_pointers
from registry.batch.operators import pointers
from registry.batch.segments import Segments


@dataclass(frozen=True, eq=False)
class Origin:
    """One step from N nodes to N'. It only refers to tensors that the step had already, so it costs nothing."""

    before: Segments  # the N nodes
    earlier: "Origin | None"  # the step that led to them
    s: Tensor  # in any form that `Graphs.pooled_from` takes
    size: int  # N'

    def matrix(self) -> SparseAdjacency:
        """The assignment [N, N'] in CSR form."""
        s = self.s
        if s.is_sparse:
            s = s.coalesce()
            node, cluster = s.indices()
            return SparseAdjacency(row_pointers(node, len(s)), cluster, s.values())
        if s.is_floating_point():
            nodes, k = s.shape
            cluster = self.before.index[:, None] * k + torch.arange(k, device=s.device)
            return SparseAdjacency(torch.arange(nodes + 1, device=s.device) * k, cluster.view(-1), s.reshape(-1))
        if s.dtype == torch.bool:
            return SparseAdjacency(pointers(s), torch.arange(self.size, device=s.device))
        return SparseAdjacency(pointers(s >= 0), s[s >= 0].long())


def trace_back(nodes: Segments, origin: Origin | None, source: Segments | None) -> list[Origin] | None:
    """The steps from `nodes` back to `source`, or to the first known nodes. None if the record does not get there."""
    steps = []
    while nodes is not source and origin is not None:
        steps.append(origin)
        nodes, origin = origin.before, origin.earlier
    # Graphs that were given new edges through `from_edges` still share their `batch` with the source.
    return steps if source is None or nodes is source or nodes.index is source.index else None
