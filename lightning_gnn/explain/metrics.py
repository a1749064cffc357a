"""The paper's measures of an explanation, and edge AUC."""

import torch
from torch import Tensor


def log_odds(logits: Tensor, target: int) -> Tensor:
    """[...] The target's log-odds from `logits` [..., C]. Unlike its probability, they do not saturate."""
    others = torch.cat([logits[..., :target], logits[..., target + 1 :]], dim=-1)
    return logits[..., target] - others.logsumexp(-1)


def top_nodes(scores: Tensor, count: int) -> Tensor:
    """[count] The best nodes by `scores` [n]. Ties fall at random, so that a node's number never helps it."""
    shuffled = torch.randperm(len(scores), generator=torch.Generator().manual_seed(0)).to(scores.device)
    return shuffled[scores[shuffled].argsort(descending=True, stable=True)[:count]]


def accuracy(scores: Tensor, motif: Tensor) -> float:
    """The share of the k best-scored nodes that lie in `motif` [n], a mask of k nodes."""
    return float(motif[top_nodes(scores, int(motif.sum()))].float().mean())


def fidelity(original: Tensor, reduced: Tensor, target: int) -> Tensor:
    """[...] How far the target's probability moves from the `original` logits [C] to a subgraph's [..., C]."""
    return (original.softmax(-1)[target] - reduced.softmax(-1)[..., target]).abs()


def contrast(scores: Tensor, count: int) -> tuple[float, float]:
    """The lowest of the `count` best `scores` against the mean of the rest: their difference, and their ratio.

    Scores are first divided by the largest. With no rest, or one of zeros, the ratio is NaN.
    """
    ordered = (scores / scores.max()).nan_to_num().sort(descending=True).values
    inside, outside = float(ordered[:count][-1]), float(ordered[count:].mean().nan_to_num())
    return inside - outside, inside / outside if outside else torch.nan


def edge_auc(scores: Tensor, truth: Tensor) -> float:
    """The chance that an edge in the mask `truth` [e] outscores one outside it. Ties count half."""
    from sklearn.metrics import roc_auc_score  # slow to import, and explaining does not need it

    return float(roc_auc_score(truth.cpu(), scores.cpu()))
