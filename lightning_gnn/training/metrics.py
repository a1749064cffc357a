"""Scores of a whole set of predictions. Logits are [G, outputs]; labels are [G] classes or [G, T] tasks."""

from collections.abc import Callable

import torch
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc, binary_average_precision, multiclass_confusion_matrix

RANKING: dict[str, Callable[..., Tensor]] = {"roc_auc": binary_auroc, "average_precision": binary_average_precision}


def score(logits: Tensor, y: Tensor, metrics: set[str]) -> dict[str, float]:
    """Accuracy, and each ranking metric in `metrics` that the labels define."""
    counts = confusion_matrix(logits, y)
    scores = {"accuracy": counts.trace().item() / max(counts.sum().item(), 1)}
    for name in sorted(metrics & RANKING.keys()):
        if values := [
            RANKING[name](ranks, truth, validate_args=False).item() for ranks, truth in _questions(logits, y)
        ]:
            scores[name] = sum(values) / len(values)
    return scores


def confusion_matrix(logits: Tensor, y: Tensor) -> Tensor:
    """Counts by true class (rows) and predicted class. Several tasks are added up into one 2 × 2 matrix."""
    if y.dim() == 1:
        return multiclass_confusion_matrix(logits.argmax(1), y, logits.shape[1], validate_args=False)
    known = ~y.isnan()
    return multiclass_confusion_matrix((logits[known] > 0).long(), y[known].long(), 2, validate_args=False)


def _questions(logits: Tensor, y: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Each task, or each class against the rest, as scores and 0/1 labels. As in OGB, one-sided ones are skipped."""
    logits = logits.double()
    if y.dim() == 1 and logits.shape[1] == 2:
        logits, y = logits.diff(), y[:, None]
    elif y.dim() == 1:
        logits, y = logits.log_softmax(1), torch.nn.functional.one_hot(y, logits.shape[1])
    questions = []
    for scores, labels in zip(logits.T, y.T, strict=True):
        known = ~labels.isnan()
        if (labels == 0).any() and (labels == 1).any():
            # Ranks within [0, 1], since torchmetrics squashes other scores through a sigmoid, which ties large ones.
            ranks = scores[known].unique(return_inverse=True)[1].double() / len(scores)
            questions.append((ranks, labels[known].long()))
    return questions
