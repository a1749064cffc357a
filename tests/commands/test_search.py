"""Searches, with their runs done in this process, or made up."""

import math
import random
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml

from lightning_gnn.files import write_json
from lightning_gnn.runs.compare import results, workers
from lightning_gnn.runs.compare.comparison import Comparison
from lightning_gnn.runs.compare.execution import Agenda
from lightning_gnn.runs.compare.plan import plan
from lightning_gnn.targets.classes import Classes
from tests.commands.test_compare import comparison
from tests.helpers import NO_LOGGER, blocks, cli, read_json, save_graphs

LR = {"model.lr": {"min": "1e-6", "max": 0.1, "log": True}}  # YAML reads 1e-6 as text


def trained(trial, folder):
    return workers._train(trial, folder, slot=0)


def made_up(trial, folder):
    """The best rate is 0.01."""
    score = -abs(math.log10(trial.config.model["lr"]) + 2)
    result = {"metrics": {"val/accuracy": score, "val/task_loss": 1}, "target": Classes(["0", "1"]).to_dict()}
    write_json(results.result_path(folder, trial), result | {"state": "complete", "curve": [score] * 10})


def searched(content, run, folder="out", order=0, runs=math.inf):
    """The plan after its runs have ended in a random order, and those runs."""
    planned, folder = plan(Comparison.read(content), {"trainer.logger": False}), Path(folder).absolute()
    agenda, generator, done = Agenda(folder), random.Random(order), []
    due = [trial for selection in planned.selections for trial in agenda.due(selection)]
    while due and len(done) < runs:
        done.append(trial := due.pop(generator.randrange(len(due))))
        due += agenda.finish(trial, run(trial, folder))
    assert agenda.failures == []
    return planned, done


def choices(planned):
    rows = [row | {"run": None} for selection in planned.selections for row in selection.log()]
    return rows, [trial.settings for selection in planned.selections for trial in selection.chosen]


def test_test_labels_change_no_choice_and_the_best_config_repeats_its_run(monkeypatch):
    monkeypatch.setenv("WANDB_NAME", "")
    graphs = torch.load(save_graphs("true.pt"), weights_only=False)
    for graph in graphs[40:]:
        graph.y = 1 - graph.y
    torch.save(graphs, "flipped.pt")
    write_json(Path("split.json"), {"train": [*range(24)], "val": [*range(24, 40)], "test": [*range(40, 50)]})
    options = {"data.split": "split.json", "trainer.max_epochs": 4, "model.pool": "none", "model.prune": "none"}
    changes = {"options": options, "folds": None, "seeds": 1, "search": {"trials": 10, "parallel": 2}}
    content = comparison("true.pt", variants={"a": {"candidates": LR}}, **changes)
    true, runs = searched(content, trained)
    flipped, _ = searched(content | {"datasets": {"toy": {"data.dataset": "flipped.pt"}}}, trained, order=1)
    assert choices(true) == choices(flipped)
    scores = [results.read(Path("out"), each.selections[0].chosen[0])["metrics"] for each in (true, flipped)]
    assert scores[0]["test/accuracy"] == pytest.approx(1 - scores[1]["test/accuracy"])
    assert scores[0]["test/accuracy"] > 0.7

    Path("search.yaml").write_text(yaml.safe_dump(content))
    cli("compare", "--config=search.yaml", "--run_dir=out", NO_LOGGER)
    trials, (row,) = pd.read_csv("out/trials.csv"), pd.read_csv("out/runs.csv").to_dict("records")
    assert sorted(trials.run) == sorted(run.digest for run in runs)
    epochs = trials.run.map(lambda run: read_json(f"out/runs/{run}/metrics.json")["epochs"])
    assert set(trials.state) == {"complete", "stopped"}
    assert (trials.state == "stopped").tolist() == (epochs < 4).tolist()
    assert (trials.state[row["candidate"]], row["val"]) == ("complete", trials.val[epochs == 4].max())
    cli("fit", "--config=out/best/toy-a.yaml", "--explain.graphs=0", "--run_dir=again")
    assert read_json("again/metrics.json")["test/loss"] == scores[0]["test/loss"]


def test_a_trial_that_diverges_costs_only_itself(dataset, monkeypatch):
    monkeypatch.setenv("WANDB_NAME", "")
    variant = {"model.pool": "none", "model.optimizer": "sgd", "candidates": {"model.lr": {"values": [1e30, 0.01]}}}
    planned, _ = searched(comparison(dataset, variants={"a": variant}, folds=None, seeds=1), trained)
    rows, chosen = choices(planned)
    assert ([row["state"] for row in rows], chosen) == (["diverged", "complete"], ["model.lr=0.01"])


def test_a_search_learns_and_depends_neither_on_the_order_of_its_runs_nor_on_a_break(dataset):
    content = comparison(dataset, variants={"a": {"candidates": LR}}, search={"trials": 24})
    whole, runs = searched(content, made_up)
    _, before = searched(content, made_up, "other", order=1, runs=19)
    resumed, after = searched(content, made_up, "other", order=2)
    assert choices(whole) == choices(resumed)
    assert sorted(run.digest for run in before + after) == sorted(run.digest for run in runs)
    trials = pd.DataFrame(choices(whole)[0])
    assert trials.val[trials.candidate >= 16].median() > -1  # rates drawn by lot would give -1.5


def test_every_variant_gets_the_same_budget_and_repeats_no_setting(dataset):
    variants = {
        "list": {"candidates": [{"model.lr": n / 100} for n in range(1, 15)]},
        "grid": {"candidates": {"model": {"lr": {"values": [0.1, 0.01, 1e-3]}, "members": {"min": 1, "max": 5}}}},
        "weight": {"candidates": {"model.pool_weight": {"min": 0, "max": 1}}},
        "small": {"candidates": [{"model.lr": {"values": [0.1, 0.01]}}, {"model.lr": 1}], "ensemble": 3},
        "plain": {},
    }
    planned, runs = searched(
        comparison(dataset, variants=variants, folds=None, seeds=1, search={"trials": 13}), made_up
    )
    table = pd.DataFrame([{"variant": run.variant, "settings": str(run.settings)} for run in runs]).groupby("variant")
    assert table.settings.nunique().to_dict() == {"list": 13, "grid": 13, "weight": 13, "small": 3, "plain": 1}
    assert table.size().to_dict() == {variant.name: variant.runs for variant in planned.variants}
    assert planned.notes()[-1].endswith("small (3), plain (1).")
    ensemble = planned.selections[3].chosen
    assert [run.config.model["lr"] for run in ensemble] == [0.01] * 3
    assert len({run.config.seed_everything for run in ensemble}) == 3


def test_the_manuals_search_tunes_the_controls_too(dataset):
    content = yaml.safe_load(blocks("docs/comparing.md", "yaml")[1]) | {"datasets": [str(dataset)], "seeds": 1}
    planned = plan(Comparison.read(content), {})
    searched_keys = {run.variant: {part.partition("=")[0] for part in run.settings.split(", ")} for run in planned}
    assert searched_keys["none"] == searched_keys["random"] == searched_keys["mincut"] - {"model.pool.clusters"}
    assert {run.config.model["pool"]["name"] for run in planned if run.variant == "random"} == {"random"}
