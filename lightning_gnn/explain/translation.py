"""Translation: find the part of the input that a prediction depends on, and the cheapest faithful way to probe it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from lightning_gnn.explain.black_box import BlackBox
from lightning_gnn.explain.graph import Probes
from registry.errors import UserError

DEEPER = 12  # how many hops beyond the number of its layers a model's reach is looked for
ROUNDING = 1e-5  # of the largest logit


@dataclass(frozen=True)
class Domain:
    """The interpretation domain, with the fixed context that the model needs around it."""

    box: BlackBox  # its graph holds the n' nodes and e' edges of both
    nodes: Tensor  # [n'] where they are in the input
    edges: Tensor  # [e']
    free: Tensor  # [n'] the domain itself: what may be perturbed
    logits: Tensor  # [C] the model's own prediction

    @property
    def center(self) -> int | None:
        """The explained node, if it is a node that is explained."""
        return self.box.row if self.box.node_level else None

    def answer(self, probes: Probes) -> Tensor:
        """[m, C] The model's logits, with rounding noise removed so that it is never explained."""
        logits = self.box(probes)
        if not logits.isfinite().all():
            raise UserError("The model gave NaN or infinity on a probe. It must cope with nodes that have no edges.")
        return torch.where((logits - self.logits).abs() > ROUNDING * self.logits.abs().max(), logits, self.logits)


def translate(whole: BlackBox, model: torch.nn.Module, hops: int | None) -> Domain:
    """Eq. 2 and 3. A shortcut is taken only if it gives the logits of `whole`, on the input and on a perturbed copy."""
    graph, (pairs, link) = whole.graph, whole.graph.links()
    kept = torch.rand(2, pairs.size(1), generator=torch.Generator().manual_seed(0)) < torch.tensor([[1], [0.9]])
    trial = replace(Probes.intact(graph, 2), edges=kept[:, link])
    expected = whole(trial)
    if not expected[0].isfinite().all():
        raise UserError("The model's prediction is NaN or infinite, so there is nothing to explain.")

    batch = graph.per_node.get("batch", torch.zeros(graph.num_nodes))
    members = batch == (batch[whole.row] if whole.node_level else whole.row)
    domain = Domain(whole, torch.arange(graph.num_nodes), torch.arange(graph.num_edges), members, expected[0])
    for shortcut in _shortcuts(domain, sum(isinstance(module, MessagePassing) for module in model.modules())):
        # Both probes share a call whatever the budget, to expose a model that mixes batch mates.
        box = replace(shortcut.box, capacity=2 * (graph.num_nodes + graph.num_edges))
        with suppress(RuntimeError, IndexError, ValueError, AssertionError):  # a model may fit only its own input
            found = box(replace(Probes.intact(box.graph, 2), edges=trial.edges[:, shortcut.edges]))
            if found.shape == expected.shape and (found - expected).abs().max() <= ROUNDING * expected.abs().max():
                domain = shortcut
                break
    if domain.center is None or hops is None:
        return domain
    return replace(domain, free=Probes.intact(domain.box.graph).reach(domain.center, hops)[-1, 0])


def _shortcuts(domain: Domain, layers: int) -> Iterator[Domain]:
    """Batched ways to run the model, cheapest first: on ever more hops around a node, then on its whole graph."""
    if domain.center is not None:
        for depth in range(max(layers, 1), layers + DEEPER):
            yield _cut(domain, Probes.intact(domain.box.graph).reach(domain.center, depth)[-1, 0], depth)
    yield _cut(domain, domain.free, None)


def _cut(domain: Domain, inside: Tensor, depth: int | None) -> Domain:
    whole = domain.box
    nodes = inside.nonzero()[:, 0]
    edges = inside[whole.graph.edge_index].all(0).nonzero()[:, 0]
    position = inside.cumsum(0) - 1
    graph = whole.graph.take(nodes, edges, position[whole.graph.edge_index[:, edges]])
    if "batch" in graph.per_node:
        graph.per_node["batch"] = torch.zeros_like(nodes)
    row = int(position[whole.row]) if whole.node_level else 0
    box = replace(whole, graph=graph, row=row, batched=True, depth=depth)
    return Domain(box, nodes, edges, torch.ones_like(nodes, dtype=torch.bool), domain.logits)
