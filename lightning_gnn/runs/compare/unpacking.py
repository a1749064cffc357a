"""A worker's copy of the files that its runs read, and the way back for the files that they write."""

import contextlib
import importlib
import io
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
import yaml
from distributed import get_client
from lightning_utilities import apply_to_collection

from lightning_gnn.files import atomic
from lightning_gnn.runs.compare import digests
from lightning_gnn.runs.compare.results import result_path
from lightning_gnn.runs.compare.shipping import DISK, MIRROR, Parcel
from lightning_gnn.runs.compare.variants import Trial
from lightning_gnn.training.checkpoints import read_checkpoint
from registry.table import REGISTRIES


class Store:
    """Fetches each file once, and links it into a tree that is laid out as the command's own disk.

    So a plugin finds the files beside it, and relative paths lead where they do for the command.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._root = folder / "trees" / "none"
        self._links: list[Path] = []
        self._wandb_variables: dict[str, str] = {}

    @contextlib.contextmanager
    def unpacked(self, trial: Trial, parcel: Parcel) -> Iterator[Trial]:
        """The trial with this worker's paths, while the working folder and the environment are the parcel's."""
        if (root := self.folder / "trees" / digests.digest(parcel.code)) != self._root:
            self._forget_plugins()
            self._root = root
        self._link(parcel)
        sys.path += [str(root / place) for place in parcel.import_paths if str(root / place) not in sys.path]
        importlib.invalidate_caches()

        options: dict[str, Any] = {key: str(root / place) for key, place in parcel.options.items()}
        plugins = {name: str(root / place) for name, place in parcel.plugins.items()}
        config = trial.config.replace(options | {"plugins": [plugins.get(name, name) for name in trial.config.plugins]})
        if "model.pretrained" in options:
            config = replace(config, checkpoint=read_checkpoint(options["model.pretrained"]))

        if parcel.environment != self._wandb_variables and "wandb" in sys.modules:
            sys.modules["wandb"].teardown()  # it reads its variables once
        self._wandb_variables = parcel.environment
        is_mirrored = any(place.startswith(MIRROR) for place in parcel.data)
        mirror = {"LIGHTNING_GNN_MIRROR": str(root / MIRROR)} if is_mirrored else {}
        (root / parcel.working_folder).mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(root / parcel.working_folder), _environment(parcel.environment | mirror):
            yield replace(trial, config=config)

    def take_files(self, trial: Trial) -> dict[str, bytes]:
        """The run's files, which leave this disk."""
        folder = result_path(self.folder, trial).parent
        paths = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
        files = {path.relative_to(folder).as_posix(): self._with_original_paths(path) for path in paths}
        shutil.rmtree(folder, ignore_errors=True)
        return files

    def _with_original_paths(self, path: Path) -> bytes:
        """Configs and checkpoints must lead to the user's data and plugins, not to this worker's copies."""

        def restore(content: Any) -> Any:
            return apply_to_collection(content, str, lambda text: text.removeprefix(str(self._root / DISK)))

        if path.name == "config.yaml":
            content = restore(yaml.safe_load(path.read_bytes()))
            return yaml.safe_dump(content, sort_keys=False, allow_unicode=True).encode()
        if path.suffix == ".ckpt":
            checkpoint = torch.load(path, "cpu", weights_only=True)
            options = {key: value for key, value in checkpoint.items() if key != "state_dict"}
            torch.save(checkpoint | restore(options), saved := io.BytesIO())
            return saved.getvalue()
        return path.read_bytes()

    def _link(self, parcel: Parcel) -> None:
        while self._links:
            self._links.pop().unlink(missing_ok=True)
        for place, chunks in (parcel.code | parcel.data).items():
            if not (copy := self.folder / "files" / digests.digest(chunks)).exists():
                with atomic(copy) as file:
                    for chunk in chunks:
                        file.write(get_client().get_dataset(parcel.prefix + chunk))
            (link := self._root / place).parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(copy)
            self._links.append(link)

    def _forget_plugins(self) -> None:
        """A cluster outlives a comparison, and the next may bring other plugins under the same names."""
        root, modules = str(self._root), list(sys.modules.items())
        ours = {
            name for name, module in modules if str(getattr(module, "__dict__", {}).get("__file__")).startswith(root)
        }
        for registry in REGISTRIES.values():
            registry.parts = {name: part for name, part in registry.parts.items() if part.__module__ not in ours}
        for name in ours:
            del sys.modules[name]
        sys.path[:] = [entry for entry in sys.path if not entry.startswith(root)]
        shutil.rmtree(root, ignore_errors=True)


@cache
def store(worker_folder: Path) -> Store:
    """This process's own. Dask removes the worker's folder when the worker ends."""
    return Store(worker_folder.resolve() / "lightning-gnn")


@contextlib.contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
