"""Score signed effects against the atoms' true shares of Crippen's logP. See docs/trap2-results.md."""

import argparse
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import torch
from rdkit import Chem
from rdkit.Chem import rdMolDescriptors
from torch import Tensor
from torch.nn import Linear, Module, ReLU, Sequential
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GIN, global_add_pool, global_mean_pool
from torch_geometric.utils import from_rdmol

from lightning_gnn import RunConfig
from lightning_gnn.explain import TraP2
from lightning_gnn.runs.run import Run
from lightning_gnn.training.as_pyg import AsPyG
from lightning_gnn.training.explanations import explain

TRAIN, DEVELOP, HELD_OUT = slice(2000), slice(2000, 2200), slice(2200, 2400)
SEEDS, EPOCHS, STEPS = range(3), 30, 32
RESULTS = Path(__file__).parent / "results" / "signed_effects.csv"


def molecule(smiles: str) -> Data:
    """`truth` [n] is each atom's contribution with that of its hydrogens, in the order of `smiles`."""
    heavy = Chem.MolFromSmiles(smiles)
    whole, truth = Chem.AddHs(heavy), torch.zeros(heavy.GetNumAtoms())
    # RDKit gives the contributions under this name only.
    for atom, (share, _) in zip(whole.GetAtoms(), rdMolDescriptors._CalcCrippenContribs(whole), strict=True):
        truth[(atom if atom.GetIdx() < len(truth) else atom.GetNeighbors()[0]).GetIdx()] += share
    graph = from_rdmol(heavy)
    return Data(x=graph.x, edge_index=graph.edge_index, y=truth.sum()[None], truth=truth, smiles=smiles)


def molecules(mirror: Path) -> list[Data]:
    smiles = pd.read_csv(mirror / "molecules" / "Lipophilicity.csv").smiles.sample(frac=1, random_state=0)
    graphs = [molecule(text) for text in smiles[: HELD_OUT.stop]]
    seen = [column.unique() for column in torch.cat([graph.x for graph in graphs[TRAIN]]).T]
    for graph in graphs:
        graph.x = torch.cat([graph.x[:, i, None] == values for i, values in enumerate(seen)], dim=1).float()
    return graphs


class PlainGIN(Module):
    def __init__(self, features: int, mean: float) -> None:
        super().__init__()
        self.gin, self.mean = GIN(features, 64, 3, 64, jk="cat"), mean
        self.head = Sequential(Linear(128, 64), ReLU(), Linear(64, 1))

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        h = self.gin(x, edge_index).relu()
        return self.mean + self.head(torch.cat([global_add_pool(h, batch) / 10, global_mean_pool(h, batch)], dim=1))


def trained(graphs: list[Data], seed: int) -> Module:
    torch.manual_seed(seed)
    model = PlainGIN(graphs[0].num_features, float(torch.cat([graph.y for graph in graphs]).mean()))
    batches = [Batch.from_data_list(graphs[i : i + 32]) for i in range(0, len(graphs), 32)]
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=EPOCHS * len(batches))
    for _ in range(EPOCHS):
        for i in torch.randperm(len(batches)).tolist():
            optimizer.zero_grad()
            (predict(model, batches[i]) - batches[i].y).square().mean().backward()
            optimizer.step()
            schedule.step()
    return model.eval().requires_grad_(False)


def predict(model: Module, batch: Batch) -> Tensor:
    return model(batch.x, batch.edge_index, batch.batch)[:, 0]


def gradients(model: Module, graph: Data, factors: Tensor) -> Tensor:
    """[n] The features times their mean gradient, taken where they are scaled by each of `factors`."""
    batch = Batch.from_data_list([Data(factor * graph.x, graph.edge_index) for factor in factors])
    batch.x.requires_grad_()
    (gradient,) = torch.autograd.grad(predict(model, batch).sum(), batch.x)
    return (gradient.unflatten(0, (len(factors), -1)).mean(0) * graph.x).sum(1)


def removal(model: Module, graph: Data) -> Tensor:
    bare, kept = Data(graph.x, graph.edge_index), ~torch.eye(len(graph.x) + 1, len(graph.x), dtype=torch.bool)
    values = predict(model, Batch.from_data_list([bare.subgraph(nodes) for nodes in kept]))
    return values[-1] - values[:-1]


METHODS: dict[str, Callable[[Module, Data], Tensor]] = {
    "Gradient x input": lambda model, graph: gradients(model, graph, torch.ones(1)),
    "Integrated gradients": lambda model, graph: gradients(model, graph, (torch.arange(STEPS) + 0.5) / STEPS),
    "Single-atom removal": removal,
    "TraP2.node_effects": lambda model, g: TraP2().node_effects(model, g.x, g.edge_index, mode="regression"),
}


def row(method: str, explained: Iterable[tuple[Tensor, Data]]) -> dict[str, object]:
    """The score of any model's effects [n], each paired with its `molecule`."""
    found = torch.tensor([torch.stack([effects, graph.truth]).corrcoef()[0, 1] for effects, graph in explained])
    return {"method": method, "molecules": len(found), "correlation": float(found.nan_to_num().mean())}


def score(model: Module, graphs: list[Data], scale: float) -> Iterator[dict[str, object]]:
    for name, method in METHODS.items():
        yield row(name, ((method(model, graph), graph) for graph in graphs))
    results = [(TraP2(scale=scale).explain(model, g.x, g.edge_index, mode="regression"), g) for g in graphs]
    for name, verdicts in {"TraP2": (False, True), "TraP2, poor": (True,), "TraP2, not poor": (False,)}.items():
        yield row(name, ((result.node_effects, g) for result, g in results if result.trust.poor in verdicts))


@torch.no_grad()
def default_removal(module: AsPyG, graph: Data) -> Tensor:
    kept = ~torch.eye(len(graph.x) + 1, len(graph.x), dtype=torch.bool)
    batch = Batch.from_data_list([graph.subgraph(nodes) for nodes in kept])
    values = module(batch.x, batch.edge_index, batch.batch, edge_attr=batch.edge_attr)[:, 0]
    return values[-1] - values[:-1]


def score_default(train: list[Data], scored: list[Data]) -> list[dict[str, object]]:
    """One seed of the default ensemble. Its kernel model and forest have no gradients to compare with."""
    with TemporaryDirectory() as folder:
        rows = [(g.smiles, float(g.y), part) for part, graphs in (("train", train), ("test", scored)) for g in graphs]
        pd.DataFrame(rows, columns=["smiles", "logP", "part"]).to_csv(path := f"{folder}/logp.csv", index=False)
        data = {"dataset": path, "label_columns": ["logP"], "split_column": "part", "standardize": False}
        trainer = {"logger": False, "enable_progress_bar": False, "accelerator": "cpu"}
        run = Run(RunConfig.of({"data": data, "trainer": trainer, "run_dir": f"{folder}/run"}))
        run.fit(report=False)
    model, graphs, ids = run.model.eval(), run.data.graphs, run.data.split.test
    truths = [molecule(graphs.smiles[i]) for i in ids]  # with the atoms in the model's order
    contents = [Data(**model.schema.features.content(graphs, i)) for i in ids]
    effects = {
        "Single-atom removal": [default_removal(AsPyG(model), graph) for graph in contents],
        "TraP2": [torch.tensor(record["node_effects"]) for record in explain(model, graphs, ids, TraP2())],
    }
    about = {"model": "default", "seed": 0, "rmse": run.metrics["test/rmse"]}
    return [about | row(name, zip(found, truths, strict=True)) for name, found in effects.items()]


def main() -> None:
    mirror = os.environ.get("LIGHTNING_GNN_MIRROR")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mirror", type=Path, default=mirror, required=not mirror, help="holds molecules/")
    parser.add_argument("--develop", action="store_true", help="score the development molecules, and save nothing")
    parser.add_argument("--model", choices=["GIN", "default"], default="GIN", help="plain GINs, or `fit`'s own model")
    args = parser.parse_args()
    torch.set_num_threads(1)
    graphs = molecules(args.mirror)
    scored, scale = graphs[DEVELOP if args.develop else HELD_OUT], float(torch.cat([g.y for g in graphs[TRAIN]]).std())
    batch, rows = Batch.from_data_list(scored), []
    for seed in SEEDS if args.model == "GIN" else []:
        model = trained(graphs[TRAIN], seed)
        about = {"model": "GIN", "seed": seed, "rmse": float((predict(model, batch) - batch.y).square().mean().sqrt())}
        rows += [about | figures for figures in score(model, scored, scale)]
    results = pd.DataFrame(rows or score_default(graphs[TRAIN], scored))
    if not args.develop:
        others = pd.read_csv(RESULTS).query("model != @args.model") if RESULTS.exists() else None
        pd.concat([others, results]).to_csv(RESULTS, index=False, float_format="%.4f")
    print(results.groupby(["model", "method"], sort=False).correlation.agg(["mean", "std"]).round(3).to_string())


if __name__ == "__main__":
    main()
