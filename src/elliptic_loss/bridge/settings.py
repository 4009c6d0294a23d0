"""Modules whose settings are checked whenever they are set, and are kept in `state_dict`."""

import json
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
    as a tensor, so that tools that expect only tensors can copy and store it. Functions are not saved.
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
                setattr(self, name, _as_value(state_dict.pop(prefix + name)))
        super()._load_from_state_dict(state_dict, prefix, *arguments)


def _as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value.clone()
    if isinstance(value, int | float):
        return torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    return torch.tensor(list(json.dumps(value).encode()), dtype=torch.uint8)


def _as_value(saved: Tensor) -> Any:
    if saved.dtype == torch.uint8:
        return json.loads(bytes(saved.tolist()))
    return saved.clone() if saved.ndim else saved.item()
