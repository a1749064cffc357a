"""The optimiser and its schedule."""

import math
from collections.abc import Callable
from typing import Any, Literal

import torch

Optimizer = Literal["adam", "adamw", "sgd"]
Schedule = Literal["constant", "cosine", "one_cycle"]

_WARM_UP = {"cosine": 0.0, "one_cycle": 0.2}  # the share of the run in which the rate rises


def make_optimizer(
    name: Optimizer, parameters: list[torch.nn.Parameter], lr: float, weight_decay: float, fused: bool
) -> torch.optim.Optimizer:
    shared: dict[str, Any] = {"lr": lr, "weight_decay": weight_decay, "fused": fused}
    if name == "sgd":
        return torch.optim.SGD(parameters, momentum=0.9, **shared)
    return (torch.optim.AdamW if name == "adamw" else torch.optim.Adam)(parameters, **shared)


def rate_factor(schedule: Schedule, steps: int) -> Callable[[int], float]:
    """The learning rate's factor at each of `steps`: a linear rise, then half a cosine down to zero."""
    rising = int(_WARM_UP[schedule] * steps)

    def factor(step: int) -> float:
        if step < rising:
            return (step + 1) / rising
        return (1 + math.cos(math.pi * min((step - rising) / max(steps - rising, 1), 1))) / 2

    return factor
