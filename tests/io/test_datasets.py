import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest

import pymc_conjoint as pc
from pymc_conjoint.io import datasets

CONTENT = b"level;count\nNone;1\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Point the only dataset at a file on a local server, with an empty cache."""
    file = tmp_path / "Original.csv"
    file.write_bytes(CONTENT)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/{file.name}"
    source = datasets.Source(url, hashlib.sha256(CONTENT).hexdigest(), ";")
    monkeypatch.setattr(datasets, "SOURCES", {"study": source})
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.delenv(datasets.FOLDER_VARIABLE, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield file
    server.shutdown()
    server.server_close()


def test_a_download_is_cached(served):
    first = pc.load_dataset("study")
    served.unlink()
    assert first.to_dict("list") == {"level": ["None"], "count": [1]}
    assert pc.load_dataset("study").equals(first)


def test_a_changed_or_absent_download_is_refused(served):
    served.write_bytes(CONTENT + b"x;2\n")
    with pytest.raises(ValueError, match="SHA256"):
        pc.load_dataset("study")
    served.unlink()
    with pytest.raises(OSError, match=datasets.FOLDER_VARIABLE):
        pc.load_dataset("study")


def test_a_folder_replaces_the_download(served, monkeypatch):
    folder = served.parent / "mine"
    folder.mkdir()
    monkeypatch.setenv(datasets.FOLDER_VARIABLE, str(folder))
    with pytest.raises(FileNotFoundError, match=r"study\.csv"):
        pc.load_dataset("study")
    served.rename(folder / served.name)
    assert len(pc.load_dataset("study")) == 1
    (folder / "study.csv").write_text("other")
    with pytest.raises(ValueError, match="checksum"):
        pc.load_dataset("study")
    with pytest.raises(ValueError, match="Unknown dataset"):
        pc.load_dataset("sweets")


def test_the_checksums_are_those_of_the_public_files(shared, monkeypatch):
    monkeypatch.setenv(datasets.FOLDER_VARIABLE, str(shared.DATA / "studies"))
    shapes = {name: pc.load_dataset(name).shape for name in datasets.SOURCES}
    assert shapes == {"candy": (80, 6), "minivans": (9000, 9), "trolley": (9930, 12)}
