"""One explanation from start to end: TraP2's translation, perturbation and paraphrase, in that order."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Generator, Tensor
from torch.nn import Module

from lightning_gnn.explain.black_box import BlackBox, untouched
from lightning_gnn.explain.budget import Meter, Progress
from lightning_gnn.explain.effects import quick_effects
from lightning_gnn.explain.graph import Graph
from lightning_gnn.explain.outputs import ClassGoal, Columns, Goal, ValueGoal
from lightning_gnn.explain.paraphrase import Job, paraphrase
from lightning_gnn.explain.perturbation import remove_nodes
from lightning_gnn.explain.plan import plan
from lightning_gnn.explain.settings import Settings
from lightning_gnn.explain.subgraph import best_nodes
from lightning_gnn.explain.translation import Domain, translate
from lightning_gnn.explain.trust import Trust, assess
from registry.errors import UserError


@dataclass(frozen=True)
class Result:
    """One explained prediction, in terms of the input's nodes and edges. Each kind of score runs from 0 to 1."""

    node_scores: Tensor  # [n]
    feature_scores: Tensor  # [n, D]
    edge_scores: Tensor  # [e]
    subgraph: Tensor  # [k] its nodes, best first
    target: int | None  # the explained class; None for a value
    trust: Trust
    node_effects: Tensor  # [n] signed, in log-odds of `target` or in the value's unit


@dataclass(frozen=True)
class Question:
    """Which output of which model is explained."""

    model: Module
    graph: Graph
    device: torch.device
    row: int
    node_level: bool
    columns: Columns
    target: int | None


def answer(
    question: Question,
    settings: Settings,
    seed: int,
    scale: float | None,
    ignored: Sequence[int],
    progress: Progress | None = None,
) -> Result:
    """The whole explanation. The feature columns in `ignored` are not probed."""
    graph, device, rng = question.graph, question.device, Generator().manual_seed(seed)
    if outside := [column for column in ignored if not 0 <= column < graph.x.size(1)]:
        raise UserError(f"Cannot ignore feature {outside[0]}: those of x are 0 to {graph.x.size(1) - 1}.")
    columns = ~torch.isin(torch.arange(graph.x.size(1)), torch.as_tensor(ignored, dtype=torch.long))
    with _domain(question, settings, seed, progress) as domain:
        goal = _goal(question, domain, scale, rng.clone_state())
        job = Job(domain, goal, plan(domain, settings), columns, settings, rng)
        domain.box.meter.start(job.plan.total)
        scores, features = paraphrase(job)
        subgraph = best_nodes(domain, scores.nodes, settings.subgraph_size)
        trust = assess(job, scores, subgraph)
        domain.box.meter.finish()
    return Result(
        node_scores=_restored(normalised(scores.nodes), domain.nodes, graph.num_nodes).to(device),
        feature_scores=_restored(normalised(features), domain.nodes, graph.num_nodes).to(device),
        edge_scores=_restored(normalised(scores.edges), domain.edges, graph.num_edges).to(device),
        subgraph=domain.nodes[subgraph].to(device),
        target=goal.target,
        trust=trust,
        node_effects=_restored(scores.effects, domain.nodes, graph.num_nodes).to(device),
    )


def estimate_effects(question: Question, settings: Settings, seed: int, probes: int) -> Tensor:
    """[n] Only the signed effects, from about `probes` probes."""
    with _domain(question, settings, seed) as domain:
        goal = _goal(question, domain, 1.0, Generator())  # effects do not depend on a scale
        effects = quick_effects(domain, goal, probes, settings, Generator().manual_seed(seed))
    return _restored(effects, domain.nodes, question.graph.num_nodes).to(question.device)


@contextmanager
def _domain(question: Question, settings: Settings, seed: int, progress: Progress | None = None) -> Iterator[Domain]:
    model, device, meter = question.model, question.device, Meter(settings, progress)
    with torch.no_grad(), untouched(model, device, seed):
        box = BlackBox.of(model, question.graph, device, question.row, question.node_level, question.columns, meter)
        yield translate(box, model, settings.hops, settings.memory_mb)


def _goal(question: Question, domain: Domain, scale: float | None, rng: Generator) -> Goal:
    if question.columns.mode != "regression":
        target = int(domain.output.argmax() if question.target is None else question.target)
        if not 0 <= target < len(domain.output):
            raise UserError(f"Cannot explain class {target}: the model's are 0 to {len(domain.output) - 1}.")
        return ClassGoal(domain.output, target)
    if question.target is not None:
        raise UserError("A value has no class to give as target. Choose among several values with task.")
    if scale is None:
        count = int(min(16, max(2, domain.box.meter.affordable(domain.box.graph) // 20)))
        changes = domain.answer(remove_nodes(domain, domain.removable, 0.5, count, rng)) - domain.output
        scale = float(changes.square().mean().sqrt()) or 1.0
    if not 0 < scale < math.inf:
        raise UserError(f"scale must be a positive number, not {scale}.")
    return ValueGoal(domain.output, float(scale))


def _restored(values: Tensor, positions: Tensor, length: int) -> Tensor:
    """[length, ...] The domain's `values` at their `positions` in the input, and zeros elsewhere."""
    return torch.zeros(length, *values.shape[1:]).index_copy_(0, positions, values)


def normalised(scores: Tensor) -> Tensor:
    return scores / scores.max() if scores.any() else scores
