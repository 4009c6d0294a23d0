import hashlib
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from elliptic_loss.bench.sources import SOURCES, Source, locate
from elliptic_loss.errors import InputError

CONTENT = b"1,2\n"
MD5 = hashlib.md5(CONTENT).hexdigest()


class Publisher(SimpleHTTPRequestHandler):
    def copyfile(self, source, outputfile):
        outputfile.write(source.read(2 if "cut" in self.path else -1))


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Return a function that points the source "t" at one of a loopback server's files."""
    (served := tmp_path / "served").mkdir()
    for name in ("t.csv", "cut.csv", "broken.zip"):
        (served / name).write_bytes(CONTENT)
    for name, members in (("t.zip", ["Readme.txt", "t.csv"]), ("other.zip", ["Readme.txt"])):
        with zipfile.ZipFile(served / name, "w") as archive:
            for member in members:
                archive.writestr(member, CONTENT if member == "t.csv" else "About")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(name, md5=MD5):
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        monkeypatch.setitem(SOURCES, "t", Source("set/t.csv", url, md5))

    with HTTPServer(("127.0.0.1", 0), partial(Publisher, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield publish
        server.shutdown()


@pytest.mark.parametrize("name", ["t.csv", "t.zip"])
def test_a_download_leaves_the_file_and_nothing_else(publish, tmp_path, name):
    publish(name)
    path = locate(tmp_path, "t")
    assert list((tmp_path / "set").iterdir()) == [path] == [tmp_path / "set/t.csv"]
    assert path.read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("name", "md5", "cause"),
    [
        ("t.csv", "0" * 32, f"MD5 .*{MD5}"),
        ("t.zip", "0" * 32, f"MD5 .*{MD5}"),
        ("absent.csv", MD5, "404"),
        ("absent.zip", MD5, "404"),
        ("cut.csv", MD5, "IncompleteRead|MD5"),
        ("broken.zip", MD5, "not a zip"),
        ("other.zip", MD5, "no item named 't.csv'"),
    ],
)
def test_a_failed_download_is_explained_and_not_kept(publish, tmp_path, name, md5, cause):
    publish(name, md5)
    with pytest.raises(InputError, match=f"{name} could not be fetched: .*({cause})"):
        locate(tmp_path, "t")
    assert list((tmp_path / "set").iterdir()) == []


def test_a_file_that_is_there_is_preferred_to_its_stand_in(tmp_path, monkeypatch):
    monkeypatch.setitem(SOURCES, "t", Source("t.csv", advice="Ask for it.", stand_in="u.csv"))
    with pytest.raises(InputError, match=r"t\.csv is missing\. Ask for it\."):
        locate(tmp_path, "t")
    for name in ("u.csv", "t.csv"):
        (tmp_path / name).touch()
        assert locate(tmp_path, "t") == tmp_path / name


def test_only_a_download_needs_pooch(publish, tmp_path, monkeypatch):
    publish("t.csv")
    monkeypatch.setitem(sys.modules, "pooch", None)
    with pytest.raises(InputError, match="pip install pooch"):
        locate(tmp_path, "t")
    (tmp_path / "set").mkdir()
    (tmp_path / "set/t.csv").write_text("the user's own copy")
    assert locate(tmp_path, "t").read_text() == "the user's own copy"


def test_the_module_is_imported_without_pooch():
    code = "import sys; sys.modules['pooch'] = None; import elliptic_loss.bench.sources"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_download_has_a_checksum():
    assert all(source.md5 for source in SOURCES.values() if source.url)
