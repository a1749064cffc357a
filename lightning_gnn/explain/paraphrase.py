"""Paraphrase: fit a sparse surrogate to the model's answers, and read scores off it (Eq. 14 to 17)."""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from lightning_gnn.explain.graph import Probes
from lightning_gnn.explain.metrics import log_odds
from lightning_gnn.explain.perturbation import feature_similarity, perturb_features, removes_nodes, structure_energy
from lightning_gnn.explain.regression import Fit, fit_linear, fit_logistic
from lightning_gnn.explain.settings import Settings
from lightning_gnn.explain.subgraph import best_nodes, blend, grow, promote
from lightning_gnn.explain.translation import Domain

PAPER_HOPS = 3


@dataclass(frozen=True)
class Scores:
    """Non-negative scores on the domain's graph, with the quality of the fits behind them."""

    nodes: Tensor  # [n']
    edges: Tensor  # [e']
    features: Tensor  # [n', D]
    qualities: list[tuple[float, float]]  # R² and stability


def linear(domain: Domain, probe_sets: list[Probes], target: int, settings: Settings, rng: Generator) -> Scores:
    """Score the structure first. Features are then probed only where they can matter: on the best nodes."""
    graph = domain.box.graph
    if removes_nodes(domain, settings):
        nodes, edges, fits = _from_nodes(domain, probe_sets, target, settings)
    else:
        nodes, edges, fits = _from_links(domain, probe_sets, target, settings, rng)
    best = best_nodes(domain, nodes, settings.subgraph_size)
    probes = perturb_features(Probes.intact(graph, settings.feature_probes), best, settings, rng)
    fit = fit_linear(probes.factors, log_odds(domain.answer(probes), target), settings.penalty)
    features = torch.zeros(graph.x.shape).index_put_(tuple(probes.cells), fit.coefficients.abs())
    if not nodes.any():  # one node, no edges, or a model that ignores them
        nodes, fits = features.sum(1), [fit]
    return Scores(nodes, edges, features, [(fit.r2, fit.stability) for fit in fits])


def _from_nodes(
    domain: Domain, probe_sets: list[Probes], target: int, settings: Settings
) -> tuple[Tensor, Tensor, list[Fit]]:
    """A node's effect is what its presence adds to the target's log-odds; an edge has that of its ends."""
    fits = [
        fit_linear(probes.nodes, log_odds(domain.answer(probes), target), settings.penalty) for probes in probe_sets
    ]
    effects = blend(domain, torch.stack([fit.coefficients for fit in fits]), target, settings.subgraph_size)
    if domain.center is not None:
        effects[domain.center] = effects.abs().sum()  # it is never removed, and every effect ends in it
    nodes, edges = (
        torch.maximum(effect, -settings.opposing * effect)
        for effect in (effects, effects[domain.box.graph.edge_index].sum(0))
    )
    return nodes, edges, fits


def _from_links(
    domain: Domain, probe_sets: list[Probes], target: int, settings: Settings, rng: Generator
) -> tuple[Tensor, Tensor, list[Fit]]:
    """A link's effect is how far the target's lead over each other class drifts without it; a node has its links'."""
    box = domain.box
    pairs, link = probe_sets[0].graph.links()
    changes = [domain.answer(probes) - domain.logits for probes in probe_sets]
    drifts = [(change - change[:, target, None]).norm(dim=1) for change in changes]
    fits: list[Fit] = []

    def effects_of(edge_masks: list[Tensor]) -> Tensor:
        for edges, drift in zip(edge_masks, drifts, strict=True):
            links = torch.zeros(len(edges), pairs.size(1), dtype=torch.bool).index_add_(1, link, edges)
            fits.append(fit_linear(links, drift, settings.penalty))
        return torch.stack([fit.coefficients for fit in fits[-len(drifts) :]]).mean(0).abs()

    def at_ends(effects: Tensor) -> Tensor:
        return torch.zeros(box.graph.num_nodes).index_add_(0, pairs.flatten(), effects.repeat(2))

    effects = effects_of([probes.edges for probes in probe_sets])
    nodes = at_ends(effects)
    if domain.center is not None:
        # As in Eq. 14, a link counts only while it reaches the node, so a bridge gets no credit for what lies beyond.
        direct = effects_of([box.trim(probes).edges for probes in probe_sets])
        nodes = promote(nodes + at_ends(direct), grow(domain, pairs, direct, target, settings.subgraph_size, rng))
    return nodes, effects[link[: box.graph.num_edges]], fits


def logistic(domain: Domain, probe_sets: list[Probes], target: int, settings: Settings, rng: Generator) -> Scores:
    """The paper's surrogate: one fit for the explained node, or one for each node of a graph, on shared probes."""
    graph, free = domain.box.graph, domain.free.nonzero()[:, 0]
    hops = settings.hops or domain.box.depth or PAPER_HOPS
    features, qualities = torch.zeros(graph.x.shape), []
    for structure in probe_sets:
        probes = perturb_features(structure, free, settings, rng)
        probability = domain.answer(probes).softmax(1)[:, target]
        similarity = feature_similarity(probes, settings.kernel_width)
        for anchor in free.tolist() if domain.center is None else [domain.center]:
            reach, original = probes.reach(anchor, hops), Probes.intact(graph).reach(anchor, hops)
            near = original[-1, 0]
            energy = structure_energy(reach, original, settings.kernel_width) + similarity[:, near].sum(1)
            inside = near[probes.cells[0]]
            row, column = probes.cells[:, inside]
            inputs = (reach[-1] & probes.nodes)[:, row] * probes.factors[:, inside] * graph.x[row, column].float()
            fit = fit_logistic(inputs, probability, energy, settings.penalty, settings.epochs, settings.learning_rate)
            features[row, column] += fit.coefficients.abs()
            qualities.append((fit.r2, fit.stability))
    nodes = features.sum(1)
    return Scores(nodes, nodes[graph.edge_index].amin(0), features, qualities)


SURROGATES = {"linear": linear, "logistic": logistic}
