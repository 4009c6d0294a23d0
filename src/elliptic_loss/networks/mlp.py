"""The network for tables."""

import math
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from elliptic_loss.networks.members import Members, Mix

HIDDEN = (128, 128, 128)
# The most ramps for one number, and for all numbers together. With fewer than the least, it gets none.
_RAMPS, _ALL_RAMPS, _LEAST_RAMPS = 64, 160, 8
_RAMP_HEIGHT = 0.4
_WAVES, _ALL_WAVES = 4, 96
_RATES = {"scale": 12.0, "frequency": 25.0}


class MLP(Members):
    """A GELU network on the features, each with a learnt scale, and on embeddings of the numbers.

    Learnt sinusoids give it smooth functions of one column, and ramps between the column's quantiles
    sharp ones. They are computed here, after the bridge, so a bridge stays a path in the data.
    """

    scale: Tensor
    frequency: Tensor
    phase: Tensor
    weight_ramps: Tensor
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
        self._depth = sum(name.startswith("bias_") for name in tensors)
        if {name: tuple(tensor.shape) for name, tensor in tensors.items()} != self._fitting_shapes():
            raise ValueError("the tensors are not those of one network")

    def _fitting_shapes(self) -> dict[str, tuple[int, ...]]:
        """An empty tensor can claim any size, so the widths are taken from tensors that hold data."""
        members, (waves, numbers) = len(self.scale), self.frequency.shape[2:]
        inputs, ramps = self.scale.numel() // members, self.ramp_column.numel() // members
        units = [getattr(self, f"bias_{layer}").numel() // members for layer in range(self._depth)]
        shapes: dict[str, tuple[int, ...]] = {"scale": (1, max(inputs, 1)), "weight_ramps": (ramps, units[0])}
        shapes |= dict.fromkeys(("frequency", "phase"), (1, waves, numbers))
        shapes |= dict.fromkeys(("ramp_column", "ramp_slope", "ramp_shift"), (1, ramps))
        for layer, size in enumerate(pairwise((inputs + waves * numbers, *units))):
            shapes |= {f"weight_{layer}": size, f"bias_{layer}": (1, size[1])}
        return {name: (members, *shape) for name, shape in shapes.items()}

    @classmethod
    def for_table(cls, x: Tensor, numbers: int, outputs: int, members: int) -> Self:
        """Return a new network for features x, of which the first `numbers` are numbers."""
        column, low, high = _ramps(x[:, :numbers].numpy()).repeat(members, 1, 1, 1).unbind(3)
        slope, ramps = _RAMP_HEIGHT / (high - low), column.shape[2]
        waves = (members, 1, min(_WAVES, _ALL_WAVES // max(numbers, 1)), numbers)
        width = x.shape[1] + math.prod(waves[2:])
        tensors = {
            "scale": torch.ones(members, 1, x.shape[1]),
            "frequency": 0.3 * torch.randn(waves),
            "phase": 2 * math.pi * torch.rand(waves),
            "ramp_column": column.long(),
            "ramp_slope": slope,
            "ramp_shift": -slope * (low + high) / 2,
            "weight_ramps": torch.randn(members, ramps, HIDDEN[0]) / (width + ramps) ** 0.5,
        }
        for layer, (inputs, units) in enumerate(pairwise((width, *HIDDEN, outputs))):
            gain = (0.1 if layer == len(HIDDEN) else 1.0) / (inputs + ramps * (layer == 0)) ** 0.5
            tensors[f"weight_{layer}"] = gain * torch.randn(members, inputs, units)
            tensors[f"bias_{layer}"] = torch.zeros(members, 1, units)
        return cls(tensors)

    def rates(self, name: str) -> tuple[float, float]:
        return _RATES.get(name, 1.0), float(name.startswith("weight_"))

    def forward(self, x: Tensor, mix: Mix | None = None) -> Tensor:
        (weight, bias), *hidden, (last_weight, last_bias) = (
            (getattr(self, f"weight_{layer}"), getattr(self, f"bias_{layer}")) for layer in range(self._depth)
        )
        h = gelu(torch.baddbmm(bias, self._with_waves(x), weight).add_(self._from_ramps(x)))
        h = h if mix is None else mix(h)
        for weight, bias in hidden:
            h = gelu(torch.baddbmm(bias, h, weight))
        return torch.bmm(h, last_weight).to(x.dtype) + last_bias

    def _with_waves(self, x: Tensor) -> Tensor:
        if self.frequency.numel() == 0:
            return x * self.scale
        numbers = self.frequency.shape[3]
        waves = torch.addcmul(self.phase, x[:, :, None, :numbers], self.frequency).sin()
        return torch.cat([x * self.scale, (waves * self.scale[:, :, None, :numbers]).flatten(2)], 2)

    def _from_ramps(self, x: Tensor) -> Tensor:
        """With the scale on the weights, and a product of their own, the ramps need no gradient."""
        columns = x.gather(2, self.ramp_column.expand(-1, x.shape[1], -1))
        weight = self.weight_ramps * self.scale.gather(2, self.ramp_column).mT
        ramps = torch.addcmul(self.ramp_shift, columns, self.ramp_slope)
        return torch.bmm(ramps.clamp_(-_RAMP_HEIGHT / 2, _RAMP_HEIGHT / 2), weight)


def _ramps(numbers: np.ndarray) -> Tensor:
    """Return each ramp's column and its two knots.

    Knots are quantiles of the distinct values, so that a column of mostly zeros still gets many.
    """
    count = min(_RAMPS, _ALL_RAMPS // max(numbers.shape[1], 1), len(numbers) // 10)
    ramps = []
    for column in range(numbers.shape[1] if count >= _LEAST_RAMPS else 0):
        distinct = np.unique(numbers[:, column].round(4))
        knots = np.quantile(distinct, np.linspace(0, 1, min(count, len(distinct) - 1) + 1))
        ramps += [(column, low, high) for low, high in pairwise(knots) if len(knots) > 2]
    return torch.tensor(ramps, dtype=torch.float32).reshape(-1, 3)
