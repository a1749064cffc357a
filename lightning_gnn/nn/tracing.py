"""Whether a network with a given part can be compiled."""

import torch

from lightning_gnn.nn.graph_network import GraphNetwork
from lightning_gnn.nn.settings import Backbone
from registry import PRUNERS, Graphs
from registry.checks import Kind
from registry.checks.samples import CHANNELS, EDGE_FEATURES, batch, edgeless, ordinary
from registry.compiling.packing import Rows, Shard
from registry.compiling.tracing import Trial, Untraceable, apart
from registry.table import Spec


def why_eager(kind: Kind, part: Spec) -> str | None:
    """The reason why a step with `part` cannot be traced as one graph, or None if it can."""
    with apart(torch.device("cpu")):
        torch.manual_seed(0)
        step = _Step(**{"pool": "none", "convolution": "gin", "pruner": "none", kind: part})
        graphs, given = batch([*ordinary(), edgeless(1)], EDGE_FEATURES), Rows({}, {})
    try:
        trial = Trial(step, graphs, given)
        trial.require_agreement()
        (shard,) = Shard.cut(graphs, 1)
        trial.trace(shard.pack(graphs, given, capacity := shard.roomy_capacity()), capacity)
    except Untraceable as reason:
        return str(reason)
    return None


class _Step(torch.nn.Module):
    def __init__(self, pool: Spec, convolution: Spec, pruner: Spec) -> None:
        super().__init__()
        backbone = Backbone(convolution, CHANNELS, depth=1, subtrees="none", read_pruned=False)
        self.network = GraphNetwork(
            CHANNELS, EDGE_FEATURES, 1, backbone, pool, PRUNERS.choose(pruner).build().build(CHANNELS)
        )

    def forward(self, graphs: Graphs, given: Rows) -> Rows:
        output = self.network(graphs)
        return Rows({}, {"loss": sum((loss for _, loss in output.losses), output.logits[:, 0].square())})
