"""How far one explanation can be believed."""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from lightning_gnn.explain.metrics import fidelity
from lightning_gnn.explain.paraphrase import Scores
from lightning_gnn.explain.translation import Domain

RANDOM_SUBGRAPHS = 16
LEAST_FIT = 0.2
LEAST_STABILITY = 0.4
FIDELITY_SLACK = 0.1


@dataclass(frozen=True)
class Trust:
    """Figures from 0 to 1, and the verdict that they give."""

    fit: float  # the surrogate's R² on probes that it was not fitted to; higher is better
    stability: float  # the agreement of surrogates fitted to two halves of the probes; higher is better
    fidelity: float  # how far the target's probability moves when only the subgraph is kept; lower is better
    random_fidelity: float  # the same for random subgraphs of that size
    poor: bool


def assess(domain: Domain, scores: Scores, subgraph: Tensor, target: int, rng: Generator) -> Trust:
    """Judge `scores` and their `subgraph` [k]. An explanation that scores nothing is poor too."""
    lots = torch.rand(RANDOM_SUBGRAPHS, len(domain.free), generator=rng) * domain.free
    if domain.center is not None:
        lots[:, domain.center] = 2
    chosen = torch.cat([subgraph[None], lots.topk(len(subgraph)).indices])
    kept = torch.zeros(len(chosen), len(domain.free), dtype=torch.bool).scatter_(1, chosen, True)
    gaps = fidelity(domain.logits, domain.answer_with_only(kept), target)
    own, random = float(gaps[0]), float(gaps[1:].mean())
    fit, stability = torch.tensor(scores.qualities).mean(0).tolist()
    poor = fit < LEAST_FIT or stability < LEAST_STABILITY or own > random + FIDELITY_SLACK or not scores.nodes.any()
    return Trust(fit, stability, own, random, poor)
