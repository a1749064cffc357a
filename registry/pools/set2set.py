import torch
from pydantic import PositiveInt

from registry import Graphs, Pool, Pooled, register_pool


@register_pool("set2set")
class Set2Set(Pool):
    """Read each graph out with an LSTM that attends to its nodes several times.

    qₜ = LSTM([qₜ₋₁, rₜ₋₁]), rₜ = Σᵢ softmax(X qₜ)ᵢ xᵢ. The last [q, r] is projected to the channels.

    Args:
        steps: How many times it attends.
    """

    readout = True
    citation = "Vinyals, Bengio and Kudlur, Order Matters: Sequence to Sequence for Sets, ICLR 2016"

    def __init__(self, channels: int, steps: PositiveInt = 3) -> None:
        super().__init__()
        self.steps = steps
        self.lstm = torch.nn.LSTMCell(2 * channels, channels)
        self.project = torch.nn.Linear(2 * channels, channels)

    def forward(self, graphs: Graphs) -> Pooled:
        x, state = graphs.x, None
        summary = x.new_zeros(graphs.num_graphs, 2 * x.shape[1])
        for _ in range(self.steps):
            query, _ = state = self.lstm(summary, state)
            attention = graphs.softmax((x * graphs.spread(query)).sum(1))
            summary = torch.cat([query, graphs.sum(attention[:, None] * x)], 1)
        return Pooled(Graphs.from_vectors(self.project(summary)))
