"""The two ways in which a batch stores its edges. Row i of either lists the edges that arrive at node i."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from registry.linear import apply_linear, sum_rows

_NO_DEGREE = 1e-12  # keeps 1 / sqrt(degree) and its gradient finite on isolated nodes


class Adjacency(ABC):
    @property
    @abstractmethod
    def sparse(self) -> "SparseAdjacency":
        """The same edges as a list."""

    @property
    @abstractmethod
    def degree(self) -> Tensor:
        """[N]: the weight that arrives at each node."""

    @abstractmethod
    def propagate(self, h: Tensor, normalize: bool, self_loops: bool) -> Tensor: ...

    @abstractmethod
    def to(self, device: torch.device) -> "Adjacency": ...


@dataclass(frozen=True, eq=False)
class SparseAdjacency(Adjacency):
    """CSR. A matrix that is known to be `symmetric`, with fixed weights, is its own backward pass."""

    rowptr: Tensor  # [N + 1]
    source: Tensor  # [E]
    weight: Tensor | None = None  # [E]
    attr: Tensor | None = None  # [E, edge features]
    symmetric: bool = False

    @classmethod
    def from_edges(cls, edges: Tensor, nodes: int, weight: Tensor | None, attr: Tensor | None) -> "SparseAdjacency":
        source, target = edges
        order = (target * nodes + source).argsort(stable=True)
        rowptr = torch.searchsorted(target[order], torch.arange(nodes + 1, device=edges.device))
        return cls(rowptr, source[order], _select(weight, order), _select(attr, order))

    @property
    def sparse(self) -> "SparseAdjacency":
        return self

    @cached_property
    def target(self) -> Tensor:
        return torch.repeat_interleave(self.rowptr.diff(), output_size=len(self.source))

    @cached_property
    def edge_index(self) -> Tensor:
        return torch.stack([self.source, self.target])

    @cached_property
    def degree(self) -> Tensor:
        if self.weight is None:
            return self.rowptr.diff().to(torch.get_default_dtype())
        return self.weight.new_zeros(len(self.rowptr) - 1).index_add(0, self.target, self.weight)

    def propagate(self, h: Tensor, normalize: bool, self_loops: bool) -> Tensor:
        def product(h: Tensor) -> Tensor:
            h = h if scale is None else h * scale
            out = sum_rows(h, self.source, self.rowptr, self.weight)
            out = out + h if self_loops else out
            return out if scale is None else out * scale

        scale = (self.degree.to(h.dtype) + (self_loops or _NO_DEGREE)).rsqrt()[:, None] if normalize else None
        return apply_linear(h, product, product) if self.symmetric else product(h)

    def keep(self, mask: Tensor, kept: Tensor) -> "SparseAdjacency":
        """The edges among the nodes where `mask` [N] holds; `kept` lists those nodes."""
        renumbered = mask.cumsum(0).sub_(1)
        survives = mask.index_select(0, self.source).logical_and_(mask.index_select(0, self.target))
        edges = survives.nonzero().view(-1)
        rowptr = torch.searchsorted(edges, torch.cat([self.rowptr.index_select(0, kept), self.rowptr[-1:]]))
        source = renumbered.index_select(0, self.source.index_select(0, edges))
        return SparseAdjacency(rowptr, source, _select(self.weight, edges), _select(self.attr, edges), self.symmetric)

    def to(self, device: torch.device) -> "SparseAdjacency":
        weight, attr = (None if tensor is None else tensor.to(device) for tensor in (self.weight, self.attr))
        return SparseAdjacency(self.rowptr.to(device), self.source.to(device), weight, attr, self.symmetric)


@dataclass(frozen=True, eq=False)
class BlockAdjacency(Adjacency):
    """One small dense matrix per graph, as a soft assignment to K clusters leaves it."""

    blocks: Tensor  # [B, K, K]
    _operators: dict[tuple[bool, bool], Tensor] = field(default_factory=dict)

    @cached_property
    def sparse(self) -> SparseAdjacency:
        graphs, size, _ = self.blocks.shape
        nodes = torch.arange(graphs * size, device=self.blocks.device)
        source = nodes.view(graphs, 1, size).expand(-1, size, -1).flatten()
        rowptr = torch.arange(0, len(source) + 1, size, device=self.blocks.device)
        return SparseAdjacency(rowptr, source, self.blocks.flatten())

    @cached_property
    def degree(self) -> Tensor:
        return self.blocks.sum(2).view(-1)

    def propagate(self, h: Tensor, normalize: bool, self_loops: bool) -> Tensor:
        if (normalize, self_loops) not in self._operators:
            blocks = self.blocks
            if self_loops:
                blocks = blocks + torch.eye(blocks.shape[1], device=blocks.device)
            if normalize:
                scale = (blocks.sum(2, keepdim=True) + _NO_DEGREE).rsqrt()
                blocks = blocks * scale * scale.mT
            self._operators[normalize, self_loops] = blocks
        blocks = self._operators[normalize, self_loops]
        return torch.bmm(blocks, h.reshape(*blocks.shape[:2], -1)).view(h.shape)

    def to(self, device: torch.device) -> "BlockAdjacency":
        return BlockAdjacency(self.blocks.to(device))


def _select(values: Tensor | None, index: Tensor) -> Tensor | None:
    return None if values is None else values.index_select(0, index)
