"""One model from its members: networks, and the models on subtree counts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from lightning_gnn.nn.blend import Blend
from lightning_gnn.nn.counts.models import CountModels
from lightning_gnn.nn.counts.table import Counts
from lightning_gnn.nn.graph_network import GraphNetwork
from lightning_gnn.nn.output import Output
from lightning_gnn.targets import Target
from registry import Graphs

PRIOR = {"networks": 0.45, "kernel": 0.35, "forest": 0.2}  # the weights before any held-out graph is seen

Subtrees = tuple[Tensor, Tensor]
"""On the CPU: each node's subtree labels [N, R], and each graph's context [B, A]."""


class Ensemble(nn.Module):
    """Networks behind the first one's pruner, each trained on its own loss. Evaluation blends all the members."""

    def __init__(self, networks: list[GraphNetwork], target: Target, subtree_models: bool, calibrate: bool) -> None:
        super().__init__()
        self.networks, self.target = nn.ModuleList(networks), target
        self.subtree_models, self.calibrates = subtree_models, calibrate
        self.counts = CountModels(target) if subtree_models or calibrate else None
        self.blend = self._new_blend([]) if self.counts or len(networks) > 1 else None
        self.embeds = any(network.embed is not None for network in networks)

    def _new_blend(self, models: list[str]) -> Blend:
        networks = [PRIOR["networks"] / len(self.networks)] * len(self.networks)
        return Blend(self.target, [*networks, *(PRIOR[name] for name in models)]).to(next(self.parameters()).device)

    def __iter__(self) -> Iterator[GraphNetwork]:
        return cast(Iterator[GraphNetwork], iter(self.networks))

    @property
    def first(self) -> GraphNetwork:
        return next(iter(self))

    @property
    def names(self) -> list[str]:
        return [*(f"network {k + 1}" for k in range(len(self.networks))), *(self.counts.models if self.counts else [])]

    @property
    def needs_subtrees(self) -> bool:
        return self.embeds or (self.subtree_models and not self.training)

    def forward(self, graphs: Graphs, subtrees: Subtrees | None = None, held_out: bool = False) -> Output:
        """`held_out` is for validation graphs, which the models on counts were fitted on, and then leave out."""
        labels = subtrees[0].to(graphs.x.device) if subtrees and self.embeds else None
        pruned = self.first.prune(graphs)
        first, *_ = outputs = [network(graphs, labels, pruned) for network in self.networks]
        if self.blend is None:
            return first
        members, losses = torch.stack([output.logits.float() for output in outputs], 1), _mean_losses(outputs)
        if self.training:
            return replace(first, logits=members.detach().mean(1), losses=losses, members=members)
        if self.counts and self.counts.models and subtrees:
            with torch.autocast("cpu", enabled=False):
                counted = self.counts(Counts.of(subtrees[0], graphs.nodes.sizes, subtrees[1]), held_out)
            members = torch.cat([members, counted.to(members.device)], 1)
        return replace(first, logits=self.blend(members), losses=losses, members=members)

    def fit_counts(self, counts: Counts, y: np.ndarray, names: list[str], validating: np.ndarray, seed: int) -> None:
        """Before the networks train. Until a validation replaces them, intervals come from the count models' errors."""
        assert self.counts is not None
        self.counts.fit(counts, y, names, validating, self.subtree_models, seed)
        self.blend = blend = self._new_blend(list(self.counts.models))
        if self.counts.models and self.calibrates:
            outputs = blend.mean(self.counts(counts, held_out=True), blend.prior[len(self.networks) :])
            blend.fit_intervals(outputs, torch.from_numpy(y))

    def fit_blend(self, members: Tensor, y: Tensor) -> None:
        """On the validation graphs' outputs [G, M, K]."""
        assert self.blend is not None
        self.blend.fit(members, y, self.target.calibration_freedom if self.calibrates else 0.0)
        if self.calibrates:
            self.blend.fit_intervals(self.blend(members.to(self.blend.scale.device)).cpu(), y)

    def parts(self, members: Tensor) -> dict[str, Tensor]:
        """The outputs [G, K] of each member, of the networks together, and of the subtree baseline."""
        assert self.blend is not None
        parts, count, weights = (
            dict(zip(self.names, members.unbind(1), strict=True)),
            len(self.networks),
            self.blend.prior,
        )
        if len(parts) > count:
            parts["networks"] = self.blend.mean(members[:, :count], weights[:count])
            parts["subtrees"] = self.blend.mean(members[:, count:], weights[count:])
        return parts if len(parts) > 1 else {}


def _mean_losses(outputs: list[Output]) -> list[tuple[str, Tensor]]:
    """Each loss [B] as its mean over the networks, which all have the same ones."""
    if len(outputs) == 1:
        return outputs[0].losses
    names = [name for name, _ in outputs[0].losses]
    return [(name, torch.stack([each.losses[k][1] for each in outputs]).mean(0)) for k, name in enumerate(names)]
