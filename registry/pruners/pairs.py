"""The adjacency terms of MVP's Eq. 1 and 2, with a backward pass that is derived by hand.

With P = sigmoid(ZZᵀ), each sum over a graph's pairs is a dense part that ignores A, plus a correction on the edges.
"""

from typing import Any

import torch
from torch import Tensor

from registry import Graphs
from registry.batch.linear import sum_rows
from registry.pruners.pair_sums import pair_sums


def adjacency_errors(graphs: Graphs, z: Tensor) -> tuple[Tensor, Tensor]:
    """Each graph's mean cross-entropy between A and P [B], and each node's ‖aᵢ − pᵢ‖² [N], for `z` [N, H] ≥ 0."""
    return _AdjacencyErrors.apply(z, graphs, torch.is_grad_enabled() and z.requires_grad)


class _AdjacencyErrors(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, graphs: Graphs, for_backward: bool) -> tuple[Tensor, Tensor]:
        z, edges = z.detach(), graphs.adjacency.sparse
        # PZ is all that the loss's gradient needs of P. It is cheapest now, while each tile of P is in the cache.
        squares, logs, products = pair_sums(z, graphs.nodes, z.new_ones(len(z), int(for_backward)))
        edge_p, neighbour_sum = edges.edge_products(z, z).sigmoid_(), sum_rows(z, edges.source, edges.rowptr)
        node_errors = squares + sum_rows(torch.ones_like(squares), edges.source, edges.rowptr, 1 - 2 * edge_p)
        # The cross-entropy is Σ softplus(logit) − Σ_edges logit, and softplus(logit) = logit − log p.
        per_pair = graphs.sizes.to(z.dtype) ** -2
        loss = (graphs.sum(z).square().sum(1) - graphs.sum((z * neighbour_sum).sum(1) + logs)) * per_pair

        ctx.set_materialize_grads(False)
        ctx.state = z, graphs, products, edge_p, neighbour_sum, per_pair
        return loss, node_errors

    @staticmethod
    def backward(ctx: Any, by_loss: Tensor | None, by_error: Tensor | None) -> tuple[Tensor, None, None]:
        """∂/∂zᵢ = Σⱼ (pᵢⱼ − aᵢⱼ) (g + (eᵢ + eⱼ) pᵢⱼ (1 − pᵢⱼ)) zⱼ, with g and e twice the incoming gradients."""
        z, graphs, products, edge_p, neighbour_sum, per_pair = ctx.state
        g = torch.zeros_like(per_pair) if by_loss is None else 2 * by_loss * per_pair  # [B]
        grad = (products[:, 0] - neighbour_sum).mul_(graphs.spread(g)[:, None])
        if by_error is None:
            return grad, None, None
        e, edges = 2 * by_error, graphs.adjacency.sparse
        *_, products = pair_sums(z, graphs.nodes, torch.stack([torch.ones_like(e), e], 1), slopes=True)
        on_edges = (e.index_select(0, edges.source) + e.index_select(0, edges.target)) * edge_p * (1 - edge_p)
        grad += e[:, None] * products[:, 0] + products[:, 1] - sum_rows(z, edges.source, edges.rowptr, on_edges)
        return grad, None, None
