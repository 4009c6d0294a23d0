"""A stored file is read from one version of it, whatever a writer does meanwhile."""

import subprocess
import sys
import tracemalloc

import pytest
import torch

from elliptic_loss.archive import read_archive, write_archive
from elliptic_loss.errors import InputError

WRITER = """
import os, sys
os.chdir(sys.argv[1])
while True:
    for source in ("3", "5000"):
        os.link(source, "next")
        os.replace("next", "file")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not replace a file that is open")
@pytest.mark.parametrize("kind", ["model", "checkpoint"])
def test_a_file_that_keeps_being_replaced_is_always_whole(tmp_path, kind):
    for name, size in (("3", 3), ("5000", 5000), ("file", 3)):
        write_archive(tmp_path / name, kind, {"size": size}, {"values": torch.arange(size)})
    changes, last = 0, 3
    with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path]) as writer:
        try:
            while changes < 100:
                assert writer.poll() is None
                description, tensors, _ = read_archive(tmp_path / "file", kind)
                assert torch.equal(tensors["values"], torch.arange(description["size"]))
                changes, last = changes + (description["size"] != last), description["size"]
        finally:
            writer.kill()


@pytest.mark.parametrize("start", [b"a,b\n1,2\n", b"\2\0\0\0\0\0\0\0{}", (90_000_000).to_bytes(8, "little")])
def test_a_large_foreign_file_is_refused_unread(tmp_path, start):
    with (tmp_path / "file").open("wb") as file:
        file.write(start)
        file.truncate(50_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="not an elliptic-loss model"):
            read_archive(tmp_path / "file", "model")
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
