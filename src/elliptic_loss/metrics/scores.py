"""The scores of one model on some rows: overall, by class and by group."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np

from elliptic_loss.metrics.definitions import log_losses
from elliptic_loss.metrics.intervals import cell_intervals, interval
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.metrics.ranks import auroc_and_average_precision, can_rank, ranked_classes


@dataclass(frozen=True)
class CellScore:
    """One cell's error or RMSE, with its 95% interval."""

    name: str
    label: str | None
    group: str | None
    size: int
    value: float
    low: float
    high: float
    seen: bool | None  # whether training had this group; None where that is unknown, or with no groups


@dataclass(frozen=True)
class Scores:
    """One model's scores, with 95% intervals.

    What is undefined is None, so `dataclasses.asdict` gives strict JSON.
    """

    metric: Literal["error", "rmse"]
    rows: int
    average: float
    average_interval: tuple[float, float]
    weighting: str
    worst: float
    worst_interval: tuple[float, float]
    worst_name: str
    worst_size: int
    cells: list[CellScore]  # those that hold a row, the worst first
    recall: dict[str, float | None]
    auroc: float | None
    average_precision: float | None
    average_precision_of: str | None  # the rarer of two classes; None for the mean over several
    log_loss: float | None


def score(outcome: Outcome, seen_groups: Collection[str] | None = None) -> Scores:
    """Score label × group cells; with no groups, classes; in regression, groups.

    Args:
        outcome: The predictions and the truth.
        seen_groups: The groups that the model was trained on, to mark each cell as `seen` or not.

    Returns:
        The error or RMSE overall and in each cell, with 95% intervals. Classes also get their recall and,
            given probabilities, the AUROC, average precision and log loss.

    Examples:
        >>> scores = score(Outcome(np.array([0, 0, 0, 1]), np.array([0, 0, 0, 0]), classes=("no", "yes")))
        >>> scores.average, scores.worst, scores.worst_name
        (0.25, 1.0, 'yes')
    """
    cells = _cell_scores(outcome, None if seen_groups is None else set(seen_groups))
    average, worst = interval([outcome], "average"), interval([outcome], "worst")
    auroc = precision = precision_of = None
    if can_rank(outcome):
        auroc, precision = auroc_and_average_precision(outcome)
        if outcome.classes and len(outcome.classes) == 2:
            precision_of = outcome.classes[ranked_classes(outcome)[0]]
    surprises = log_losses(outcome)
    return Scores(
        metric="rmse" if outcome.classes is None else "error",
        rows=len(outcome),
        average=average.estimate,
        average_interval=(average.low, average.high),
        weighting="every scored row counts equally",
        worst=worst.estimate,
        worst_interval=(worst.low, worst.high),
        worst_name=cells[0].name,
        worst_size=cells[0].size,
        cells=cells,
        recall=_recall(outcome),
        auroc=auroc,
        average_precision=precision,
        average_precision_of=precision_of,
        log_loss=None if surprises is None else float(surprises.mean()),
    )


def _cell_scores(outcome: Outcome, seen: set[str] | None) -> list[CellScore]:
    cells, sizes = outcome.cells, np.bincount(outcome.cells.of_row).tolist()
    scores = []
    for cell, found in enumerate(cell_intervals(outcome)):
        label, group = cells.labels[cell], cells.groups[cell]
        was_seen = None if seen is None or group is None else group in seen
        figures = sizes[cell], found.estimate, found.low, found.high
        scores.append(CellScore(cells.name(cell), label, group, *figures, was_seen))
    return sorted(scores, key=lambda cell: (-cell.value, -cell.size))


def _recall(outcome: Outcome) -> dict[str, float | None]:
    if outcome.classes is None:
        return {}
    sizes = np.bincount(outcome.truth, minlength=len(outcome.classes)).tolist()
    hits = np.bincount(outcome.truth, 1 - outcome.losses, len(outcome.classes)).tolist()
    return {name: hits[k] / sizes[k] if sizes[k] else None for k, name in enumerate(outcome.classes)}
