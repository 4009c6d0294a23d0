"""The folder that a command writes into, and the record of how its results came about."""

import os
import platform
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from elliptic_loss.errors import InputError, TrainingWarning
from elliptic_loss.files import LOCK_FILE, remove_scratch

MODEL_FILE = "model.elliptic"
REPORT_FILE = "report.html"
_WORK_FILES = ("*.checkpoint", "*.features", "*.run", "*.json", MODEL_FILE)


def model_file(source: Path) -> Path:
    return source / MODEL_FILE if source.is_dir() else source


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """Keep other runs out of the folder. If it had to be made and stays empty, it is removed again.

    The lock is the operating system's, so it ends with the process, however that ends.
    """
    lineage = [out.absolute(), *out.absolute().parents]
    absent = list(takewhile(lambda path: not path.exists(), lineage))
    if not (existing := lineage[len(absent)]).is_dir():
        raise InputError(f"--out must be a folder, but {existing} is a file.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"--out cannot be written: {existing} is read-only.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(out / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing to {out}. Wait for it, or give another --out.") from None
    try:
        with held:
            try:
                remove_scratch(out)
                yield
            finally:
                # Removed while held, as afterwards it may be another run's. On Windows filelock removes it.
                with suppress(OSError):
                    (out / LOCK_FILE).unlink()
    finally:
        for folder in absent:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def subfolder(folder: Path) -> Iterator[Path]:
    """Make a folder for work in progress within a claimed one, and remove it if it ends up empty."""
    folder.mkdir(exist_ok=True)
    try:
        remove_scratch(folder, *_WORK_FILES)
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()


def check_replaceable(out: Path, names: Sequence[str], overwrite: bool) -> None:
    """Refuse a folder that holds results, before any work is spent."""
    for path in (out / name for name in names):
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file is to be written. Give another --out.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Give another --out, or --overwrite to replace it.")


def versions() -> dict[str, str]:
    packages = ("elliptic-loss", "torch", "scikit-learn", "numpy", "pandas")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


@contextmanager
def noting_warnings(notes: list[str]) -> Iterator[None]:
    """Keep what training warns of for the report, where it will be read."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TrainingWarning)
        yield
    for warning in caught:
        if warning.category is not TrainingWarning:
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)
        elif str(warning.message) not in notes:
            notes.append(str(warning.message))
