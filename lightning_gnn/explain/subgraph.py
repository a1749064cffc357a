"""From scores to an explanation subgraph."""

import torch
from torch import Generator, Tensor

from lightning_gnn.explain.graph import Probes
from lightning_gnn.explain.metrics import fidelity
from lightning_gnn.explain.translation import Domain

NEGLIGIBLE = 0.05  # of the top score
TRIES = 32
WILDEST = 1.5  # the deviation of the last try's log-normal noise; the first has none
FIDELITY_WEIGHT = 0.4


def grow(domain: Domain, pairs: Tensor, effects: Tensor, target: int, size: int, rng: Generator) -> Tensor:
    """[k] A connected subgraph of up to `size` nodes, in the order in which they join the explained node.

    The next to join is the neighbour whose links `pairs` [2, l] into the subgraph have most `effects` [l].
    Of several noisy tries, the one wins whose stages gather most effect and best keep the model's prediction.
    """
    graph = domain.box.graph
    inner, outer = torch.cat([pairs, pairs.flip(0)], dim=1)
    pull = effects.repeat(2) + 1e-12  # a neighbour of no effect still beats a stranger
    noise = (torch.randn(TRIES, graph.num_nodes, generator=rng) * torch.linspace(0, WILDEST, TRIES)[:, None]).exp()
    order = torch.full((TRIES, 1), domain.box.row)
    inside = torch.zeros_like(noise, dtype=torch.bool).scatter(1, order, True)
    stages, gathered = [inside], [torch.full((TRIES,), 1e-12)]
    for _ in range(min(size, graph.num_nodes) - 1):
        gains = torch.zeros_like(noise).index_add_(1, outer, inside[:, inner] * pull).masked_fill_(inside, -1)
        joining = (gains * noise).argmax(1, keepdim=True)
        order, inside = torch.cat([order, joining], dim=1), inside.scatter(1, joining, True)
        stages.append(inside)
        gathered.append(gathered[-1] + gains.gather(1, joining)[:, 0])
    share = torch.stack(gathered) / torch.stack(gathered).amax(1, keepdim=True)  # [k, tries]
    gaps = fidelity(domain.logits, domain.answer(Probes.keeping(graph, torch.cat(stages))), target).view_as(share)
    # Rounded, so that the model's rounding noise never breaks a tie.
    return order[(share - FIDELITY_WEIGHT * gaps).sum(0).round(decimals=3).argmax()]


def promote(scores: Tensor, first: Tensor) -> Tensor:
    """[n] The same `scores`, dealt out again so that the nodes `first` [k] get the best, in their order."""
    rest = scores.index_fill(0, first, -1).argsort(descending=True, stable=True)[: len(scores) - len(first)]
    return scores.index_copy(0, torch.cat([first, rest]), scores.sort(descending=True).values)


def best_nodes(domain: Domain, scores: Tensor, size: int) -> Tensor:
    """[k] The explanation subgraph: an explained node, then the best others unless they are negligible."""
    eligible = domain.free & (scores >= NEGLIGIBLE * scores.max())
    order = torch.where(eligible, scores, -1)
    if domain.center is not None:
        order[domain.center] = torch.inf
    values, nodes = order.sort(descending=True, stable=True)
    return nodes[values >= 0][:size]
