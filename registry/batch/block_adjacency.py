"""The edges that a soft assignment leaves: one small dense matrix for each graph."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from registry.batch.adjacency import Adjacency, SparseAdjacency, as_divisor
from registry.batch.linear import row_pointers


def normalize_blocks(blocks: Tensor) -> Tensor:
    """D^-½ A D^-½ for each matrix of [B, K, K]."""
    scale = as_divisor(blocks.sum(2, keepdim=True)).rsqrt()
    return blocks * scale * scale.mT


@dataclass(frozen=True, eq=False)
class BlockAdjacency(Adjacency):
    """The edge weights among each graph's K clusters."""

    blocks: Tensor  # [B, K, K]
    _operators: dict[tuple[bool, bool], "BlockAdjacency"] = field(default_factory=dict)

    @cached_property
    def sparse(self) -> SparseAdjacency:
        """Without the zeros, which a layer that ignores weights or adds missing self-loops would take for edges."""
        size, rows = self.blocks.shape[1], self.blocks.flatten(0, 1)
        target, column = rows.nonzero().T
        return SparseAdjacency(row_pointers(target, len(rows)), target // size * size + column, rows[target, column])

    @cached_property
    def degree(self) -> Tensor:
        return self.blocks.sum(2).view(-1)

    @property
    def squared_degree(self) -> Tensor:
        return self.blocks.square().sum(2).view(-1)

    def times(self, h: Tensor) -> Tensor:
        return torch.bmm(self.blocks, h.reshape(*self.blocks.shape[:2], -1)).view(h.shape)

    def propagate(self, h: Tensor, normalize: bool, self_loops: bool) -> Tensor:
        if (normalize, self_loops) not in self._operators:
            blocks = self.blocks
            if self_loops:
                blocks = blocks + torch.eye(blocks.shape[1], device=blocks.device)
            self._operators[normalize, self_loops] = BlockAdjacency(normalize_blocks(blocks) if normalize else blocks)
        return self._operators[normalize, self_loops].times(h)

    def edge_products(self, a: Tensor, b: Tensor) -> Tensor:
        edges, shape = self.sparse, self.blocks.shape[:2]
        products = torch.bmm(a.unflatten(0, shape), b.unflatten(0, shape).mT)
        return products.view(-1).index_select(0, edges.target * shape[1] + edges.source % shape[1])

    def without_loops(self) -> "BlockAdjacency":
        return BlockAdjacency(self.blocks * (1 - torch.eye(self.blocks.shape[1], device=self.blocks.device)))

    def triangles(self, dtype: torch.dtype) -> "BlockAdjacency":
        blocks = self.without_loops().blocks
        return BlockAdjacency(torch.bmm(blocks, blocks) * blocks)

    def to(self, device: torch.device) -> "BlockAdjacency":
        return BlockAdjacency(self.blocks.to(device))
