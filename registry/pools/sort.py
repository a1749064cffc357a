import torch
from pydantic import PositiveInt

from registry import Graphs, Pool, Pooled, register_pool


@register_pool("sort")
class Sort(Pool):
    """Read each graph out by laying its first k nodes side by side, in falling order of the last channel.

    The result is W [x₍₁₎, ..., x₍ₖ₎] + b, with zeros for the nodes that a small graph lacks.

    Args:
        nodes: k, the number of nodes to read.
    """

    readout = True
    citation = (
        "Zhang, Cui, Neumann and Chen, An End-to-End Deep Learning Architecture for Graph Classification, AAAI 2018"
    )

    def __init__(self, channels: int, nodes: PositiveInt = 30) -> None:
        super().__init__()
        self.nodes = nodes
        self.project = torch.nn.Linear(nodes * channels, channels)

    def forward(self, graphs: Graphs) -> Pooled:
        rank = graphs.rank(graphs.x[:, -1])
        read = (rank < self.nodes).nonzero().view(-1)
        slot = rank.add(graphs.batch, alpha=self.nodes).index_select(0, read)
        rows = graphs.x.new_zeros(graphs.num_graphs * self.nodes, graphs.x.shape[1])
        rows = rows.index_add(0, slot, graphs.x.index_select(0, read))
        return Pooled(Graphs.from_vectors(self.project(rows.view(graphs.num_graphs, -1))))
