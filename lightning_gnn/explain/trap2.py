"""TraP2 ("Perturb More, Trap More"): its three layers in order, and its place in PyG's Explainer."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.explain import ExplainerAlgorithm, Explanation
from torch_geometric.explain.config import MaskType, ModelMode, ModelReturnType, ModelTaskLevel

from lightning_gnn.explain.black_box import BlackBox, untouched
from lightning_gnn.explain.graph import Graph
from lightning_gnn.explain.paraphrase import SURROGATES
from lightning_gnn.explain.perturbation import perturb_structure
from lightning_gnn.explain.settings import PRESETS, Settings
from lightning_gnn.explain.signatures import with_tensor_arguments
from lightning_gnn.explain.subgraph import best_nodes
from lightning_gnn.explain.translation import translate
from lightning_gnn.explain.trust import Trust, assess
from registry.errors import UserError, unknown
from registry.options import validate


@dataclass(frozen=True)
class Result:
    """One explained prediction, in terms of the input's nodes and edges. Each kind of score runs from 0 to 1."""

    node_scores: Tensor  # [n]
    feature_scores: Tensor  # [n, D]
    edge_scores: Tensor  # [e]
    subgraph: Tensor  # [k] its nodes, best first
    target: int
    trust: Trust


class TraP2(ExplainerAlgorithm):
    """Explain a prediction from the model's outputs alone.

    Args:
        preset: `default`, or `paper` for the published procedure.
        seed: Fixes the probes.
        **overrides: Any fields of `Settings`.
    """

    def __init__(self, preset: str = "default", seed: int = 0, **overrides: Any) -> None:
        super().__init__()
        if preset not in PRESETS:
            raise unknown("TraP2 preset", preset, PRESETS)
        self.settings = Settings(**validate("TraP2", Settings, vars(PRESETS[preset]) | overrides))
        self.seed = seed

    def explain(
        self,
        model: Module,
        x: Tensor,
        edge_index: Tensor,
        *,
        index: int | None = None,
        target: int | None = None,
        **kwargs: Any,
    ) -> Result:
        """Explain node `index`, or the graph. `model(x, edge_index, **kwargs)` gives logits [nodes or graphs, C].

        So may `model(data)`, on a PyG batch. `target` is the class to explain: by default, the predicted one.
        """
        model, takes_batch = with_tensor_arguments(model)
        graph = Graph.of(x, edge_index, kwargs)
        if takes_batch and index is None and "batch" not in kwargs:
            graph.per_node["batch"] = torch.zeros(len(x), dtype=torch.long)
        if index is None and "batch" in graph.per_node and graph.per_node["batch"].any():
            raise UserError("TraP2.explain takes one graph, so batch must be all zeros. PyG's Explainer takes several.")
        return self._explain(model, graph, x.device, int(index or 0), index is not None, target)

    def forward(
        self,
        model: Module,
        x: Tensor,
        edge_index: Tensor,
        *,
        target: Tensor,
        index: Tensor | None = None,
        **kwargs: Any,
    ) -> Explanation:
        """Explain each output in `index`. The masks are the maxima over them, and `trust` has one entry for each."""
        graph, targets = Graph.of(x, edge_index, kwargs), target.flatten()
        node_level = self.model_config.task_level == ModelTaskLevel.node
        probabilities = self.model_config.return_type == ModelReturnType.probs
        rows = torch.arange(len(targets))[slice(None) if index is None else index.cpu()].flatten().tolist()
        nodes, features = torch.zeros(len(x), 1, device=x.device), torch.zeros(x.shape, device=x.device)
        edges, trust = torch.zeros(graph.num_edges, device=x.device), []
        for row in rows:
            result = self._explain(model, graph, x.device, row, node_level, int(targets[row]), probabilities)
            nodes, edges = nodes.maximum(result.node_scores[:, None]), edges.maximum(result.edge_scores)
            features = features.maximum(result.feature_scores)
            trust.append(result.trust)
        node_masks = {
            MaskType.object: nodes,
            MaskType.attributes: features,
            MaskType.common_attributes: _normalised(features.sum(0, keepdim=True)),
        }
        return Explanation(
            node_mask=node_masks.get(self.explainer_config.node_mask_type),
            edge_mask=edges if self.explainer_config.edge_mask_type else None,
            trust=trust,
        )

    def supports(self) -> bool:
        return self.model_config.task_level != ModelTaskLevel.edge and self.model_config.mode != ModelMode.regression

    @torch.no_grad()
    def _explain(
        self,
        model: Module,
        graph: Graph,
        device: torch.device,
        row: int,
        node_level: bool,
        target: int | None,
        probabilities: bool = False,
    ) -> Result:
        settings, rng = self.settings, torch.Generator().manual_seed(self.seed)
        whole = BlackBox.of(model, graph, device, row, node_level, probabilities)
        with untouched(model, device, self.seed):
            domain = translate(whole, model, settings.hops, settings.memory_mb)
            target = int(domain.logits.argmax() if target is None else target)
            if not 0 <= target < len(domain.logits):
                raise UserError(f"Cannot explain class {target}: the model's are 0 to {len(domain.logits) - 1}.")
            probe_sets = perturb_structure(domain, settings, rng)
            scores = SURROGATES[settings.surrogate](domain, probe_sets, target, settings, rng)
            subgraph = best_nodes(domain, scores.nodes, settings.subgraph_size)
            trust = assess(domain, scores, subgraph, target, rng)

        def restore(values: Tensor, positions: Tensor, length: int) -> Tensor:
            return torch.zeros(length, *values.shape[1:]).index_copy_(0, positions, _normalised(values)).to(device)

        return Result(
            node_scores=restore(scores.nodes, domain.nodes, graph.num_nodes),
            feature_scores=restore(scores.features, domain.nodes, graph.num_nodes),
            edge_scores=restore(scores.edges, domain.edges, graph.num_edges),
            subgraph=domain.nodes[subgraph].to(device),
            target=target,
            trust=trust,
        )


def _normalised(scores: Tensor) -> Tensor:
    return scores / scores.max() if scores.any() else scores
