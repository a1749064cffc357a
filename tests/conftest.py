"""Keep every test, and every process that one starts, on loopback and out of the user's folders."""

import os
import sys

import pytest

sys.modules["outdated"] = None  # ogb would ask PyPI for its latest version
os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side
for name in [name for name in os.environ if name.startswith("WANDB_")]:
    del os.environ[name]
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    for name in (
        "LIGHTNING_GNN_MIRROR",
        "LIGHTNING_GNN_CACHE",
        "WANDB_CACHE_DIR",
        "WANDB_CONFIG_DIR",
        "WANDB_DATA_DIR",
    ):
        os.environ[name] = str(tmp_path_factory.mktemp(name.lower()))
    os.environ["NETRC"] = str(tmp_path_factory.mktemp("home") / "netrc")
