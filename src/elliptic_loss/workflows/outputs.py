"""The folder that a command writes into, and the record of how its results came about."""

import os
import platform
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from elliptic_loss.errors import InputError, TrainingWarning

MODEL_FILE = "model.elliptic"
REPORT_FILE = "report.html"


def check_folder(out: Path, protected: Sequence[str], overwrite: bool) -> None:
    """Refuse a folder that cannot be written, or that holds results, before any work is spent."""
    existing = next(path for path in (out.absolute(), *out.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"--out must be a folder, but {existing} is a file.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"--out cannot be written: {existing} is read-only.")
    for path in (out / name for name in protected):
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
