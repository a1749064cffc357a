"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from torch import load

from tests.helpers import NO_LOGGER, ROOT, blocks, cli, resolved

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_commands(page, *more):
    lines = [line for block in blocks(page, "bash") for line in block.splitlines() if line.startswith("python cli.py")]
    assert lines
    for line in lines:
        words = shlex.split(line, comments=True)[2:]
        cli(*words, *more * (words[0] in ("fit", "explain", "compare")))


def test_the_configuration_page():
    Path("own.yaml").write_text(blocks("docs/configuration.md", "yaml")[0])
    assert resolved("--config=own.yaml")["model.pool.clusters"] == 8

    Path("molecules.csv").write_text("smiles,label\n" + "".join(f"{'C' * n}O,{n % 2}\n" for n in range(30)))
    cli(
        "fit",
        "--data.dataset=molecules.csv",
        "--trainer.max_epochs=1",
        "--explain.graphs=0",
        "--run_dir=RUN",
        NO_LOGGER,
    )
    run_commands("docs/configuration.md", "--explain.graphs=0", NO_LOGGER)
    assert len(Path("predictions.csv").read_text().splitlines()) == 31
    run_commands("docs/explanations.md", "--explain.graphs=2", NO_LOGGER)
    assert len(list(Path("runs").glob("*/explanations.json"))) == 2


def test_the_python_page(capsys):
    names = {}
    for block in blocks("docs/python.md", "python"):
        exec(block, names)
    assert "'test/graphs': 20" in capsys.readouterr().out
    assert names["probabilities"].shape == (3, 2)
    assert len(names["why"][0]["node_scores"]) == names["graphs"][0].num_nodes
    assert len(names["pruned"].graphs.x) == names["pruned"].kept.sum()
    assert names["result"].node_scores.shape == (names["graphs"][0].num_nodes,)


def test_the_comparing_page():
    Path("trial.yaml").write_text(blocks("docs/comparing.md", "yaml")[0])
    run_commands("docs/comparing.md", NO_LOGGER)
    assert len(Path("runs/compare/trial/runs.csv").read_text().splitlines()) == 9


def test_the_pools_page(own_pools):
    Path("my_pool.py").write_text(blocks("docs/pools.md", "python")[0])
    Path("versus.yaml").write_text(blocks("docs/pools.md", "yaml")[0])
    run_commands("docs/pools.md", "--trainer.max_epochs=1", "--explain.graphs=0", NO_LOGGER)
    assert "contrast" in Path("runs/compare/versus/summary.md").read_text()
    assert "my_pool.py" in load(next(Path("runs").glob("*/best.ckpt")))["lightning_gnn"]["origins"][0][2]


def test_the_plugins_page(own_pools, capsys):
    Path("mine.py").write_text("\n\n".join(blocks("docs/plugins.md", "python")))
    run_commands("docs/plugins.md", "--trainer.max_epochs=1", "--explain.graphs=0", NO_LOGGER)
    assert "focal" in capsys.readouterr().out


def test_the_convolutions_page(own_pools):
    Path("my_conv.py").write_text(blocks("docs/convolutions.md", "python")[0])
    run_commands("docs/convolutions.md", "--trainer.max_epochs=1", "--explain.graphs=0", NO_LOGGER)
    assert list(Path("runs").glob("*/best.ckpt"))


def test_the_pruning_page():
    run_commands("docs/pruning.md", "--trainer.max_epochs=1", "--explain.graphs=0", NO_LOGGER)
    assert load("second/best.ckpt")["hyper_parameters"]["freeze_backbone"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_trap2_page():
    names = {}
    exec(blocks("docs/trap2.md", "python")[0], names)
    assert names["explanation"].node_mask.shape == (700, 1)
    assert names["result"].subgraph[0] == 300
