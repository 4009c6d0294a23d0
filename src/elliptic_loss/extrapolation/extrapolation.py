"""All that a model keeps of the second stage."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from elliptic_loss.archive import filed, under
from elliptic_loss.extrapolation.experts import Experts
from elliptic_loss.extrapolation.lines import Lines
from elliptic_loss.extrapolation.mixture import Mixture
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.forecast.growth import Growth
from elliptic_loss.networks.mlp import MLPConfig
from elliptic_loss.stored import Record


class ExtrapolationDescription(Record):
    """An `Extrapolation` without its tensors."""

    network: MLPConfig | None
    copies: int
    ranges: Ranges
    settings: tuple[dict[str, float], ...]
    mixture: Mixture
    growth: Growth


@dataclass(frozen=True)
class Extrapolation:
    """The `experts` with their `settings`, the `mixture` that hears them, and the `growth` of the loss."""

    experts: Experts
    settings: tuple[dict[str, float], ...]
    mixture: Mixture
    growth: Growth

    def description(self) -> ExtrapolationDescription:
        network, copies, ranges = self.experts.network, self.experts.copies, self.experts.ranges
        config = None if network is None else network.config
        return ExtrapolationDescription(config, copies, ranges, self.settings, self.mixture, self.growth)

    def tensors(self) -> dict[str, Tensor]:
        network = {} if self.experts.network is None else filed("network", self.experts.network.state_dict())
        lines = {
            name: torch.tensor(np.ascontiguousarray(part))
            for name, part in self.experts.lines._asdict().items()
        }
        return network | filed("lines", lines)

    @classmethod
    def restore(cls, described: ExtrapolationDescription, tensors: dict[str, Tensor]) -> Self:
        network = (
            None if described.network is None else described.network.restore(under("network", tensors)).eval()
        )
        lines = Lines(**{name: part.numpy() for name, part in under("lines", tensors).items()})
        experts = Experts(network, described.copies, described.ranges, lines)
        return cls(experts, described.settings, described.mixture, described.growth)
