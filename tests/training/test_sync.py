"""A run's folder is all that `wandb sync` needs, and W&B keeps no copy of its checkpoint elsewhere."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.wandb_stand_in import StandIn

CHECKPOINT = b"the weights of the best epoch"
COLOURS = [(255, 0, 0), (0, 0, 255)]
LOG_A_RUN = f"""
import io, sys
from pathlib import Path
from PIL import Image
from lightning_gnn.training import tracking

def picture(colour):
    Image.new("RGB", (4, 4), colour).save(png := io.BytesIO(), "png")
    return tracking.picture(png.getvalue())

folder = Path(sys.argv[1])
folder.mkdir()
(folder / "best.ckpt").write_bytes({CHECKPOINT})
logger = tracking.start_wandb(folder, "abc")
run = logger.experiment
tracking.log_best(run, str(folder / "best.ckpt"), {{"val/accuracy": 0.75}})
tracking.log_table(run, "confusion_matrix", [{{"true": "a", "predicted": "b", "count": 3}}])
tracking.log_table(run, "explanations", [{{"picture": picture(c), "graph": k}} for k, c in enumerate({COLOURS})])
tracking.log_page(run, "report", "<p>The report</p>")
logger.finish()
"""


@pytest.fixture
def python(tmp_path):
    """Runs Python with W&B's own folders under `home`."""
    folders = {f"WANDB_{kind}_DIR": str(tmp_path / "home" / kind) for kind in ("DATA", "CACHE")}

    def run(*words, **environment):
        environment = os.environ | folders | {"PYTHONPATH": str(Path(__file__).parents[2])} | environment
        environment.pop("WANDB_SERVICE", None)  # an earlier test's service has other folders
        done = subprocess.run([sys.executable, *words], env=environment, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stderr
        assert "did not take" not in done.stderr

    return run


def kept_outside():
    return [path.read_bytes() for path in Path("home").rglob("*") if path.is_file() and path.suffix != ".log"]


def colour(png):
    image = Image.open(io.BytesIO(png))
    return image.getpixel((image.width // 2, image.height // 2))  # the margins are padding


def test_a_copy_of_an_offline_run_uploads_everything(python):
    python("-c", LOG_A_RUN, "run [1]")
    assert not kept_outside()
    shutil.copytree("run [1]", "elsewhere", symlinks=True)
    for folder in ("run [1]", "home"):
        shutil.rmtree(folder)

    with StandIn() as server:
        python("-m", "wandb", "sync", *Path("elsewhere").glob("wandb/offline-run-*"), **server.environment)
    logged = {key: value for row in server.rows["abc"] for key, value in row.items()}

    def uploaded(key):
        return server.uploads[f"files/{logged[key]['path']}"]

    assert server.uploads["files/best.ckpt"] == CHECKPOINT
    assert json.loads(uploaded("confusion_matrix")) == {
        "columns": ["true", "predicted", "count"],
        "data": [["a", "b", 3]],
    }
    assert json.loads(uploaded("explanations")) == {"columns": ["graph"], "data": [[0], [1]]}
    assert [colour(server.uploads[f"files/{name}"]) for name in logged["explanations_picture"]["filenames"]] == COLOURS
    assert uploaded("report") == b"<p>The report</p>"
    assert not server.artifacts


def test_an_online_run_uploads_artifacts(python):
    with StandIn() as server:
        python("-c", LOG_A_RUN, "run", **server.environment)
    assert "best" in server.artifacts["model-abc"]
    assert server.uploads["artifacts/best.ckpt"] == CHECKPOINT
    pictures = [data for name, data in server.uploads.items() if name.startswith("artifacts/media/images")]
    assert set(map(colour, pictures)) == set(COLOURS)
    assert CHECKPOINT not in kept_outside()


def test_sync_uploads_what_an_outage_held_back(python):
    with StandIn(fails=lambda request: request in ("CreateArtifact", "CreateRunFiles")) as server:
        python("-c", LOG_A_RUN, "run", **server.environment, WANDB_FINISH_TIMEOUT="2")
    assert not server.uploads
    assert not kept_outside()
    shutil.move("run", "elsewhere")

    with StandIn() as server:
        python("-m", "wandb", "sync", "--include-online", *Path("elsewhere").glob("wandb/run-*"), **server.environment)
    assert server.uploads["files/best.ckpt"] == CHECKPOINT
    assert sum(name.startswith("files/media/table") for name in server.uploads) == 2
