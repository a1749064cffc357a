"""Notices a change in a model's Python state, of which a trace would go on using the old values."""

import random

import numpy as np
import torch

_GENERATORS = random.Random, np.random.Generator, np.random.RandomState, torch.Generator


class Watch:
    def __init__(self, model: torch.nn.Module) -> None:
        self.modules, self.parameters = list(model.modules()), list(model.parameters())
        self.now = [vars(module) for module in self.modules]
        self.then = [
            {name: value.copy() if isinstance(value, dict | list | set) else value for name, value in state.items()}
            for state in self.now
        ]
        self.trained = [parameter.requires_grad for parameter in self.parameters]

    def change(self) -> str | None:
        """What has changed since the watch began, if anything."""
        if [parameter.requires_grad for parameter in self.parameters] != self.trained:
            return "weights were frozen or thawed"
        if _equal(self.now, self.then):
            return None
        return next(
            f"{type(module).__name__}.{name} changes"
            for module, now, then in zip(self.modules, self.now, self.then, strict=True)
            for name in now | then
            if not _equal([now.get(name, self)], [then.get(name, self)])
        )

    def unwatchable(self) -> str | None:
        """What the model does in Python that no look at its attributes would show, if anything."""
        for module in self.modules:
            for name, value in vars(module).items():
                if name == "reads_progress":
                    return f"{type(module).__name__} follows the progress of training"
                if isinstance(value, _GENERATORS):
                    return f"{type(module).__name__} has a random generator of its own"
                if isinstance(value, dict) and value and "ward_" in name and name.endswith("hooks"):
                    return f"{type(module).__name__} has a hook"
        return None


def _equal(now: list, then: list) -> bool:
    try:
        return now == then  # which looks no further into the very same object
    except (RuntimeError, ValueError):  # another tensor or array
        return False
