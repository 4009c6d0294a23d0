"""The network for tables."""

import math
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from elliptic_loss.training.members import Members, Mix

HIDDEN = (192, 128, 128)
# The most waves and ramps that one number gets, and that all numbers get together.
_WAVES, _ALL_WAVES = 8, 96
_RAMPS, _ALL_RAMPS = 48, 192
_RAMP_HEIGHT = 0.4
_RATES = {"scale": 5.0, "frequency": 15.0}


class MLP(Members):
    """A ReLU network on the features, each with a learnt scale, and on embeddings of the numbers.

    The embeddings let it learn sharp functions of one column: learnt sinusoids, and ramps between the
    column's quantiles. They are computed here, after the bridge, so a bridge stays a path in the data.
    """

    scale: Tensor
    frequency: Tensor
    phase: Tensor
    ramp_column: Tensor
    ramp_slope: Tensor
    ramp_shift: Tensor

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        """The tensors settle the shape, so a file can make this allocate no more than the file holds."""
        super().__init__()
        for name, tensor in tensors.items():
            if name.startswith("ramp_"):
                self.register_buffer(name, tensor)
            else:
                self.register_parameter(name, nn.Parameter(tensor))
        self._depth = sum(name.startswith("weight_") for name in tensors)

    @classmethod
    def for_table(cls, x: Tensor, numbers: int, outputs: int, members: int) -> Self:
        """Return a new network for features x, of which the first `numbers` are numbers."""
        waves = (members, 1, min(_WAVES, _ALL_WAVES // max(numbers, 1)), numbers)
        ramps = _ramps(x[:, :numbers].numpy())
        width = x.shape[1] + math.prod(waves[2:]) + len(ramps["ramp_column"])
        tensors = {
            "scale": torch.ones(members, 1, x.shape[1]),
            "frequency": 0.3 * torch.randn(waves),
            "phase": 2 * math.pi * torch.rand(waves),
            **{name: values.repeat(members, 1, 1) for name, values in ramps.items()},
        }
        for layer, (inputs, units) in enumerate(pairwise((width, *HIDDEN, outputs))):
            gain = 0.1 if layer == len(HIDDEN) else 1.0
            tensors[f"weight_{layer}"] = torch.randn(members, inputs, units) * (gain / inputs**0.5)
            tensors[f"bias_{layer}"] = torch.zeros(members, 1, units)
        return cls(tensors)

    def rates(self, name: str) -> tuple[float, float]:
        return _RATES.get(name, 1.0), float(name.startswith("weight_"))

    def forward(self, x: Tensor, mix: Mix | None = None) -> Tensor:
        h = self._embedded(x)
        *layers, (last_weight, last_bias) = (
            (getattr(self, f"weight_{layer}"), getattr(self, f"bias_{layer}")) for layer in range(self._depth)
        )
        for weight, bias in layers:
            h = torch.baddbmm(bias, h, weight).relu_()
            if mix is not None:
                h, mix = mix(h), None
        return torch.bmm(h, last_weight).to(x.dtype) + last_bias

    def _embedded(self, x: Tensor) -> Tensor:
        parts, numbers = [x * self.scale], self.frequency.shape[3]
        if self.frequency.numel():
            waves = torch.addcmul(self.phase, x[:, :, None, :numbers], self.frequency).sin()
            parts.append((waves * self.scale[:, :, None, :numbers]).flatten(2))
        if self.ramp_column.numel():
            columns = x.gather(2, self.ramp_column.expand(-1, x.shape[1], -1))
            parts.append(
                torch.addcmul(self.ramp_shift, columns, self.ramp_slope).clamp(
                    -_RAMP_HEIGHT / 2, _RAMP_HEIGHT / 2
                )
            )
        return torch.cat(parts, 2) if len(parts) > 1 else parts[0]


def _ramps(numbers: np.ndarray) -> dict[str, Tensor]:
    """Knots are quantiles of the distinct values, so that a column of mostly zeros still gets many."""
    count = min(_RAMPS, _ALL_RAMPS // max(numbers.shape[1], 1))
    ramps = []
    for column in range(numbers.shape[1] if count >= 8 else 0):
        distinct = np.unique(numbers[:, column].round(4))
        knots = np.quantile(
            distinct, np.linspace(0, 1, min(count, len(distinct) - 1, len(numbers) // 10) + 1)
        )
        ramps += [(column, low, high) for low, high in pairwise(knots) if len(knots) > 2]
    columns, low, high = torch.tensor(ramps, dtype=torch.float32).reshape(-1, 3).T
    slope = _RAMP_HEIGHT / (high - low)
    return {"ramp_column": columns.long(), "ramp_slope": slope, "ramp_shift": -slope * (low + high) / 2}
