"""Benchmark files, from their official hosts or from the mirror that replaces them."""

import os
import zipfile
from pathlib import Path

from lightning_gnn.data.folder import cache_folder, locked, writing
from lightning_gnn.data.limits import check_bytes
from registry.errors import UserError

TIMEOUT = 30  # seconds of silence from the host


class Unavailable(UserError):
    """The host, or the mirror, did not give the file."""


def fetch(name: str, official_url: str | None = None) -> Path:
    """A local path to the mirror's file `name`, such as `tu/NCI1.zip`, downloaded once if need be."""
    mirror = os.environ.get("LIGHTNING_GNN_MIRROR")
    if mirror and not mirror.startswith(("http://", "https://")):
        path = Path(mirror).expanduser() / name
        if not path.is_file():
            raise Unavailable(f"LIGHTNING_GNN_MIRROR has no {name}. Put a copy at {path}.")
        return path
    url = f"{mirror.rstrip('/')}/{name}" if mirror else official_url
    if url is None:
        raise Unavailable("LIGHTNING_GNN_MIRROR is not set.")
    target = cache_folder() / "downloads" / name
    if not target.exists():
        with locked(target):
            if not target.exists():
                _download(url, target)
    return target


def _download(url: str, target: Path) -> None:
    import requests
    from tqdm import tqdm

    with writing(target) as file:
        try:
            with requests.get(url, stream=True, timeout=TIMEOUT) as response:
                response.raise_for_status()
                total = int(response.headers.get("Content-Length", 0))
                check_bytes(total, url, streamed=True)
                with tqdm(desc=f"Downloading {target.name}", total=total or None, unit="B", unit_scale=True) as bar:
                    for chunk in response.iter_content(2**16):
                        bar.update(file.write(chunk))
                        check_bytes(file.tell(), url, streamed=True)
            file.flush()  # so that a full disk is not taken for a damaged archive
            if target.suffix == ".zip":
                zipfile.ZipFile(file).close()  # an error page, or an archive cut short, has no table of contents
        except (requests.RequestException, zipfile.BadZipFile) as error:
            raise Unavailable(f"Could not download {url} ({error}). Try again, or put a copy at {target}.") from error
