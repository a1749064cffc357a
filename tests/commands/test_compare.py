import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
import yaml
from distributed import Client

from lightning_gnn import RunConfig
from lightning_gnn.report import paper
from lightning_gnn.runs.compare import cluster, workers
from lightning_gnn.runs.compare.comparison import Comparison
from lightning_gnn.runs.compare.memory import PeakMemory
from lightning_gnn.runs.compare.plan import plan
from lightning_gnn.runs.compare.results import result_path
from lightning_gnn.runs.compare.statistics import corrected_interval
from lightning_gnn.runs.layers import CONFIGS, read_config
from registry import POOLS
from registry.errors import UserError
from tests.commands.test_plugin_commands import PLUGIN
from tests.commands.test_wandb import records
from tests.helpers import NO_LOGGER, blocks, cli, read_json, refusal, save_graphs

VARIANTS = {
    "plain": {"model.prune": "none"},
    "=tuned_<i>": {"candidates": [{"model.lr": 1e-6}, {"model.lr": 0.03}]},
    "ensemble": {"model.prune": "none", "ensemble": 2},
}


def comparison(dataset, **changes):
    options = {"trainer.max_epochs": 2, "model": {"backbone": {"channels": 8, "depth": 1}}}
    return {
        "datasets": {"toy": {"data.dataset": str(dataset)}},
        "options": options,
        "folds": 2,
        "variants": VARIANTS,
    } | changes


def digests(content, **overrides):
    return [run.digest for run in plan(Comparison.read(content), overrides)]


def test_a_comparison_pairs_chooses_on_validation_data_and_resumes(dataset, capsys):
    Path("trial.yaml").write_text(yaml.safe_dump(comparison(dataset), sort_keys=False))
    cli("compare", "--config=trial.yaml", "--workers=1", NO_LOGGER)
    folder, runs = Path("runs/compare/trial"), list(plan(Comparison.read(comparison(dataset)), {}))
    scores, summary = pd.read_csv(folder / "runs.csv"), pd.read_csv(folder / "summary.csv").set_index("variant")
    assert len(list(folder.glob("runs/*"))) == 8  # the ensemble's first member is the plain run

    for fold in (0, 1):
        paths = {
            name: [result_path(folder, r) for r in runs if (r.variant, r.fold) == (name, fold)] for name in VARIANTS
        }
        assert len({(path.parent / "split.json").read_text() for each in paths.values() for path in each}) == 1
        found = scores[scores.fold == fold].set_index("variant")
        candidates = [read_json(path)["metrics"] for path in paths["=tuned_<i>"]]
        best = max(candidates, key=lambda metrics: metrics["val/score"])
        assert found.test["'=tuned_<i>"] == pytest.approx(best["test/accuracy"])
        members = [read_json(path)["test"] for path in paths["ensemble"]]
        voted = torch.tensor([member["predictions"] for member in members]).mean(0).argmax(1)
        assert found.test["ensemble"] == pytest.approx(np.mean(voted.numpy() == members[0]["y"]))
        plain = read_json(paths["plain"][0])["metrics"]
        assert found.test_networks["plain"] == pytest.approx(plain["test/members/networks/accuracy"])
    assert summary.difference["ensemble"] == pytest.approx(
        summary["mean"]["ensemble"] - summary["mean"]["plain"], abs=1e-5
    )
    assert r"=tuned\_\<i\>" in (folder / "summary.md").read_text()
    assert r"=tuned\_$<$i$>$" in (folder / "summary.tex").read_text()
    assert "vs plain" in capsys.readouterr().out
    tuned = scores[scores.variant == "'=tuned_<i>"]
    assert tuned.settings.tolist() == [f"model.lr={(1e-6, 0.03)[k]}" for k in tuned.candidate]
    assert f"| {tuned.settings.iloc[0]} |" in (folder / "table.md").read_text()
    assert sys.platform != "linux" or summary.peak_memory_mb.between(100, 10_000).all()

    assert [path.name for path in folder.glob("best/*")] == ["toy-_tuned__i_.yaml"]

    interrupted = [result_path(folder, run) for run in runs[:2]]
    for path in interrupted:
        path.unlink()
    others = {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/result.json")}
    cli("compare", "--config=trial.yaml", "--workers=1")
    assert {path: path.stat().st_mtime_ns for path in others} == others
    assert pd.read_csv(folder / "runs.csv").test.tolist() == scores.test.tolist()
    logged = [run for place in (folder, *(path.parent for path in interrupted)) for run in records(place, "run")]
    assert [run.run_group for run in logged] == ["trial"] * 3
    assert [run.display_name for run in logged[1:]] == [f"toy {run.variant} {run.digest[:6]}" for run in runs[:2]]


def test_the_local_cluster_listens_on_loopback_and_only_to_its_own_key():
    with cluster.local(1) as client:
        processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
        sockets = [each for process in processes for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        (folder,) = client.run(lambda dask_worker: dask_worker.local_directory).values()
        assert Path(folder).is_relative_to(os.environ["LIGHTNING_GNN_CACHE"])
        with pytest.raises(OSError):
            Client(client.scheduler.address.replace("tls:", "tcp:"), timeout=0.3)


def test_failed_runs_are_reported_and_cost_no_others(dataset, own_pools):
    crash = "import os; self.fault == 9 and os._exit(1)\n        shares ="
    Path("blend.py").write_text(PLUGIN.replace("shares =", crash))
    variants = {
        name: {"model.pool": "blend", "model.pool.fault": fault}
        for name, fault in [("dies", 9), ("diverges", float("inf")), ("works", 0)]
    }
    Path("trial.yaml").write_text(
        yaml.safe_dump(comparison(dataset, variants=variants, folds=None, seeds=1, controls=False))
    )
    message = refusal(
        "compare", "--config=trial.yaml", "--plugins=[blend.py]", "--workers=1", "--run_dir=out", NO_LOGGER
    )
    assert "2 runs failed" in message
    assert "dies, seed 0, fold 0: its process died" in message
    assert "diverges, seed 0, fold 0: The loss is not finite" in message
    assert pd.read_csv("out/summary.csv").variant.tolist() == ["works"]


def test_a_change_invalidates_just_the_runs_that_it_affects(dataset, own_pools):
    shutil.copy(dataset, "graphs.pt")
    Path("blend.py").write_text(PLUGIN)
    content = comparison("graphs.pt", folds=None, seeds=1, variants={"built in": {}, "own": {"model.pool": "blend"}})
    content["options"]["plugins"], content["controls"] = ["blend.py"], False
    before = digests(content)
    assert digests(content, **{"model.lr": 0.002, "trainer.logger": False}) == before
    assert not set(digests(content, **{"model.lr": 0.1})) & set(before)
    Path("blend.py").write_text(PLUGIN + "# edited")
    assert [new == old for new, old in zip(digests(content), before, strict=True)] == [True, False]
    save_graphs("graphs.pt", seed=1)
    assert not set(digests(content)) & set(before)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"variants": {"a": {"data.split_seed": 1}}}, "same splits"),
        ({"variants": {"a": {"model.lrr": 1}}}, "--model.lr"),
        ({"baseline": "plane"}, "Did you mean plain"),
        ({"seed": 3}, "Did you mean seeds"),
        ({"folds": 0}, "folds"),
        ({"files": ["lost.csv"]}, "lost.csv, which does not exist"),
        ({"search": {"trails": 3}}, "search.trails"),
        ({"variants": {"a": {"model.lr": {"min": 1, "max": 2}}}}, "model.lr belongs under `candidates`"),
        ({"variants": {"a": {"candidates": {"model.lr": {"min": 2, "max": 1}}}}}, "`min` below its `max`"),
        ({"variants": {"a": {"candidates": {"model.lr": {"min": 1, "max": 2, "logg": True}}}}}, "`logg`"),
        ({"variants": {"a": {"candidates": {"model.lr": {"values": []}}}}}, "model.lr, `values`"),
        ({"variants": {"a": {"candidates": {"model.backbone.dropout": {"min": 0, "max": 2}}}}}, "dropout"),
        ({"variants": {"a": {"candidates": {"model.pool": {"values": ["topk", "tpok"]}}}}}, "Did you mean topk"),
        ({"variants": {"a": {"candidates": {"data.split_seed": {"min": 0, "max": 9}}}}}, "same splits"),
        ({"options": {"data.split": "all"}}, "needs test graphs"),
    ],
)
def test_mistakes_are_found_before_anything_trains(dataset, change, expected):
    Path("trial.yaml").write_text(yaml.safe_dump(comparison(dataset, **change)))
    assert expected in refusal("compare", "--config=trial.yaml")
    assert not Path("runs").exists()


ZEROS = """
from registry import Pool, Pooled, register_pool


@register_pool("zeros")
class Zeros(Pool):
    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, graphs):
        return Pooled(graphs.replace(x=graphs.x * 0).keep(graphs.rank(graphs.x[:, 0]) < 1))
"""


def test_a_pool_that_returns_zeros_scores_at_chance_in_the_manuals_comparison(own_pools, capsys):
    Path("my_pool.py").write_text(ZEROS)
    Path("versus.yaml").write_text(blocks("docs/pools.md", "yaml")[0].replace("contrast", "zeros"))
    cli("compare", "--config=versus.yaml", "--seeds=1", "--trainer.max_epochs=6", "--workers=1", NO_LOGGER)
    scores = pd.read_csv("runs/compare/versus/summary.csv").set_index("variant")["mean"]
    assert scores.index.tolist() == ["mincut", "zeros", "none", "random"]
    assert scores["zeros"] == pytest.approx(1 / 3, abs=0.02)
    assert scores["mincut"] > 0.8
    for text in (capsys.readouterr().out, Path("runs/compare/versus/table.md").read_text()):
        assert "all information passes through the pool." in text
        assert "other options: none, random." in text


def planned(dataset, variants, **changes):
    trials = plan(Comparison.read(comparison(dataset, variants=variants, folds=None, seeds=1, **changes)), {})
    return {trial.variant: trial.config.options() for trial in trials}, " ".join(trials.notes())


def test_controls_are_the_baseline_with_another_pool(dataset):
    variants = {
        "random": {"model.prune": "random"},
        "top": {"model.pool": "topk", "model.pool.ratio": 0.3, "model.lr": 1},
    }
    options, _ = planned(dataset, variants, baseline="top")
    pools = {name: own["model.pool"] for name, own in options.items()}
    assert pools == {"random": "mincut", "top": "topk", "none": "none", "random (control)": "random"}
    assert options["none"]["model.lr"] == options["random (control)"]["model.lr"] == 1
    assert not any(own["model.backbone.skip"] for own in options.values())
    assert list(planned(dataset, variants, controls=False)[0]) == list(variants)
    assert list(planned(dataset, {"a": {}, "b": {"model.pool": "none"}})[0]) == ["a", "b", "random"]


def test_something_goes_around_a_pool_that_is_tested_only_if_the_config_asks(dataset):
    options, said = planned(dataset, {"a": {}, "b": {"model.pool.clusters": 3, "model.backbone.skip": True}})
    assert [own["model.backbone.skip"] for own in options.values()] == [False, True, False, False]
    assert "except as the config asks in b (model.backbone.skip, model.backbone.read_pruned)." in said
    options, said = planned(dataset, {"a": {}, "b": {"model.pool": "mincut", "model.lr": 1}})
    assert ([own["model.backbone.skip"] for own in options.values()], said) == ([True, True], "")


def test_an_eager_result_does_not_stand_for_a_compiled_one(dataset):
    eager, compiled = (digests(comparison(dataset), **{"model.compile": value}) for value in (False, True))
    assert set(eager).isdisjoint(compiled)


def test_the_shipped_protocol_has_every_pool():
    variants = read_config("pools", "compare")["variants"]
    assert {variant["model.pool"] for variant in variants.values()} == set(POOLS.all())


def test_a_variant_may_read_the_data_otherwise_if_the_splits_stay(monkeypatch):
    monkeypatch.setenv("WANDB_NAME", "")
    rows = [f"{'C' * n}O{salt},{n},{n % 2}\n" for n in range(1, 30) for salt in ("", ".Cl")]
    Path("m.csv").write_text("smiles,temperature,label\n" + "".join(rows))
    content = comparison("m.csv", variants={"a": {}, "b": {"data.extra_columns": "temperature"}}, folds=None, seeds=1)
    _, with_temperature = plan(Comparison.read(content), {"trainer.logger": False})
    assert workers._train(with_temperature, Path.cwd(), slot=0) is None
    with pytest.raises(UserError, match=r"'b' .* gets other splits"):
        planned("m.csv", {"a": {}, "b": {"data.standardize": False}})


def test_the_papers_table():
    columns = ["dataset", "variant", "metric", "runs", "mean", "deviation", "seconds", "peak_memory_mb"]
    rows = [
        ["A&B", "my_pool", "accuracy", 5, 0.9, 0.012, 1.0, 500, 100, 1],
        ["A&B", "50%|x", "accuracy", 5, 0.9, 0.02, 2.0, 600, 100, 1],
        ["A&B", "big", "accuracy", 3, 0.8, 0.1, 9.0, 900, 100, 1],
        ["esol", "my_pool", "rmse", 5, 1.25, 0.1, 3.0, 1200, 1, -1],
        ["esol", "50%|x", "rmse", 5, 1.125, 0.25, 4.0, 550, 1, -1],
    ]
    summary = pd.DataFrame(rows, columns=[*columns, "scale", "sign"])
    scores = pd.DataFrame({"dataset": "esol", "variant": "my_pool", "settings": ["k=1", "k=2", "k=2"]})
    text = paper.to_markdown(scores, summary, []).splitlines()
    assert text[0] == r"| method | A\&B (accuracy ↑) | esol (RMSE ↓) | mean rank | time, s | memory, MB |"
    assert text[2:5] == [
        r"| my\_pool | **90.0 ± 1.2** | 1.25 ± 0.10 | 1.75 | 2.0 | 1,200 |",
        r"| 50%\|x | **90.0 ± 2.0** | **1.12 ± 0.25** | **1.25** | 3.0 | 600 |",
        "| big | 80.0 ± 10.0 (3 of 5 splits) |  | 3.00 |  |  |",
    ]
    assert text[-2:] == [r"| esol | my\_pool | k=2 | 2 of 3 |", r"| esol | my\_pool | k=1 | 1 of 3 |"]
    latex = paper.to_latex(scores, summary, ["two\nlines"])
    assert r"{}50\%$|$x & \textbf{90.0 $\pm$ 2.0} & \textbf{1.12 $\pm$ 0.25} & \textbf{1.25} & 3.0 & 600 \\" in latex
    assert "\n% two lines\n" in latex


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can start a process's peak afresh")
def test_a_runs_peak_memory_is_its_own():
    peaks = []
    for megabytes in (200, 0):
        memory = PeakMemory()
        arrays = [np.ones(10**4, dtype=np.uint8) for _ in range(100 * megabytes)]  # small ones stay with the allocator
        del arrays[:-1]
        peaks.append(memory.megabytes())
    assert peaks[0] - peaks[1] == pytest.approx(200, abs=40)


def test_the_interval_has_nadeau_and_bengios_correction():
    differences = np.array([1.0, -1.0] * 5)  # variance 10/9; Student's t at 97.5% with 9 degrees is 2.262
    assert corrected_interval(differences, 1 / 9) == pytest.approx(2.262 * np.sqrt(10 / 9 * (1 / 10 + 1 / 9)), rel=1e-3)


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("compare/*.yaml")), ids=lambda path: path.stem)
def test_every_variant_of_a_shipped_comparison_trains(path, dataset, monkeypatch):
    monkeypatch.setenv("WANDB_NAME", "")  # which a worker sets
    content = yaml.safe_load(path.read_text()) | {"seeds": 1, "folds": None}
    brief = {"data.dataset": str(dataset), "data.split": "random", "trainer.max_epochs": 1, "trainer.logger": False}
    runs = plan(Comparison.read(content), brief)
    assert {(run.dataset, run.variant) for run in runs} >= {
        (d, v) for d in content["datasets"] for v in content["variants"]
    }
    for run in {run.digest: run for run in runs}.values():
        assert workers._train(run, Path.cwd(), slot=0) is None
        assert np.isfinite(read_json(result_path(Path.cwd(), run))["metrics"]["test/loss"])


def test_a_comparison_held_to_the_cpu_gets_no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert [workers.gpus(RunConfig.of(options)) for options in ({}, {"trainer.accelerator": "cpu"})] == [2, 0]


def test_workers_take_different_gpus_and_a_dead_ones_is_taken_again():
    first, second = workers._slot.__wrapped__(), workers._slot.__wrapped__()
    first[1].release()
    assert (first[0], second[0], workers._slot.__wrapped__()[0]) == (0, 1, 0)
