import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from lightning_gnn.commands import COMMANDS
from tests.helpers import cli, refusal, resolved


def test_values_work_in_any_order_and_as_sweep_agents_spell_them():
    words = [
        "--model.pool.ratio=0.5", "--model.pool=topk", "--config=paper", "--data.batch_size=64.0", "--patience=None",
        "--trainer.max_epochs=3.0", "--trainer.limit_train_batches=1.0", "--trainer.gradient_clip_val=None",
        "--model.prune.task_gradient=True", "--model.backbone.readout=['sum', 'max']", "--model.lr=1e-05",
        "--model.prune.views=[[0, 1], [2]]", "--explain={'graphs': 2.0, 'hops': None}", "--seed_everything=7.0",
    ]  # fmt: skip
    options = resolved(*words)
    assert options == resolved(*reversed(words))
    expected = {
        "model.pool": "topk", "model.pool.ratio": 0.5, "data.batch_size": 64, "patience": None,
        "trainer.max_epochs": 3, "trainer.limit_train_batches": 1.0, "trainer.gradient_clip_val": None,
        "model.prune.task_gradient": True, "model.backbone.readout": ["sum", "max"], "model.lr": 1e-5,
        "model.prune.views": [[0, 1], [2]], "explain.graphs": 2, "explain.hops": None, "seed_everything": 7,
        "model.backbone.conv": "gcs",
    }  # fmt: skip
    assert {key: (options[key], type(options[key])) for key in expected} == {
        k: (v, type(v)) for k, v in expected.items()
    }


def test_a_config_may_put_options_beside_a_name_and_another_name_drops_them():
    Path("own.yaml").write_text("model:\n  pool: mincut\n  pool.clusters: 8\n  lr: 1e-3\n")
    assert resolved("--config", "own.yaml")["model.pool.clusters"] == 8
    assert resolved("--config", "own.yaml", "--model.pool", "mincut")["model.pool.clusters"] == 8
    assert resolved("--config", "own.yaml", "--model.pool", "dmon")["model.pool.clusters"] == 20
    assert resolved("--config", "paper", "--config", "own.yaml", "--model.prune", "None")["model.lr"] == 0.001


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("fti", "Did you mean fit"),
        ("fit --model.pool mincat", "Did you mean mincut"),
        ("fit --model.prune mpv", "Did you mean mvp"),
        ("fit --model.pool.cluster 3", "Did you mean --model.pool.clusters"),
        ("fit --model.pool topk --model.pool.clusters 3", "--model.pool.ratio"),
        ("fit --model.lrr 1", "Did you mean --model.lr"),
        ("fit --trainer.max_epoch 1", "Did you mean --trainer.max_epochs"),
        ("fit --data.dataset PROTIENS", "Did you mean PROTEINS"),
        ("fit --config quikstart", "Did you mean quickstart"),
        ("fit --model.pool.clusters 0", "greater than 0"),
        ("fit --model.lr fast", "'lr'"),
        ("fit --data.batch_size 2.5", "'batch_size'"),
        ("fit --trainer.max_epochs many", "max_epochs"),
        ("fit --explain.preset papr", "Did you mean paper"),
        ("fit --model.lr", "needs a value"),
        ("fit --model.freeze_backbone true", "needs --model.pretrained"),
        ("test", "needs --ckpt_path"),
        ("test --ckpt_path nowhere.ckpt", "no checkpoint file"),
        ("check mincat", "Did you mean mincut"),
    ],
)
def test_a_mistake_gets_one_clear_message_and_leaves_nothing(words, expected):
    assert expected in refusal(*words.split())
    assert not list(Path().iterdir())


def test_a_misspelt_key_in_a_config_is_an_error():
    Path("own.yaml").write_text("explain:\n  grahps: 3\n")
    assert "Did you mean --explain.graphs" in refusal("fit", "--config", "own.yaml")


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command, capsys):
    cli(command, "--help")
    assert COMMANDS[command] in capsys.readouterr().out


def test_help_describes_inherited_options(capsys):
    cli("fit", "--help")
    assert "--model.backbone.channels (int; default: 64)\n      The width of every layer." in capsys.readouterr().out


def test_help_leaves_out_what_a_command_refuses(capsys):
    cli("predict", "--help")
    assert re.findall(r"^  --(data\.\w+)", capsys.readouterr().out, re.MULTILINE) == [
        "data.batch_size",
        "data.smiles_column",
    ]


def test_the_printed_config_gives_the_same_options(capsys):
    cli("fit", "--config=paper", "--model.pool=sag", "--print_config")
    Path("printed.yaml").write_text(capsys.readouterr().out)
    assert yaml.safe_load(Path("printed.yaml").read_text())["model"]["pool"] == {"name": "sag", "ratio": 0.8}
    assert resolved("--config=printed.yaml") == resolved("--config=paper", "--model.pool=sag")


@pytest.mark.parametrize(("words", "heavy"), [(["--help"], {"torch"}), (["pools"], set()), (["check", "topk"], set())])
def test_cheap_commands_skip_the_heavy_imports(words, heavy):
    program = f"import sys; from lightning_gnn.commands import main; main({words}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert not {"lightning", "wandb", *heavy} & set(loaded.splitlines()[-1].split())
