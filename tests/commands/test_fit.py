import csv
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lightning_gnn import RunConfig
from lightning_gnn.data import load
from lightning_gnn.explain import TraP2
from lightning_gnn.runs.layers import CONFIGS
from tests.helpers import NO_LOGGER, SMALL, cli, read_json, refusal, save_graphs, start, weights
from tests.node_graphs import save_communities


def scores(folder, part="test"):
    return {key: value for key, value in read_json(Path(folder) / "metrics.json").items() if key.startswith(f"{part}/")}


def history(folder):
    with (Path(folder) / "history.csv").open() as file:
        return [{key: float(value) for key, value in row.items() if value} for row in csv.DictReader(file)]


def test_quickstart_learns_the_motifs_and_points_at_them(capsys):
    cli("fit", "--config", "quickstart", NO_LOGGER)
    (folder,) = Path("runs").iterdir()
    assert scores(folder)["test/accuracy"] >= 0.95
    graphs, hits = load("motifs"), []
    for record in read_json(folder / "explanations.json"):
        motif = graphs.motif[graphs.node_range(record["graph"])]
        hits.append(motif[np.argsort(record["node_scores"])[-motif.sum() :]].mean())
    assert len(hits) == 12
    assert np.mean(hits) > 0.8
    assert folder.name in capsys.readouterr().out


def test_the_run_folder(run):
    files = {"config.yaml", "split.json", "best.ckpt", "last.ckpt", "metrics.json", "explanations.json", "report.html"}
    assert files <= {path.name for path in run.iterdir()}
    split, rows = read_json(run / "split.json"), history(run)
    assert sorted(split["train"] + split["val"] + split["test"]) == list(range(50))
    assert {record["graph"] for record in read_json(run / "explanations.json")} < set(split["test"])
    assert [row["epoch"] for row in rows] == [0, 1, 2, 3]
    assert scores(run, "val")["val/score"] == pytest.approx(max(row["val/score"] for row in rows))
    for row in rows:
        assert row["train/loss"] == pytest.approx(
            sum(row[f"train/{t}"] for t in ("cross_entropy", "reconstruction", "pool"))
        )


@pytest.mark.parametrize(("command", "part"), [("test", "test"), ("validate", "val")])
def test_a_checkpoint_alone_reproduces_the_scores(run, command, part):
    shutil.copy(run / "best.ckpt", "moved.ckpt")
    cli(command, "--ckpt_path", "moved.ckpt")
    (folder,) = Path("runs").iterdir()
    assert scores(folder, part) == scores(run, part)


def test_the_saved_config_reproduces_the_run(run):
    cli("fit", "--config", run / "config.yaml", "--run_dir", "again", "--explain.graphs=0", NO_LOGGER)
    assert scores("again") == scores(run)
    assert not Path("again/explanations.json").exists()


def test_an_earlier_run_is_never_overwritten(run):
    before = (run / "config.yaml").read_text()
    assert "already holds a run" in refusal("fit", *SMALL, "--run_dir", run)
    assert "already holds a run" in refusal("test", "--ckpt_path", run / "best.ckpt", "--run_dir", run)
    assert (run / "config.yaml").read_text() == before


def test_test_labels_do_not_steer_training(run, dataset):
    graphs = torch.load(dataset, weights_only=False)
    for index in read_json(run / "split.json")["test"]:
        graphs[index].y, graphs[index].x = 1 - graphs[index].y, 100 * graphs[index].x
    torch.save(graphs, "changed.pt")
    data = ["--data.dataset=changed.pt", "--data.split", run / "split.json"]
    cli("fit", "--config", run / "config.yaml", *data, "--run_dir=changed", "--explain.graphs=0", NO_LOGGER)
    assert_close(weights("changed/best.ckpt"), weights(run / "best.ckpt"), rtol=0, atol=0)


def test_early_stopping_also_holds_on_resuming(dataset):
    frozen = ["--model.lr=1e-30", "--model.backbone.norm=none", "--patience=2", "--trainer.max_epochs=20"]
    cli("fit", *SMALL, *frozen, "--data.dataset", dataset, "--run_dir=run", NO_LOGGER)
    assert len(history("run")) == 3
    cli("fit", "--ckpt_path=run/last.ckpt")
    assert len(history("run")) == 3


def test_a_killed_run_resumes_to_the_weights_of_a_whole_one():
    options = [
        *SMALL,
        "--trainer.max_epochs=12",
        "--model.backbone.dropout=0.3",
        "--model.schedule=one_cycle",
        NO_LOGGER,
    ]
    process = start("fit", *options, "--run_dir=killed")
    while not Path("killed/history.csv").exists() and process.poll() is None:
        time.sleep(0.01)
    time.sleep(0.02)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert torch.load("killed/last.ckpt")["epoch"] < 11

    Path("killed").rename("moved")
    cli("fit", "--ckpt_path=moved/last.ckpt")
    cli("fit", *options, "--run_dir=whole")
    for name in ("last.ckpt", "best.ckpt"):
        assert_close(weights(f"moved/{name}"), weights(f"whole/{name}"), rtol=0, atol=0)
    assert [row["train/loss"] for row in history("moved")] == [row["train/loss"] for row in history("whole")]
    assert not Path("killed").exists()


@pytest.mark.parametrize("name", ["last.ckpt", "best.ckpt"])
def test_resuming_elsewhere_leaves_the_first_run_alone(run, name):
    before = {path: path.read_bytes() for path in run.iterdir() if path.is_file()}
    cli("fit", "--ckpt_path", run / name, "--run_dir=longer", "--trainer.max_epochs=6", "--explain.graphs=0", NO_LOGGER)
    assert len(history("longer")) == 6
    assert read_json("longer/split.json") == read_json(run / "split.json")
    assert scores("longer", "val")["val/score"] >= scores(run, "val")["val/score"]
    assert {path: path.read_bytes() for path in before} == before


def test_a_checkpoint_away_from_its_run_does_not_take_over_the_folder_that_it_is_in(run):
    shutil.copy(run / "last.ckpt", "last.ckpt")
    Path("config.yaml").write_text("mine")
    cli("fit", "--ckpt_path=last.ckpt", "--trainer.max_epochs=5", "--explain.graphs=0", NO_LOGGER)
    assert Path("config.yaml").read_text() == "mine"
    assert len(history(next(Path("runs").iterdir()))) == 5


@pytest.mark.parametrize("steps", [3, 4], ids=["within an epoch", "after one"])
def test_a_run_limited_by_steps_resumes(dataset, steps):
    options = [*SMALL, "--trainer.max_epochs=9", "--data.dataset", dataset, "--run_dir=run", NO_LOGGER]
    cli("fit", *options, f"--trainer.max_steps={steps}")
    cli("fit", "--ckpt_path=run/last.ckpt", "--trainer.max_steps=8")
    assert torch.load("run/last.ckpt")["global_step"] == 8


@pytest.mark.parametrize("command", ["fit", "test"])
@pytest.mark.parametrize("option", ["--model.lr=0.5", "--model.pool=topk", "--data.degree=false"])
def test_an_option_that_the_checkpoint_settles_is_refused(run, command, option):
    assert option.split("=")[0] in refusal(command, "--ckpt_path", run / "last.ckpt", option)


def test_a_second_stage_keeps_the_split_and_can_freeze_the_backbone(dataset):
    cli(
        "fit",
        *SMALL,
        "--model.prune=none",
        "--data.dataset",
        dataset,
        "--data.split_seed=5",
        "--run_dir=first",
        NO_LOGGER,
    )
    second = ["--model.pretrained=first/best.ckpt", "--trainer.max_epochs=2", "--explain.graphs=0", NO_LOGGER]
    cli("fit", *second, "--model.freeze_backbone=true", "--run_dir=frozen")
    cli("fit", *second, "--run_dir=free")
    first = {name: value for name, value in weights("first/best.ckpt").items() if ".networks." in name}
    assert read_json("frozen/split.json") == read_json("first/split.json")
    assert_close({name: weights("frozen/last.ckpt")[name] for name in first}, first, rtol=0, atol=0)
    assert history("frozen")[1]["train/reconstruction"] < history("frozen")[0]["train/reconstruction"]
    assert not torch.equal(
        weights("free/last.ckpt")["network.networks.0.head.1.weight"], first["network.networks.0.head.1.weight"]
    )
    shutil.rmtree("first")
    cli("test", "--ckpt_path=free/best.ckpt", "--run_dir=tested", NO_LOGGER)
    assert scores("tested") == scores("free")


def test_a_split_that_tests_on_trained_graphs_is_refused_with_the_count(run):
    split = read_json(run / "split.json")
    split["test"], split["train"] = split["test"] + split["train"][:3], split["train"][3:]
    Path("leaky.json").write_text(str(split).replace("'", '"'))
    for command in (["fit", "--model.pretrained"], ["test", "--ckpt_path"]):
        assert "trained on 3 of the 8 test graphs" in refusal(*command, run / "best.ckpt", "--data.split=leaky.json")
    other = save_graphs("other.pt", seed=1)
    assert "differs" in refusal("test", "--ckpt_path", run / "best.ckpt", "--data.dataset", other)
    assert not Path("runs").exists()


def test_a_failing_explainer_leaves_the_results(dataset, monkeypatch):
    monkeypatch.setattr(TraP2, "explain", lambda *args, **kwargs: 1 / 0)
    message = refusal("fit", *SMALL, "--explain.graphs=1", "--data.dataset", dataset, "--run_dir=run", NO_LOGGER)
    assert "Explaining failed: division by zero" in message
    assert scores("run")["test/graphs"] == 5
    assert weights("run/best.ckpt")


@pytest.mark.parametrize(
    "option",
    [
        "--trainer.precision=bf16-mixed",
        "--trainer.fast_dev_run=true",
        "--trainer.max_steps=3",
        "--trainer.check_val_every_n_epoch=2",
        "--trainer.val_check_interval=0.5",
        "--trainer.limit_val_batches=0",
        "--trainer.gradient_clip_val=1",
        "--trainer.accumulate_grad_batches=2",
        "--trainer.num_sanity_val_steps=2",
        "--trainer.callbacks+=Timer",
        "--model.optimizer=sgd",
        "--data.weight_classes=true",
        "--data.planted=0.1",
    ],
)
def test_other_options_work(dataset, option):
    cli("fit", *SMALL, option, "--explain.graphs=1", "--data.dataset", dataset, "--run_dir=run", NO_LOGGER)
    assert scores("run")["test/graphs"] == 5
    assert len(read_json("run/explanations.json")) == 1


def test_lightnings_other_loggers_get_the_same_figures(dataset):
    logger = ["--trainer.logger=CSVLogger", "--trainer.logger.save_dir=logs"]
    cli("fit", *SMALL, *logger, "--data.dataset", dataset, "--run_dir=run")
    with next(Path("logs").rglob("metrics.csv")).open() as file:
        rows = list(csv.DictReader(file))
    logged = {key: [float(row[key]) for row in rows if row[key]] for key in ("train/loss", "val/loss", "test/accuracy")}
    for key in ("train/loss", "val/loss"):
        assert logged[key] == pytest.approx([row[key] for row in history("run")])
    assert logged["test/accuracy"] == pytest.approx([scores("run")["test/accuracy"]])
    assert not Path("run/wandb").exists()


def test_a_node_classifier_is_trained_and_explained():
    cli("fit", "--config=ba_shapes", "--trainer.max_epochs=30", "--explain.graphs=4", "--run_dir=run", NO_LOGGER)
    assert scores("run")["test/accuracy"] > 0.9
    records = read_json("run/explanations.json")
    assert {record["node"] for record in records} < set(read_json("run/split.json")["test"])
    assert [len(record["node_scores"]) for record in records] == [700] * 4
    cli("explain", "--ckpt_path=run/best.ckpt", f"--explain.ids=[{records[1]['node']}]", "--run_dir=one", NO_LOGGER)
    assert read_json("one/explanations.json") == [records[1]]


@pytest.mark.parametrize("config", sorted(path.stem for path in CONFIGS.glob("*.yaml")))
def test_every_shipped_config_trains(config, dataset):
    nodes = RunConfig.of(config).nodes
    data = [save_communities("graph.npz")] if nodes else [dataset, "--data.split=random"]
    if config == "peptides-func":
        rows = [f"{'C' * n}N,{('train', 'val', 'test')[n % 3]}{f',{n % 2}' * 10}\n" for n in range(30)]
        data = [Path("peptides.csv")]
        data[0].write_text("".join(["smiles,split,f0,f1,f2,f3,f4,f5,f6,f7,f8,f9\n", *rows]))
    explain = [] if nodes == "cluster" else ["--explain.graphs=0"]
    options = ["--data.dataset", *data, *explain, "--trainer.max_epochs=1", "--run_dir=run", NO_LOGGER]
    cli("fit", "--config", config, *options)
    assert np.isfinite(scores("run")["test/loss"])
