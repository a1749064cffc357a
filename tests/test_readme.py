"""The README's three paths, with its own files, code and commands."""

import os
import runpy
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import CPU, NO_LOGGER, ROOT, blocks, cli

POOL, OWN_TRAINER, OWN_MODEL = blocks("README.md", "python")
SCIENTIST, AUTHOR, CLUSTER = blocks("README.md", "bash")
BRIEF = {
    "fit": ["--trainer.max_epochs=2", "--explain.graphs=2", NO_LOGGER, CPU],
    "explain": [NO_LOGGER],
    "compare": ["--datasets=[motifs]", "--seeds=2", "--trainer.max_epochs=1", NO_LOGGER, CPU],
}


def run(commands):
    with ExitStack() as background:
        for words in map(shlex.split, commands.splitlines()):
            if words[-1] == "&":
                environment = os.environ | {"PYTHONPATH": str(ROOT), "DASK_TEMPORARY_DIRECTORY": str(Path.cwd())}
                process = subprocess.Popen([sys.executable, "-m", *words[:-1]], env=environment, start_new_session=True)
                background.callback(process.wait)
                background.callback(os.killpg, process.pid, signal.SIGKILL)
            else:
                assert words[:2] == ["python", "cli.py"]
                cli(*words[2:], *BRIEF.get(words[2], []))


@pytest.fixture
def authors_files(own_pools):
    Path("my_pool.py").write_text(POOL)
    Path("versus.yaml").write_text(*blocks("README.md", "yaml"))


def test_the_scientists_path():
    assay = [
        ("C" * length + end, length / 10 + 2 * (end == "Cl")) for length in range(1, 41) for end in ("O", "N", "Cl")
    ]
    pd.DataFrame(assay, columns=["smiles", "pIC50"]).to_excel("assay.xlsx", index=False)
    Path("new.csv").write_text("smiles\nCCCCC(C)CCCl\nCCCCC(C)CCO\n[Xe]\n")
    run(SCIENTIST)

    chloride, alcohol, xenon = pd.read_csv("predictions.csv").itertuples()
    assert alcohol.low < alcohol.prediction < chloride.prediction < chloride.high
    assert not xenon.in_domain
    assert "RMSE" in Path("run/report.html").read_text()
    assert "CCCCC(C)CCCl" in Path("why/report.html").read_text()


def test_the_authors_path(authors_files):
    run(AUTHOR)
    for name in ("table.tex", "table.md"):
        table = Path("runs/compare/versus", name).read_text()
        assert all(method in table for method in ("mincut", "salient", "none", "random"))
    assert pd.read_csv("runs/compare/versus/summary.csv").interval.count() == 3


def test_the_engineers_trainer_and_model(monkeypatch):
    Path("script.py").write_text(OWN_TRAINER + OWN_MODEL)
    monkeypatch.syspath_prepend(Path.cwd())  # as `python script.py` does, so that an import of it would train again
    names = runpy.run_path("script.py", run_name="__main__")
    assert names["probabilities"].sum(1).tolist() == pytest.approx([1, 1, 1])
    assert len(list(Path().rglob("report.html"))) == 1
    assert names["result"].node_scores.shape == (names["graphs"][0].num_nodes,)


def test_the_engineers_cluster(authors_files):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    run(CLUSTER.replace("8786", str(port)))
    assert pd.read_csv("on_cluster/runs.csv").test.count() == 8
