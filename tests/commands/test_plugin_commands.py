"""A plugin's way through the commands, and what a checkpoint may not do."""

import sys
from pathlib import Path

import pytest
import torch

from lightning_gnn import GraphClassifier
from registry import POOLS
from tests.helpers import NO_LOGGER, ROOT, SMALL, cli, read_json, refusal

PLUGIN = '''
import torch
from registry import Pool, Pooled, register_pool


@register_pool("blend")
class Blend(Pool):
    """Mix the nodes into a few.

    Args:
        parts: How many remain.
    """

    def __init__(self, channels: int, parts: int = 3, fault: float = 0.0):
        super().__init__()
        self.mix, self.fault = torch.nn.Linear(channels, parts), fault

    def forward(self, graphs):
        shares = self.mix(graphs.x).softmax(1)
        return Pooled(graphs.coarsen(shares), {"spread": graphs.mean(shares[:, 0]) + self.fault})
'''


@pytest.fixture
def plugin(own_pools):
    Path("blend.py").write_text(PLUGIN)
    return "--plugins=[blend.py]"


def test_a_plugin_is_listed_checked_trained_and_reloaded(plugin, dataset, capsys):
    cli("pools", plugin)
    cli("check", "blend", plugin, "--model.pool.parts=2")
    cli("fit", plugin, "--model.pool=blend", "--help")
    output = capsys.readouterr().out
    assert output.count("--model.pool.parts (int; default: 3)\n      How many remain.") == 2
    assert "blend passes all" in output

    cli(
        "fit",
        *SMALL,
        plugin,
        "--model.pool=blend",
        "--model.pool.parts=5",
        "--data.dataset",
        dataset,
        "--run_dir=run",
        NO_LOGGER,
    )
    del sys.modules[POOLS.parts.pop("blend").__module__], sys.modules["blend"]
    assert f"--plugins '[{Path('blend.py').resolve()}]'" in refusal("test", "--ckpt_path=run/best.ckpt")
    assert "blend" not in POOLS.parts
    cli("test", "--ckpt_path=run/best.ckpt", plugin, "--run_dir=again", NO_LOGGER)
    assert read_json("again/metrics.json")["test/pool/spread"] == read_json("run/metrics.json")["test/pool/spread"]
    assert GraphClassifier.load_from_checkpoint("run/best.ckpt").network.networks[0].pools[0].mix.out_features == 5


def test_a_loss_that_is_not_finite_is_named(plugin, dataset):
    broken = [plugin, "--model.pool=blend", "--model.pool.fault=.inf"]
    assert "fails" in refusal("check", *broken)
    assert "not finite in: pool/spread." in refusal("fit", *SMALL, *broken, "--data.dataset", dataset, NO_LOGGER)


def test_a_checkpoint_cannot_make_anything_be_imported(run, monkeypatch):
    Path("uninvited.py").write_text("class Anything: ...")
    monkeypatch.syspath_prepend(Path.cwd())
    checkpoint, spec = torch.load(run / "last.ckpt"), {"class_path": "uninvited.Anything"}
    checkpoint["callbacks"]["Recorder"]["options"] |= {
        "plugins": ["uninvited"], "trainer.callbacks": [spec], "trainer.logger": "uninvited.Anything",
        "trainer.accelerator": str(spec),
    }  # fmt: skip
    torch.save(checkpoint, "odd.ckpt")
    cli("fit", "--ckpt_path=odd.ckpt", "--explain.graphs=0", NO_LOGGER)
    checkpoint["hyper_parameters"]["_instantiator"] = "uninvited.Anything"
    torch.save(checkpoint, "odd.ckpt")
    assert "_instantiator" in refusal("test", "--ckpt_path=odd.ckpt")
    assert "uninvited" not in sys.modules


def test_files_that_are_not_checkpoints_of_this_version_are_refused(run):
    Path("torn.ckpt").write_bytes((run / "best.ckpt").read_bytes()[:5000])
    torch.save({"lightning_gnn": Path("an object")}, "pickled.ckpt")
    torch.save({"state_dict": {}}, "foreign.ckpt")
    torch.save({"lightning_gnn": {"format": 999}}, "future.ckpt")
    for name, expected in [
        ("torn", "damaged"),
        ("pickled", "plain values"),
        ("foreign", "not a lightning-gnn"),
        ("future", "Upgrade"),
    ]:
        assert expected in refusal("test", f"--ckpt_path={name}.ckpt")


def test_a_checkpoint_of_format_1_still_gives_its_scores_and_resumes():
    checkpoint = ROOT / "tests/fixtures/format_1/motifs.ckpt"
    cli("validate", "--ckpt_path", checkpoint, "--run_dir=scored", NO_LOGGER)
    recorded = GraphClassifier.load_from_checkpoint(checkpoint).history[-1]
    assert read_json("scored/metrics.json")["val/loss"] == pytest.approx(recorded["val/loss"], rel=1e-4)
    cli("fit", "--ckpt_path", checkpoint, "--trainer.max_epochs=3", "--run_dir=resumed")
    assert read_json("resumed/metrics.json")["epochs"] == 3
