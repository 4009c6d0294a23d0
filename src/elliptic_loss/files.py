"""Writing files so that a crash or a full disk leaves the earlier one whole."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

LOCK_FILE = ".elliptic.lock"  # in a folder that a run is writing to
_STAGING = "staging"


def _scratch(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(4)}.{path.name}")


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block succeeds."""
    path = Path(path)
    scratch = _scratch(path)
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing_together(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a scratch folder, whose files replace all of `names` in `folder` only if the block succeeds.

    The old files all leave before a new one arrives, so a kill never leaves a mixture. The last of `names`
    leaves first and arrives last: where it is, the set is complete.
    """
    (staging := _scratch(folder / _STAGING)).mkdir()
    try:
        yield staging
        for name in reversed(names):
            (folder / name).unlink(missing_ok=True)
        for name in names:
            if (staging / name).exists():
                (staging / name).replace(folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def remove_scratch(folder: Path, *names: str) -> None:
    """Remove what killed writers left of `names`, which may be patterns. No writer may be at work."""
    for name in (*names, _STAGING):
        for left in folder.glob(f".{'[0-9a-f]' * 8}.{name}"):
            shutil.rmtree(left) if left.is_dir() else left.unlink()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: str | Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
