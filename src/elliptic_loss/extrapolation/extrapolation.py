"""All that a model keeps of the second stage."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from elliptic_loss.archive import filed, under
from elliptic_loss.arrays import may_have, on_rows
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.extrapolation.experts import Experts, scorer
from elliptic_loss.extrapolation.lines import Lines
from elliptic_loss.extrapolation.mixture import Mixture
from elliptic_loss.features.ranges import Ranges
from elliptic_loss.forecast.gate import Remoteness
from elliptic_loss.forecast.growth import Growth
from elliptic_loss.networks.members import Members
from elliptic_loss.networks.mlp import MLPConfig
from elliptic_loss.stored import Record
from elliptic_loss.training.readout import Readout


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

    def mixed(
        self,
        near: Prediction,
        features: np.ndarray,
        rows: Remoteness,
        network: Members,
        readout: Readout,
        forecast: bool,
    ) -> tuple[Prediction, np.ndarray]:
        """Return the prediction of a model that said `near`, and for a `forecast` the experts' disagreement.

        They are asked only about the rows where their opinions count.
        """
        mixture, scores = self.mixture, readout.scores(near)
        heard = rows.horizon * mixture.trend > 0
        if mixture.gate is not None:
            heard = heard | (mixture.gate(rows) > 0)
        if forecast:
            heard = heard | (self.growth.share(rows) > 0)
        none = np.zeros_like(scores[:, :1])
        if not may_have(heard):
            return near, none[:, 0]
        experts = self.experts if forecast or mixture.gate else replace(self.experts, network=None)

        def hear(scores: np.ndarray, features: np.ndarray, *remoteness: np.ndarray) -> np.ndarray:
            own, rows = scorer(network, readout, readout), Remoteness(*remoteness)
            opinions = experts.opinions(scores, features, own, mixture.takes_path(rows))
            disagreement = opinions.disagreement(readout) if forecast else np.zeros_like(rows.horizon)
            return np.column_stack([mixture(opinions, rows), disagreement])

        found = on_rows(
            heard, scores, features, *rows, compute=hear, otherwise=np.column_stack([scores, none])
        )
        # The way through the scores would round a value off its bound, and would cap a probability's odds.
        same, mixed = found[:, :-1] == scores, readout.from_scores(found[:, :-1])
        if near.proba is None:
            return Prediction(np.where(same, near.values, mixed.values)), found[:, -1]
        proba = np.where(heard[:, None], mixed.outputs, near.proba)
        return Prediction(np.where(heard, mixed.values, near.values), proba), found[:, -1]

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
