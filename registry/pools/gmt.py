import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from registry import Graphs, Pool, Pooled, register_pool
from registry.errors import UserError


@register_pool("gmt")
class GMT(Pool):
    """Read each graph out by attention, with keys and values from a graph convolution.

    GMPool₁(SelfAttention(GMPoolₖ(X, A))), where GMPoolₖ lets k learned seeds attend to the nodes. Each of the three
    blocks ends in Z = LN(Q + attention), LN(Z + ReLU(ZW)).

    Args:
        seeds: k, the number of vectors that a graph is first pooled to.
        heads: The number of attention heads. It must divide the channels.
    """

    readout = True
    citation = "Baek, Kang and Hwang, Accurate Learning of Graph Representations with Graph Multiset Pooling, ICLR 2021"

    def __init__(self, channels: int, seeds: PositiveInt = 10, heads: PositiveInt = 4) -> None:
        super().__init__()
        if channels % heads:
            raise UserError(f"The pool 'gmt' cannot split {channels} channels among {heads} heads.")
        self.to_seeds = _SeedAttention(channels, seeds, heads)
        self.among_seeds = _SelfAttention(channels, heads)
        self.to_one = _SeedAttention(channels, 1, heads)

    def forward(self, graphs: Graphs) -> Pooled:
        # (ÂX)W = Â(XW), so the keys' and the values' convolutions share one propagation.
        h = graphs.propagate(graphs.x, normalize=True, self_loops=True)
        h = self.among_seeds(self.to_seeds(graphs.outer(graphs.softmax(self.to_seeds.logits(h)), h)))
        h = self.to_one(self.to_one.logits(h).softmax(1).mT @ h)
        return Pooled(Graphs.from_vectors(h.squeeze(1)))


class _Update(nn.Module):
    """What follows attention in every block. Both inputs are [B, k, C], or broadcast to it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix_heads = nn.Linear(channels, channels)
        self.feed_forward = nn.Linear(channels, channels)
        self.first_norm = nn.LayerNorm(channels)
        self.second_norm = nn.LayerNorm(channels)

    def forward(self, queries: Tensor, attended: Tensor) -> Tensor:
        z = self.first_norm(queries + self.mix_heads(attended))
        return self.second_norm(z + self.feed_forward(z).relu())


class _SeedAttention(nn.Module):
    """Attention from k seeds. The projections act on the seeds and on the pooled rows, never on each node.

    Neither needs a bias: the softmax cancels the keys', and `mix_heads` holds the values'.
    """

    def __init__(self, channels: int, seeds: int, heads: int) -> None:
        super().__init__()
        self.seeds = nn.Parameter(nn.init.xavier_uniform_(torch.empty(seeds, channels)))
        self.key = nn.Parameter(nn.init.xavier_uniform_(torch.empty(channels, channels)).view(heads, -1, channels))
        self.value = nn.Parameter(nn.init.xavier_uniform_(torch.empty(channels, channels)).view(heads, -1, channels))
        self.update = _Update(channels)

    def logits(self, h: Tensor) -> Tensor:
        """[..., C] to [..., heads · k]."""
        heads, width, _ = self.key.shape
        queries = self.seeds.view(-1, heads, width).transpose(0, 1) * width**-0.5
        return nn.functional.linear(h, torch.bmm(queries, self.key).flatten(0, 1))

    def forward(self, pooled: Tensor) -> Tensor:
        """The rows that each head and seed has averaged, [B, heads · k, C], to [B, k, C]."""
        attended = torch.einsum("bhkc,hwc->bkhw", pooled.unflatten(1, (len(self.value), -1)), self.value)
        return self.update(self.seeds, attended.flatten(2))


class _SelfAttention(nn.Module):
    """[B, k, C] to [B, k, C]."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(channels, 3 * channels)
        self.update = _Update(channels)

    def forward(self, h: Tensor) -> Tensor:
        query, key, value = self.project(h).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(query, key, value)
        return self.update(h, attended.transpose(1, 2).flatten(2))
