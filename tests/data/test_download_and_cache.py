import errno
import multiprocessing
import shutil
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from lightning_gnn.data import download, load, sources
from lightning_gnn.data.folder import locked
from lightning_gnn.files import atomic, write_atomically
from registry.errors import UserError


@pytest.fixture
def host(write_tu, tmp_path, mirror, monkeypatch):
    """A loopback mirror of one archive, which misbehaves as its `fault` says."""
    archive = Path(shutil.make_archive(tmp_path / "T", "zip", write_tu())).read_bytes()
    finished = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            if server.fault == "silent":
                finished.wait()
                return
            self.send_response(200 if self.path == "/tu/MUTAG.zip" else 404)
            if server.fault != "cut, with no length":
                self.send_header("Content-Length", str(2**40 if server.fault == "huge" else len(archive)))
            self.end_headers()
            self.wfile.write(archive[:200] if server.fault else archive)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.fault, server.requests = None, []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("LIGHTNING_GNN_MIRROR", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    finished.set()
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("fault", ["cut", "cut, with no length", "silent"])
def test_a_failed_download_leaves_nothing_and_a_copy_by_hand_works(host, tmp_path, monkeypatch, fault):
    host.fault = fault
    monkeypatch.setattr(download, "TIMEOUT", 0.2)
    with pytest.raises(UserError, match="Could not download") as caught:
        load("MUTAG")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file() and path.stat().st_size]
    shutil.copy(tmp_path / "T.zip", str(caught.value).split("put a copy at ")[1].removesuffix("."))
    assert load("MUTAG").sizes.tolist() == [3, 3, 1]


def test_a_huge_download_is_refused(host):
    host.fault = "huge"
    with pytest.raises(UserError, match="past the limit"):
        load("MUTAG")


def test_a_name_that_the_host_lacks(host):
    with pytest.raises(UserError, match=r"Did you mean MUTAG.*404"):
        load("MUTAGG")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_eight_processes_share_one_cold_download(host, tmp_path):
    with multiprocessing.get_context("fork").Pool(8) as pool:
        results = pool.map_async(load, ["MUTAG"] * 8, chunksize=1).get(timeout=120)
    assert [graphs.sizes.tolist() for graphs in results] == [[3, 3, 1]] * 8
    assert host.requests == ["/tu/MUTAG.zip"]
    assert len(list((tmp_path / "cache/parsed").iterdir())) == 1


def test_a_warm_load_parses_nothing_and_loses_nothing(write_tu, mirror, monkeypatch):
    folder = write_tu(graph_indicator="1\n1\n1\n3\n3\n3\n3\n")
    cold = load(folder)
    monkeypatch.setattr(sources, "read_tu", None)
    warm = load(folder)
    assert (warm.fingerprint, warm.errors) == (cold.fingerprint, {1: "the graph has no nodes"})
    np.testing.assert_array_equal(warm.clustering, cold.clustering)


def test_edits_and_options_are_read_anew(write_tu, mirror):
    assert load(write_tu(), target=None).y.tolist() == [-1, -1, -1]
    assert load(write_tu()).y.tolist() == [1, 0, 1]
    assert load(write_tu(graph_labels="-1\n1\n1\n")).y.tolist() == [0, 1, 1]  # the same size, within a second


def test_a_damaged_entry_is_rebuilt(write_tu, mirror, tmp_path):
    expected = load(write_tu()).fingerprint
    (entry,) = (tmp_path / "cache/parsed").iterdir()
    entry.write_bytes(entry.read_bytes()[:500])
    assert load(write_tu()).fingerprint == expected


def test_an_unwritable_cache_names_the_variable(write_tu, mirror, tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    with pytest.raises(UserError, match="LIGHTNING_GNN_CACHE"):
        load(write_tu())


def test_a_full_disk_is_one_message(write_tu, mirror, tmp_path, monkeypatch):
    def full(*args, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(zlib, "crc32", full)  # which follows each write
    with pytest.raises(UserError, match=r"cannot be written: No space left on device\. Set LIGHTNING_GNN_CACHE"):
        load(write_tu())
    assert not list((tmp_path / "cache/parsed").iterdir())


def test_the_next_write_removes_what_killed_writers_left(write_tu, mirror, tmp_path):
    folder = tmp_path / "cache/parsed"
    with locked(folder / "busy.npz"):
        for name in (".dead.npz.17.partial", ".busy.npz.18.partial"):
            (folder / name).touch()
        load(write_tu())
    assert [path.name for path in folder.glob("*.partial")] == [".busy.npz.18.partial"]
    for name in (".a[1].json.17.partial", ".a[1].json.old.17.partial"):
        (tmp_path / name).touch()
    write_atomically(tmp_path / "a[1].json", "{}")
    assert [path.name for path in tmp_path.glob("*.partial")] == [".a[1].json.old.17.partial"]


def test_a_writer_that_is_overtaken_still_succeeds(tmp_path, monkeypatch):
    with atomic(tmp_path / "file") as file:
        file.write(b"slow")
        monkeypatch.setattr("os.getpid", lambda: 1)
        write_atomically(tmp_path / "file", "quick")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["quick"]
