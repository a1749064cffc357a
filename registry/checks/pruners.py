"""The checks of a pruner."""

from collections.abc import Mapping

import torch
from torch import Tensor

from registry.batch.graphs import Graphs
from registry.checks.requirements import require, require_graphs, situation
from registry.checks.samples import CHANNELS, batch, ordinary
from registry.checks.suite import Check, Suite
from registry.pruner import Pruned, Pruner


class PrunerChecks(Suite):
    needs_input_gradient = False  # its input is the data

    def build(self) -> Pruner:
        pruner = self.construct().build(CHANNELS, {"attributes": range(CHANNELS)})
        require(isinstance(pruner, Pruner), f"build returned {pruner!r}", "End it with `return self`.")
        return pruner

    def run(self, part: Pruner, graphs: Graphs) -> tuple[Graphs, Mapping[str, Tensor]]:
        pruned, nodes = part(graphs), len(graphs.x)
        require(isinstance(pruned, Pruned), f"It returned a {type(pruned).__name__}, not a Pruned")
        require(isinstance(pruned.graphs, Graphs), f"Pruned.graphs is a {type(pruned.graphs).__name__}, not a Graphs")
        require_graphs(pruned.graphs, pruned.losses, graphs.num_graphs)

        kept, cause = pruned.kept, "Return Pruned(graphs.keep(kept), kept)."
        if kept is None:
            kept = torch.ones(nodes, dtype=torch.bool)
        seen = f"kept is {kept.dtype} {list(kept.shape)}, not a mask over the input's {nodes} nodes"
        require(kept.dtype == torch.bool and kept.shape == (nodes,), seen, cause)
        agrees = torch.equal(graphs.batch[kept], pruned.graphs.batch)
        require(agrees, f"kept marks other nodes than the {len(pruned.graphs.x)} that it returned", cause)
        require(graphs.edge_attr is None or pruned.graphs.edge_attr is not None, "It drops the edge features", cause)
        require(graphs.edge_weight is None or pruned.graphs.edge_weight is not None, "It drops the edge weights", cause)
        if pruned.scores is not None:
            require(pruned.scores.shape == (nodes,), f"scores is {list(pruned.scores.shape)}, not [nodes] = [{nodes}]")
        return pruned.graphs, pruned.losses

    def checks(self) -> dict[str, Check]:
        return super().checks() | {"plain edges": self.plain_edges}

    def plain_edges(self) -> None:
        with situation("without edge features"):
            self.run(self.build(), batch(ordinary()))
