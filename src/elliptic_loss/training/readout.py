"""From the members' mean output to answers in the user's terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from elliptic_loss.training.calibration import Calibration
from elliptic_loss.training.decision import worst_cell_offsets

# The weight, in rows, of the belief that a slope is 1.
_DOUBT = 10.0


class Answers(NamedTuple):
    """Class probabilities and the chosen classes, or values and None."""

    values: np.ndarray
    chosen: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Answers":
        return Answers(self.values[rows], None if self.chosen is None else self.chosen[rows])

    @staticmethod
    def gathered(parts: Sequence["Answers"], rows: Sequence[np.ndarray]) -> "Answers":
        """Join the answers for several sets of rows, in order of row number."""
        values, chosen = zip(*parts, strict=True)
        joined = Answers(np.concatenate(values), None if chosen[0] is None else np.concatenate(chosen))
        return joined.take(np.concatenate(rows).argsort())


@dataclass(frozen=True)
class Readout:
    """Reads the members' mean output. Classes have a calibration, and values a centre and spread."""

    calibration: Calibration | None = None
    offsets: tuple[float, ...] = ()
    centre: tuple[float, ...] = ()
    spread: tuple[float, ...] = ()

    def __call__(self, outputs: np.ndarray) -> Answers:
        if self.calibration is None:
            return Answers(outputs * np.array(self.spread) + np.array(self.centre), None)
        proba = self.calibration(outputs)
        return Answers(proba, (np.log(proba) + np.array(self.offsets)).argmax(1))


# Fits a readout to the outputs on the rows with these numbers.
Reader = Callable[[np.ndarray, np.ndarray], Readout]


@dataclass(frozen=True)
class ClassReader:
    """`cells` are given to aim at the worst of them, and else `class_weight` sets the decision rule."""

    y: np.ndarray
    weight: np.ndarray
    class_weight: np.ndarray
    cells: np.ndarray | None

    def __call__(self, outputs: np.ndarray, rows: np.ndarray) -> Readout:
        y, weight = self.y[rows], self.weight[rows]
        calibration = Calibration.fit(outputs, y, weight)
        if self.cells is None:
            offsets = np.log(self.class_weight.clip(1e-300))
        else:
            offsets = worst_cell_offsets(calibration(outputs), y, self.cells[rows], weight)
        return Readout(calibration, tuple(offsets.tolist()))


@dataclass(frozen=True)
class ValueReader:
    """`y` is the targets less `centre`, over `spread`."""

    y: np.ndarray
    weight: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    def __call__(self, outputs: np.ndarray, rows: np.ndarray) -> Readout:
        """Stretch timid outputs by least squares. Never shrink: the ensemble is less noisy than one fold."""
        weight = self.weight[rows]
        slope = (weight @ (outputs * self.y[rows]) + _DOUBT) / (weight @ outputs**2 + _DOUBT)
        return Readout(
            centre=tuple(self.centre.tolist()), spread=tuple((self.spread * slope.clip(1, 1.5)).tolist())
        )
