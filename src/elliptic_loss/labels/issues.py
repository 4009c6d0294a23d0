"""What a fit has found out about its own training labels. None of it is saved with the model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array


@dataclass(frozen=True)
class LabelIssues:
    """The findings on N training rows.

    Attributes:
        given: Class indices (N,), or values (N, outputs).
        suggested: The likeliest true classes, or the values to expect, in the same form.
        chance_wrong: (N,).
        to_check: The positions of the rows that nobody has checked, the most instructive first.
        checked: The positions of the others.
        representative: Whether those are like a random sample.
        confusion: For classes, the rows to expect of each given class (first axis) and true class.
    """

    given: np.ndarray
    suggested: np.ndarray
    chance_wrong: np.ndarray
    to_check: np.ndarray
    checked: np.ndarray
    representative: bool
    confusion: np.ndarray | None

    def table(self, labels: np.ndarray | None) -> pd.DataFrame:
        """Return a row for each training row, with the classes' `labels`. Several outputs are tuples."""

        def shown(values: np.ndarray) -> np.ndarray | list[tuple[float, ...]]:
            if labels is not None:
                return labels[values]
            return values[:, 0] if values.shape[1] == 1 else list(map(tuple, values.tolist()))

        columns = {"given": shown(self.given), "suggested": shown(self.suggested)}
        return pd.DataFrame(columns | {"chance_wrong": self.chance_wrong})

    def by_source(self, source: np.ndarray, given: np.ndarray) -> Self:
        """From the cases of a table of counts back to its rows, whose labels are `given`."""
        given = given.reshape(len(given), *self.given.shape[1:])
        suggested, chance = given.copy(), np.zeros(len(given))
        suggested[source], chance[source] = self.suggested, self.chance_wrong
        rows, first = np.unique(source[self.to_check], return_index=True)
        by_row = given, suggested, chance, rows[first.argsort()], np.unique(source[self.checked])
        return type(self)(*by_row, self.representative, self.confusion)


def confusion_of(given: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Sum the chances (N, classes) of the true classes by the given ones."""
    rows, classes = true.shape
    return coo_array((np.ones(rows), (given, np.arange(rows))), (classes, rows)) @ true
