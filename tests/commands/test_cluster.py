"""A real scheduler on loopback, and two workers that may not open the command's files."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import dask
import pandas as pd
import pytest
import torch
import yaml
from distributed import Client

from lightning_gnn.runs.compare import shipping
from tests.commands.test_compare import comparison
from tests.commands.test_plugin_commands import PLUGIN
from tests.commands.test_wandb import records
from tests.helpers import NO_LOGGER, ROOT, SMALL, cli, read_json, refusal, start

LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
NO_SHARED_DISK = """
import os
import sys


def refuse(event, arguments):
    if event == "open" and str(arguments[0]).startswith(os.environ["COMMANDS_DISK"]):
        raise PermissionError(f"{arguments[0]} is on another machine")


sys.addaudithook(refuse)
"""
BESIDE = """
import os
from pathlib import Path


def step():
    if own := os.environ.get("WORKERS_DISK"):
        Path(own, "trained").touch()
        if Path(own, "doomed").exists():
            os.kill(os.getpid(), 9)
    return float(Path("scale.txt").read_text())
"""
BLEND = PLUGIN.replace(
    "shares =", "import beside\n        graphs = graphs.replace(x=graphs.x * beside.step())\n        shares ="
)


def wait_for(condition, process):
    deadline = time.monotonic() + 240
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, process.stdout and process.communicate(timeout=1)
        time.sleep(0.02)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    root, processes = tmp_path_factory.mktemp("cluster"), []
    (root / "no_shared_disk.py").write_text(NO_SHARED_DISK)

    def launch(name, *words, **variables):
        (own := root / name).mkdir()
        variables |= {"LIGHTNING_GNN_CACHE": own / "cache", "LIGHTNING_GNN_MIRROR": own, "PYTHONPATH": ROOT}
        variables |= {"COMMANDS_DISK": root / "command", "WORKERS_DISK": own, "DASK_TEMPORARY_DIRECTORY": own}
        command = [sys.executable, "-m", "dask", *words, *LOOPBACK, f"--scheduler-file={root / 'scheduler.json'}"]
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        processes.append(subprocess.Popen(command, cwd=own, env=environment, start_new_session=True))

    try:
        launch("scheduler", "scheduler", "--port=0")
        worker = ["worker", "--nthreads=1", f"--preload={root / 'no_shared_disk.py'}"]
        launch("survivor", *worker, SLURM_JOB_NAME="job", SLURM_NTASKS=2, SLURM_PROCID=1)  # as `srun` would
        launch("victim", *worker, "--no-nanny")
        with Client(scheduler_file=root / "scheduler.json", set_as_default=False) as client:
            client.wait_for_workers(2, timeout=240)
            option = f"--scheduler={client.scheduler.address}"
            yield SimpleNamespace(root=root, client=client, option=option, victim=processes[2])
    finally:
        for process in processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture
def home(cluster, own_pools, request, monkeypatch):
    """The command's working folder, with a plugin that imports a module and reads a file."""
    (folder := cluster.root / "command" / request.node.name).mkdir(parents=True)
    monkeypatch.chdir(folder)
    for name, text in {"blend.py": BLEND, "beside.py": BESIDE, "scale.txt": "2"}.items():
        Path(name).write_text(text)
    yield folder
    for name in ("blend", "beside"):
        sys.modules.pop(name, None)


def modified(folder, pattern):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob(pattern)}


def test_a_killed_command_and_a_killed_worker_leave_the_table_of_a_local_run(cluster, home, dataset):
    shutil.copy(dataset, "graphs.pt")
    variant = {"model.pool": "blend", "candidates": {"model.lr": {"min": 1e-5, "max": 0.1, "log": True}}}
    content = comparison(
        "graphs.pt", variants={"own": variant}, files=["scale.txt"], search={"trials": 6, "parallel": 2}
    )
    content["options"] |= {"plugins": ["blend.py"], "trainer.logger": False, "trainer.accelerator": "cpu"}
    Path("trial.yaml").write_text(yaml.safe_dump(content))
    words = ["compare", "--config=trial.yaml", "--run_dir=remote", cluster.option]

    command = start(*words)
    try:
        wait_for(lambda: len(modified(cluster.root, "*/trained")) == 2, command)
        wait_for(lambda: modified("remote", "runs/*/result.json"), command)
    finally:
        command.kill()
        command.communicate()
    finished = modified("remote", "runs/*/result.json")
    fetched = modified(cluster.root, "survivor/**/lightning-gnn/files/*")
    assert (0 < len(finished) < 12, len(fetched)) == (True, 4)

    (cluster.root / "victim/doomed").touch()
    cli(*words)
    assert cluster.victim.wait(10) == -signal.SIGKILL
    assert finished.items() < modified("remote", "runs/*/result.json").items()
    assert modified(cluster.root, "survivor/**/lightning-gnn/files/*") == fetched
    assert not cluster.client.list_datasets()

    cli("compare", "--config=trial.yaml", "--run_dir=local", "--workers=1")
    for name in ("runs.csv", "summary.csv", "trials.csv"):
        tables = [pd.read_csv(f"{place}/{name}") for place in ("remote", "local")]
        pd.testing.assert_frame_equal(*(t.drop(columns=["seconds", "peak_memory_mb"], errors="ignore") for t in tables))
    run = Path("remote/runs", tables[0].run[0])
    assert yaml.safe_load((run / "config.yaml").read_text())["plugins"] == [str(home / "blend.py")]
    cli("test", "--ckpt_path", run / "best.ckpt", "--plugins=[blend.py]", "--run_dir=tested", NO_LOGGER)
    assert read_json("tested/metrics.json")["test/loss"] == read_json(run / "metrics.json")["test/loss"]


def test_workers_get_archives_folders_splits_first_stages_and_the_next_plugin(cluster, home, monkeypatch):
    monkeypatch.setattr(shipping, "CHUNK", 4096)
    monkeypatch.setenv("LIGHTNING_GNN_MIRROR", str(home / "mirror"))
    Path("blend.py").write_text(BLEND.replace("beside.step()", "3"))
    files = {
        "A": [f"{2 * n + 1 + end}, {2 * n + 2 - end}" for n in range(30) for end in (0, 1)],
        "graph_indicator": [n // 2 + 1 for n in range(60)],
        "graph_labels": [n % 2 for n in range(30)],
        "node_attributes": torch.rand(60, generator=torch.Generator().manual_seed(0)).tolist(),
    }
    Path("mirror/tu").mkdir(parents=True)
    with zipfile.ZipFile("mirror/tu/PAIRS.zip", "w") as archive:
        for name, lines in files.items():
            archive.writestr(f"folder/PAIRS_{name}.txt", "".join(f"{line}\n" for line in lines))
        archive.extractall()
    Path("s.json").write_text(str({"train": [*range(20)], "val": [20, 21], "test": [22, 23]}).replace("'", '"'))
    options = ["--plugins=[blend.py]", "--model.pool=blend", "--data.split=s.json"]
    cli("fit", *SMALL, *options, "--data.dataset=PAIRS", "--run_dir=first", NO_LOGGER)

    content = {"seeds": 1, "variants": {"a": {"model.pretrained": "first/best.ckpt"}}}
    content["datasets"] = {"PAIRS": {}, "./folder": {"model.lr": 0.01}}
    Path("trial.yaml").write_text(yaml.safe_dump(content))
    (cluster.root / "victim/doomed").unlink(missing_ok=True)
    cli("compare", "--config=trial.yaml", *SMALL, *options, "--run_dir=out", cluster.option)
    assert pd.read_csv("out/runs.csv").test_graphs.tolist() == [2, 2]
    assert [run.run_group for folder in Path("out/runs").iterdir() for run in records(folder, "run")] == ["out"] * 2


def test_a_scheduler_that_cannot_be_used_is_one_message(dataset):
    Path("trial.yaml").write_text(yaml.safe_dump(comparison(dataset)))
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        address, words = f"127.0.0.1:{deaf.getsockname()[1]}", ["compare", "--config=trial.yaml", "--scheduler"]
        assert "Give one of them" in refusal(*words, address, "--workers=2")
        assert "Cannot reach" in refusal(*words, address)
        assert "missing port" in refusal(*words, "127.0.0.1")
        assert "needs certificates" in refusal(*words, f"tls://{address}")
