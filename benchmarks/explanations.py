"""Score TraP2 and its baselines against known motifs, or time it. See docs/trap2-results.md."""

import argparse
import os
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import explanations_models as models
import pandas as pd
import torch
from platformdirs import user_cache_path
from torch import Tensor
from torch_geometric.data import Batch
from torch_geometric.utils import k_hop_subgraph, subgraph

from lightning_gnn.data.node_sets import NODE_SETS
from lightning_gnn.explain import TraP2, metrics
from lightning_gnn.explain.baselines import BASELINES, Case, NodeAndEdgeScores, baseline

MOLECULES = "mutagenicity"
DATASETS = [*NODE_SETS, MOLECULES]
SEEDS = range(3)
SAMPLE, MOLECULE_SAMPLE, TIMED = 60, 20, 15  # cases per model
DEFAULT, PAPER, UNTRAINED = "TraP2", "TraP2, paper preset", "TraP2 on an untrained model"
DIGITS = {"accuracy": 1, "fidelity": 3, "contrast_difference": 2, "contrast_ratio": 1, "edge_auc": 1}
RESULTS = Path(__file__).parent / "results" / "explanations.csv"


@dataclass(frozen=True)
class Task:
    """One trained model, with its cases in a fixed random order, so that any prefix is a fair sample."""

    dataset: str
    seed: int
    held_out_accuracy: float
    cases: list[tuple[Case, Tensor]]  # each with the mask of its motif's nodes, or of its marked bonds
    untrained: torch.nn.Module | None = None


def load_task(dataset: str, seed: int, args: argparse.Namespace) -> Task:
    checkpoint = args.cache / f"{dataset}-{seed}.pt"
    if dataset == MOLECULES:
        train, test = models.molecules(args.mirror)
        model = models.molecule_model(train, seed, checkpoint)
        graphs = train[: len(test)] if args.develop else test
        batch = Batch.from_data_list(graphs)
        correct = model(batch.x, batch.edge_index, batch.batch).argmax(1) == batch.y
        cases = [
            (Case(model, g.x, g.edge_index, kwargs={"batch": torch.zeros(len(g.x), dtype=torch.long)}), g.edge_gt)
            for g, right in zip(graphs, correct, strict=True)
            if right and g.y == models.MUTAGENIC and g.edge_gt.any() and not g.edge_gt.all()
        ]
        return Task(dataset, seed, float(correct.float().mean()), cases)
    data = models.generated_graph(dataset) if args.develop else models.published_graph(args.mirror, dataset)
    model = models.node_model(data, seed, checkpoint)
    correct = (model(data.x, data.edge_index).argmax(1) == data.y)[~data.train_mask]
    nodes = (data.motif >= 0).nonzero()[:, 0].tolist()
    random.Random(seed).shuffle(nodes)
    cases = [(Case(model, data.x, data.edge_index, node), data.motif == data.motif[node]) for node in nodes]
    return Task(dataset, seed, float(correct.float().mean()), cases, models.untrained_node_model(data, seed))


def explain(method: str, task: Task, case: Case, seed: int) -> NodeAndEdgeScores:
    if method in BASELINES:
        return baseline(method, case, seed)
    explainer = TraP2("paper", seed, freeze_first_hop="tree" in task.dataset) if method == PAPER else TraP2(seed=seed)
    model = task.untrained if method == UNTRAINED else case.model
    assert model is not None
    result = explainer.explain(model, case.x, case.edge_index, index=case.index, **case.kwargs)
    return result.node_scores, result.edge_scores


def measure(case: Case, truth: Tensor, node_scores: Tensor, edge_scores: Tensor) -> dict[str, float]:
    if case.index is None:
        return {"edge_auc": 100 * metrics.edge_auc(edge_scores, truth)}
    size = int(truth.sum())
    node_scores[case.index] = node_scores.max().nextafter(torch.tensor(torch.inf))  # every method gets this one free
    top = metrics.top_nodes(node_scores, size)
    edges, _ = subgraph(top, case.edge_index, relabel_nodes=True, num_nodes=len(case.x))
    logits = case.model(case.x, case.edge_index)[case.index]
    difference, ratio = metrics.contrast(node_scores[k_hop_subgraph(case.index, 3, case.edge_index)[0]], size)
    return {
        "accuracy": 100 * metrics.accuracy(node_scores, truth),
        "fidelity": float(metrics.fidelity(logits, case.model(case.x[top], edges)[0], int(logits.argmax()))),
        "contrast_difference": difference,
        "contrast_ratio": ratio,
    }


def score(task: Task) -> Iterator[dict[str, object]]:
    """A row for each method on the sample, and one on all cases for each method that is fast enough."""
    if task.dataset == MOLECULES:
        sample, slow, skipped = MOLECULE_SAMPLE, {PAPER}, {"Hops", UNTRAINED}
    else:
        sample, slow, skipped = SAMPLE, {PAPER, UNTRAINED, "GNNExplainer", "GNNExplainer, edges only"}, set()
    for method in [name for name in (*BASELINES, PAPER, UNTRAINED, DEFAULT) if name not in skipped]:
        cases = task.cases[: sample if method in slow else None]
        table = pd.DataFrame(
            measure(case, truth, *explain(method, task, case, seed=1000 * task.seed + i))
            for i, (case, truth) in enumerate(cases)
        )
        for scope, rows in {"sample": table[:sample], **({} if method in slow else {"all": table})}.items():
            # A ratio's mean is ruled by its few tiny denominators.
            summary = {name: rows[name].agg("median" if name == "contrast_ratio" else "mean") for name in rows}
            yield {"method": method, "scope": scope, "cases": len(rows), **summary}


def quality(args: argparse.Namespace) -> None:
    path = args.cache / RESULTS.name if args.develop else RESULTS
    results = pd.read_csv(path) if path.exists() else pd.DataFrame(columns=["dataset", "seed"])
    for dataset in DATASETS:
        for seed in SEEDS:
            if not ((results.dataset == dataset) & (results.seed == seed)).any():
                print(f"Scoring {dataset}, model {seed}", flush=True)
                task = load_task(dataset, seed, args)
                model = {"dataset": dataset, "seed": seed, "model_accuracy": 100 * task.held_out_accuracy}
                results = pd.concat([results, pd.DataFrame(model | row for row in score(task))])
                results.to_csv(path, index=False, float_format="%.4f")
    for name, digits in DIGITS.items():
        figures = results.dropna(subset=name).groupby(["scope", "method", "dataset"], sort=False)[name]
        mean, deviation = (figures.agg(statistic).map(f"{{:.{digits}f}}".format) for statistic in ("mean", "std"))
        print(f"\n{name}, mean ± deviation over models\n{(mean + ' ± ' + deviation).unstack().to_string()}")
    print(f"\nheld-out accuracy of the models\n{results.groupby('dataset').model_accuracy.mean().round(1).to_string()}")


def trust(args: argparse.Namespace) -> None:
    """The accuracy of the explanations marked poor and of the others: on the sample of nodes, and on all molecules."""
    rows = []
    for dataset in DATASETS:
        for seed in SEEDS:
            cases = load_task(dataset, seed, args).cases[: None if dataset == MOLECULES else SAMPLE]
            for i, (case, truth) in enumerate(cases):
                trap2 = TraP2(seed=1000 * seed + i)
                result = trap2.explain(case.model, case.x, case.edge_index, index=case.index, **case.kwargs)
                figures = measure(case, truth, result.node_scores, result.edge_scores)
                accuracy = figures["edge_auc" if dataset == MOLECULES else "accuracy"]
                rows.append({"dataset": dataset, "seed": seed, "poor": result.trust.poor, "accuracy": accuracy})
    table = pd.DataFrame(rows)
    summary = table.groupby(["dataset", "poor"]).accuracy.agg(["count", "mean", "sem"])
    summary.to_csv((args.cache if args.develop else RESULTS.parent) / "trust.csv", float_format="%.4f")
    print(summary.round(1).to_string(), table.groupby(["dataset", "seed"]).accuracy.mean().round(2), sep="\n")


def speed(args: argparse.Namespace) -> None:
    """The two methods take turns on each case, so that a change in the machine's load falls on both."""
    print("| Dataset | TraP2, ms | GNNExplainer, ms | Times as fast |\n|---|---|---|---|")
    ratios = []
    for dataset in DATASETS:
        seconds = {DEFAULT: 0.0, "GNNExplainer": 0.0}
        for seed in SEEDS:
            task = load_task(dataset, seed, args)
            for i, (case, _) in enumerate(task.cases[: TIMED + 1]):
                for method in seconds:
                    start = time.process_time()
                    explain(method, task, case, seed)
                    seconds[method] += time.process_time() - start if i else 0  # the first case warms up
        ours, theirs = (1000 * total / (TIMED * len(SEEDS)) for total in seconds.values())
        ratios.append(theirs / ours)
        print(f"| {dataset} | {ours:.1f} | {theirs:.0f} | {ratios[-1]:.1f} |", flush=True)
    print(f"| Geometric mean | | | {geometric_mean(ratios):.1f} |")


def main() -> None:
    modes, mirror = {"quality": quality, "trust": trust, "speed": speed}, os.environ.get("LIGHTNING_GNN_MIRROR")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("--mirror", type=Path, default=mirror, required=not mirror, help="holds explain/ and tu/")
    parser.add_argument("--cache", type=Path, default=user_cache_path("lightning-gnn") / "explanations")
    parser.add_argument("--develop", action="store_true", help="use generated graphs and training molecules")
    args = parser.parse_args()
    args.cache /= "develop" if args.develop else "published"
    args.cache.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    modes[args.mode](args)


if __name__ == "__main__":
    main()
