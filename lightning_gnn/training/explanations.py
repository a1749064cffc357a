"""TraP2 on this package's classifiers, as plain records that refer to the original nodes and edges."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from lightning_gnn.data import GraphSet
from lightning_gnn.data.loader import rank_and_world
from lightning_gnn.explain import TraP2
from lightning_gnn.nn import Output
from lightning_gnn.training.classifier import Classifier
from lightning_gnn.training.ranks import gather
from registry import Graphs
from registry.errors import UserError, unknown

TOP_FEATURES = 5


class AsPyG(torch.nn.Module):
    """A classifier with PyG's signature, which computes structural features anew from the edges that it is given."""

    def __init__(self, model: Classifier, task: str | None) -> None:
        super().__init__()
        self.network, self.features = model.network, model.schema.features
        self.task = task_index(model.schema.tasks, task)

    def run(self, x: Tensor, edge_index: Tensor, batch: Tensor | None, edge_attr: Tensor | None) -> Output:
        graphs = Graphs.from_edges(x, edge_index, batch, edge_attr=edge_attr)
        return self.network(graphs.replace(x=self.features.complete(x, graphs.edge_index.flip(0))))

    def forward(
        self, x: Tensor, edge_index: Tensor, batch: Tensor | None = None, edge_attr: Tensor | None = None
    ) -> Tensor:
        logits = self.run(x, edge_index, batch, edge_attr).logits
        return logits if self.task is None else torch.nn.functional.pad(logits[:, self.task, None], (1, 0))


def task_index(tasks: list[str], task: str | None) -> int | None:
    """Which of several tasks to explain: by default, the first."""
    if task is not None and str(task) not in tasks:
        raise unknown("task", str(task), tasks)
    return tasks.index(str(task)) if task is not None else 0 if tasks else None


def explain(
    model: Classifier,
    graphs: GraphSet,
    ids: Sequence[int],
    trap2: TraP2,
    task: str | None = None,
    progress: bool = False,
) -> list[dict[str, Any]]:
    """One record for each graph at `ids`, or each node if the model classifies nodes. The ranks share the work."""
    count = len(graphs) if model.task == "graph" else int(graphs.sizes[0])
    if outside := [i for i in ids if not 0 <= i < count]:
        raise UserError(f"There is no {model.task} {outside[0]}: the positions go from 0 to {count - 1}.")
    (rank, world), adapter = rank_and_world(), AsPyG(model, task).eval()
    mine = tqdm(list(enumerate(ids))[rank::world], "Explaining", unit=model.task, disable=not progress or rank > 0)
    records = gather([(place, _record(model, adapter, graphs, int(i), trap2)) for place, i in mine])
    return [record for _, record in sorted(records, key=lambda pair: pair[0])]


@torch.no_grad()
def _record(model: Classifier, adapter: AsPyG, graphs: GraphSet, i: int, trap2: TraP2) -> dict[str, Any]:
    graph, node = (i, None) if model.task == "graph" else (0, i)
    if graph in graphs.errors:
        return {"graph": graph, "error": graphs.errors[graph]}
    content = adapter.features.content(graphs, graph)
    x, edges, edge_attr = (tensor if tensor is None else tensor.to(model.device) for tensor in content)
    assert x is not None and edges is not None
    context: dict[str, Any] = {} if edge_attr is None else {"edge_attr": edge_attr}
    if node is None:
        context["batch"] = x.new_zeros(len(x), dtype=torch.long)
    result = trap2.explain(adapter, x, edges, index=node, **context)

    kept = adapter.run(x, edges, None, edge_attr).kept
    weights, columns = result.feature_scores.sum(0).sort(descending=True, stable=True)
    top = zip(columns[:TOP_FEATURES].tolist(), (weights / weights.sum())[:TOP_FEATURES].tolist(), strict=False)
    once = edges[0] < edges[1]
    record = {
        "graph": graph,
        "node": node,
        "task": None if adapter.task is None else model.schema.tasks[adapter.task],
        "predicted": model.answers[result.target],
        "probability": adapter(x, edges, **context)[node or 0].softmax(0)[result.target].item(),
        "label": _label(graphs, i, adapter.task),
        "node_scores": result.node_scores.tolist(),
        "edges": edges[:, once].T.tolist(),
        "edge_scores": result.edge_scores[once].tolist(),
        "subgraph": result.subgraph.tolist(),
        "features": {adapter.features.content_names[column]: share for column, share in top if share > 0},
        "pruned": [] if kept is None else (~kept).nonzero().flatten().tolist(),
        **asdict(result.trust),
        "node_names": graphs.node_names(graph),
        "smiles": graphs.smiles and graphs.smiles[graph],
    }
    return {name: value for name, value in record.items() if value is not None}


def _label(graphs: GraphSet, i: int, task: int | None) -> str | None:
    y = graphs.y[i] if task is None else graphs.y[i, task]
    return None if not y >= 0 else graphs.classes[y] if task is None else str(int(y))


def spread_over_classes(ids: Tensor, predicted: Tensor, count: int) -> list[int]:
    """`count` of `ids` [G], taking each `predicted` [G] class in turn, since datasets are often sorted by class."""
    turn = torch.nn.functional.one_hot(predicted).cumsum(0).gather(1, predicted[:, None]).flatten()
    return ids[turn.argsort(stable=True)[:count]].tolist()
