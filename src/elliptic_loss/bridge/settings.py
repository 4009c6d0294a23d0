"""Modules whose settings are checked whenever they are set, and are kept in `state_dict`."""

import json
import math
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

Check = Callable[[str, Any], Any]


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def unchecked(name: str, value: Any) -> Any:
    return value


class ModuleWithSettings(nn.Module):
    """A module that checks and saves the attributes named in `checks`.

    They stay plain Python values, which a step can read without waiting for a GPU. `state_dict` holds each
    as a float tensor of one shape, so that it survives tools that copy or average a module's state. Functions
    are not saved.
    """

    checks: ClassVar[dict[str, Check]] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, self.checks[name](name, value) if name in self.checks else value)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for name in self.checks:
            if not callable(value := getattr(self, name)):
                destination[prefix + name] = _as_tensor(value)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any) -> None:
        # A setting that the checkpoint lacks stays as it is. torch passes its own copy of the dict.
        for name in self.checks:
            if prefix + name in state_dict:
                setattr(self, name, _as_value(state_dict.pop(prefix + name), getattr(self, name)))
        super()._load_from_state_dict(state_dict, prefix, *arguments)


def _as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value.clone()
    if isinstance(value, str | tuple):
        return torch.tensor(list(json.dumps(value).encode()), dtype=torch.float32)
    return torch.tensor(-math.inf if value is None else value, dtype=torch.float64)


def _as_value(saved: Tensor, present: Any) -> Any:
    """Undo `_as_tensor`. The setting's present value tells its type."""
    if isinstance(present, Tensor):
        return saved.detach().clone()
    if saved.ndim:
        return json.loads(bytes(saved.float().round().long().tolist()))
    if (number := saved.item()) == -math.inf:
        return None
    if isinstance(present, int):
        return type(present)(round(number))
    return round(number) if present is None and abs(number - round(number)) < 1e-12 else number
