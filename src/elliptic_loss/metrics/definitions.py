"""Every metric as a mean of one value per row, so that one kind of interval serves them all."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elliptic_loss.errors import InputError, check_choice
from elliptic_loss.metrics.outcome import Outcome
from elliptic_loss.metrics.ranks import auroc_values

SMALLEST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Metric:
    """A metric as the mean of `values`, one per row. They are None for an outcome that lacks `needs`."""

    values: Callable[[Outcome], np.ndarray | None]
    titles: tuple[str, str]  # for classes, for values
    needs: str = ""
    by_cell: bool = False
    is_share: bool = True  # for classes, whether it lies in [0, 1]
    higher_is_better: bool = False

    def title(self, outcome: Outcome) -> str:
        return self.titles[outcome.classes is None]


def log_losses(outcome: Outcome) -> np.ndarray | None:
    if outcome.proba is None:
        return None
    given = outcome.proba[np.arange(len(outcome)), outcome.truth].astype(np.float64)
    return -np.log(given.clip(SMALLEST_PROBABILITY, 1))


METRICS = {
    "average": Metric(lambda outcome: outcome.losses, ("average error", "RMSE")),
    "worst": Metric(lambda outcome: outcome.losses, ("worst-cell error", "worst-group RMSE"), by_cell=True),
    "log-loss": Metric(log_losses, ("log loss", "log loss"), "class probabilities", is_share=False),
    "auroc": Metric(
        auroc_values, ("AUROC", "AUROC"), "class probabilities and rows of two classes", higher_is_better=True
    ),
}


def row_values(outcome: Outcome, metric: str) -> np.ndarray:
    values = METRICS[check_choice("metric", metric, METRICS)].values(outcome)
    if values is None:
        raise InputError(f"The metric {metric} needs {METRICS[metric].needs}. Use average or worst.")
    return values
