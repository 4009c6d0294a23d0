"""An estimator's parameters as JSON, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def parameters_to_json(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: _to_json(value) for name, value in parameters.items()}


def parameters_from_json(content: dict[str, Any]) -> dict[str, Any]:
    return {
        name: dict(value["pairs"]) if isinstance(value, dict) else value for name, value in content.items()
    }


def _to_json(value: Any) -> Any:
    if isinstance(value, np.random.RandomState):
        return None
    # JSON would turn a dict's labels into text.
    if isinstance(value, Mapping):
        return {"pairs": [_to_json(pair) for pair in value.items()]}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    return [_to_json(item) for item in value]
