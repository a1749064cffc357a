import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml

from lightning_gnn.runs.layers import CONFIGS
from tests.commands.test_processes import loopback  # noqa: F401  (a fixture)
from tests.helpers import ROOT, SMALL, blocks, cli, finish, read_json, resolved, start
from tests.wandb_stand_in import StandIn, offline_records, values

IMPATIENT = {"WANDB_INIT_TIMEOUT": "3", "WANDB_FINISH_TIMEOUT": "3", "WANDB_HTTP_TIMEOUT": "1"}


def records(folder, kind):
    logs = sorted(Path(folder).glob("wandb/offline-run-*/*.wandb"))
    return [getattr(record, kind) for log in logs for record in offline_records(log) if record.HasField(kind)]


def test_an_offline_run_holds_everything_once(run):
    config = {key: value for update in records(run, "config") for key, value in values(update.update).items()}
    assert (config["model.prune.threshold"], config["model.pool.clusters"], config["data.split_seed"]) == (1, 20, 3)

    rows = [values(row.item) for row in records(run, "history")]
    for name in ("loss", "cross_entropy", "reconstruction", "pool", "pool/cut", "accuracy", "pruned"):
        for key in (f"train/{name}", f"val/{name}"):
            assert [row["epoch"] for row in rows if key in row] == [0, 1, 2, 3]
    for name, value in read_json(run / "metrics.json").items():
        key = f"best/{name}" if name.startswith("val/") else name
        assert [row[key] for row in rows if key in row] == [pytest.approx(value)]

    def media(name):
        (path,) = [row[f"{name}.path"] for row in rows if f"{name}.path" in row]
        return next(run.glob(f"wandb/offline-run-*/files/{path}")).read_text()

    assert media("report") == (run / "report.html").read_text()
    assert json.loads(media("confusion_matrix"))["data"] == [
        list(cell.values()) for cell in read_json(run / "confusion.json")
    ]
    assert [row[0] for row in json.loads(media("explanations"))["data"]] == [
        r["graph"] for r in read_json(run / "explanations.json")
    ]
    assert next(run.glob("wandb/offline-run-*/files/best.ckpt")).read_bytes() == (run / "best.ckpt").read_bytes()
    assert len(list(run.glob("wandb/offline-run-*/files/media/images/*.png"))) == 3


def test_resuming_goes_on_in_the_same_run(run):
    shutil.copytree(run, "copy")
    cli("fit", "--ckpt_path=copy/last.ckpt", "--trainer.max_epochs=5", "--explain.graphs=0")
    first, second = records("copy", "run")
    assert first.run_id == second.run_id


def test_without_a_key_the_run_is_offline_and_quiet(dataset, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    with StandIn() as server:
        output = finish(start("fit", *SMALL, "--data.dataset", dataset, "--run_dir=run", WANDB_BASE_URL=server.url))
    assert "wandb sync run/wandb/offline-run-" in output
    assert "warn" not in output.lower()
    assert not server.rows


def sweep_and_run(sweep, trials):
    shutil.copy(ROOT / "cli.py", "cli.py")
    with StandIn(trials) as server:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | server.environment | {"PATH": path, "WANDB_FINISH_TIMEOUT": "3"}
        for words in (["sweep", sweep], ["agent", f"--count={len(trials)}", "team/lightning-gnn/sweep"]):
            subprocess.run([sys.executable, "-m", "wandb", *words], env=environment, check=True, timeout=240)
    return server


def test_the_real_agent_sweeps_the_manuals_plugin():
    Path("my_pool.py").write_text(blocks("docs/pools.md", "python")[0])
    Path("sweep.yaml").write_text(blocks("docs/pools.md", "yaml")[1])
    sweep_and_run("sweep.yaml", [{"model.pool.nodes": 8, "trainer.max_epochs": 1, "explain.graphs": 0}])
    (checkpoint,) = Path("runs").glob("*/best.ckpt")
    assert torch.load(checkpoint)["hyper_parameters"]["pool"] == {"name": "contrast", "nodes": 8}


WITNESS = """
import json
from pathlib import Path

from lightning import Callback


class Options(Callback):
    def on_train_start(self, trainer, model):
        seen = [trainer.world_size, trainer.max_epochs, trainer.datamodule.options["dataset"], dict(model.hparams)]
        Path(f"rank{trainer.global_rank}.json").write_text(json.dumps(seen))
"""


def test_the_real_agent_runs_a_shipped_sweep_and_both_ranks_get_a_trials_options(dataset):
    Path("witness.py").write_text(WITNESS)
    two_ranks = {"trainer.devices": 2, "trainer.accelerator": "cpu", "trainer.callbacks": "witness.Options"}
    small = {
        "data.dataset": str(dataset),
        "trainer.max_epochs": 2.0,
        "patience": None,
        "model.backbone.readout": ["max"],
    }
    topk = {"model.pool.ratio": 0.5, "model.pool": "topk"}
    trials = [small | topk | two_ranks, small | {"model.prune.task_gradient": True}]
    server = sweep_and_run(CONFIGS / "sweeps/pools.yaml", trials)

    folders = sorted(Path("runs").iterdir())
    first, second = (torch.load(folder / "best.ckpt")["hyper_parameters"] for folder in folders)
    assert (first["pool"], first["backbone"]["readout"]) == ({"name": "topk", "ratio": 0.5}, ["max"])
    assert second["prune"]["task_gradient"] is True
    assert read_json("rank0.json") == read_json("rank1.json") == [2, 2, str(dataset), json.loads(json.dumps(first))]
    assert sorted(server.rows) == ["trial0", "trial1"]
    metric = yaml.safe_load(server.sweep)["metric"]["name"]
    for number, folder in enumerate(folders):
        reported = [row[metric] for row in server.rows[f"trial{number}"] if metric in row]
        assert reported == [pytest.approx(read_json(folder / "metrics.json")["val/score"])]


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("sweeps/*.yaml")), ids=lambda path: path.stem)
def test_every_swept_value_is_an_option_of_fit(path):
    sweep = yaml.safe_load(path.read_text())
    fixed = sweep["command"][sweep["command"].index("fit") + 1 : -1]
    for key, span in sweep["parameters"].items():
        for value in span.get("values") or (span["min"], span["max"]):
            options = resolved(*fixed, f"--{key}={value}")
            assert options[key] == value


@pytest.mark.parametrize("down_from", ["", "file_stream", "CreateRunFiles"], ids=["start", "middle", "end"])
def test_an_outage_costs_no_result(dataset, down_from):
    seen = {""}
    with StandIn(fails=lambda request: seen.add(request) or down_from in seen) as server:
        options = [*SMALL, "--explain.graphs=1", "--data.dataset", dataset, "--run_dir=run"]
        output = finish(start("fit", *options, **server.environment, **IMPATIENT))
    assert down_from in seen
    assert ("logged offline" in output) == (down_from == "")
    assert read_json("run/metrics.json")["epochs"] == 2
    assert len(read_json("run/explanations.json")) == 1
    logged = [values(r.history.item) for log in Path("run/wandb").glob("*run-*/*.wandb") for r in offline_records(log)]
    assert sum("test/accuracy" in row for row in logged) == 1
