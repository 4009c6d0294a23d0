"""How models of format 2 answer far and later rows: by stacking auxiliary networks and straight lines.

Those cannot be turned into a `ShiftCorrection`, so such a model keeps them, also when it is saved again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from elliptic_loss.archive import filed, under
from elliptic_loss.arrays import may_have, on_rows
from elliptic_loss.data.prediction import Prediction
from elliptic_loss.extrapolation.correction import with_scores
from elliptic_loss.features.ranges import LONGEST_LINE, Ranges
from elliptic_loss.features.scaling import unclipped
from elliptic_loss.forecast.growth import Gate, Growth, Remoteness
from elliptic_loss.networks.members import Members, ensemble_outputs, member_outputs_in_batches
from elliptic_loss.networks.mlp import MLPConfig
from elliptic_loss.stored import Record
from elliptic_loss.training.readout import Readout

# All auxiliary networks but the first count half for a row that is earlier by this share of the period.
_HALF_LIFE = 0.1


class Mixture(Record):
    """scores += gate·(Σ expertsⱼ·(gainsⱼ·auxiliaryⱼ − scores) − doubt·scores + path·lines) + trend·line."""

    gate: Gate | None = None
    experts: tuple[float, ...] = ()
    gains: tuple[float, ...] = ()
    doubt: float = 0.0
    path: float = 0.0
    trend: float = 0.0


class StackingDescription(Record):
    """The `network` has `copies` members for each auxiliary model, which was trained with its `settings`."""

    network: MLPConfig | None
    copies: int
    ranges: Ranges
    settings: tuple[dict[str, float], ...]
    mixture: Mixture
    growth: Growth


@dataclass(frozen=True)
class Stacking:
    """It takes the place of a `ShiftCorrection`, in a model with this `network`.

    The `lines` are the "slopes" (2, quantities, outputs) below and above each range, and the "trend"
    (1 + m, outputs) in time, with what each of m features, its "modifiers", adds to it.
    """

    described: StackingDescription
    network: Members
    auxiliary: Members | None
    lines: dict[str, np.ndarray]

    @classmethod
    def restore(cls, described: StackingDescription, network: Members, tensors: dict[str, Tensor]) -> Self:
        config = described.network
        auxiliary = None if config is None else config.restore(under("network", tensors)).eval()
        return cls(
            described, network, auxiliary, {name: t.numpy() for name, t in under("lines", tensors).items()}
        )

    def tensors(self) -> dict[str, Tensor]:
        network = {} if self.auxiliary is None else filed("network", self.auxiliary.state_dict())
        return network | filed("lines", {name: torch.tensor(part) for name, part in self.lines.items()})

    @property
    def ranges(self) -> Ranges:
        return self.described.ranges

    @property
    def growth(self) -> Growth:
        return self.described.growth

    @property
    def gate(self) -> Gate | None:
        return self.described.mixture.gate

    def network_inputs(self, features: np.ndarray) -> np.ndarray:
        return self.ranges.within_period(features)

    def corrected(
        self, plain: Prediction, features: np.ndarray, rows: Remoteness, readout: Readout
    ) -> tuple[Prediction, np.ndarray]:
        """Return the stacked prediction, and the variance among the model and the auxiliary networks."""
        scores = readout.scores(plain)
        wanted = (rows.horizon * self.described.mixture.trend > 0) | (self.growth.share(rows) > 0)
        wanted = wanted if self.gate is None else wanted | (self.gate(rows) > 0)
        none = np.zeros_like(scores[:, :1])
        if not may_have(wanted):
            return plain, none[:, 0]

        def model(features: np.ndarray) -> np.ndarray:
            return readout.scores(readout(ensemble_outputs(self.network, features)[0]))

        def stacked(scores: np.ndarray, features: np.ndarray, *remoteness: np.ndarray) -> np.ndarray:
            return self._stacked(scores, features, Remoteness(*remoteness), model, readout)

        otherwise = np.column_stack([scores, none])
        found = on_rows(wanted, scores, features, *rows, compute=stacked, otherwise=otherwise)
        return with_scores(plain, scores, found[:, :-1], readout), found[:, -1]

    def _stacked(
        self,
        scores: np.ndarray,
        features: np.ndarray,
        rows: Remoteness,
        model: Callable[[np.ndarray], np.ndarray],
        readout: Readout,
    ) -> np.ndarray:
        mixture, ranges, copies, own = (
            self.described.mixture,
            self.ranges,
            self.described.copies,
            scores[:, None],
        )
        at_edge, others, longest = (
            ranges.within(features),
            own[:, :0],
            LONGEST_LINE * np.array(ranges.widths),
        )
        if self.auxiliary is not None:
            shape = len(self.auxiliary) // copies, copies, -1, scores.shape[1]
            batches = member_outputs_in_batches(self.auxiliary, at_edge)
            others = np.concatenate([each.reshape(*shape).mean(1) for each in batches], axis=1).swapaxes(0, 1)
        steps, age, result = (
            ranges.excess(features).clip(-longest, longest),
            np.zeros_like(scores[:, 0]),
            scores,
        )
        if (time := ranges.time) is not None and ranges.widths[time]:
            age = (ranges.high[time] - unclipped(features[:, time])).clip(0) / ranges.widths[time]
            slope = self.lines["trend"][0] + at_edge[:, self.lines["modifiers"]] @ self.lines["trend"][1:]
            result = result + mixture.trend * slope * steps[:, time, None]
        counts = (0.5 ** (age[:, None] / _HALF_LIFE * (np.arange(others.shape[1]) > 0)))[..., None]
        if mixture.gate is not None:
            moves = (np.reshape(mixture.gains, (-1, 1)) * others - own) * counts
            change = (np.reshape(mixture.experts, (-1, 1)) * moves).sum(1) - mixture.doubt * scores
            if mixture.path and self.lines["slopes"].any():
                change = change + mixture.path * (self._along_lines(features, steps, model) - scores)
            result = result + mixture.gate(rows)[:, None] * change
        every = np.concatenate([own, own + counts * (others - own)], axis=1)
        outputs = readout.from_scores(every.reshape(-1, every.shape[2])).outputs.reshape(-1, *every.shape[1:])
        return np.column_stack([result, np.square(outputs - outputs.mean(1, keepdims=True)).mean((1, 2))])

    def _along_lines(
        self, features: np.ndarray, steps: np.ndarray, model: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Return the scores with a line in place of the model's curve, beyond the range of each quantity."""
        (below, above), count, own = self.lines["slopes"], steps.shape[1], self.network_inputs(features)
        straight = ((steps < 0) & below.any(1)) | ((steps > 0) & above.any(1))
        quantities = np.where(straight, self.ranges.within(features)[:, :count], own[:, :count])
        stopped = np.concatenate([quantities, own[:, count:]], axis=1)
        return steps.clip(max=0) @ below + steps.clip(0) @ above + model(stopped)
