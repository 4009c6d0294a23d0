"""The errors that a user can act on. The command prints them as one line, with no traceback."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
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


_IN_SHELL = ContextVar("in_shell", default=False)
_FLAGS = {"groups": "group", "predictions": "prediction", "random_state": "seed"}


@contextmanager
def shell_terms() -> Iterator[None]:
    """Make the messages of this block name the command's flags, and not Python's arguments."""
    token = _IN_SHELL.set(True)
    try:
        yield
    finally:
        _IN_SHELL.reset(token)


def either(python: str, shell: str) -> str:
    """Return the words that suit the caller."""
    return shell if _IN_SHELL.get() else python


def setting(name: str, value: object = None) -> str:
    """Name a setting as the caller would write it.

    >>> setting("split_by"), setting("task", "regression")
    ('split_by=', "task='regression'")
    >>> with shell_terms():
    ...     setting("split_by"), setting("task", "regression")
    ('--split-by', '--task regression')
    """
    flag = "--" + _FLAGS.get(name, name).replace("_", "-")
    return either(f"{name}=", flag) if value is None else either(f"{name}={value!r}", f"{flag} {value}")


def _must_be(name: str, rule: str, value: Any) -> InputError:
    subject = either(name, setting(name)) if name.isidentifier() else name
    return InputError(f"{subject} must be {rule}, but is {value!r}.")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{error.name} is not installed. In a clone of elliptic-loss, run: pip install ".[{extra}]"'
        ) from error


def check_number(name: str, value: Any, most: float = math.inf, *, signed: bool = False) -> float:
    least = -most if signed else 0
    if not isinstance(value, Real) or not math.isfinite(value) or not least <= float(value) <= most:
        rule = f" from {least} to {most}" if most < math.inf else "" if signed else " of at least 0"
        raise _must_be(name, f"a finite number{rule}", value)
    return float(value)


def check_count(name: str, value: Any, least: float = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise _must_be(name, "a whole number" + f" of at least {least}" * math.isfinite(least), value)
    return int(value)


def check_type(name: str, value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise _must_be(name, f"a {kind.__name__}", value)
    return value


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise _must_be(name, f"one of {', '.join(choices)}", value)
    return value


@contextmanager
def prefixed(source: object) -> Iterator[None]:
    """Say which file an input error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
