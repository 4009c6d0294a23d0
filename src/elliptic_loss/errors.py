"""The errors that a user can act on. The command prints them as one line, with no traceback."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """The data, a file or a setting cannot be used. The message names the cause and the way out."""


class TrainingError(RuntimeError):
    """Training gave no usable model."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{error.name} is not installed. In a clone of elliptic-loss, run: pip install ".[{extra}]"'
        ) from error
