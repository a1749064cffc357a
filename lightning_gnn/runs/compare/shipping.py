"""Putting the files that runs read on a scheduler, for workers that share no disk with the command."""

import hashlib
import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from distributed import Client

from lightning_gnn.data.folder import cache_folder
from lightning_gnn.data.readers import ogb
from lightning_gnn.data.readers.archives import members
from lightning_gnn.data.sources import is_registered, local_path
from lightning_gnn.data.splits import KINDS
from lightning_gnn.data.splits.files import find_file
from lightning_gnn.runs.compare import digests
from lightning_gnn.runs.config import RunConfig
from registry.errors import UserError

CHUNK = 32 * 2**20  # bytes in one message
DISK, MIRROR = "disk", "mirror"  # a parcel's two folders: a part of this machine's disk, and downloads
WANDB = ("WANDB_MODE", "WANDB_PROJECT", "WANDB_ENTITY", "WANDB_RUN_GROUP")  # never the key


@dataclass(frozen=True)
class Parcel:
    """What one run needs beside its config. Paths start at the parcel's root."""

    prefix: str  # of the chunks' names on the scheduler
    code: dict[str, list[str]]  # each file's chunks: the plugins, and the comparison's `files`
    data: dict[str, list[str]]
    options: dict[str, str]  # those that name a file or folder
    plugins: dict[str, str]  # those that are files
    import_paths: list[str]
    working_folder: str
    environment: dict[str, str]


class Shipper:
    """Sends each file once. It stays on the scheduler until `close`, so that a worker that comes late gets it too."""

    def __init__(self, client: Client, folder: Path, files: list[Path]) -> None:
        self.client, self.files = client, files
        # The same command finds the same prefix, and so clears up after one that was killed.
        self.prefix = f"lightning-gnn/{digests.digest(socket.gethostname(), str(folder))}/"
        self.environment = {"WANDB_RUN_GROUP": folder.name} | {k: os.environ[k] for k in WANDB if k in os.environ}
        self._chunks: dict[Path, list[str]] = {}
        self._parcels: dict[str, Parcel] = {}

    def parcel(self, config: RunConfig) -> Parcel:
        named = [config.plugins, config.data["dataset"], config.data.get("split"), config.model.get("pretrained")]
        if (key := repr(named)) not in self._parcels:
            self._parcels[key] = self._pack(config)
        return self._parcels[key]

    def close(self) -> None:
        if self.client.status != "running":  # the scheduler is gone
            return
        for name in self.client.list_datasets():
            if str(name).startswith(self.prefix):
                self.client.unpublish_dataset(name)

    def _pack(self, config: RunConfig) -> Parcel:
        sources, import_paths = digests.plugin_sources(config.plugins)
        code = {_place(path): self._send(path) for path in sorted({*sources, *self.files})}
        paths = dict(_named_paths(config))
        data = {_place(file): self._send(file) for path in paths.values() for file in _data_files(path)}
        if "data.dataset" not in paths:
            data |= {f"{MIRROR}/{name}": self._send(path) for name, path in _downloads(config)}
        options = {key: _place(path) for key, path in paths.items()}
        plugins = {name: _place(Path(name).expanduser().resolve()) for name in config.plugins if name.endswith(".py")}
        folders = sorted(map(_place, import_paths)), _place(Path.cwd())
        return Parcel(self.prefix, code, data, options, plugins, *folders, self.environment)

    def _send(self, path: Path) -> list[str]:
        if path not in self._chunks:
            self._chunks[path] = []
            with path.open("rb") as file:
                while chunk := file.read(CHUNK):
                    self._chunks[path].append(name := hashlib.sha256(chunk).hexdigest())
                    self.client.publish_dataset(chunk, name=self.prefix + name, override=True)
        return self._chunks[path]


def listed_files(names: list[str]) -> list[Path]:
    """The files of a comparison's `files`, which may name folders."""
    files = []
    for path in (Path(name).expanduser() for name in names):
        if not path.exists():
            raise UserError(f"The comparison's `files` has {path}, which does not exist.")
        files += [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
    return files


def _place(path: Path) -> str:
    return f"{DISK}/{Path(os.path.normpath(path.absolute())).as_posix().lstrip('/')}"


def _named_paths(config: RunConfig) -> Iterator[tuple[str, Path]]:
    dataset, split = config.data["dataset"], config.data.get("split", "random")
    if not is_registered(dataset) and (path := local_path(dataset)):
        yield "data.dataset", path
    if split not in KINDS:
        yield "data.split", find_file(split, KINDS)
    if pretrained := config.model.get("pretrained"):
        yield "model.pretrained", Path(pretrained).expanduser()


def _data_files(path: Path) -> list[Path]:
    return [path / member.name for member in members(path)] if path.is_dir() else [path]


def _downloads(config: RunConfig) -> Iterator[tuple[str, Path]]:
    """The archive of a dataset that goes by a name, since a cluster's nodes often cannot download it."""
    if is_registered(dataset := config.data["dataset"]):
        return
    name = f"nodes/{dataset}.npz" if config.nodes else f"tu/{dataset}.zip"
    if entry := ogb.catalogue().get(dataset):
        name = f"ogb/{entry['download_name']}.zip"
    # The plan has read the dataset, so it is in a mirror on this disk or among the downloads, unless it is generated.
    for folder in filter(None, (os.environ.get("LIGHTNING_GNN_MIRROR"), str(cache_folder() / "downloads"))):
        if (path := Path(folder).expanduser() / name).is_file():
            yield name, path
            return
