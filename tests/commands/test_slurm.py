"""A requeued job goes on from its own last checkpoint, and from no other."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from lightning import Callback
from torch.testing import assert_close

from tests.helpers import NO_LOGGER, ROOT, SMALL, cli, read_json, refusal, weights

JOB = {"JOB_ID": "77", "JOB_NAME": "job", "NTASKS": "1", "PROCID": "0", "LOCALID": "0", "NODEID": "0"}
STAND_INS = {
    "scontrol": 'echo "$@" >> scontrol.log; exit ${SCONTROL_STATUS:-0}',
    "srun": 'shift; exec "$@"',
    "lightning-gnn": f'exec {shlex.join([sys.executable, str(ROOT / "cli.py")])} "$@"',
}


class TimeLimit(Callback):
    """Sends SLURM's warning in the middle of the epoch that the variable WARN_IN names."""

    epochs = ()

    def on_train_batch_start(self, trainer, module, batch, index):
        if index == 1:
            TimeLimit.epochs += (trainer.current_epoch,)
            if os.environ.get("WARN_IN") == str(trainer.current_epoch):
                os.kill(os.getpid(), signal.SIGUSR1)

    def on_predict_batch_start(self, trainer, module, batch, index):
        if os.environ.get("WARN_IN") == str(index):
            os.kill(os.getpid(), signal.SIGUSR1)


WARNED = f"--trainer.callbacks+={__name__}.TimeLimit"


@pytest.fixture
def attempt(monkeypatch, tmp_path):
    """Sets the variables of a job's attempt."""
    Path("bin").mkdir()
    for name, line in STAND_INS.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{line}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)

    def enter(restarts=0, warn_in="", **variables):
        for name, value in (JOB | {"RESTART_COUNT": restarts} | variables).items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))
        monkeypatch.setenv("WARN_IN", str(warn_in))
        TimeLimit.epochs = ()

    return enter


@pytest.fixture
def fit(dataset):
    return ["fit", *SMALL, f"--data.dataset={dataset}", "--data.batch_size=20", WARNED, NO_LOGGER]


def test_a_requeued_job_ends_with_the_weights_of_an_uninterrupted_one(attempt, fit):
    fit += ["--trainer.max_epochs=8", "--model.backbone.dropout=0.3", "--model.select_by=last"]
    attempt()
    cli(*fit, "--run_dir=whole")

    attempt(warn_in=2)
    first = subprocess.run(["bash", ROOT / "configs/slurm.sh", *fit], capture_output=True, text=True, timeout=240)
    assert first.returncode and "Job 77 is requeued" in first.stderr, first.stderr
    attempt(restarts=1, warn_in=7)  # within the epochs whose weights are averaged
    assert "is requeued" in refusal(*fit)
    assert TimeLimit.epochs == (2, 3, 4, 5, 6, 7)
    for restarts, epochs in ((2, (7,)), (3, ())):  # a later command of the job's script may requeue it once more
        attempt(restarts)
        cli(*fit)
        assert TimeLimit.epochs == epochs
        (folder,) = Path("runs").iterdir()
        for name in ("last.ckpt", "best.ckpt"):
            assert_close(weights(folder / name), weights(f"whole/{name}"), rtol=0, atol=0)
        assert read_json(folder / "metrics.json")["test/loss"] == read_json("whole/metrics.json")["test/loss"]
    assert Path("scontrol.log").read_text() == "requeue 77\n" * 2


def test_only_the_same_command_of_the_same_job_goes_on(attempt, fit, run, monkeypatch):
    fit.append("--run_dir=own")
    attempt(warn_in=1)
    assert "is requeued" in refusal(*fit)
    for restarts, variables in ((0, {}), (1, {"JOB_ID": 78}), (1, {"CLUSTER_NAME": "other"})):
        attempt(restarts, **variables)
        assert "already holds" in refusal(*fit)
    attempt(restarts=1, CLUSTER_NAME="")
    assert "already holds" in refusal(*fit, "--seed_everything=1")
    with monkeypatch.context() as stranger:
        stranger.setattr(os, "geteuid", lambda: os.getuid() + 1)
        assert "already holds" in refusal(*fit)
    Path("own/last.ckpt").rename("kept.ckpt")
    shutil.copy(run / "last.ckpt", "own")
    assert "already holds" in refusal(*fit)
    Path("kept.ckpt").replace("own/last.ckpt")
    cli(*fit)
    assert TimeLimit.epochs == (1,)


@pytest.mark.parametrize(("epoch", "status", "message"), [(0, 0, "saved nothing new"), (1, 1, "status 1")])
def test_a_job_goes_on_if_requeueing_fails_or_would_not_help(attempt, fit, monkeypatch, capsys, epoch, status, message):
    attempt(warn_in=epoch)
    monkeypatch.setenv("SCONTROL_STATUS", str(status))
    cli(*fit)
    assert message in capsys.readouterr().err
    assert (TimeLimit.epochs, Path("scontrol.log").exists()) == ((0, 1), bool(status))


def test_a_late_command_is_requeued_before_its_first_checkpoint_and_keeps_its_folder(attempt, fit):
    attempt(warn_in=0, JOB_START_TIME=1)
    assert "is requeued" in refusal(*fit)
    attempt(restarts=1)
    cli(*fit)
    assert [(folder / "metrics.json").exists() for folder in Path("runs").iterdir()] == [True]


def test_predict_is_requeued_too(attempt, run, dataset, capsys):
    predict = ["predict", "--ckpt_path", run / "best.ckpt", "--input", dataset, "--data.batch_size=5", WARNED]
    attempt(warn_in=5)
    assert "is requeued" in refusal(*predict)
    attempt(restarts=1)
    cli(*predict)
    assert "Going on after 20 of 50 graphs" in capsys.readouterr().out
    cli(*predict, "--output=whole.csv")
    assert Path("predictions.csv").read_bytes() == Path("whole.csv").read_bytes()
