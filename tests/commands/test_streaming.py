"""`predict` writes its file in parts, and goes on after a kill."""

import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import torch
from lightning import Callback

from lightning_gnn import GraphClassifier
from lightning_gnn.data.molecules import workers
from lightning_gnn.runs.partial import partial_file
from registry.errors import UserError
from tests.helpers import NO_LOGGER, ROOT, SMALL, cli, refusal

ROWS = [f"m{i},{'C' * (1 + i % 9)}{'ONSF'[i % 4]}{'.Cl' * (i % 7 == 0)},{i % 3}" for i in range(40)]
ROWS[10:15] = ["bad,C1CC,0"] * 5  # a whole chunk of five
TABLE = "\n".join(["id,smiles,dose", "", *ROWS[:20], ",,", "id,smiles,dose", *ROWS[20:], "", ""])


def trained(folder, *options):
    labelled = [f"{row},{i % 2}" for i, row in enumerate(ROWS)]
    (folder / "train.csv").write_text("\n".join(["id,smiles,dose,label", *labelled]))
    data = ["--data.dataset", folder / "train.csv", "--trainer.max_epochs=1"]
    cli("fit", *SMALL, *data, *options, "--run_dir", folder / "run", NO_LOGGER)
    return folder / "run/best.ckpt"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("streaming"), "--model.subtree_models=true")


@pytest.fixture
def predict(checkpoint, monkeypatch):
    """The words of a command on chunks of five molecules."""
    monkeypatch.setattr(workers, "MOLECULES", 5)
    monkeypatch.setattr(Meddler, "acts", {}, raising=False)
    shutil.copy(checkpoint, "model.ckpt")
    Path("new.csv").write_text(TABLE)
    return ["predict", "--ckpt_path=model.ckpt", "--input=new.csv", f"--trainer.callbacks+={__name__}.Meddler"]


class Meddler(Callback):
    """Does each of `acts` once, before the batch of its number."""

    def on_predict_batch_start(self, trainer, module, batch, index):
        self.acts.pop(index, lambda: None)()


def interrupt():
    raise KeyboardInterrupt


def hidden():
    return sorted(path.name for path in Path().glob(".*"))


def test_chunks_give_the_rows_of_the_whole_file(predict, capsys):
    cli(*predict)
    output, found = capsys.readouterr(), pd.read_csv("predictions.csv")
    assert "of 5 of 40 molecules" in output.out and "40 graphs to predictions.csv; 5 have only" in output.out
    assert "40/40" in output.err
    assert found.id.fillna("").tolist() == [line.partition(",")[0] for line in TABLE.splitlines()[1:]]
    assert found.graph.dropna().tolist() == list(range(40))
    assert found.error[11:16].tolist() == [f"line {line}: 'C1CC' is not a valid SMILES" for line in range(13, 18)]

    model, answered = GraphClassifier.load_from_checkpoint("model.ckpt"), found[found.error.isna()]
    assert answered.p_1.tolist() == pytest.approx(model.predict("new.csv")[answered.graph.tolist(), 1], abs=1e-5)
    model.network.counts.models.pop("kernel")  # the neighbours are then sought apart from the prediction
    model.network.blend.expect(torch.ones(2))
    for name in ("in_domain", "nearest", "similarity"):
        assert answered[name].tolist() == model.table("new.csv")[name].tolist()
    assert not hidden()


@pytest.mark.parametrize("extra", [False, True])
def test_a_stopped_command_goes_on_and_leaves_no_file_before_its_end(predict, capsys, tmp_path, extra):
    if extra:  # such a model reads its input whole
        shutil.copy(trained(tmp_path, "--data.extra_columns=dose"), "model.ckpt")
        predict.append("--data.batch_size=2")
    cli(*predict, "--output=whole.csv")
    assert pd.read_csv("whole.csv").id.fillna("").tolist() == [row.partition(",")[0] for row in TABLE.splitlines()[1:]]
    for batch, done in ((8, 16), (4, 24)) if extra else ((1, 5), (3, 25)):
        Meddler.acts = {batch: interrupt}
        assert f"Stopped after {done} of 40 graphs" in refusal(*predict)
        assert not Path("predictions.csv").exists()
    capsys.readouterr()
    cli(*predict)
    assert f"Going on after {done} of 40" in (output := capsys.readouterr().out) and "; 5 have only" in output
    assert Path("predictions.csv").read_bytes() == Path("whole.csv").read_bytes()
    assert not hidden()


def edit_input():
    Path("new.csv").write_text(TABLE.replace("m1,CCN", "m1,CCO"))


def edit_checkpoint():
    stored = torch.load("model.ckpt")
    stored["state_dict"]["network.blend.shift"][0] += 1
    torch.save(stored, "model.ckpt")


@pytest.mark.parametrize("edit", [edit_input, edit_checkpoint])
def test_rows_of_another_input_or_checkpoint_are_not_kept(predict, capsys, edit):
    Meddler.acts = {2: interrupt}
    refusal(*predict)
    edit()
    cli(*predict)
    assert "Starting again" in capsys.readouterr().out
    cli(*predict, "--output=whole.csv")
    assert Path("predictions.csv").read_bytes() == Path("whole.csv").read_bytes()


def test_what_changes_during_the_command_is_noticed(predict):
    Meddler.acts = {1: edit_input}
    assert "changed while it was read" in refusal(*predict)
    Meddler.acts = {1: lambda: Path("predictions.csv").write_text("mine")}
    assert "Name another file" in refusal(*predict)
    assert Path("predictions.csv").read_text() == "mine"
    Path("predictions.csv").unlink()
    cli(*predict)  # all rows were written, so none is left to predict
    assert pd.read_csv("predictions.csv").graph.dropna().tolist() == list(range(40))


def test_a_pass_that_ends_early_leaves_no_file(predict):
    assert "without a row" in refusal(*predict, "--trainer.limit_predict_batches=2")
    assert not Path("predictions.csv").exists()


def test_a_file_without_a_readable_molecule_gets_its_errors(predict):
    Path("new.csv").write_text("smiles\nC1CC\n")
    cli(*predict)
    assert pd.read_csv("predictions.csv").error.tolist() == ["line 2: 'C1CC' is not a valid SMILES"]


def test_no_part_is_lost_or_repeated_wherever_the_files_are_torn():
    rng, parts = random.Random(0), [f"part {k} é\n" * k for k in range(1, 7)]
    for _ in range(60):
        for attempt in range(3):
            with suppress(KeyboardInterrupt), partial_file(Path("out"), "key") as file:
                for part in parts[file.counts["parts"] :]:
                    file.append(part, {"parts": 1})
                if attempt < 2:
                    interrupt()
            for name in rng.sample([".out.partial", ".out.journal"], rng.randrange(3)) if attempt < 2 else ():
                kept = Path(name).read_bytes()[: rng.randrange(200)]
                Path(name).write_bytes(kept + bytes(rng.choice([0, 300])))
        assert (Path("out").read_text("utf-8"), hidden()) == ("".join(parts), [])


def test_two_writers_cannot_share_a_file():
    with partial_file(Path("out"), "key") as file:
        file.append("first", {"parts": 1})
        with pytest.raises(UserError, match="Another process"), partial_file(Path("out"), "key"):
            pass
    assert Path("out").read_text() == "first"


SCRIPT = """
import gc; gc.disable()
import os, signal, sys
import psutil, torch
from lightning_gnn import GraphClassifier, RunConfig, run
from lightning_gnn.data.molecules import workers

def step(model, batch, index, original=GraphClassifier.predict_step):
    if index == 3:
        has_workers = len(psutil.Process().children()) > 1
        print("workers:", has_workers, "imported:", sorted(SLOW & set(sys.modules)), flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    return original(model, batch, index)

SLOW = {"wandb", "torch_geometric", "pandas", "sklearn", "networkx"}
GraphClassifier.predict_step, workers.MOLECULES = step, 5
torch.set_num_threads(2)
print("started", flush=True)
run(RunConfig.of({"ckpt_path": "model.ckpt", "input": "new.csv"}, command="predict"))
"""


def test_a_script_without_a_main_guard_is_killed_with_its_workers_and_goes_on(predict, capsys):
    Path("script.py").write_text(SCRIPT)
    # The pipe stays open, and this would time out, as long as any worker lives.
    killed = subprocess.run(
        [sys.executable, "script.py"], env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, timeout=240
    )
    assert killed.stdout.decode() == "started\nworkers: True imported: []\n", killed.stderr
    assert not Path("predictions.csv").exists()
    cli(*predict)
    assert "Going on after 20 of 40" in capsys.readouterr().out
    cli(*predict, "--output=whole.csv")
    assert Path("predictions.csv").read_bytes() == Path("whole.csv").read_bytes()
