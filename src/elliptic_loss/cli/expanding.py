"""Sets of flags, which typer does not have."""

from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any


def expanding(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each dataclass parameter as flags, and hand the command the dataclass."""

    @wraps(command)
    def run(**given: Any) -> None:
        _call(command, given)

    flags = list(_flags(command))
    run.__dict__["__signature__"] = Signature(flags)
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run


def _flags(function: Any) -> Iterator[Parameter]:
    for parameter in signature(function).parameters.values():
        if is_dataclass(parameter.annotation):
            yield from _flags(parameter.annotation)
        else:
            yield parameter.replace(kind=Parameter.KEYWORD_ONLY)


def _call(function: Any, given: dict[str, Any]) -> Any:
    kinds = {name: parameter.annotation for name, parameter in signature(function).parameters.items()}
    return function(
        **{name: _call(kind, given) if is_dataclass(kind) else given[name] for name, kind in kinds.items()}
    )
