"""The errors that a user can act on. The command prints them as one line, with no traceback."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """The data, a file or a setting cannot be used. The message names the cause and the way out."""


class TrainingError(RuntimeError):
    """Training gave no usable model."""


class TrainingWarning(UserWarning):
    """Training went on, but with something that the user should know."""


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


def check_number(name: str, value: Any, most: float = math.inf) -> float:
    if not isinstance(value, Real) or not math.isfinite(value) or not 0 <= float(value) <= most:
        rule = "of at least 0" if most == math.inf else f"from 0 to {most}"
        raise InputError(f"{name} must be a finite number {rule}, but is {value!r}.")
    return float(value)


def check_count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, but is {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, but is {value!r}.")
    return value


@contextmanager
def prefixed(source: object) -> Iterator[None]:
    """Say which file an input error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
