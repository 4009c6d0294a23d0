"""Rebuilding dataclasses from the JSON of a model file, which may be corrupt."""

import math
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

from elliptic_loss.errors import InputError

T = TypeVar("T")


def plain(value: Any) -> Any:
    """Nested dataclasses and tuples as dicts and lists."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    return [plain(item) for item in value] if isinstance(value, tuple) else value


def damaged(what: str) -> InputError:
    return InputError(f"The model file is damaged: its {what} is not valid.")


def restore(cls: type[T], content: Any) -> T:
    """The inverse of `plain`, checking every value against its field's annotation."""
    return _checked(cls, content, cls.__name__)


def _checked(kind: Any, value: Any, where: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if value is None else _checked(arguments[0], value, where)
    if origin is tuple and isinstance(value, list):
        return tuple(_checked(arguments[0], item, where) for item in value)
    if origin is Literal and value in arguments:
        return value
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        kinds = {field.name: field.type for field in fields(kind)}
        if value.keys() == kinds.keys():
            return kind(**{name: _checked(kinds[name], value[name], f"{where}.{name}") for name in kinds})
    if type(value) is kind and (kind is not float or math.isfinite(value)):
        return value
    raise damaged(where)
