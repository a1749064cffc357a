"""A learned vector for each subtree label that training saw in two graphs or more."""

from typing import Any

import torch
from torch import Tensor, nn

from registry.batch.adjacency import SparseAdjacency
from registry.batch.linear import apply_linear

WIDTH = 32
MOST = 2**14  # labels
DROPOUT = 0.1  # the fraction of labels that a training step leaves out


class SubtreeEmbedding(nn.Module):
    """Labels [N, R] to the sum of their vectors [N, WIDTH]. Any other label counts for nothing."""

    vocabulary: Tensor

    def __init__(self) -> None:
        super().__init__()
        self._allocate(torch.zeros(1, dtype=torch.long))
        self.register_load_state_dict_pre_hook(_follow_stored_size)

    def _allocate(self, vocabulary: Tensor) -> None:
        self.register_buffer("vocabulary", vocabulary)
        self.weight = nn.Parameter(0.01 * torch.randn(len(vocabulary), WIDTH, device=vocabulary.device))

    def fit(self, labels: Tensor, graphs: Tensor) -> None:
        """From each distinct label [V] and the number of training graphs that have it [V]."""
        commonest = graphs.argsort(descending=True, stable=True)[: max(1, min(MOST, int((graphs > 1).sum())))]
        self._allocate(labels[commonest].sort().values.to(self.weight.device))

    def forward(self, labels: Tensor) -> Tensor:
        rows = torch.searchsorted(self.vocabulary, labels).clamp_(max=len(self.vocabulary) - 1)
        known = nn.functional.dropout((self.vocabulary[rows] == labels).float(), DROPOUT, self.training)
        ptr = torch.arange(0, rows.numel() + 1, rows.shape[1], device=rows.device)
        bags = SparseAdjacency(ptr, rows.flatten(), known.flatten())  # nodes × vocabulary
        return apply_linear(self.weight, bags.plain_times, lambda h: bags.transposed(len(self.weight)).plain_times(h))


def _follow_stored_size(embedding: SubtreeEmbedding, stored: dict[str, Any], prefix: str, *_: Any) -> None:
    vocabulary = stored.get(f"{prefix}vocabulary", embedding.vocabulary)
    if len(vocabulary) != len(embedding.vocabulary):
        embedding._allocate(vocabulary.to(embedding.weight.device))
