"""TraP2 ("Perturb More, Trap More"): its own interface, and the one for PyG's Explainer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.explain import ExplainerAlgorithm, Explanation
from torch_geometric.explain.config import MaskType, ModelMode, ModelTaskLevel

from lightning_gnn.explain.black_box import FEWEST_PROBES
from lightning_gnn.explain.budget import Progress
from lightning_gnn.explain.graph import Graph
from lightning_gnn.explain.outputs import Columns, Mode, ReturnType
from lightning_gnn.explain.procedure import Question, Result, answer, estimate_effects, normalised
from lightning_gnn.explain.settings import PRESETS, Settings
from lightning_gnn.explain.signatures import with_tensor_arguments
from registry.errors import UserError, unknown
from registry.options import validate

MODES: dict[ModelMode, Mode] = {
    ModelMode.multiclass_classification: "multiclass",
    ModelMode.binary_classification: "binary",
    ModelMode.regression: "regression",
}


class TraP2(ExplainerAlgorithm):
    """Explain a prediction from the model's outputs alone.

    Args:
        preset: `default`, or `paper` for the published procedure.
        seed: The seed of the random probes.
        task: The default of `explain`'s `task`, which PyG's `Explainer` uses too.
        scale: The default of `explain`'s `scale`, which PyG's `Explainer` uses too.
        ignore_features: The default of `explain`'s `ignore_features`, which PyG's `Explainer` uses too.
        **overrides: Any fields of `Settings`.
    """

    def __init__(
        self,
        preset: str = "default",
        seed: int = 0,
        *,
        task: int | None = None,
        scale: float | None = None,
        ignore_features: Sequence[int] = (),
        **overrides: Any,
    ) -> None:
        super().__init__()
        if preset not in PRESETS:
            raise unknown("TraP2 preset", preset, PRESETS)
        self.settings = Settings(**validate("TraP2", Settings, vars(PRESETS[preset]) | overrides))
        self.seed, self.task, self.scale, self.ignore_features = seed, task, scale, ignore_features

    def explain(
        self,
        model: Module,
        x: Tensor,
        edge_index: Tensor,
        *,
        index: int | None = None,
        target: int | None = None,
        mode: Mode | None = None,
        return_type: ReturnType | None = None,
        task: int | None = None,
        scale: float | None = None,
        ignore_features: Sequence[int] | None = None,
        progress: Progress | None = None,
        **kwargs: Any,
    ) -> Result:
        """Explain one prediction of `model(x, edge_index, **kwargs)`, or of `model(data)` on a PyG batch.

        Args:
            index: The node to explain. By default, the graph.
            target: The class to explain. By default, the predicted one.
            mode: Whether the columns are classes (`multiclass`), yes-or-no tasks (`binary`) or values (`regression`).
                By default, `binary` for one column or with a `task`, and else `multiclass`.
            return_type: `raw`, `probs` or `log_probs`. By default, a few trial inputs show which it is.
            task: The column to explain, among tasks or values. By default, the first.
            scale: What counts as a large change in a value, such as its deviation over the training set.
                By default, how far it moves when half of the nodes are removed.
            ignore_features: Columns of `x` that carry no information. They are not probed, and score 0.
            progress: Called with the number of probes run so far, and the number planned.
        """
        question = self._question(model, x, edge_index, kwargs, index, target, mode, return_type, task)
        ignored = self.ignore_features if ignore_features is None else ignore_features
        return answer(question, self.settings, self.seed, self.scale if scale is None else scale, ignored, progress)

    def node_effects(
        self,
        model: Module,
        x: Tensor,
        edge_index: Tensor,
        *,
        index: int | None = None,
        target: int | None = None,
        mode: Mode | None = None,
        return_type: ReturnType | None = None,
        task: int | None = None,
        probes: int = 48,
        **kwargs: Any,
    ) -> Tensor:
        """[n] A cheaper and noisier estimate of `explain`'s `node_effects`, and nothing else.

        It takes `probes` probes, or more if the graph has too many nodes for that number.
        """
        if probes < FEWEST_PROBES:
            raise UserError(f"node_effects needs at least {FEWEST_PROBES} probes.")
        question = self._question(model, x, edge_index, kwargs, index, target, mode, return_type, task)
        return estimate_effects(question, self.settings, self.seed, probes)

    def forward(
        self,
        model: Module,
        x: Tensor,
        edge_index: Tensor,
        *,
        target: Tensor,
        index: int | Tensor | None = None,
        **kwargs: Any,
    ) -> Explanation:
        """Explain each output in `index`. Masks are the maxima over them and effects the sum; `trust` lists them."""
        config, graph = self.model_config, Graph.of(x, edge_index, kwargs)
        model, _ = with_tensor_arguments(model, kwargs)
        node_level = config.task_level == ModelTaskLevel.node
        columns = Columns(MODES[config.mode], config.return_type.value, self.task)
        count = graph.num_nodes if node_level else graph.num_graphs
        rows = torch.arange(count)[slice(None) if index is None else torch.as_tensor(index).cpu()].flatten().tolist()
        targets = _classes(target, count, columns, node_level)
        nodes, features = torch.zeros(len(x), 1, device=x.device), torch.zeros(graph.x.shape, device=x.device)
        edges, effects, trust = torch.zeros(graph.num_edges, device=x.device), torch.zeros(len(x), device=x.device), []
        for row in rows:
            question = Question(model, graph, x.device, row, node_level, columns, targets[row])
            result = answer(question, self.settings, self.seed, self.scale, self.ignore_features)
            nodes, edges = nodes.maximum(result.node_scores[:, None]), edges.maximum(result.edge_scores)
            features, effects = features.maximum(result.feature_scores), effects + result.node_effects
            trust.append(result.trust)
        node_masks = {
            MaskType.object: nodes,
            MaskType.attributes: features,
            MaskType.common_attributes: normalised(features.sum(0, keepdim=True)),
        }
        return Explanation(
            node_mask=node_masks.get(self.explainer_config.node_mask_type),
            edge_mask=edges if self.explainer_config.edge_mask_type else None,
            node_effects=effects,
            trust=trust,
        )

    def supports(self) -> bool:
        return self.model_config.task_level != ModelTaskLevel.edge

    def _question(
        self,
        model: Module,
        x: Tensor,
        edge_index: Tensor,
        kwargs: dict[str, Any],
        index: int | None,
        target: int | None,
        mode: Mode | None,
        return_type: ReturnType | None,
        task: int | None,
    ) -> Question:
        model, takes_batch = with_tensor_arguments(model, kwargs)
        graph = Graph.of(x, edge_index, kwargs)
        if takes_batch and index is None and "batch" not in kwargs:
            graph.per_node["batch"] = torch.zeros(len(x), dtype=torch.long)
        if index is None and graph.num_graphs > 1:
            raise UserError("TraP2.explain takes one graph, so batch must be all zeros. PyG's Explainer takes several.")
        columns = Columns(mode, return_type, self.task if task is None else task)
        return Question(model, graph, x.device, int(index or 0), index is not None, columns, target)


def _classes(target: Tensor, count: int, columns: Columns, node_level: bool) -> list[int | None]:
    """The class to explain in each of `count` rows, from PyG's `target`, which has one for each row and task."""
    if columns.mode == "regression":
        return [None] * count
    if target.numel() % count:
        raise UserError(f"target must have a row for each of the {count} {'nodes' if node_level else 'graphs'}.")
    table, task = target.reshape(count, -1).long(), columns.task or 0
    if table.size(1) > 1 and not 0 <= task < table.size(1):
        raise UserError(f"Cannot explain task {task}: the model's are 0 to {table.size(1) - 1}.")
    return table[:, task if table.size(1) > 1 else 0].tolist()
